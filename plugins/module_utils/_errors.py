# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The one exception family. Logic raises it; only entry points turn it into a result."""

from __future__ import annotations

from typing import Any

from ._redact import redact


class FleetError(Exception):
    """A failure that a person can act on: what went wrong, and what to do next.

    The cause often quotes a program or a server, and may be stored on the Node, so it is redacted here.
    `details` become fields of the failed task's result.
    """

    def __init__(self, cause: str, next_step: str = "", **details: Any) -> None:
        cause = redact(cause)
        super().__init__(f"{cause} Next: {next_step}" if next_step else cause)
        self.cause = cause
        self.next_step = next_step
        self.details = details


class Expired(FleetError):
    """A wait ran out of time."""


class Unreachable(FleetError):
    """No answer came from the node. What was asked of it may or may not have run."""
