# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The GPUs' NVLinks, and the NVSwitches between them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .._errors import FleetError
from ..host._host import Host
from ._smi import Smi
from ._smi_xml import Gpu, excerpt

_GPU = re.compile(r"^GPU \d+: .*\(UUID: (\S+)\)\s*$", re.MULTILINE)
_LINK = re.compile(r"^\s*Link (\d+): *(.*)$", re.MULTILINE)
_ALL_DOWN = re.compile(r"all\s+links\s+are\s+inactive", re.IGNORECASE)


@dataclass(frozen=True)
class Links:
    """The links of one GPU. When all are down, nvidia-smi does not list them."""

    active: int
    down: tuple[int, ...] = ()


def read(smi: Smi, gpus: Sequence[Gpu], expected: bool) -> dict[str, Links | None]:
    """By address, the links of the GPUs that have any. None for a GPU that should have some and does not tell.

    Raises where links are `expected` and nvidia-smi fails.
    """
    # MIG turns a GPU's links off.
    whole = [gpu for gpu in gpus if "enabled" not in (gpu.mig_current, gpu.mig_pending)]
    if not whole:
        return {}
    result = smi.run("nvlink", "-s")
    by_uuid = parse(result.output)
    if expected and not (result.ok or by_uuid):
        raise FleetError(f"`nvidia-smi nvlink -s` failed (exit code {result.code}): {excerpt(result.output)}")
    # nvidia-smi leaves out a GPU whose query has failed, just as it does a model that has no links.
    linked = {gpu.name for gpu in whole if by_uuid.get(gpu.uuid)}
    named = set(_GPU.findall(result.output))

    def should_tell(gpu: Gpu) -> bool:
        if expected:
            return gpu.name in linked or not linked
        return gpu.name in linked and gpu.uuid not in named

    return {gpu.pci_address: by_uuid.get(gpu.uuid) for gpu in whole if gpu.uuid in by_uuid or should_tell(gpu)}


def parse(output: str) -> dict[str, Links | None]:
    """Read `nvidia-smi nvlink -s`, by UUID. None for a GPU that has an error in place of a link's state."""
    found: dict[str, Links | None] = {}
    parts = _GPU.split(output)
    for uuid, text in zip(parts[1::2], parts[2::2]):
        states = dict(_LINK.findall(text))
        down = tuple(int(link) for link, state in states.items() if "inactive" in state.lower())
        if any("error" in state.lower() for state in states.values()):
            found[uuid] = None
        elif states or _ALL_DOWN.search(text):
            found[uuid] = Links(len(states) - len(down), down)
    return found


def switches(host: Host) -> list[str]:
    """The NVSwitches that the driver runs. From B200 on they are reached through an InfiniBand bridge instead."""
    return host.listdir("/proc/driver/nvidia-nvswitch/devices")
