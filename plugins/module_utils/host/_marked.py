# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finding the processes that a run has started on this node.

A command goes on when its run is killed. So each gets the run's name in its environment, which its children inherit.
"""

from __future__ import annotations

import functools
import re
import time
from typing import Any

from ._background import Background
from ._host import RUN_VARIABLE, Host

# Seconds for reading one process, and for a last look at all that were slower.
_EACH, _LATE = 0.05, 3
_SIGKILL = 1 << 8


def processes_of(host: Host, run: str) -> list[dict[str, Any]]:
    """Each one's PID and name. Never its command line, which may carry secrets."""
    readers = {}
    for pid in sorted(map(int, host.pids())):
        # A process that is stuck in the driver may hold the lock that this read needs.
        readers[pid] = Background(functools.partial(_is_marked, host, pid, run))
        readers[pid].result(_EACH)
    deadline = time.monotonic() + _LATE
    marked = [pid for pid, reader in readers.items() if reader.result(deadline - time.monotonic())]
    working = [pid for pid in marked if not _is_daemon(host, pid) and not _is_killed(host, pid)]
    return [{"pid": pid, "name": host.process_name(pid)} for pid in working]


def _is_marked(host: Host, pid: int, run: str) -> bool:
    """The shell that sets the variable has it in its command line, which a user other than root can read too."""
    mark = re.compile(rf"\b{RUN_VARIABLE}={re.escape(run)}(?![\w/])")
    return any(mark.search(host.read(f"/proc/{pid}/{file}")) for file in ("environ", "cmdline"))


def _is_daemon(host: Host, pid: int) -> bool:
    """Such as the gpg-agent that a package manager leaves behind. Nothing was ever going to wait for it."""
    return all(host.readlink(f"/proc/{pid}/fd/{number}") == "/dev/null" for number in (1, 2))


def _is_killed(host: Host, pid: int) -> bool:
    """One that is stuck in the driver outlasts SIGKILL. It will never run again, and only a reboot removes it."""
    pending = re.findall(r"^(?:Sig|Shd)Pnd:\s*([0-9a-f]+)$", host.read(f"/proc/{pid}/status"), re.MULTILINE)
    return any(int(signals, 16) & _SIGKILL for signals in pending)
