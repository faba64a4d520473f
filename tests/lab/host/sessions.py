"""Shows the processes of a node's running sandboxes in the node's /proc, as a real node would have them.

Each sandbox has a PID namespace of its own, so they are copied as a new command starts. As a script it takes the root.
"""

import contextlib
import fcntl
import json
import os
import shutil
import sys

# Above every PID that the stand-in's own processes have.
FIRST_PID = 10_000_000


def show(root):
    with open(f"{root}/.lab/sessions.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        running = {str(FIRST_PID + pid): pid for pid in _running(root)}
        for name in os.listdir(f"{root}/proc"):
            if name.isdecimal() and int(name) > FIRST_PID and name not in running:
                shutil.rmtree(f"{root}/proc/{name}", ignore_errors=True)
        for name, pid in running.items():
            with contextlib.suppress(OSError):
                _copy(f"/proc/{pid}", f"{root}/proc/{name}")


def _running(root):
    for note in os.listdir(f"{root}/.lab/sandboxes"):
        with contextlib.suppress(OSError, ValueError):
            first = json.loads(_read(f"{root}/.lab/sandboxes/{note}"))["child-pid"]
            # The PID may belong to another process by now.
            if os.fsencode(f"\0--bind\0{root}\0/.lab/root\0") in _read(f"/proc/{first}/cmdline"):
                yield from _below(first)


def _below(pid):
    with contextlib.suppress(OSError):
        for child in map(int, _read(f"/proc/{pid}/task/{pid}/children").split()):
            yield child
            yield from _below(child)


def _copy(real, shown):
    files = {name: _read(f"{real}/{name}") for name in ("comm", "cmdline", "environ", "status")}
    streams = {number: os.readlink(f"{real}/fd/{number}") for number in (1, 2)}
    os.makedirs(f"{shown}/fd", exist_ok=True)
    for name, content in files.items():
        with open(f"{shown}/new", "wb") as file:
            file.write(content)
        os.replace(f"{shown}/new", f"{shown}/{name}")
    for number, target in streams.items():
        os.symlink(target, f"{shown}/new")
        os.replace(f"{shown}/new", f"{shown}/fd/{number}")


def _read(path):
    with open(path, "rb") as file:
        return file.read()


if __name__ == "__main__":
    show(sys.argv[1])
