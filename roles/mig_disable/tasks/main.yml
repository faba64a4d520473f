---
- name: Turn MIG off on each node
  ansible.builtin.import_role:
    name: gpufleet.ops.job
    rolespec_validate: false
  vars:
    job_name: mig_disable
    job_steps:
      - free_the_gpus
      - disable_mig
      - resume_operands
      - verify_whole_gpus
