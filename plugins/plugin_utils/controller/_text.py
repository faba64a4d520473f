# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Wording helpers for messages."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...module_utils._redact import redact

# Control characters other than the newline, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Make a text safe to show: take its secrets out, and spell out whatever could steer a terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], redact(text))


def one_line(text: object, limit: int = 400) -> str:
    """Quote a text in a message. Its secrets go first, while its lines are still whole."""
    line = " ".join(redact(str(text)).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def both_ends(text: object, limit: int = 400) -> str:
    """Quote another program's error. It loses its middle and not its end, because that is where Go puts the cause."""
    line = " ".join(redact(str(text)).split())
    head = limit // 4
    return line if len(line) <= limit else f"{line[:head]} ... {line[head + 5 - limit :]}"


def some(names: Iterable[str], limit: int = 8) -> str:
    listed = list(names)
    more = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02d}m"
    return f"{minutes}m{rest:02d}s" if minutes else f"{rest}s"
