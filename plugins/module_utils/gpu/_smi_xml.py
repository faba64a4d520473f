# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Read the output of `nvidia-smi -q -x`, which may have error lines before, after or inside the XML."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

from .._errors import FleetError
from . import _health, _pci
from ._health import Health

_OPEN, _CLOSE = "<nvidia_smi_log>", "</nvidia_smi_log>"
_NO_HANDLE = re.compile(r"Unable to determine the device handle for[^\n<]*", re.IGNORECASE)
_MIG_MODES = {"enabled": "enabled", "disabled": "disabled", "n/a": "unsupported"}
_NEEDS_RESET = "GPU requires reset"


@dataclass(frozen=True)
class Gpu:
    """One GPU as nvidia-smi sees it. Text that the driver does not give is empty."""

    index: int
    pci_address: str
    uuid: str = ""
    name: str = ""
    architecture: str = ""
    virtualized: bool = False
    mig_current: str = "unknown"
    mig_pending: str = "unknown"
    mig_devices: int = 0
    memory_mib: int = 0
    # The device's and then the vendor's, as in 20B010DE.
    device_id: str = ""
    subsystem_id: str = ""
    serial: str = ""
    part_number: str = ""
    vbios: str = ""
    minor: int | None = None
    persistent: bool = False
    compute_mode: str = ""
    # How many processes have a CUDA context on it.
    compute_processes: int = 0
    lost: bool = False
    remap_pending: bool = False
    remap_failed: bool = False
    sram_exceeded: bool = False
    # "None" is the driver's word that nothing is needed.
    recovery_action: str = ""
    fabric_state: str = ""
    fabric_status: str = ""
    # Health fields that held an error instead of a value.
    unreadable: tuple[str, ...] = ()
    health: Health = field(default_factory=Health)

    def as_dict(self) -> dict[str, Any]:
        public = "index pci_address uuid name architecture virtualized mig_current mig_pending mig_devices"
        public += " memory_mib device_id subsystem_id serial part_number vbios"
        return {name: getattr(self, name) for name in public.split()}


def lost_gpus(output: str) -> dict[str, str]:
    """The GPUs that nvidia-smi could not open: address (empty when it gave none) to its message."""
    return {_pci.find_address(line) or "": line.strip()[:300] for line in _NO_HANDLE.findall(output)}


def parse(output: str) -> tuple[Gpu, ...]:
    """The GPUs in `output`. Anything short of a whole document is an error."""
    start, end = output.find(_OPEN), output.rfind(_CLOSE)
    if not output.strip():
        raise FleetError("nvidia-smi printed nothing.")
    if start < 0:
        raise FleetError(f"nvidia-smi printed no XML: {excerpt(output)}")
    if end < start:
        raise FleetError("The XML from nvidia-smi is cut off.")
    # Leaving out the prologue also leaves out any DTD. Process names arrive unescaped, and are not needed.
    document = _NO_HANDLE.sub("", output[start : end + len(_CLOSE)])
    document = re.sub(r"<process_name>[^\n]*?</process_name>", "", document)
    try:
        root = ElementTree.fromstring(document)
    except (ElementTree.ParseError, ValueError) as error:
        raise FleetError(f"The XML from nvidia-smi does not parse: {error}.") from error
    return tuple(_gpu(index, element) for index, element in enumerate(root.findall("gpu")))


def excerpt(output: str) -> str:
    """The start of a program's output, on one line."""
    return " ".join(output[:2000].split())[:400]


def _gpu(index: int, element: ElementTree.Element) -> Gpu:
    def text(path: str) -> str:
        return (element.findtext(path) or "").strip().strip("[]")

    def value(path: str) -> str:
        return "" if text(path) in ("N/A", "Not Supported") else text(path)

    def mig(path: str) -> str:
        if element.find("mig_mode") is None:
            # Drivers from before MIG have no such element. An entry with no UUID either is just damaged.
            return "unsupported" if text("uuid").startswith("GPU-") else "unknown"
        return _MIG_MODES.get((text(f"mig_mode/{path}") or text("mig_mode")).lower(), "unknown")

    address = _pci.normalize(element.get("id", "")) or _pci.normalize(text("pci/pci_bus_id"))
    if address is None:
        raise FleetError(f"nvidia-smi gave no PCI address for GPU {index}.")
    values = {part.strip().strip("[]") for part in element.itertext()}
    flags = ("remapped_rows/remapped_row_pending", "remapped_rows/remapped_row_failure")
    action = value("gpu_recovery_action")
    if _NEEDS_RESET in values or "Yes" in (
        text("gpu_reset_status/reset_required"),
        text("gpu_reset_status/drain_and_reset_recommended"),
    ):
        action = action if action not in ("", "None", _NEEDS_RESET) else "Reset"
    unreadable = [path for path in ("remapped_rows", *flags) if value(path) not in ("", "Yes", "No")]
    unreadable += _health.unreadable(value)
    memory = text("fb_memory_usage/total").removesuffix(" MiB")
    return Gpu(
        index=index,
        pci_address=address,
        uuid=value("uuid"),
        name=value("product_name"),
        architecture=value("product_architecture"),
        virtualized=text("gpu_virtualization_mode/virtualization_mode").lower() in ("pass-through", "vgpu"),
        mig_current=mig("current_mig"),
        mig_pending=mig("pending_mig"),
        mig_devices=len(element.findall("mig_devices/mig_device")),
        memory_mib=int(memory) if memory.isdecimal() else 0,
        device_id=value("pci/pci_device_id"),
        subsystem_id=value("pci/pci_sub_system_id"),
        serial=value("serial"),
        part_number=value("board_part_number"),
        vbios=value("vbios_version"),
        minor=int(text("minor_number")) if text("minor_number").isdecimal() else None,
        persistent=text("persistence_mode") == "Enabled",
        compute_mode=value("compute_mode"),
        compute_processes=sum(each.findtext("type") != "G" for each in element.findall("processes/process_info")),
        lost="GPU is lost" in values,
        remap_pending="Yes"
        in (text(flags[0]), text("retired_pages/pending_retirement"), text("retired_pages/pending_blacklist")),
        remap_failed=text(flags[1]) == "Yes",
        sram_exceeded=text("ecc_errors/aggregate/sram_threshold_exceeded") == "Yes",
        recovery_action=action,
        fabric_state=value("fabric/state"),
        fabric_status=value("fabric/status"),
        unreadable=tuple(f"{path}: {text(path)}" for path in unreadable),
        health=_health.parse(value),
    )
