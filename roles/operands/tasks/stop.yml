---
- name: Stop the operands on each node
  ansible.builtin.import_role:
    name: gpufleet.ops.job
    rolespec_validate: false
  vars:
    job_name: stop_operands
    job_steps:
      - evict_gpu_workloads
      - stop_operands
      - keep_runtime_usable
      - stop_driver
      - prove_idle
      - park
