# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Writing files on a node so that a power loss leaves the old or the new."""

from __future__ import annotations

import contextlib
import json
import os
import stat
from collections.abc import Mapping
from typing import Any

# No config loader looks for it.
DRAFT_SUFFIX = ".gpufleet-new"


def write_atomically(path: str, data: bytes, like: str | None = None) -> None:
    """Replace `path` in one step that survives a power loss, with the owner, mode and labels of the file `like`."""
    folder, name = os.path.split(path)
    # A fixed name, so that a killed run's leftover is reused.
    draft = os.path.join(folder, f".{name}{DRAFT_SUFFIX}")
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


def store_json(path: str, data: Mapping[str, Any]) -> None:
    """Replace a file of our own. With nothing to store, it is removed."""
    if data:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        write_atomically(path, json.dumps(data).encode())
    else:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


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
