---
requires_ansible: ">=2.16.0"
action_groups:
  cluster:
    - gpu_cluster_info
    - gpu_node_wait
    - gpu_operands
    - gpu_operator
    - node_drain
    - node_maintenance
    - node_reboot
  node:
    - gpu_driver_info
    - gpu_driver_state
    - gpu_reset
    - gpu_toolkit_state
    - mig_mode
