---
argument_specs:
  main:
    short_description: Give up on a failed or quarantined node
    description: >-
      Hands the node back, or only frees its slot of the budget. The variables that all jobs share are listed by
      C(ansible-doc -t role gpufleet.ops.job).
    options:
      gpufleet_release_mode:
        type: raw
        description: >-
          C(hand_back) returns the node unchecked. C(free_slot) leaves it cordoned, as quarantined. Default
          C(hand_back).
