# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Giving up on a node that a job left cordoned."""

from __future__ import annotations

from .._text import command
from ..cluster import _maintenance, _reboot
from ..cluster._record import PARKED, QUARANTINED
from . import _history
from ._job import Decision, Job, Sight, by_name
from ._work import Work

NAME = "release"


def decide(sight: Sight) -> Decision:
    record = sight.record
    if record is None or record.state == PARKED:
        return Decision()
    if sight.settings.release_mode == "free_slot":
        return Decision([] if record.state == QUARANTINED else ["free its slot, and leave it cordoned"])
    decision = Decision(["hand it back"], warnings=["A node is handed back as it is; its GPUs are not checked."])
    if _reboot.may_still_happen(sight.node, record, sight.settings.reboot_options(), sight.cluster["now"]):
        next_step = f"let its job finish: {command(record.job, [sight.name])}"
        decision.block("reboot_pending", "a reboot was requested and may still happen", next_step)
    return decision


def give_up(work: Work) -> None:
    record = work.node.record
    if record is None:
        return
    if work.settings.release_mode == "free_slot":
        work.begin("free its slot")
        _maintenance.quarantine(work.node, work.settings.reason or record.error or f"{record.job} was given up.")
    else:
        work.begin("hand it back")
        _history.clear(work.node)
        _maintenance.release(work.node)


JOB = Job(NAME, decide, by_name(give_up), gather=None, claims=False)
