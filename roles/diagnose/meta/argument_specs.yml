---
argument_specs:
  main:
    short_description: Find what is wrong with each GPU node
    description: >-
      Gives one cause for each node, with its evidence and the command that fixes it. It changes nothing. The variables
      that all jobs share are listed by C(ansible-doc -t role gpufleet.ops.job).
    options:
      gpufleet_fail_on_findings:
        type: raw
        description: Exit with 2 when a node is not healthy. Default C(false).
