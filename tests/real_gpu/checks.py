"""The collection's results beside nvidia-smi's. The probe reads XML, so they are compared with its CSV and its list."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

PASS, NOTE, FAIL = "ok", "note", "FAIL"
# nvidia-smi's name for each field, and the probe's.
QUERY = {
    "index": "index",
    "pci.bus_id": "pci_address",
    "pci.device_id": "device_id",
    "uuid": "uuid",
    "name": "name",
    "serial": "serial",
    "vbios_version": "vbios",
    "driver_version": "driver_version",
    "memory.total": "memory_mib",
    "mig.mode.current": "mig_current",
    "mig.mode.pending": "mig_pending",
}


@dataclass(frozen=True)
class Check:
    status: str
    text: str

    def __str__(self) -> str:
        return f"{self.status:5} {self.text}"


def of_findings(probe: dict[str, Any]) -> list[Check]:
    checks = []
    for finding in probe["findings"]:
        # Only root may read the kernel's log on most systems.
        lacks_only_log = all(line.startswith("/dev/kmsg: ") for line in finding["evidence"] or [""])
        status = NOTE if finding["remedy"] == "none" or lacks_only_log else FAIL
        checks.append(Check(status, f"{finding['code']}: {finding['summary']} ({'; '.join(finding['evidence'])})"))
    return checks or [Check(PASS, "The probe finds no fault.")]


def of_probe(probe: dict[str, Any], csv: str, listing: str) -> list[Check]:
    rows = [line.split(", ") for line in csv.splitlines()]
    if not rows or any(len(row) != len(QUERY) for row in rows):
        return [Check(FAIL, f"nvidia-smi --query-gpu gave no table to compare with: {csv[:300]}")]
    if len(rows) != len(probe["gpus"]):
        return [Check(FAIL, f"The probe has {len(probe['gpus'])} GPUs, and nvidia-smi has {len(rows)}.")]
    checks, mig_devices = [], _mig_devices(listing)
    for gpu, row in zip(probe["gpus"], rows):
        ours = {**gpu, "driver_version": probe["driver_version"]}
        theirs = {**dict(zip(QUERY.values(), row)), "mig_devices": len(mig_devices.get(gpu["uuid"], []))}
        differences = [
            f"{name} is {ours[name]!r} for the probe, and {value!r} for nvidia-smi"
            for name, value in theirs.items()
            if _plain(ours[name]) != _plain(value)
        ]
        text = "; ".join(differences) or f"the probe and nvidia-smi agree on all {len(theirs)} fields"
        checks.append(Check(FAIL if differences else PASS, f"GPU {gpu['index']} ({gpu['name']}): {text}."))
    return checks


def of_compute(compute: dict[str, Any], listing: str) -> list[Check]:
    checks = []
    for device in compute["devices"]:
        status = {"passed": PASS, "skipped": NOTE}.get(device["status"], FAIL)
        what = f"{'A MIG device of ' * device['uuid'].startswith('MIG-')}GPU {device['pci_address']}"
        checks.append(Check(status, f"{what}: compute test {device['status']}. {device['reason']}".strip()))
    if not any(device["status"] == "passed" for device in compute["devices"]):
        return [*checks, Check(FAIL, f"No GPU has run the kernel. {compute['reason']}")]
    covered = {device["uuid"] for device in compute["devices"]}
    for gpu, mig_devices in _mig_devices(listing).items():
        if gpu not in covered and not (mig_devices and covered.issuperset(mig_devices)):
            checks.append(Check(FAIL, f"nvidia-smi lists {gpu}, and the compute test left out all or part of it."))
    return checks


def _mig_devices(listing: str) -> dict[str, list[str]]:
    """The UUIDs of each GPU's MIG devices, by its own."""
    blocks = (re.findall(r"UUID: ([^)]+)\)", block) for block in re.split(r"(?m)^GPU \d+:", listing))
    return {uuids[0]: uuids[1:] for uuids in blocks if uuids}


def _plain(value: object) -> str:
    """A value without the differences in how the two write it: case, a PCI domain's zeros, and the words for none."""
    text = str(value).lower().strip("[] ")
    return "" if text in ("n/a", "not supported", "unsupported") else text.removeprefix("0x").lstrip("0")
