---
- name: Plan
  ansible.builtin.import_tasks: plan.yml

- name: Roll
  ansible.builtin.import_tasks: roll.yml

- name: Report
  ansible.builtin.import_tasks: report.yml
