# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Giving up on a node that a job left cordoned."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...module_utils._errors import FleetError
from ..controller._text import duration
from ..drain._blockers import Blocker
from ..kube._objects import Json
from ..maintenance import _claim, _history
from ..maintenance._obstacles import BY_HAND, uncured_faults
from ..maintenance._record import PARKED, QUARANTINED, Record
from ..maintenance._step import StepContext
from ..node import _nodes
from ..options._settings import Settings
from ..power import _give_back, _reboot
from ._job import Decision, Job, NodeSnapshot, Step


@dataclass
class Release(Job):
    name = "release"
    claims = False

    def steps(self) -> Sequence[Step]:
        return (give_up,)

    def decide(self, snapshot: NodeSnapshot) -> Decision:
        record, settings = snapshot.record, snapshot.settings
        if record is None or record.state == PARKED:
            return Decision()
        if snapshot.name in snapshot.survey.busy:
            return Decision().block("busy", "another run is working on it", "let that run end, or cancel it.")
        if record.job == BY_HAND and not settings.is_by_name:
            return Decision(warnings=["Someone has it in maintenance. To release it, name it in gpufleet_nodes."])
        if settings.release_mode == "free_slot":
            return Decision([] if record.state == QUARANTINED else ["free its slot, and leave it cordoned"])
        decision = Decision(["hand it back"], warnings=["A node is handed back as it is; its GPUs are not checked."])
        decision.warnings += [f"{each.summary}. They are forgotten." for each in uncured_faults(snapshot.node)]
        pending = _pending(snapshot.node, record, settings, snapshot.survey.now)
        decision.blockers += [pending] if pending else []
        if record.replacement:
            decision.warnings.append("Its replacement was requested, so the cloud may still take the machine away.")
        return decision


def give_up(work: StepContext) -> None:
    """Free the slot or hand the node back. The record is judged again, since the plan may be hours old."""
    node, record = work.node, work.node.record
    if record is None or record.state == PARKED:
        return
    if work.settings.release_mode == "free_slot":
        work.begin("free its slot")
        _claim.quarantine(node, work.settings.reason or record.error or f"{record.job} was given up.")
    else:
        pending = _pending(node.object, record, work.settings, node.client.now())
        if pending:
            raise FleetError(f"Node {node.name} stays cordoned: {pending.summary}.", pending.next_step)
        work.begin("hand it back")
        if record.replacement:
            _give_back.withdraw(node.client, node.object)
        _history.start_afresh(node)
        _claim.release(node)


def _pending(node: Json, record: Record, settings: Settings, now: float) -> Blocker | None:
    """A request that would take the node down under its new workloads."""
    asked = record.replacement
    if asked and asked["machine"] == _nodes.machine(node) and now < asked["until"]:
        next_step = f"run its job again, or release it in {duration(asked['until'] - now)}."
        return Blocker("reboot_pending", "its replacement was requested and may still happen", next_step)
    left = _reboot.may_still_happen(node, record, settings.reboot_options(), now)
    next_step = f"run its job again, or release it once it has booted or in {duration(left)}."
    return Blocker("reboot_pending", "a reboot was requested and may still happen", next_step) if left else None
