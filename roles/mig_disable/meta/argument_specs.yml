---
argument_specs:
  main:
    short_description: Turn MIG off for good
    description: >-
      Turns MIG off with or without mig-manager, reboots only when a reset cannot apply it, and waits for whole GPUs.
      The variables that all jobs share are listed by C(ansible-doc -t role gpufleet.ops.job).
    options: {}
