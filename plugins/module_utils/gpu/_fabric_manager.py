# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Fabric Manager, the service that joins the GPUs of an NVSwitch board to their fabric."""

from __future__ import annotations

import contextlib
import os
import re

from ..host._background import Background
from ..host._host import Host
from . import _owner

PROGRAM = "nv-fabricmanager"
SUBNET_MANAGER = "nvlsm"
UNIT = "nvidia-fabricmanager.service"
SECONDS = 2

_DEFAULT_CONFIG = "/usr/share/nvidia/nvswitch/fabricmanager.cfg"
_CONFIG_ARGUMENT = re.compile(r"\0(?:-c|--config)[\0=](/[^\0]+)")
# 1 is for GPUs that are handed out in groups, and 2 for vGPUs.
_PARTITION_MODE = re.compile(r"^\s*FABRIC_MODE\s*=\s*[12]\b", re.MULTILINE)


def pid_of(host: Host, program: str) -> str | None:
    # The kernel cuts a process's name to 15 characters.
    return next((pid for pid in host.pids() if host.process_name(pid) == program[:15]), None)


def is_installed(host: Host) -> bool:
    units = (f"{folder}/{UNIT}" for folder in _owner.UNIT_DIRS)
    return bool(any(map(host.exists, units)) or host.which(PROGRAM, _owner.HOST_SMI_DIRS) or pid_of(host, PROGRAM))


def uses_partitions(host: Host) -> bool:
    """Whether it runs in a mode in which a GPU joins the fabric only while a workload has its partition activated."""
    pid = pid_of(host, PROGRAM)
    # The command line of a process that is stuck in the driver cannot be read.
    return bool(pid and Background(lambda: _PARTITION_MODE.search(_config(host, pid))).result(SECONDS))


def _config(host: Host, pid: str) -> str:
    """The file as the process sees it, since it usually runs in the driver's container."""
    given = _CONFIG_ARGUMENT.search(host.read(f"/proc/{pid}/cmdline"))
    # Not through `host.path`: only the kernel can follow this link.
    path = os.path.join(host.root, "proc", pid, "root") + (given[1] if given else _DEFAULT_CONFIG)
    with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        return file.read(1 << 20)
    return ""
