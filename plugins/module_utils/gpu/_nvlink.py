# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The GPUs' NVLinks, the NVSwitches between them, and the services that run those."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .._errors import FleetError
from ..host._host import Host
from ._smi import Smi
from ._smi_xml import Gpu, excerpt

MANAGER = "nv-fabricmanager"
SUBNET_MANAGER = "nvlsm"

_GPU = re.compile(r"^GPU \d+: .*\(UUID: (\S+)\)\s*$", re.MULTILINE)
_LINK = re.compile(r"^\s*Link (\d+): *(.*)$", re.MULTILINE)
_ALL_DOWN = re.compile(r"all\s+links\s+are\s+inactive", re.IGNORECASE)


@dataclass(frozen=True)
class Links:
    """The links of one GPU. When all are down, nvidia-smi does not list them."""

    active: int
    down: tuple[int, ...] = ()


def read(smi: Smi, gpus: Sequence[Gpu], expected: bool) -> dict[str, Links]:
    """By address, the links of the GPUs that have any. Raises where links are `expected` and nvidia-smi fails."""
    result = smi.run("nvlink", "-s")
    by_uuid = parse(result.output)
    if expected and not (result.ok or by_uuid):
        raise FleetError(f"`nvidia-smi nvlink -s` failed (exit code {result.code}): {excerpt(result.output)}")
    # MIG turns a GPU's links off.
    whole = [gpu for gpu in gpus if "enabled" not in (gpu.mig_current, gpu.mig_pending)]
    return {gpu.pci_address: by_uuid[gpu.uuid] for gpu in whole if gpu.uuid in by_uuid}


def parse(output: str) -> dict[str, Links]:
    """Read `nvidia-smi nvlink -s`, by UUID."""
    found = {}
    parts = _GPU.split(output)
    for uuid, text in zip(parts[1::2], parts[2::2]):
        states = {int(link): "inactive" in state.lower() for link, state in _LINK.findall(text)}
        down = tuple(link for link, is_down in states.items() if is_down)
        if states or _ALL_DOWN.search(text):
            found[uuid] = Links(len(states) - len(down), down)
    return found


def switches(host: Host) -> list[str]:
    """The NVSwitches that the driver runs. From B200 on they are reached through an InfiniBand bridge instead."""
    return host.listdir("/proc/driver/nvidia-nvswitch/devices")
