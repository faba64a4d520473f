"""The lab's one way to wait."""

from __future__ import annotations

import time


def wait_until(condition, what: str, timeout=60.0, interval=0.1):
    """Return the first true value of `condition()`, or fail and say what never happened."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)
    return value
