---
- name: Drain and reboot each node
  ansible.builtin.import_role:
    name: gpufleet.ops.job
    rolespec_validate: false
  vars:
    job_name: drain_reboot
    job_steps:
      - drain_and_reboot
      - resume_operands
      - verify_gpus
      - remember_node
