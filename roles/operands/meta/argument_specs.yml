---
argument_specs:
  main:
    short_description: Stop or start the GPU Operator's pods
    description: >-
      Stopping evicts GPU workloads first, and proves that nothing holds a GPU. Starting restores the earlier labels.
      The variables that all jobs share are listed by C(ansible-doc -t role gpufleet.ops.job).
    options:
      operands_state:
        type: str
        required: true
        choices: [running, stopped]
        description: What the operands should be.
