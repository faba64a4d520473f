# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Planned maintenance: the user's own tasks on each drained node, a reboot if one is due, and the user's checks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...module_utils._errors import FleetError
from ..gpu._probe import Probe
from ..maintenance._record import ASKED
from ..maintenance._step import StepContext
from ..options import _coerce
from ..options._settings import Settings
from ..report._model import CERTAIN, POSSIBLE
from ..tasks import _file, _run
from ._job import Decision, NodeSnapshot, RunContext, Step
from .steps import _gate, _stack
from .steps._progress import RememberedRoll

_FACT = "gpufleet_reboot_required"


@dataclass
class Maintain(RememberedRoll):
    name = "maintain"
    needs_selection = True
    may_reboot = True

    def steps(self) -> Sequence[Step]:
        return (
            _run_tasks,
            _reboot_if_due,
            _stack.resume_operands,
            _gate.verify_gpus,
            _require_versions,
            _run_checks,
            self.note_node,
        )

    def looks_for(self, settings: Settings) -> tuple[str, ...] | None:
        return () if settings.expect_kernel or settings.expect_driver else None

    def prepare(self, context: RunContext) -> None:
        settings = context.settings
        tasks, _checks = _file.read_both(context.action, settings)
        self.recall(context, tasks.digest, *settings.expect_kernel, *settings.expect_driver)

    def decide(self, snapshot: NodeSnapshot) -> Decision:
        settings, record = snapshot.settings, snapshot.record
        tasks, checks = _file.read_both(snapshot.host.action, settings)
        finished = self.skip(snapshot, "maintained")
        if finished:
            return finished
        resumes = snapshot.resumes(self.name)
        if snapshot.probe and not resumes and not _unmet(snapshot.probe, settings):
            return Decision(summary="It has the expected versions.")
        last = ["wait for the GPUs", *([f"run {checks}"] if checks else [])]
        is_certain = settings.reboot == "always"
        if resumes and record and record.tasks_done == tasks.digest:
            if ASKED in record.reboots:
                return Decision(last)
            first, is_certain = [], is_certain or record.reboot_wanted
        else:
            first = ["drain", f"run {tasks}"]
        reboot = ["reboot"] if is_certain else [] if settings.reboot == "never" else ["reboot if asked for"]
        return Decision([*first, *reboot, *last], reboot=CERTAIN if is_certain else POSSIBLE, drains_fully=True)


def _run_tasks(work: StepContext) -> None:
    tasks, _checks = _file.read_both(work.host.action, work.settings)
    if work.record.tasks_done == tasks.digest:
        return
    work.drain_fully()
    work.begin(f"run {tasks.path.name}", touches=True)
    facts = _run.run(work, tasks, "tasks")
    asked = not _coerce.is_blank(facts.get(_FACT)) and _coerce.boolean(_FACT, facts[_FACT])
    # A reboot from before these tasks does not serve them.
    reboots = [purpose for purpose in work.record.reboots if purpose != ASKED]
    work.node.note(tasks_done=tasks.digest, reboot_wanted=asked, reboots=reboots)


def _reboot_if_due(work: StepContext) -> None:
    if work.has_rebooted(ASKED):
        return
    if work.record.reboot_wanted or work.settings.reboot == "always":
        why = "Its tasks ask for a reboot." if work.record.reboot_wanted else "gpufleet_reboot is always."
    else:
        need = work.probe("reboot").reboot
        why = f"Its system asks for a reboot: {need.evidence}." if need.required else ""
    if why:
        work.drain_and_reboot(ASKED, why)


def _require_versions(work: StepContext) -> None:
    settings = work.settings
    unmet = _unmet(work.probe(), settings) if settings.expect_kernel or settings.expect_driver else ""
    if unmet:
        work.node.note(tasks_done="")  # They have not done their work, so another try starts with them.
        rebooted = work.has_rebooted(ASKED)
        raise FleetError(
            f"Node {work.node.name} lacks {unmet} after its tasks{' and a reboot' * bool(rebooted)}.",
            f"mend the tasks{f', or have them set {_FACT}' * (not rebooted)}, then run this again.",
        )


def _run_checks(work: StepContext) -> None:
    """They run once the GPUs are back, so that they can use them. If they change anything, it is verified again."""
    _tasks, checks = _file.read_both(work.host.action, work.settings)
    if checks:
        work.begin(f"run {checks.path.name}", kind="verify")
        _run.run(work, checks, "checks")
        if any(task.part == "checks" and task.status == "changed" for task in work.report.tasks):
            _gate.verify_gpus(work)


def _unmet(probe: Probe, settings: Settings) -> str:
    return settings.unmet_versions(probe.kernel_version, probe.driver_version)
