---
# Private. Runs gpufleet_operation.
- name: Select the nodes
  ansible.builtin.import_playbook: _select.yml

- name: Run the operation
  hosts: "{{ hostvars.localhost.__gpufleet_hosts | default('all') }}"
  gather_facts: false
  strategy: linear
  vars:
    __gpufleet_operands_tasks: { stop_operands: stop, start_operands: start }
  tasks:
    - name: Run the job
      ansible.builtin.include_role:
        name: "gpufleet.ops.{{ 'operands' if __gpufleet_name in __gpufleet_operands_tasks else __gpufleet_name }}"
        tasks_from: "{{ __gpufleet_operands_tasks[__gpufleet_name] | default('main') }}"
        rolespec_validate: false
      vars:
        __gpufleet_name: "{{ hostvars.localhost.__gpufleet_operation }}"
