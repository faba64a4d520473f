#!/usr/bin/python
# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _support_files
short_description: Collect a node's part of a support bundle (private)
version_added: 0.2.0
description:
  - Used by C(support_bundle) and C(repair), which take the secrets out. It is not for your own playbooks.
author: gpufleet.ops contributors (@gpufleet)
extends_documentation_fragment:
  - gpufleet.ops._attributes
  - gpufleet.ops._node
options:
  timeout:
    description: The seconds that C(nvidia-bug-report.sh) gets. With 0 it is not run.
    type: int
    required: true
"""

EXAMPLES = r"""
- name: Collect the files
  gpufleet.ops._support_files:
    timeout: 300
"""

RETURN = r"""
files:
  description: Each file's content by its name, compressed with zlib and in base64.
  returned: success
  type: dict
gpus:
  description: By PCI address, each card's name, UUID, serial, part number and VBIOS.
  returned: success
  type: dict
missing:
  description: What could not be collected, and why.
  returned: success
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.gpu import _smi
from ..module_utils.gpu._support import collect
from ..module_utils.host._module import NODE_OPTIONS, run_module


def main() -> None:
    module = AnsibleModule({**NODE_OPTIONS, "timeout": {"type": "int", "required": True}}, supports_check_mode=True)
    params = module.params
    # The files are packed. The controller redacts them.
    run_module(
        module,
        lambda host: collect(host, _smi.find(host, params["nvidia_smi"], params["smi_timeout"]), params["timeout"]),
        verbatim=True,
    )


if __name__ == "__main__":
    main()
