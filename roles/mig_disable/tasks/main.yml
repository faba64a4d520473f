---
- name: Turn MIG off on each node
  ansible.builtin.import_role:
    name: gpufleet.ops.job
    rolespec_validate: false
  vars:
    job_name: mig_disable
    job_steps:
      - evict_gpu_workloads
      - stop_gpu_clients
      - disable_mig
      - resume_operands
      - verify_whole_gpus
