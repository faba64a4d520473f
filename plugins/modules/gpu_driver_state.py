#!/usr/bin/python
# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_driver_state
short_description: Unload or load NVIDIA's kernel modules
version_added: 0.1.0
author: gpufleet.ops contributors (@gpufleet)
description:
  - Unloads the driver's modules, each after those that depend on it, or loads a driver that the host owns.
  - It never forces an unload, stops no process and does not reboot. When a module is wedged, hangs, or is still in use
    at the time limit, the task succeeds with RV(reboot_required=true).
extends_documentation_fragment:
  - gpufleet.ops._attributes
  - gpufleet.ops._node
attributes:
  check_mode:
    details:
      - Does not wait for holders to leave, and cannot know whether an unload would hang.
  diff_mode:
    support: full
options:
  state:
    description: What the modules should be.
    type: str
    required: true
    choices:
      unloaded:
        - No module of the driver is loaded, whoever owns it. Nothing is unloaded while any part of it is in use.
        - Another vendor's module that depends on the driver is unloaded only if it is idle and is no device driver.
        - What a dead driver container left mounted at C(/run/nvidia/driver) is unmounted lazily.
      loaded:
        - C(nvidia) and C(nvidia_uvm) are loaded, by the node's own C(modprobe).
        - A driver from the GPU Operator or from GKE's installer is loaded by its pod; the task fails if it is not.
  timeout:
    description:
      - Seconds to wait for holders to leave and for the kernel to finish.
      - Each unload or load gets at least 5 seconds, and so does a module that is found unloading.
    type: int
    default: 60
notes:
  - This module does not run C(nvidia-smi), which would hold the driver. It accepts O(nvidia_smi) and O(smi_timeout) so
    that all node-side modules can share their defaults.
  - A pod in which an unload hangs stays Terminating until the node reboots.
"""

EXAMPLES = r"""
- name: Unload what the driver pod left behind
  gpufleet.ops.gpu_driver_state:
    state: unloaded
  register: driver

- name: Say why a reboot is due
  ansible.builtin.debug:
    var: driver.reason
  when: driver.reboot_required
"""

RETURN = r"""
reboot_required:
  description: Whether the state was not reached, and a reboot is the way left.
  returned: success
  type: bool
reason:
  description: Why a reboot is required. Empty when none is.
  returned: success
  type: str
  sample: nvidia_uvm is stuck unloading, and only a reboot removes it.
modules:
  description: The driver's modules and their dependents, as loaded when the task ended.
  returned: success
  type: list
  elements: dict
  sample: [{name: nvidia_uvm, state: unloading, refcount: -1, used_by: [], wedged: true}]
holders:
  description: What holds the driver, as M(gpufleet.ops.gpu_driver_info) returns it.
  returned: success
  type: list
  elements: dict
  sample:
    - {kind: unit, name: dcgm.service, pid: 812, command: nv-hostengine, devices: [/dev/nvidia0], unit: dcgm.service}
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.gpu._driver_state import load, unload
from ..module_utils.gpu._holders import find_holders
from ..module_utils.host._host import Host
from ..module_utils.host._kernel import driver_modules
from ..module_utils.host._module import NODE_OPTIONS, run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **NODE_OPTIONS,
            "state": {"type": "str", "required": True, "choices": ["unloaded", "loaded"]},
            "timeout": {"type": "int", "default": 60},
        },
        supports_check_mode=True,
    )

    def work(host: Host) -> dict[str, Any]:
        before = driver_modules(host)
        act = load if module.params["state"] == "loaded" else unload
        outcome = act(host, before, module.params["timeout"], module.check_mode)
        now = before if module.check_mode else outcome.modules
        return {
            "changed": outcome.changed,
            "reboot_required": bool(outcome.reason),
            "reason": outcome.reason,
            "modules": [each.as_dict() for each in now],
            "holders": [each.as_dict() for each in find_holders(host, now)] if now else [],
            "diff": {
                "before": {each.name: each.state for each in before},
                "after": {each.name: each.state for each in outcome.modules},
            },
        }

    run_module(module, work)


if __name__ == "__main__":
    main()
