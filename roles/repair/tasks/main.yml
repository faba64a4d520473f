---
- name: Repair each node that has findings
  ansible.builtin.import_role:
    name: gpufleet.ops.job
    rolespec_validate: false
  vars:
    job_name: repair
    job_steps:
      - save_evidence
      - mend
      - remember_repair
