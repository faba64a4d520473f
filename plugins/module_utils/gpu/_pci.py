# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""PCI addresses in all their spellings, and NVIDIA's GPUs as the bus and the driver list them."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from ..host._host import Host

_DEVICES = "/sys/bus/pci/devices"
_DRIVER_GPUS = "/proc/driver/nvidia/gpus"
_WHOLE = re.compile(r"(?:pci:|gpu ?)?(?:([0-9a-f]{1,8}):)?([0-9a-f]{1,2}):([0-9a-f]{1,2})(?:\.([0-7]))?", re.IGNORECASE)
_IN_TEXT = re.compile(r"(?<![0-9a-f])[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}(?:\.[0-7])?", re.IGNORECASE)


@dataclass(frozen=True)
class Device:
    address: str
    driver: str
    # False when its config space reads as all ones, as that of a card that left the bus does.
    answers: bool
    # The PCI device ID, which all cards of one model share.
    model: int = 0
    # False when the firmware gave its registers no address.
    mapped: bool = True
    # The only driver that may take it, where an administrator has named one.
    reserved_for: str = ""

    @property
    def passed_through(self) -> bool:
        driver = self.driver or self.reserved_for
        return "vfio" in driver or driver in ("pci-stub", "pciback")


def normalize(address: str) -> str | None:
    """The address as sysfs writes it (`0000:ca:00.0`), or None when it is no PCI address."""
    match = _WHOLE.fullmatch(address.strip())
    if not match:
        return None
    domain, bus, device, function = (int(part or "0", 16) for part in match.groups())
    return f"{domain:04x}:{bus:02x}:{device:02x}.{function}"


def find_address(text: str) -> str | None:
    """The first address in a message."""
    match = _IN_TEXT.search(text)
    return normalize(match.group()) if match else None


def bus_gpus(host: Host) -> list[Device] | None:
    """NVIDIA's GPUs on the bus, without SR-IOV functions. None when the bus cannot be read."""
    if not host.exists(_DEVICES):
        return None
    devices = []
    for name in host.listdir(_DEVICES):
        folder, address = f"{_DEVICES}/{name}", normalize(name)
        if address is None or host.read(f"{folder}/vendor").strip() != "0x10de":
            continue
        is_gpu = host.read(f"{folder}/class").startswith(("0x0300", "0x0302"))
        if is_gpu and not host.exists(f"{folder}/physfn"):
            devices.append(_device(host, folder, address))
    return devices


def _device(host: Host, folder: str, address: str) -> Device:
    model = re.match(r"0x[0-9a-f]{4}", host.read(f"{folder}/device"))
    return Device(
        address,
        driver=os.path.basename(host.readlink(f"{folder}/driver") or ""),
        answers=host.read_bytes(f"{folder}/config", 4) != b"\xff" * 4,
        model=int(model.group(), 16) if model else 0,
        mapped=not re.match(r"0x0+ ", host.read(f"{folder}/resource")),
        reserved_for=host.read(f"{folder}/driver_override").strip().replace("(null)", ""),
    )


def driver_gpus(host: Host) -> list[str]:
    """The GPUs that the loaded driver took. It goes on listing a lost one."""
    return [address for address in map(normalize, host.listdir(_DRIVER_GPUS)) if address]


def information(host: Host, address: str) -> str:
    """What the driver says of a GPU in procfs."""
    return host.read(f"{_DRIVER_GPUS}/{address}/information")


def excluded(host: Host, address: str) -> bool:
    """Whether the driver was told to leave this GPU out."""
    return bool(re.search(r"GPU (Excluded|Blacklisted):\s*Yes", information(host, address)))
