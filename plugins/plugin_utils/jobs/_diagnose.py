# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One cause for each node, and the command that cures it."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils._errors import FleetError
from ...module_utils.findings._finding import Finding
from ...module_utils.findings._kind import Trait
from ..controller._commands import command, kubectl
from ..diagnosis import _diagnosis, _peers, _symptoms
from ..diagnosis._diagnosis import Diagnosis
from ..maintenance import _history
from ..maintenance._obstacles import BY_HAND
from ..maintenance._record import FAILED, PARKED, QUARANTINED
from ..options._per_job import LADDER
from ..options._settings import Settings
from ..report import _metrics, _model
from ..report._model import NodeReport
from ._job import Decision, Job, NodeSnapshot, RunContext

NAME = "diagnose"


@dataclass
class Diagnose(Job):
    name = NAME
    gather = ("gpus", "holders", "findings")
    claims = False
    takes_unprobed = True

    def decide(self, snapshot: NodeSnapshot) -> Decision:
        diagnosis, record = examine(snapshot), snapshot.record
        if record and record.state == QUARANTINED:
            next_step = f"once it is mended: {command('release', [snapshot.name])}"
            return Decision(otherwise=_model.QUARANTINED, summary=record.reason, next_step=next_step)
        decision = verdict(snapshot, diagnosis)
        if decision.otherwise == _model.HEALTHY and _is_unchecked(diagnosis):
            decision.otherwise = _model.UNKNOWN
            decision.summary = f"{decision.summary} Not all of it could be checked.".strip()
        if record and record.state != PARKED:
            if not decision.next_step and record.state == FAILED and record.job != BY_HAND:
                decision.summary = f"It shows no fault, but {record.job} did not finish."
                decision.next_step = command(record.job, [snapshot.name])
            decision.warnings.append(f"It is cordoned by {record.job} ({record.state}). {record.error}".strip())
        try:
            faults = [] if diagnosis.remedy == "manual" else diagnosis.faults
            window = snapshot.settings.repair_window
            returned = _history.returned(snapshot.node, faults, snapshot.survey.now, window)
            decision.warnings += [f"{returned} Repair will quarantine the node."] if returned else []
        except FleetError as error:
            decision.warnings.append(str(error))
        return decision

    def complete_plan(self, context: RunContext) -> None:
        _peers.warn(context.run)

    def close(self, context: RunContext) -> None:
        if context.settings.metrics_file:
            _metrics.write(context.settings.metrics_file, context.run.reports.values(), not context.run.errors)

    def is_failure(self, report: NodeReport, settings: Settings) -> bool:
        """Whether the node fails the run. A finding does only when the user asks for that."""
        return report.status == _model.BLOCKED or (settings.fail_on_findings and report.status not in _model.FINE)


def examine(snapshot: NodeSnapshot) -> Diagnosis:
    """The diagnosis, which also goes into the node's report."""
    why_not = str(snapshot.not_probed or "")
    diagnosis = _diagnosis.diagnose(snapshot.node, snapshot.pods, snapshot.probe, why_not, snapshot.evidence)
    report = snapshot.report
    report.remedy, report.cause, report.findings = diagnosis.remedy, diagnosis.cause, diagnosis.findings
    report.kernel_log = snapshot.seen.kernel_log if diagnosis.cause else []
    report.hardware = snapshot.probe.hardware if snapshot.probe else None
    return diagnosis


def verdict(snapshot: NodeSnapshot, diagnosis: Diagnosis) -> Decision:
    """The status and next step of a node that is left as it is."""
    cause = diagnosis.cause
    if cause is None:
        notes = [finding.summary for finding in diagnosis.findings if finding.kind.has(Trait.WARNS)]
        decision = Decision(otherwise=_model.HEALTHY, warnings=notes[::-1])
        parked_by = _symptoms.switched_off(snapshot.node)
        if parked_by and not (snapshot.record and snapshot.record.holds_slot):
            decision.summary = f"It is parked, by {parked_by}."
            decision.next_step = f"to bring it back: {command('start_operands', [snapshot.name])}"
        return decision
    status = _model.UNKNOWN if cause.kind.has(Trait.UNKNOWN) else _model.UNHEALTHY
    return Decision(otherwise=status, summary=_story(snapshot, diagnosis), next_step=_cure_for(snapshot, cause))


def _is_unchecked(diagnosis: Diagnosis) -> bool:
    return any(finding.kind.has(Trait.UNKNOWN) and not finding.consequence_of for finding in diagnosis.findings)


def _story(snapshot: NodeSnapshot, diagnosis: Diagnosis) -> str:
    """The cause, then what the user may have noticed first."""
    cause, *others = diagnosis.findings
    if snapshot.probe is None:
        why = snapshot.not_probed.cause if snapshot.not_probed and cause.code == "not_probed" else ""
        shown = " ".join(finding.summary for finding in others)
        return " ".join(filter(None, [cause.summary, why, shown and f"The cluster shows: {shown}"]))
    results = dict.fromkeys(each.code for each in others if each.consequence_of and not each.kind.has(Trait.DRIVERLESS))
    return cause.summary + (f" As a result: {', '.join(results)}." if results else "")


def _cure_for(snapshot: NodeSnapshot, cause: Finding) -> str:
    turning_off = cause.code == "mig_pending" and all(gpu.mig_pending != "enabled" for gpu in snapshot.seen.gpus)
    if cause.remedy == "mig_disable" or turning_off:
        return command("mig_disable", [snapshot.name])
    if cause.code == "workloads_without_driver":
        return command("stop_operands", [snapshot.name])
    if cause.code == "not_probed":
        return (snapshot.not_probed.next_step if snapshot.not_probed else "") or "restore the way into the node."
    if cause.code == "module_wedged" and snapshot.resumes("stop_operands"):
        return command("stop_operands", [snapshot.name])
    if cause.pod:
        namespace, _, pod = cause.pod.partition("/")
        wait = "wait, and diagnose again. If it does not end: " if cause.code == "change_in_progress" else ""
        if any(each.key == cause.pod and each.stall and each.stall.lacks_image for each in snapshot.pods):
            return kubectl(f"describe pod -n {namespace} {pod}")
        return wait + kubectl(f"logs -n {namespace} {pod} --all-containers")
    if cause.remedy in LADDER:
        return command("repair", [snapshot.name])
    return f"a person is needed: see {cause.code} in docs/findings.md."
