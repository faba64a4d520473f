---
# Private. Ansible counts a failure against a host, and an error of the whole run is no node's fault.
- name: End the run
  hosts: localhost
  gather_facts: false
  become: false
  tasks:
    - name: Fail if the run was stopped
      gpufleet.ops._job:
        phase: end
