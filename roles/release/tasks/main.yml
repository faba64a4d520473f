---
- name: Give up each failed or quarantined node
  ansible.builtin.import_role:
    name: gpufleet.ops.job
    rolespec_validate: false
  vars:
    job_name: release
    job_steps:
      - give_up
