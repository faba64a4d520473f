# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Containers that have lost their GPUs while the host's own nvidia-smi works, and the settings that cause it.

NVIDIA's runtime hook allows the GPUs in a container's cgroup without telling the container runtime or systemd. When one
of those writes the cgroup's rules again, the GPUs are no longer in them. systemd does that at each `daemon-reload`, and
the runtime whenever the kubelet's static CPU manager moves the container to other CPUs.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..host._background import Background
from ..host._host import Host
from . import _cgroup_access, _holders

ERROR = "Failed to initialize NVML: Unknown Error"
_SCAN_SECONDS, _TRY_SECONDS = 10, 5
SECONDS = _SCAN_SECONDS + _TRY_SECONDS + 1

_CGROUPS = "/sys/fs/cgroup"
_POD_PARENTS = (
    *("kubepods.slice", "kubepods.slice/kubepods-burstable.slice", "kubepods.slice/kubepods-besteffort.slice"),
    *("kubepods", "kubepods/burstable", "kubepods/besteffort"),
)
_KUBELET_ROOTS = ("/var/lib/kubelet", "/var/lib/k0s/kubelet", "/var/snap/microk8s/common/var/lib/kubelet")
# The kernel cuts a process's name to 15 characters.
_PLUGIN = "nvidia-device-plugin"[:15]
# As a variable, a flag or a key of the plugin's config file.
_TELLS_THE_RUNTIME = re.compile(
    r"""pass[-_]?device[-_]?specs(\0|["']?[=:]\s*["']?(true|t|1)\b)|\bcdi-(annotations|cri)\b""", re.IGNORECASE
)
_LOG_TAIL = 16 * 1024


@dataclass(frozen=True)
class Settings:
    # systemd manages the pods' cgroups.
    systemd: bool = False
    # The file that says that the CPU manager's policy is static, if it is.
    static_cpus: str = ""
    # NVIDIA's device plugin runs with neither PASS_DEVICE_SPECS nor CDI.
    plugin_hides_devices: bool = False
    # Older versions of runc and systemd drop a device that has no link in /dev/char.
    links_missing: bool = False


@dataclass(frozen=True)
class Losses:
    """Pods are named as namespace/name."""

    settings: Settings = field(default_factory=Settings)
    # A running container of theirs has a GPU's device file, which its cgroup does not let it open.
    denied: tuple[str, ...] = ()
    # The end of a container's log has NVML's error. The container may have ended.
    logged: tuple[str, ...] = ()
    problem: str = ""


@dataclass(frozen=True)
class _Container:
    pod_uid: str
    # Its cgroup and its /dev, as this process finds them.
    cgroup: str
    dev: str
    devices: tuple[str, ...]


def read(host: Host) -> Losses:
    # Reading a process that is stuck in the driver can block.
    scan = Background(lambda: _scan(host)).result(_SCAN_SECONDS)
    if scan is None:
        return Losses(problem=f"the pods' access to their GPUs was not checked within {_SCAN_SECONDS} s")
    settings, containers, logged = scan
    deadline, names = time.monotonic() + _TRY_SECONDS, _holders.pod_names(host)
    uids = {each.pod_uid for each in containers if time.monotonic() < deadline and _is_denied(host, each, settings)}
    denied = sorted(names.get(uid, uid) for uid in uids)
    return Losses(settings, tuple(denied), tuple(sorted(logged.difference(denied))))


def _scan(host: Host) -> tuple[Settings, list[_Container], set[str]]:
    systemd = any(host.exists(f"{_CGROUPS}/{folder}kubepods.slice") for folder in ("", "devices/"))
    states = (f"{root}/cpu_manager_state" for root in _KUBELET_ROOTS)
    static = next((path for path in states if re.search(r'"policyName":\s*"static"', host.read(path))), "")
    if not (systemd or static):
        return Settings(), [], set()
    links_missing = systemd and host.readlink(_cgroup_access.link_of(_cgroup_access.CONTROL)) is None
    settings = Settings(systemd, static, _plugin_hides_devices(host), links_missing)
    # Elsewhere the error has other causes, such as a GPU that has been reset since.
    logged = set(_pods_that_logged(host)) if settings.plugin_hides_devices else set()
    return settings, _containers(host), logged


def _process_root(host: Host, pid: str) -> str:
    # Not through `host.path`: only the kernel can follow this link.
    return os.path.join(host.root, "proc", pid, "root")


def _plugin_hides_devices(host: Host) -> bool:
    pid = next((pid for pid in host.pids() if host.process_name(pid) == _PLUGIN), None)
    environment = host.read(f"/proc/{pid}/environ") if pid else ""
    if not (pid and environment):
        return False
    settings = host.read(f"/proc/{pid}/cmdline") + environment
    config = re.search(r"\0(?:CONFIG_FILE=|--?config-file[\0=])(/[^\0]+)", settings)
    if config:
        settings += _tail(_process_root(host, pid) + config[1], 1 << 20).decode(errors="replace")
    return not _TELLS_THE_RUNTIME.search(settings)


def _containers(host: Host) -> list[_Container]:
    """The running containers that were given a GPU."""
    found: dict[str, _Container] = {}
    for pid in host.pids():
        dev = f"{_process_root(host, pid)}/dev"
        # The host, privileged containers and those that mount the host's /dev have every device file, such as kmsg.
        if os.path.exists(f"{dev}/kmsg") or not os.path.exists(f"{dev}/{_cgroup_access.CONTROL}"):
            continue
        memberships = host.read(f"/proc/{pid}/cgroup")
        kind, uid = _holders.parse_cgroup(memberships)
        if kind != "pod" or memberships in found:
            continue
        with contextlib.suppress(OSError):
            gpus = [name for name in os.listdir(dev) if re.fullmatch("nvidia[0-9]+", name)]
            if gpus and (cgroup := _cgroup(host, memberships)):
                found[memberships] = _Container(uid, cgroup, dev, (_cgroup_access.CONTROL, *gpus))
    return list(found.values())


def _cgroup(host: Host, memberships: str) -> str | None:
    """The folder of the cgroup that decides on devices."""
    v1, v2 = (re.search(rf"^\d+:{name}:(.*)$", memberships, re.MULTILINE) for name in ("devices", ""))
    base, entry = (f"{_CGROUPS}/devices", v1) if v1 else (_CGROUPS, v2)
    if entry is None:
        return None
    # Seen from a helper pod with a cgroup namespace of its own, the path has `..` in place of the shared parents.
    from_pod = re.search(r"/[^/]*pod[0-9a-f]{8}.*", entry[1])
    paths = [f"/{parent}{from_pod[0]}" for parent in _POD_PARENTS] if from_pod and ".." in entry[1] else [entry[1]]
    return next((host.path(base + path) for path in paths if host.exists(base + path)), None)


def _is_denied(host: Host, container: _Container, settings: Settings) -> bool:
    if rules := _tail(f"{container.cgroup}/devices.list", 1 << 20).decode():
        return _cgroup_access.denied_by_list(rules, container.devices)
    # Only a container that can have lost its GPUs is entered.
    if settings.systemd and _cgroup_access.known_to_systemd(
        host, os.path.basename(container.cgroup), container.devices
    ):
        return False
    return _cgroup_access.denied_inside(container.cgroup, [f"{container.dev}/{name}" for name in container.devices])


def _pods_that_logged(host: Host) -> Iterator[str]:
    """Only the presence of the error leaves this function, since a workload's log can hold secrets."""
    booted = re.search(r"^btime (\d+)", host.read("/proc/stat"), re.MULTILINE)
    for log in host.glob("/var/log/pods/*_*_*/*/*.log"):
        with contextlib.suppress(OSError):
            path = host.path(log)
            if os.path.getmtime(path) >= (int(booted[1]) if booted else 0) and ERROR.encode() in _tail(path, _LOG_TAIL):
                yield "/".join(log.split("/")[4].split("_")[:2])


def _tail(path: str, size: int) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if (length := os.fstat(file.fileno()).st_size) > size:
            file.seek(length - size)
        return file.read(size)
    return b""
