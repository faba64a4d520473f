# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""All that one look at a node has gathered, for the checks to judge."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..gpu._containers import Losses
from ..gpu._kmsg import Log
from ..gpu._nvlink import Links
from ..gpu._owner import Owner
from ..gpu._pci import Device
from ..gpu._rdma import Rdma
from ..gpu._smi import Reading
from ..gpu._smi_xml import Gpu
from ..host._kernel import KernelModule
from ..toolkit._runtime import Runtime


@dataclass(frozen=True)
class Facts:
    modules: Sequence[KernelModule]
    owner: Owner
    runtime: Runtime
    # None when it cannot be read.
    bus: Sequence[Device] | None
    log: Log
    reading: Reading
    rdma: Rdma
    switches: Sequence[str]
    # Fabric Manager joins a GPU to the fabric only while a workload has it.
    partitioned: bool = False
    # These two are by address. A GPU's links are None when they could not be read.
    links: Mapping[str, Links | None] = field(default_factory=dict)
    corrupt_inforoms: Mapping[str, str] = field(default_factory=dict)
    losses: Losses = field(default_factory=Losses)
    # The checks that could not finish.
    unfinished: Sequence[str] = ()

    @property
    def module_loaded(self) -> bool:
        return any(module.name == "nvidia" for module in self.modules)

    @property
    def driver_runs(self) -> bool:
        return self.module_loaded or self.reading.status == "ok"

    @property
    def devices(self) -> list[Device]:
        """The GPUs on the bus that are the node's own to use."""
        return [device for device in self.bus or () if not device.passed_through]

    @property
    def passed_through(self) -> list[str]:
        return [device.address for device in self.bus or () if device.passed_through]

    @property
    def all_passed(self) -> bool:
        return bool(self.passed_through) and not self.devices

    @property
    def gpus(self) -> list[Gpu]:
        """The GPUs that answer nvidia-smi."""
        return [gpu for gpu in self.reading.gpus if not gpu.lost]

    @property
    def switched(self) -> bool:
        """Whether the GPUs reach each other through NVSwitches, on the board or in the rack."""
        return bool(self.switches or self.rdma.switch_bridges or any(gpu.fabric_state for gpu in self.gpus))
