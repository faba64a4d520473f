#!/usr/bin/python
# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _marked_processes
short_description: List the processes that a run has left on a node (private)
version_added: 0.2.0
author: gpufleet.ops contributors (@gpufleet)
description:
  - The jobs use it before they take a node over from an interrupted run. It may change in any release.
extends_documentation_fragment:
  - gpufleet.ops._node
options:
  run:
    description: The run, as the node's record names it.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Look for the commands of a killed run
  gpufleet.ops._marked_processes:
    run: 3f2a9c41d07be655/4182/991204
"""

RETURN = ""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.host._marked import processes_of
from ..module_utils.host._module import NODE_OPTIONS, run_module


def main() -> None:
    module = AnsibleModule({**NODE_OPTIONS, "run": {"type": "str", "required": True}}, supports_check_mode=True)
    run_module(module, lambda host: {"processes": processes_of(host, module.params["run"])})


if __name__ == "__main__":
    main()
