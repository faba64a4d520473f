# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Who holds the GPU: processes with a device open or mapped, as pods and units, and dependent modules."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..host._background import Background
from ..host._host import Host
from ..host._kernel import DRIVER_MODULES, KernelModule

# Not anchored at the start: a process in the driver container's root shows /run/nvidia/driver/dev/nvidia0.
_DEVICE = re.compile(r"(/dev/nvidia[\w/-]*)(?: \(deleted\))?$")
# The systemd cgroup driver writes a UID with underscores. A static pod's UID is a hash without dashes.
_POD = re.compile(r"[/-]pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})(?=\.slice|/|$)")
_MAPS_SECONDS_EACH = 1.0
_MAPS_SECONDS_LATE = 3.0
_MAPS_SECONDS_IN_ALL = 20.0
SECONDS = _MAPS_SECONDS_IN_ALL + _MAPS_SECONDS_EACH + _MAPS_SECONDS_LATE
# The kind of the one holder that stands for all processes that could not be checked.
UNKNOWN = "unknown"


@dataclass(frozen=True)
class Holder:
    kind: str
    name: str
    pid: int | None = None
    command: str | None = None
    devices: tuple[str, ...] = ()
    pod_uid: str | None = None
    unit: str | None = None
    module: str | None = None

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "devices": list(self.devices)}

    def __str__(self) -> str:
        if self.kind == UNKNOWN:
            return f"perhaps {self.name}"
        return f"process {self.name} (PID {self.pid})" if self.kind == "process" else f"{self.kind} {self.name}"


def describe(holders: Sequence[Holder], limit: int = 10) -> str:
    """Holders for a sentence, each pod or unit once."""
    return _some(list(dict.fromkeys(map(str, holders))), limit)


def _some(names: Sequence[str], limit: int) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def parse_cgroup(text: str) -> tuple[str, str]:
    """From /proc/<pid>/cgroup: ("pod", UID), ("unit", name) or ("process", "").

    Seen from inside a cgroup namespace, a path starts with `/..` and lacks the shared ancestors, so nothing here
    relies on how it starts.
    """
    entries = [fields[1:] for fields in (line.split(":", 2) for line in text.splitlines()) if len(fields) == 3]
    for entry in entries:
        uids = _POD.findall(entry[1])
        if uids:
            # A pod that runs a cluster of its own has further pods below it. The node knows only the outermost.
            return "pod", uids[0].replace("_", "-")
    for controllers, path in entries:
        if controllers in ("", "name=systemd"):
            unit = next((part for part in path.split("/") if part.endswith(".service")), "")
            # user@1000.service is a person's whole login, not a service to stop.
            if unit and not unit.startswith("user@"):
                return "unit", unit
    return "process", ""


def pod_names(host: Host) -> dict[str, str]:
    """`namespace/name` by pod UID, from the kubelet's log folders."""
    folders = (folder.split("_") for folder in host.listdir("/var/log/pods"))
    return {parts[2]: f"{parts[0]}/{parts[1]}" for parts in folders if len(parts) == 3}


def process_holders(host: Host) -> list[Holder]:
    """One entry per process that has /dev/nvidia* open or mapped, and one of kind UNKNOWN if the scan is not whole."""
    deadline = time.monotonic() + _MAPS_SECONDS_IN_ALL
    devices: dict[int, set[str] | None] = {}
    readers = {}
    for pid in sorted(map(int, host.pids())):
        folder = os.path.join(host.root, "proc", str(pid))
        devices[pid] = _opened(folder) or None
        if devices[pid] is None and time.monotonic() < deadline:
            # A process that is stuck in the driver may hold the lock that this read needs.
            readers[pid] = Background(functools.partial(_mapped, folder))
            readers[pid].result(_MAPS_SECONDS_EACH)
    deadline = time.monotonic() + _MAPS_SECONDS_LATE
    devices.update({pid: reader.result(deadline - time.monotonic()) for pid, reader in readers.items()})
    pods = pod_names(host)
    holders = [_identify(host, pid, tuple(sorted(found)), pods) for pid, found in devices.items() if found]
    unread = [str(pid) for pid, found in devices.items() if found is None]
    if unread:
        pids = _some(unread, 5)
        holders.append(Holder(UNKNOWN, f"a process whose memory map could not be read in time (PID {pids})"))
    return holders


def find_holders(host: Host, modules: Sequence[KernelModule]) -> list[Holder]:
    """All holders, given what `driver_modules` returned. With no driver loaded, nothing unseen can hold it."""
    processes = [each for each in process_holders(host) if modules or each.kind != UNKNOWN]
    dependents = [each.name for each in modules if each.name not in DRIVER_MODULES]
    return processes + [Holder("module", name, module=name) for name in dependents]


def _identify(host: Host, pid: int, devices: tuple[str, ...], pods: dict[str, str]) -> Holder:
    # Never the command line: it may carry secrets, and reading it can block.
    command = host.process_name(pid) or "unknown"
    kind, key = parse_cgroup(host.read(f"/proc/{pid}/cgroup"))
    if kind == "pod":
        return Holder(kind, pods.get(key, key), pid, command, devices, pod_uid=key)
    return Holder(kind, key or command, pid, command, devices, unit=key or None)


def _opened(folder: str) -> set[str]:
    """The devices that a process has open. Only the links are read: following one would call into the driver."""
    devices = set()
    with contextlib.suppress(OSError):
        for number in os.listdir(f"{folder}/fd"):
            with contextlib.suppress(OSError):
                devices.update(_DEVICE.findall(os.readlink(f"{folder}/fd/{number}")))
    return devices


def _mapped(folder: str) -> set[str]:
    """The devices that a process has mapped."""
    with contextlib.suppress(OSError), open(f"{folder}/maps", encoding="utf-8", errors="replace") as lines:
        return {device for line in lines if "/dev/nvidia" in line for device in _DEVICE.findall(line)}
    return set()
