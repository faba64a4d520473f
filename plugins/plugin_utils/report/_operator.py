# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the plan and the summary say of the operator's removal."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator

from ..controller import _serial
from ..controller._text import count, some
from ..kube._objects import Json
from ..operator._outcome import NODE_LABELS, NONE, Entry, Outcome, Reinstall

_MOST_KEPT = 12
_NOT_INSTALLED = "The GPU Operator is not installed."


def plan(report: Json) -> Iterator[str]:
    if not report["operator"]:
        return
    operator = _serial.load(Outcome, report["operator"])
    yield _NOT_INSTALLED if operator.form == NONE else f"GPU Operator (installed as: {operator.form})"
    parts = Counter(entry.kind for entry in operator.removed if entry.routine)
    marked = [entry.name for entry in operator.removed if entry.kind == NODE_LABELS]
    named = [each for each in operator.removed if each.kind != NODE_LABELS and not each.routine]
    yield from _by_reason("removes:", named, len(named))  # All of them, since an approval covers each by its name.
    if parts:
        kinds = some((f"{number} {kind}" for kind, number in parts.most_common()), 4)
        yield f"  removes: {count(sum(parts.values()), 'more object')} of its own, which the report lists: {kinds}"
    if marked:
        yield f"  removes: the operator's labels from {some(marked, 6)}"
    yield from _by_reason("keeps:  ", operator.kept, 6)


def outcome(report: Json) -> Iterator[str]:
    if not report["operator"]:
        return
    operator = _serial.load(Outcome, report["operator"])
    if report["confirmed"]:
        yield from _what_happened(operator)
    if report["operator_removed"] and operator.reinstall:
        yield from _how_to_reinstall(operator.reinstall)


def _how_to_reinstall(reinstall: Reinstall) -> Iterator[str]:
    if not reinstall.commands:
        yield f"To reinstall, run {reinstall.script} on the machine that began the removal."
        return
    yield f"What a reinstall needs is saved in the Secret {reinstall.secret}."
    yield from (f"  {note}" for note in reinstall.notes)
    yield "To reinstall, run this on any machine whose kubectl and helm point at this cluster:"
    yield from (f"  {line}" for line in reinstall.commands)
    if reinstall.script:
        yield f"Or, on this machine: sh {shlex.quote(reinstall.script)}"


def _what_happened(operator: Outcome) -> Iterator[str]:
    if not operator.operator_removed:
        yield f"{'What is listed' if operator.form == NONE else 'The GPU Operator'} stays: {operator.reason}."
        return
    if operator.form == NONE:
        yield _NOT_INSTALLED
        yield from [f"  removed {some(f'{e.kind} {e.key}' for e in operator.removed)}"] if operator.removed else []
    else:
        yield "The GPU Operator is removed."
    yield from (f"  kept {entry.kind} {entry.name}: {entry.reason}" for entry in operator.kept[:_MOST_KEPT])
    if operator.kept[_MOST_KEPT:]:
        yield "  and more, which the report lists"


def _by_reason(verb: str, entries: list[Entry], most: int) -> Iterator[str]:
    groups: dict[tuple[str, str], list[str]] = {}
    for entry in entries:
        groups.setdefault((entry.kind, entry.reason), []).append(entry.key)
    for (kind, reason), names in groups.items():
        yield f"  {verb} {kind} {some(names, most)}: {reason}"
