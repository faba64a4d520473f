---
- name: Run gpufleet_operation on EKS
  ansible.builtin.import_playbook: _platform.yml
  vars:
    gpufleet_platform: eks
