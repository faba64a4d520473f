---
- name: Clean each node, then remove the operator
  ansible.builtin.import_role:
    name: gpufleet.ops.job
    rolespec_validate: false
  vars:
    job_name: cleanup
    job_steps:
      - record_driver_owner
      - evict_gpu_workloads
      - disable_lasting_mig
      - stop_operands
      - revert_runtime
      - stop_driver
      - unload_driver
      - park
