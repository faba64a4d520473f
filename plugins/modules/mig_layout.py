#!/usr/bin/python
# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: mig_layout
short_description: Make or remove MIG instances
version_added: 0.2.0
description:
  - Gives each GPU exactly these GPU instances, each with one compute instance. A GPU that has others loses them first.
  - A layout that does not fit is refused before anything is destroyed. If it fails halfway, the new instances are
    destroyed again.
  - MIG must be on, see M(gpufleet.ops.mig_mode). NVIDIA's own services are paused in the same way when they are in the
    way. It never stops a pod or any other process.
author: gpufleet.ops contributors (@gpufleet)
extends_documentation_fragment:
  - gpufleet.ops._attributes
  - gpufleet.ops._node
attributes:
  diff_mode:
    support: full
options:
  profiles:
    description: How many instances of each profile every GPU gets. An empty mapping removes them all.
    type: dict
    required: true
  gpus:
    description: The GPUs to change, each by index, UUID or PCI address. By default all that have MIG.
    type: list
    elements: str
notes:
  - Instances do not outlive a reboot or a reload of the driver, and mig-manager replaces them with those of its label.
  - A device plugin sees new instances only after a restart. The playbook C(mig_configure) takes care of that.
"""

EXAMPLES = r"""
- name: Split the first GPU three ways
  gpufleet.ops.mig_layout:
    profiles:
      3g.40gb: 1
      2g.20gb: 2
    gpus: ["0"]

- name: Remove all instances
  gpufleet.ops.mig_layout:
    profiles: {}
"""

RETURN = r"""
instances:
  description: For each GPU that has MIG on, by PCI address, its number of instances of each profile afterwards.
  returned: success, and when the change failed
  type: dict
  sample: {"0000:ca:00.0": {2g.20gb: 2, 3g.40gb: 1}}
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.gpu import _smi
from ..module_utils.gpu._mig_layout import set_layout
from ..module_utils.host._host import Host
from ..module_utils.host._module import NODE_OPTIONS, run_module


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **NODE_OPTIONS,
            "profiles": {"type": "dict", "required": True},
            "gpus": {"type": "list", "elements": "str"},
        },
        supports_check_mode=True,
    )

    def work(host: Host) -> dict[str, Any]:
        smi = _smi.require(host, module.params["nvidia_smi"], module.params["smi_timeout"])
        result = set_layout(host, smi, module.params["profiles"], module.params["gpus"], module.check_mode)
        if not module._diff:
            del result["diff"]
        return result

    run_module(module, work)


if __name__ == "__main__":
    main()
