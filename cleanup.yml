---
- name: Remove the GPU Operator
  ansible.builtin.import_playbook: playbooks/cleanup.yml
