# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A rolling reboot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..maintenance._record import ASKED
from ..maintenance._step import StepContext
from ..node import _nodes
from ..options._settings import Settings
from ..power import _reboot
from ..report._model import CERTAIN
from ._job import Decision, NodeSnapshot, Step
from .steps import _gate, _stack
from .steps._progress import RememberedRoll


@dataclass
class DrainReboot(RememberedRoll):
    name = "drain_reboot"
    needs_selection = True
    may_reboot = True

    def steps(self) -> Sequence[Step]:
        return (_reboot_once, _stack.resume_operands, _gate.verify_gpus, self.note_node)

    def looks_for(self, settings: Settings) -> tuple[str, ...] | None:
        return ("reboot",) if settings.only_if_reboot_required else None

    def decide(self, snapshot: NodeSnapshot) -> Decision:
        finished = self.skip(snapshot, "rebooted")
        if finished:
            return finished
        if snapshot.resumes(self.name):
            if snapshot.record and ASKED in snapshot.record.reboots:
                return Decision(["wait for the GPUs"])
        elif snapshot.settings.only_if_reboot_required and not snapshot.seen.reboot.required:
            return Decision(summary="Its system asks for no reboot.", warnings=snapshot.seen.reboot.doubts)
        return Decision(["drain", "reboot", "wait for the GPUs"], reboot=CERTAIN)

    def resume_reboot(self, work: StepContext) -> None:
        """Let another job's reboot that is still to come serve as the one that was asked for."""
        pending = _reboot.unfinished(work.record)
        if pending and pending["boot_id"] == _nodes.boot_id(work.node.object):
            work.node.note(reboot={**pending, "purpose": ASKED})
        super().resume_reboot(work)


def _reboot_once(work: StepContext) -> None:
    if not work.has_rebooted(ASKED):
        work.drain_and_reboot(ASKED, work.settings.reason or "A reboot was asked for.")
