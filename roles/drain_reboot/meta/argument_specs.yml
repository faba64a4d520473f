---
argument_specs:
  main:
    short_description: Drain and reboot nodes
    description: >-
      Reboots each selected node once, and returns it when its GPUs are back. The variables that all jobs share are
      listed by C(ansible-doc -t role gpufleet.ops.job).
    options:
      gpufleet_resume_window:
        type: raw
        description: For how long a rerun of an unfinished roll skips the nodes that it has rebooted. Default C(86400).
