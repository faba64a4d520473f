"""Child processes that cannot outlive the lab, even when its own process is killed."""

from __future__ import annotations

import contextlib
import os
import random
import signal
import socket
import subprocess
import tempfile
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# SIGINT is ignored in what a shell has put in the background. The test catches a parent that has died too early.
_DIE_WITH_PARENT = [
    *("/usr/bin/setpriv", "--pdeathsig=KILL", "/usr/bin/env", "--default-signal=INT"),
    *("/bin/sh", "-c", '[ "$PPID" = "$0" ] && exec "$@"'),
]
_port_claims = deque(maxlen=64)


class Processes:
    def __init__(self):
        # The death signal follows the thread that forked, so one long-lived thread starts them all.
        self._starter = ThreadPoolExecutor(1, thread_name_prefix="lab-starter")
        self._janitors = []
        self.started = []

    def start(self, argv, **options) -> subprocess.Popen:
        """Start a program as the leader of a new process group."""
        command = [*_DIE_WITH_PARENT, str(os.getpid()), *map(str, argv)]
        options.setdefault("stdin", subprocess.DEVNULL)
        process = self._starter.submit(subprocess.Popen, command, start_new_session=True, **options).result()
        self.started.append(process)
        return process

    def ram_folder(self) -> Path:
        """Make a folder, in memory where possible, that goes when the lab stops or its process dies."""
        folder = tempfile.mkdtemp(prefix="gpufleet-lab-", dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None)
        self.at_end(["sh", "-c", 'rm -rf "$0" || { sleep 1; rm -rf "$0"; }', folder])
        return Path(folder)

    def at_end(self, argv):
        """Run a command when the lab stops or its process dies: either closes the pipe that the janitor waits on."""
        janitor = ["sh", "-c", 'read -r _; exec "$@"', "janitor", *map(str, argv)]
        self._janitors.append(subprocess.Popen(janitor, stdin=subprocess.PIPE, start_new_session=True))

    def stop(self):
        for process in reversed(self.started):
            kill(process)
        for janitor in self._janitors:
            janitor.stdin.close()
            janitor.wait()
        self._starter.shutdown()


def kill(process: subprocess.Popen):
    """End a process that leads its own group, and the rest of that group."""
    if process.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def free_port(address="127.0.0.1", kind=socket.SOCK_STREAM) -> int:
    """A port that stays free until its server takes it.

    It is below the ephemeral range, so no outgoing connection gets it. An abstract socket keeps other labs off it.
    """
    for port in random.SystemRandom().sample(range(12000, 32000), 100):
        with socket.socket(type=kind) as probe, socket.socket(socket.AF_UNIX) as claim, contextlib.suppress(OSError):
            claim.bind(f"\0gpufleet-lab-port-{port}")
            probe.bind((address, port))
            _port_claims.append(claim.dup())
            return port
    raise RuntimeError(f"no free port on {address}")
