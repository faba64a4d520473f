#!/usr/bin/python
# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _host_restart
short_description: Restart a node from inside (private)
version_added: 0.1.0
author: gpufleet.ops contributors (@gpufleet)
description:
  - The node's side of M(gpufleet.ops.node_reboot). It may change in any release.
  - It checks neither the cordon nor the workloads.
  - It returns before the machine goes down, and leaves no file.
  - In a pod it needs privileges and the node's PID namespace.
extends_documentation_fragment:
  - gpufleet.ops._attributes
attributes:
  check_mode:
    details:
      - Proves that systemd answers and that the forced restart can be armed.
options:
  mode:
    description: What to do.
    type: str
    required: true
    choices:
      sync: Only flush the disks.
      graceful: Arm a forced restart, then ask systemd to reboot.
      reset: Flush the disks and restart at once, through C(/proc/sysrq-trigger).
  boot_id:
    description:
      - The boot to end. On any other boot nothing happens, so a request that is repeated late does no harm.
      - Required unless O(mode=sync).
    type: str
  force_after:
    description: Seconds that a graceful shutdown may take before the restart is forced.
    type: int
    default: 300
  host_root:
    description:
      - Where the node's root file system is.
      - Falls back to the environment variable E(GPUFLEET_HOST_ROOT), which the helper pod sets.
    type: path
    default: /
"""

EXAMPLES = r"""
- name: Restart, by force if the shutdown takes over two minutes
  gpufleet.ops._host_restart:
    mode: graceful
    boot_id: 6f1c2a9e-3b54-4d07-8a61-0c9e5d7b2f43
    force_after: 120
"""

RETURN = r"""
boot_id:
  description: The boot ID that the node had when the task ran.
  returned: success
  type: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._errors import FleetError
from ..module_utils.host._host import Host
from ..module_utils.host._kernel import boot_id
from ..module_utils.host._module import NODE_OPTIONS, run_module
from ..module_utils.host._restart import restart, sync


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "mode": {"type": "str", "required": True, "choices": ["sync", "graceful", "reset"]},
            "boot_id": {"type": "str"},
            "force_after": {"type": "int", "default": 300},
            "host_root": NODE_OPTIONS["host_root"],
        },
        required_if=[("mode", "graceful", ["boot_id"]), ("mode", "reset", ["boot_id"])],
        supports_check_mode=True,
    )
    mode, force_after = module.params["mode"], module.params["force_after"]

    def work(host: Host) -> dict[str, Any]:
        if mode == "graceful" and force_after < 1:
            raise FleetError(
                "force_after leaves no time for a shutdown.", "Set it to 1 or more, or use the mode reset."
            )
        live = boot_id(host)
        due = mode != "sync" and live == module.params["boot_id"]
        if due:
            restart(host, mode == "graceful", force_after, module.check_mode)
        elif mode == "sync" and not module.check_mode:
            sync(host)
        return {"changed": due, "boot_id": live}

    run_module(module, work)


if __name__ == "__main__":
    main()
