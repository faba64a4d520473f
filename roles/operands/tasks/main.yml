---
- name: Stop or start the operands
  ansible.builtin.include_tasks: "{{ {'stopped': 'stop.yml', 'running': 'start.yml'}[operands_state] }}"
