---
- name: Run gpufleet_operation on bare metal
  ansible.builtin.import_playbook: _platform.yml
  vars:
    gpufleet_platform: bare_metal
