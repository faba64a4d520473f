---
- name: Cordon and drain
  hosts: all
  gather_facts: false
  tasks:
    - name: Cordon
      gpufleet.ops.node_maintenance:

    - name: Drain
      gpufleet.ops.node_drain:
