---
# Private. Narrows the inventory to the selected nodes, so that the job's play forks for no other host.
# localhost comes first, so that Ansible counts a refusal against it and not against some node.
- name: Select the nodes
  hosts: >-
    {{ undef(hint='--limit needs an inventory with hosts. Without one, use -e gpufleet_nodes=NAME.')
       if ansible_limit is defined and not groups.all else 'localhost:all' }}
  gather_facts: false
  become: false
  strategy: linear
  tasks:
    - name: Select the nodes
      run_once: true # noqa: run-once[task]
      block:
        - name: Read the selection
          gpufleet.ops._job:
            phase: select
            job: "{{ __gpufleet_job | default(omit) }}"
          register: __gpufleet_selected

        - name: Add the nodes to an empty inventory
          ansible.builtin.add_host:
            name: "{{ item }}"
            groups: gpufleet_discovered
          loop: "{{ __gpufleet_selected.new_hosts }}"
          changed_when: false

        - name: Pass the selection on
          ansible.builtin.set_fact:
            __gpufleet_hosts: "{{ __gpufleet_selected.hosts }}"
            __gpufleet_role: "{{ __gpufleet_selected.role }}"
          delegate_to: localhost
          delegate_facts: true
      always:
        - name: Hand a refusal to AWX
          ansible.builtin.set_stats:
            data:
              gpufleet_report: "{{ lookup('ansible.builtin.file', __gpufleet_selected.report_file) | from_json }}"
            aggregate: false
          when: __gpufleet_selected.report_file is defined
