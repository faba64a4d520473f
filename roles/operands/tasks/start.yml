---
- name: Start the operands on each node
  ansible.builtin.import_role:
    name: gpufleet.ops.job
    rolespec_validate: false
  vars:
    job_name: start_operands
    job_steps:
      - evict_survivors
      - start_operands
      - verify_gpus
