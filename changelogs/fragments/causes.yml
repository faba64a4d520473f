---
bugfixes:
  - cleanup - credentials that fail during the plan are reported as such, not as a missing permission or as a refusal to remove the operator.
  - gpu_reset - a reset that hangs after NVIDIA's services were paused returns ``reboot_required``, as one that hangs at the first try does.
  - mig_layout - check mode reports a change when a killed run has left services paused, as the real run does.
  - repair - a node no longer fails with a 409 from the budget's Lease when listing the Nodes takes longer than the gap between other nodes' heartbeats.
