---
# Private. Runs gpufleet_operation.
- name: Select the nodes
  ansible.builtin.import_playbook: _select.yml

- name: Run the operation
  hosts: "{{ hostvars.localhost.__gpufleet_hosts | default('all') }}"
  gather_facts: false
  strategy: linear
  vars:
    __gpufleet_end_follows: true
  tasks:
    - name: Run the job
      ansible.builtin.include_role:
        name: "gpufleet.ops.{{ hostvars.localhost.__gpufleet_role.name }}"
        tasks_from: "{{ hostvars.localhost.__gpufleet_role.tasks }}"
        rolespec_validate: false

- name: End the run
  ansible.builtin.import_playbook: _end.yml
