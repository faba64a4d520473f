# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a report says of a roll that has not reached all its nodes."""

from __future__ import annotations

import shlex

from ..controller._commands import extra_vars
from ..controller._text import count
from ..kube._objects import Json
from . import _model

# In a roll, an unhealthy node has got the change or needed nothing, and has a fault that it had before.
HAS_THE_CHANGE = (_model.DONE, _model.UNCHANGED, _model.UNHEALTHY)


def same_command(change: str) -> str:
    """The command itself is not repeated, since the user's own variables may be secrets."""
    return f"run the same command again with {shlex.join(extra_vars({'gpufleet_change': change}))}"


def how_to_carry_on(change: str) -> str:
    return f"To carry it on, {same_command(change)}"


def unfinished(report: Json) -> str:
    """A few sentences, or nothing for a roll that is finished or is only planned."""
    nodes, change = report["nodes"], report.get("change")
    if _model.PLANNED in report["counts"] and not report["changed"]:
        return ""
    if change:
        lacking = sum(node["status"] not in HAS_THE_CHANGE for node in nodes)
        text = f"Change {change} is NOT FINISHED: it is missing on {lacking} of {count(len(nodes), 'node')}."
        return f"{text} {how_to_carry_on(change)}" if lacking else ""
    left = report["counts"].get(_model.LEFT)
    return f"The roll is NOT FINISHED: it left {left} of {count(len(nodes), 'node')} for later." if left else ""
