#!/usr/bin/python
# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_driver_info
short_description: Inspect a node's NVIDIA driver and GPUs, and say what is wrong
version_added: 0.1.0
description:
  - Reads procfs, sysfs, the kernel log and the container runtime's config, and then asks C(nvidia-smi).
  - It changes nothing, and survives an C(nvidia-smi) that hangs, is missing, or exits 0 with a GPU gone.
  - On a healthy node it runs C(nvidia-smi) at most three times, and no other program. It asks once more when a
    GPU has MIG on and shows no device.
  - It does not run C(nvidia-smi) while the driver is unloaded, since that would load it, unless O(nvidia_smi) is given.
  - State that cannot be read is a finding, never a clean result. The codes are listed in C(docs/findings.md).
  - O(host_root) may be a copy of a node's files.
author: gpufleet.ops contributors (@gpufleet)
extends_documentation_fragment:
  - gpufleet.ops._attributes
  - gpufleet.ops._node
options:
  gather:
    description:
      - What to return besides the modules, the driver's owner and the runtime's config.
      - V(findings) and V(mig) imply V(gpus). Without those three, C(nvidia-smi) is not run.
    type: list
    elements: str
    choices: [gpus, holders, findings, mig, reboot]
    default: [gpus, holders, findings]
"""

EXAMPLES = r"""
- name: Diagnose the node
  gpufleet.ops.gpu_driver_info:
  register: gpu

- name: Fail when it needs a repair
  ansible.builtin.assert:
    that: gpu.remedy == 'none'
    fail_msg: "{{ gpu.findings | map(attribute='summary') | join(' ') }}"

- name: Only ask who holds a GPU
  gpufleet.ops.gpu_driver_info:
    gather: [holders]
"""

RETURN = r"""
boot_id:
  description: The kernel's boot ID; null in a copied tree that lacks it.
  returned: success
  type: str
kernel_version:
  description: The running kernel's release, as from C(uname -r).
  returned: success
  type: str
driver_version:
  description: The version of the loaded driver; empty when there is none.
  returned: success
  type: str
modules:
  description: NVIDIA's kernel modules, and whatever depends on them.
  returned: success
  type: list
  elements: dict
  sample: [{name: nvidia_uvm, state: unloading, refcount: -1, used_by: [], wedged: true}]
driver:
  description: Whose driver it is.
  returned: success
  type: dict
  contains:
    owner:
      description: V(none) means no module and no trace. V(unknown) means that the traces contradict each other.
      type: str
      choices: [operator, host, gke, none, unknown]
    evidence:
      description: The traces found.
      type: list
      elements: str
runtime:
  description: What the GPU Operator's toolkit has put into the container runtime. A host package's does not count.
  returned: success
  type: dict
  contains:
    needs_nvidia:
      description: Whether ordinary pods go through the toolkit's runtime or hook.
      type: bool
    configured:
      description: Whether any config names the toolkit.
      type: bool
    files:
      description: The files that do, and those that cannot be read.
      type: list
      elements: str
    unreadable:
      description: Why each of those cannot be read. Only present when there is one.
      type: list
      elements: str
    host_runtime_at_risk:
      description:
        - Present when the toolkit's pod, as it ends, would take a runtime of the host's with it, or may have.
        - See M(gpufleet.ops.gpu_toolkit_state).
      type: bool
containerd:
  description: The C(config) and C(socket) that the running containerd was given on its command line, if any.
  returned: success
  type: dict
mig_reapplied_by:
  description: Host services and GKE settings that would turn MIG on again at boot.
  returned: success
  type: list
  elements: str
gpus:
  description: The GPUs that C(nvidia-smi) shows. A MIG mode is V(enabled), V(disabled), V(unsupported) or V(unknown).
  returned: when O(gather) has V(gpus) or V(findings)
  type: list
  elements: dict
  sample:
    - index: 0
      pci_address: "0000:ca:00.0"
      uuid: GPU-5d3c1a52-7c0e-4b1f-9a66-0c1d2e3f4a5b
      name: NVIDIA A100-SXM4-40GB
      architecture: Ampere
      virtualized: true
      mig_current: enabled
      mig_pending: disabled
      mig_devices: 0
      memory_mib: 40960
      device_id: 20B010DE
      subsystem_id: 134F10DE
      serial: "1560121000001"
      part_number: 692-2G506-0200-002
      vbios: 92.00.45.00.03
mig_instances:
  description:
    - For each GPU that has MIG on, by PCI address, its number of GPU instances of each profile.
    - One that is split or only partly used counts as its compute instances, such as C(1c.7g.80gb).
  returned: when O(gather) has V(mig)
  type: dict
  sample: {"0000:ca:00.0": {1g.5gb: 2, 3g.20gb: 1}}
smi:
  description: How C(nvidia-smi) fared. Its C(status) is V(ok), V(missing), V(hung) or V(failed).
  returned: when O(gather) has V(gpus) or V(findings)
  type: dict
  sample: {status: ok, message: ""}
pci_gpus:
  description: The addresses of NVIDIA's GPUs on the PCI bus, without those passed through to virtual machines.
  returned: when O(gather) has V(gpus) or V(findings)
  type: list
  elements: str
passed_through:
  description: The addresses of those passed through.
  returned: when O(gather) has V(gpus) or V(findings)
  type: list
  elements: str
holders:
  description:
    - What holds a GPU. The C(kind) is V(pod), V(unit), V(process) or V(module).
    - One more entry, of kind V(unknown), stands for the processes that could not be checked in time.
  returned: when O(gather) has V(holders)
  type: list
  elements: dict
  sample:
    - {kind: unit, name: dcgm.service, unit: dcgm.service, pid: 812, command: nv-hostengine, devices: [/dev/nvidia0]}
findings:
  description: What is wrong, strongest remedy first.
  returned: when O(gather) has V(findings)
  type: list
  elements: dict
  sample:
    - code: gpu_lost
      remedy: reboot
      summary: GPU 0000:ca:00.0 is lost.
      evidence: [its PCI config space reads as all 0xff]
      pci_address: "0000:ca:00.0"
remedy:
  description: The strongest remedy among the findings.
  returned: when O(gather) has V(findings)
  type: str
  choices: [none, restart_operands, mig_disable, reset_gpu, reboot, power_cycle, manual, replace_hardware]
hardware:
  description:
    - The figures and versions by which nodes of one type can be compared, for the node's most common GPU model.
    - C(nvlinks) and C(pcie_width) are those of the worst GPU. A figure that is not known is null.
  returned: when O(gather) has V(findings)
  type: dict
  sample:
    model: NVIDIA H100 80GB HBM3
    gpus: 8
    nvlinks: 18
    pcie_width: 16
    rdma_ports: 8
    driver: 580.126.20
    kernel: 6.8.0-60-generic
    vbios: 96.00.74.00.01
reboot:
  description:
    - Whether the node's system asks for a reboot, by C(/run/reboot-required) or C(needs-restarting -r).
    - C(required) is null where it cannot tell.
  returned: when O(gather) has V(reboot)
  type: dict
  sample: {required: true, evidence: "/run/reboot-required exists, for linux-base"}
kernel_log:
  description: The last 100 lines about NVIDIA in the kernel log.
  returned: when O(gather) has V(findings)
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.findings._probe import inspect
from ..module_utils.host._module import NODE_OPTIONS, run_module


def main() -> None:
    parts = ["gpus", "holders", "findings"]
    module = AnsibleModule(
        argument_spec={
            **NODE_OPTIONS,
            "gather": {"type": "list", "elements": "str", "choices": [*parts, "mig", "reboot"], "default": parts},
        },
        supports_check_mode=True,
    )
    params = module.params
    run_module(
        module,
        lambda host: {"changed": False, **inspect(host, params["gather"], params["nvidia_smi"], params["smi_timeout"])},
    )


if __name__ == "__main__":
    main()
