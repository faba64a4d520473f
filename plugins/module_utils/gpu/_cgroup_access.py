# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Whether a container's cgroup still lets it open its GPUs. No device is opened to find out."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from ..host import _program
from ..host._host import Host

CONTROL = "nvidiactl"
_MAJOR, _CONTROL_MINOR = 195, 255
_SECONDS = 1
_DENIED = 3


def link_of(device: str) -> str:
    """The path by which runc names nvidiactl or nvidiaN to systemd."""
    return f"/dev/char/{_MAJOR}:{_minor(device)}"


def denied_by_list(rules: str, devices: Sequence[str]) -> bool:
    """Under cgroup v1, whose file devices.list has the rules."""

    def is_allowed(device: str) -> bool:
        return bool(re.search(rf"^[ac] (\*|{_MAJOR}):(\*|{_minor(device)}) rw", rules, re.MULTILINE))

    return not all(map(is_allowed, devices))


def known_to_systemd(host: Host, scope: str, devices: Sequence[str]) -> bool:
    """Whether the container keeps its GPUs when systemd sets the cgroup's rules anew from its unit."""
    unit = f"/run/systemd/transient/{scope}"
    settings = "\n".join(host.read(path) for path in (unit, *host.glob(f"{unit}.d/*.conf")))
    # An empty value clears the list.
    allowed = re.findall(r"^DeviceAllow=(\S+) rw", re.split(r"(?m)^DeviceAllow=$", settings)[-1], re.MULTILINE)
    return all(link_of(device) in allowed for device in devices)


def denied_inside(cgroup: str, paths: Sequence[str]) -> bool:
    """Under cgroup v2, whose rules are a BPF program that only the kernel evaluates. False where it cannot be tried.

    A child joins the cgroup for a moment, as the process of `kubectl exec` does, and asks the kernel with access(2).
    """
    mode = os.R_OK | os.W_OK
    # What this process may not open either says nothing about the cgroup.
    paths = [path for path in paths if os.access(path, mode)]
    pid = os.fork()
    if pid == 0:
        code = 0
        try:
            os.write(os.open(f"{cgroup}/cgroup.procs", os.O_WRONLY), b"0")
            # A path is gone when the container has ended meanwhile.
            code = _DENIED if any(not os.access(path, mode) and os.path.exists(path) for path in paths) else 0
        finally:
            os._exit(code)
    return _program.wait_for_child(pid, _SECONDS) == _DENIED


def _minor(device: str) -> int:
    return _CONTROL_MINOR if device == CONTROL else int(device.removeprefix("nvidia"))
