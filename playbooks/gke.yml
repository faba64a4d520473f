---
- name: Run gpufleet_operation on GKE
  ansible.builtin.import_playbook: _platform.yml
  vars:
    gpufleet_platform: gke
