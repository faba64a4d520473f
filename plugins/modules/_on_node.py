#!/usr/bin/python
# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _on_node
short_description: Prepare a module that runs on a node (private)
version_added: 0.2.0
author: gpufleet.ops contributors (@gpufleet)
description:
  - The action behind the modules that run on a node. It is not for tasks of your own.
  - It skips a change to a node that is not selected, and has the module use the helper pod's Python.
"""

EXAMPLES = r"""
- name: Turn MIG off, unless gpufleet_nodes leaves this node out
  gpufleet.ops.mig_mode:
    state: disabled
"""

RETURN = ""
