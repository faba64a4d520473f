# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Notes under /run that let a later run finish what a killed one began. A reboot voids them, as it should."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import time
from collections.abc import Iterator, Mapping
from typing import Any

from .._errors import Expired
from ._files import store_json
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
    store_json(host.path(f"{FOLDER}/{name}.json"), note)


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
