#!/usr/bin/python
# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: mig_mode
short_description: Turn MIG on or off, and say whether that needs a reboot
version_added: 0.1.0
description:
  - Destroys compute instances and then GPU instances, sets the mode, and resets the GPU where that is needed and
    allowed. It decides only from the current and pending modes that it reads back.
  - A change that stays pending on an Ampere GPU is a success with RV(reboot_required). One that is neither applied nor
    pending is a failure. Hopper and later never need a reboot, so a busy one is a failure that names its holders.
  - When they are in the way, NVIDIA's own services (DCGM, the persistence daemon and the like) and C(nvidia_drm) are
    paused. They come back after a failure too, and after a kill when the module is run again.
  - It never stops a pod or any other process, and never reboots. GPUs without MIG are left alone.
author: gpufleet.ops contributors (@gpufleet)
extends_documentation_fragment:
  - gpufleet.ops._attributes
  - gpufleet.ops._node
attributes:
  check_mode:
    details:
      - Only trying shows whether a reset is allowed. Check mode expects that it is, except in a virtual machine.
      - Check mode lists the holders, and predicts the outcome once they are gone.
  diff_mode:
    support: full
options:
  state:
    description: The MIG mode. V(enabled) creates no instances.
    type: str
    choices: [disabled, enabled]
    required: true
  gpus:
    description: The GPUs to change, each by index, UUID or PCI address. By default all of them.
    type: list
    elements: str
notes:
  - A call that may reset a GPU gets 180 seconds, or twice O(smi_timeout) if that is more.
"""

EXAMPLES = r"""
- name: Turn MIG off on every GPU
  gpufleet.ops.mig_mode:
    state: disabled
  register: mig

- name: Say so when a reboot is due
  ansible.builtin.debug:
    msg: "{{ mig.reason }}"
  when: mig.reboot_required

- name: Turn MIG on for two GPUs
  gpufleet.ops.mig_mode:
    state: enabled
    gpus: ["0", "00000000:CA:00.0"]
"""

RETURN = r"""
reboot_required:
  description: Whether the change is still pending, because the GPU could not be reset.
  returned: success
  type: bool
reason:
  description: Why a reboot is required; otherwise empty.
  returned: success
  type: str
gpus:
  description: All of the node's GPUs afterwards, as M(gpufleet.ops.gpu_driver_info) returns them.
  returned: success, and when the change failed
  type: list
  elements: dict
holders:
  description: What holds the GPUs that had to change, as M(gpufleet.ops.gpu_driver_info) returns them.
  returned: success, and when the change failed
  type: list
  elements: dict
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.gpu import _smi
from ..module_utils.gpu._mig import set_mode
from ..module_utils.host._host import Host
from ..module_utils.host._module import NODE_OPTIONS, run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **NODE_OPTIONS,
            "state": {"type": "str", "choices": ["disabled", "enabled"], "required": True},
            "gpus": {"type": "list", "elements": "str"},
        },
        supports_check_mode=True,
    )

    def work(host: Host) -> dict[str, Any]:
        smi = _smi.require(host, module.params["nvidia_smi"], module.params["smi_timeout"])
        result = set_mode(host, smi, module.params["state"], module.params["gpus"], module.check_mode)
        if not module._diff:
            del result["diff"]
        return result

    run_module(module, work)


if __name__ == "__main__":
    main()
