# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The fleet's status, for a person."""

from __future__ import annotations

from collections.abc import Iterator

from ..controller._commands import command
from ..controller._text import duration, one_line, some
from ..kube._objects import timestamp
from ..maintenance._status import Held, Status

_MOST_ROWS = 40


def text(status: Status, cluster: str) -> str:
    return "\n".join(("  " if line.startswith(" ") else "") + one_line(line) for line in _lines(status, cluster))


def _lines(status: Status, cluster: str) -> Iterator[str]:
    yield f"STATUS of {cluster}"
    if status.paused:
        ago = duration(max(0, status.now - status.paused.at))
        yield f"PAUSED: no node starts during {status.paused}, {ago} ago. To end it: {command('unpause')}"
    yield "Runs:" if status.runs else "No run is rolling."
    for run in status.runs:
        since, reason = duration(max(0, status.now - run.began)), f" ({run.reason})" if run.reason else ""
        yield f"  {run.job}{reason} by {run.by}, for {since}: {run.done} done, {run.left} left"
    yield "Nodes:" if status.nodes else "No job holds a node."
    yield from _limited([_node(node) for node in sorted(status.nodes, key=lambda node: node.state == "parked")])
    repairs = sorted(
        ((each.at, name, each) for name, past in status.history.items() for each in past), key=lambda row: -row[0]
    )
    if repairs:
        yield "Repairs:"
        yield from _limited(
            [f"  {name}: {timestamp(at)} {each.code}, by {some(each.remedies)}" for at, name, each in repairs]
        )


def _node(node: Held) -> str:
    time = "" if node.seconds is None else f" for {duration(node.seconds)}"
    details = [node.job, node.step and f"step: {node.step}", node.why]
    return f"  {node.name}: {node.state}{time}; {'; '.join(filter(None, details))}"


def _limited(rows: list[str]) -> list[str]:
    more = len(rows) - _MOST_ROWS
    return [*rows[:_MOST_ROWS], *([f"  and {more} more; name some in gpufleet_nodes"] if more > 0 else [])]
