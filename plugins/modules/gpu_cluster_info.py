#!/usr/bin/python
# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_cluster_info
short_description: Describe the GPU Operator's install and the GPU nodes
version_added: 0.1.0
author: gpufleet.ops contributors (@gpufleet)
description:
  - Reads the Kubernetes API only. For what is wrong inside a node, see M(gpufleet.ops.gpu_driver_info).
extends_documentation_fragment:
  - gpufleet.ops._attributes
  - gpufleet.ops._connection
options:
  nodes:
    description:
      - Node names, as a list or as text split on commas, spaces or lines.
      - Falls back to C(gpufleet_nodes), or all GPU nodes.
    type: raw
  node_selector:
    description: A label selector. Falls back to C(gpufleet_node_selector).
    type: str
"""

EXAMPLES = r"""
- name: Look at the cluster
  gpufleet.ops.gpu_cluster_info:
  register: cluster

- name: List the nodes that cannot be drained
  ansible.builtin.debug:
    msg: "{{ cluster.nodes | selectattr('blockers') | map(attribute='name') }}"
"""

RETURN = r"""
cluster:
  description: The cluster that answered. C(name) is what C(gpufleet_confirm) must equal.
  returned: success
  type: dict
  sample: {name: prod, context: prod, host: "https://api.example.invalid"}
install:
  description:
    - The operator's C(form), C(namespaces), C(releases) and C(policies), as M(gpufleet.ops.gpu_operator) returns them.
  returned: success
  type: dict
nodes:
  description:
    - The selected nodes. C(blockers) are those of a full drain, and C(findings) those that the cluster shows.
  returned: success
  type: list
  elements: dict
  sample:
    - name: gpu-1
      platform: eks
      pool: gpu
      product: NVIDIA-A100-SXM4-40GB
      instance_type: p4d.24xlarge
      provider_id: aws:///us-east-1a/i-0123456789abcdef0
      ready: true
      cordoned: false
      allocatable: {nvidia.com/gpu: 8}
      driver_owner: operator
      maintenance: null
      blockers: []
      findings: []
"""
