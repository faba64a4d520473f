# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Notes under /run that let a later run finish what a killed one began. A reboot voids them, as it should."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import stat
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ._errors import Expired
from ._host import Host

FOLDER = "/run/gpufleet"


def read(host: Host, name: str) -> dict[str, Any]:
    try:
        note = json.loads(host.read(f"{FOLDER}/{name}.json") or "{}")
    except ValueError:
        return {}
    return note if isinstance(note, dict) else {}


def write(host: Host, name: str, note: Mapping[str, Any]) -> None:
    """Replace a note; an empty one is removed."""
    path = host.path(f"{FOLDER}/{name}.json")
    if note:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        write_atomically(path, json.dumps(note).encode())
    else:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


@contextlib.contextmanager
def exclusive(host: Host, name: str, timeout: float = 300) -> Iterator[None]:
    """One run at a time. A run outlives its connection, so a retry may find the first still at work."""
    os.makedirs(host.path(FOLDER), exist_ok=True)
    deadline = time.monotonic() + timeout
    with open(host.path(f"{FOLDER}/{name}.lock"), "wb") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise Expired(f"Another run still holds {FOLDER}/{name}.lock.", "Wait for it to end.") from None
                time.sleep(0.5)
        # A dropped session must not end the run between a stop and its start.
        handler = signal.signal(signal.SIGHUP, lambda *_args: None)
        try:
            yield
        finally:
            signal.signal(signal.SIGHUP, handler)


def write_atomically(path: str, data: bytes, like: str | None = None) -> None:
    """Replace `path` in one step that survives a power loss, with the owner, mode and labels of the file `like`."""
    folder, name = os.path.split(path)
    # A fixed name, so that a killed run's leftover is reused, with a suffix that no config loader looks for.
    draft = os.path.join(folder, f".{name}.gpufleet-new")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "wb") as stream:
            stream.write(data)
            stream.flush()
            if like:
                _copy_attributes(like, stream.fileno())
            os.fsync(stream.fileno())
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
    sync_folder(folder)


def sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _copy_attributes(source: str, descriptor: int) -> None:
    old, new = os.stat(source), os.fstat(descriptor)
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        os.fchown(descriptor, old.st_uid, old.st_gid)
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    with contextlib.suppress(OSError):
        for name in os.listxattr(source):
            os.setxattr(descriptor, name, os.getxattr(source, name))
