# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Who is doing what to which node, from the Nodes' metadata and the Lease alone."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from ...module_utils._errors import FleetError
from ..kube._objects import Json, epoch, name_of
from . import _history, _record
from ._ledger import Ledger
from ._obstacles import BY_HAND
from ._runs import Pause, Running

_RECENT = 7 * 86400


@dataclass(frozen=True)
class Held:
    """A node that has a record."""

    name: str
    # A record's state, or interrupted, or unreadable.
    state: str
    job: str = ""
    step: str = ""
    why: str = ""
    seconds: int | None = None


@dataclass(frozen=True)
class Status:
    now: int
    paused: Pause | None
    runs: list[Running]
    nodes: list[Held] = field(default_factory=list)
    # By node: its repairs, oldest first.
    history: dict[str, list[_history.Entry]] = field(default_factory=dict)


def of(nodes: Collection[Json], ledger: Ledger, now: float, whole_history: bool) -> Status:
    status = Status(int(now), ledger.paused, list(ledger.live_runs(now).values()))
    for node in nodes:
        if held := _held(node, ledger, now):
            status.nodes.append(held)
        with suppress(FleetError):  # repair reports a damaged one.
            past = _history.read(node)
            entries = [each for each in (*past.earlier, *past.repairs) if whole_history or each.at > now - _RECENT]
            if entries:
                status.history[name_of(node)] = entries
    return status


def _held(node: Json, ledger: Ledger, now: float) -> Held | None:
    name = name_of(node)
    try:
        record = _record.read(node)
    except FleetError as error:
        return Held(name, "unreadable", why=error.cause)
    if record is None:
        return None
    slot, seconds = ledger.slots.get(name), None
    # Between the tasks of a person's own playbook, nothing beats.
    is_cut_off = record.state == _record.ACTIVE and record.job != BY_HAND and not (slot and slot.is_live(now))
    with suppress(ValueError):
        seconds = max(0, int(now - epoch(record.since)))
    state = "interrupted" if is_cut_off else record.state
    why = record.error if record.state == _record.FAILED else record.reason
    return Held(name, state, record.job, record.step if record.holds_slot else "", why, seconds)
