# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A look inside a node: what the module gpu_driver_info returns, as the controller reads it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from ...module_utils._errors import Unreachable
from ...module_utils.findings._finding import Finding
from ...module_utils.findings._hardware import Hardware
from ...module_utils.gpu._holders import Holder
from ...module_utils.gpu._owner import Owner
from ...module_utils.gpu._smi_xml import Gpu
from ...module_utils.host._kernel import KernelModule
from ...module_utils.host._pending_reboot import RebootNeed
from ..controller import _serial
from ..kube._objects import Json
from ..node import _nodes
from ..node._runner import HostRunner


@dataclass(frozen=True)
class SmiStatus:
    # Empty when nvidia-smi was not asked.
    status: str = ""
    message: str = ""

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def __str__(self) -> str:
        return self.message or self.status


@dataclass(frozen=True)
class RuntimeStatus:
    needs_nvidia: bool = False
    configured: bool = False
    host_runtime_at_risk: bool = False
    unreadable: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Probe:
    """What was not gathered is empty."""

    boot_id: str | None = None
    kernel_version: str = ""
    # Of the loaded driver.
    driver_version: str = ""
    modules: list[KernelModule] = field(default_factory=list)
    driver: Owner = field(default_factory=lambda: Owner("unknown", ()))
    runtime: RuntimeStatus = field(default_factory=RuntimeStatus)
    # The `config` and `socket` that the running containerd was given on its command line.
    containerd: dict[str, str] = field(default_factory=dict)
    mig_reapplied_by: list[str] = field(default_factory=list)
    holders: list[Holder] = field(default_factory=list)
    smi: SmiStatus = field(default_factory=SmiStatus)
    gpus: list[Gpu] = field(default_factory=list)
    mig_instances: dict[str, dict[str, int]] = field(default_factory=dict)
    pci_gpus: list[str] = field(default_factory=list)
    passed_through: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    kernel_log: list[str] = field(default_factory=list)
    hardware: Hardware = field(default_factory=Hardware)
    reboot: RebootNeed = field(default_factory=RebootNeed)
    # The module's whole result, which is saved as evidence.
    result: Json = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, result: Json) -> Probe:
        return replace(_serial.load(cls, result), result=result)

    @property
    def is_wedged(self) -> bool:
        return any(module.wedged for module in self.modules)

    @property
    def holding_pods(self) -> list[str]:
        """The UIDs of the pods that have a GPU open."""
        return [holder.pod_uid for holder in self.holders if holder.pod_uid]


def probe(host: HostRunner, node: Callable[[], Json], gather: Collection[str]) -> Probe:
    """Run gpu_driver_info, and make certain that the machine that answered is the Node's."""
    seen = Probe.of(host.run_with_retry("gpu_driver_info", {"gather": list(gather)}))
    reported = _nodes.boot_id(node())
    if seen.boot_id != reported:
        raise Unreachable(
            f"The machine that answered has boot ID {seen.boot_id}, but the Node reports {reported}.",
            "check that this host's address in the inventory is that node's, and that its kubelet is running.",
        )
    return seen
