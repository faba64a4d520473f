# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Kernel modules and the boot ID, from procfs and sysfs."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._errors import FleetError
from ._host import Host

# Exact names: nvidiafb and nvidia_wmi_ec_backlight belong to the kernel, not to the GPU driver.
DRIVER_MODULES = frozenset(
    {"nvidia", "nvidia_uvm", "nvidia_modeset", "nvidia_drm", "nvidia_peermem", "nvidia_fs", "nvidia_vgpu_vfio"}
)
# A healthy unload passes through "going" too. One that stays there for this many seconds is wedged.
WEDGED_AFTER = 5.0

_STATES = {"Live": "live", "Loading": "loading", "Unloading": "unloading"}
_LINE = re.compile(r"(\S+) [0-9]+ (-?[0-9]{1,10}|-) (\S+) (Live|Loading|Unloading)\b")


@dataclass(frozen=True)
class KernelModule:
    name: str
    state: str
    refcount: int
    used_by: tuple[str, ...] = ()
    wedged: bool = False

    @property
    def busy(self) -> bool:
        """Whether anything other than a dependent module holds it."""
        return self.refcount > len(self.used_by)

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "used_by": list(self.used_by)}


def boot_id(host: Host) -> str:
    value = host.boot_id()
    if not value:
        raise FleetError(f"No boot ID can be read below {host.root}.", "Check that host_root is the node's root.")
    return value


def parse_modules(text: str) -> list[KernelModule]:
    """Read the format of /proc/modules."""
    modules = []
    for line in text.splitlines():
        match = _LINE.match(line)
        if match:
            name, count, users, state = match.groups()
            used_by = sorted(user for user in users.split(",") if user not in ("", "-") and not user.startswith("["))
            modules.append(KernelModule(name, _STATES[state], 0 if count == "-" else int(count), tuple(used_by)))
    return modules


def all_modules(host: Host) -> list[KernelModule]:
    """Every loaded module, from one look; so none is marked as wedged."""
    listing = host.read_bytes("/proc/modules")
    if listing is None:
        # Only a kernel built without modules may lack the file. A root without procfs must not pass for a clean node.
        boot_id(host)
        return []
    return [
        replace(module, used_by=tuple(sorted({*module.used_by, *host.listdir(f"/sys/module/{module.name}/holders")})))
        for module in parse_modules(listing.decode(errors="replace"))
    ]


def with_dependents(modules: Sequence[KernelModule], names: Iterable[str] = DRIVER_MODULES) -> list[KernelModule]:
    """The named modules and whatever depends on them, however indirectly."""
    wanted = set(names)
    while True:
        more = {user for module in modules if module.name in wanted for user in module.used_by} - wanted
        if not more:
            return [module for module in modules if module.name in wanted]
        wanted |= more


def driver_modules(host: Host, wedged_after: float = WEDGED_AFTER) -> list[KernelModule]:
    """NVIDIA's modules and their dependents. It waits only while one of them is unloading, to see if that passes."""
    deadline = time.monotonic() + wedged_after
    modules = with_dependents(all_modules(host))
    stuck = _unloading(modules)
    while stuck and time.monotonic() < deadline:
        time.sleep(0.2)
        modules = with_dependents(all_modules(host))
        stuck &= _unloading(modules)
    return [replace(module, wedged=module.name in stuck) for module in modules]


def _unloading(modules: Sequence[KernelModule]) -> set[str]:
    return {module.name for module in modules if module.state == "unloading"}


def unload_order(modules: Sequence[KernelModule]) -> list[KernelModule]:
    """Each module after all that depend on it."""
    left = {module.name: module for module in modules}
    order: list[KernelModule] = []
    while left:
        free = sorted(name for name, module in left.items() if not left.keys() & set(module.used_by))
        if not free:
            raise FleetError(f"The modules {', '.join(sorted(left))} depend on each other.", "Reboot the node.")
        order.extend(left.pop(name) for name in free)
    return order
