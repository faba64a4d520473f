---
- name: Select the nodes
  ansible.builtin.import_playbook: _select.yml
  vars:
    __gpufleet_job: release

- name: Release nodes
  hosts: "{{ hostvars.localhost.__gpufleet_hosts | default('all') }}"
  gather_facts: false
  strategy: linear
  vars:
    __gpufleet_end_follows: true
  tasks:
    - name: Run the job
      ansible.builtin.import_role:
        name: gpufleet.ops.release
        rolespec_validate: false

- name: End the run
  ansible.builtin.import_playbook: _end.yml
