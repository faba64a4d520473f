---
argument_specs:
  main:
    short_description: Repair nodes that have findings
    description: >-
      Applies the weakest remedy that fits, diagnoses again, and escalates up to a ceiling. The variables that all jobs
      share are listed by C(ansible-doc -t role gpufleet.ops.job).
    options:
      gpufleet_repair_ceiling:
        type: raw
        description: >-
          The strongest remedy allowed: C(restart_operands), C(mig_disable), C(reset_gpu), C(reboot) or C(power_cycle).
          Default C(reboot).
      gpufleet_repair_window:
        type: raw
        description: A fault that returns within this time of its repair quarantines the node. Default C(86400).
