# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Curing a node with the weakest remedy that works, up to the user's ceiling."""

from __future__ import annotations

import json
import time

from ...module_utils._errors import Expired, FleetError, Unreachable
from .._files import write_whole
from .._settings import LADDER, Settings
from .._text import command, duration
from ..cluster import _advertised, _diagnosis, _drain, _nodes
from ..cluster._objects import Json, timestamp
from ..report import _model
from . import _diagnose, _history, _remedies, _steps
from ._job import CERTAIN, POSSIBLE, Decision, Job, Sight, by_name
from ._work import Quarantine, Work

NAME = "repair"

# What a node shows for a while after any remedy, as its driver and operands start.
_PASSING = ("not_probed", "node_not_ready", "state_unreadable", "fabric_not_ready", "driver_not_loaded")
_LOOK_EVERY = 5


def decide(sight: Sight) -> Decision:
    diagnosis, settings = _diagnose.examine(sight), sight.settings
    cause, remedy = diagnosis["cause"], diagnosis["remedy"]
    if sight.record and sight.record.holds_slot and sight.record.touched:
        decision = Decision(["diagnose again, and go on from there"], evicts_gpu_pods=True)
        decision.reboot = POSSIBLE if _allows(settings, "reboot") else decision.reboot
        return decision
    if cause is None:
        return Decision(["verify it"]) if sight.resumes(NAME) else Decision(otherwise=_model.HEALTHY)
    if remedy == "manual":
        status = _model.UNKNOWN if cause["code"] == "not_probed" else _model.UNHEALTHY
        return Decision(otherwise=status, summary=cause["summary"], next_step=_diagnose.cure_for(sight, cause))
    hopeless = _why_hopeless(sight.node, diagnosis, settings, sight.cluster["now"])
    if hopeless:
        return Decision([f"quarantine it: {hopeless}"])
    if not _allows(settings, remedy):
        summary = f"{cause['summary'].rstrip('.')}; that needs {remedy}, above the ceiling {settings.repair_ceiling}"
        return Decision().block("ceiling", summary, f"allow it with -e gpufleet_repair_ceiling={remedy}.")
    decision = Decision(["save the evidence", f"{remedy} for {cause['code']}", "diagnose again"])
    decision.evicts_gpu_pods = _remedies.evicts_gpu_pods(remedy, diagnosis)
    if remedy != "restart_operands":
        decision.steps[-1] += f", and escalate up to {settings.repair_ceiling}"
        if _allows(settings, "reboot"):
            decision.reboot = CERTAIN if remedy in _remedies.REBOOTS else POSSIBLE
    return decision


def _allows(settings: Settings, remedy: str) -> bool:
    return LADDER.index(remedy) <= LADDER.index(settings.repair_ceiling)


def _faults(diagnosis: Json) -> list[Json]:
    return [finding for finding in diagnosis["findings"] if finding["remedy"] != "none"]


def _why_hopeless(node: Json, diagnosis: Json, settings: Settings, now: float) -> str:
    if diagnosis["remedy"] == "replace_hardware":
        return f"{diagnosis['cause']['summary'].rstrip('.')}, which needs new hardware."
    for fault in _faults(diagnosis):
        earlier = _history.earlier_repair(node, fault, now - settings.repair_window)
        if earlier:
            ago = duration(now - earlier["at"])
            return f"{fault['summary'].rstrip('.')} again, {ago} after {fault['code']} was last repaired."
    return ""


def save_evidence(work: Work) -> None:
    """A reboot erases the kernel log. It is saved in a file, and its gist on the Node."""
    if work.record.faults:
        return
    diagnosis = _examine(work)
    if not diagnosis["cause"]:
        return
    work.begin("save the evidence")
    evidence = {"node": work.node.name, "time": timestamp(time.time()), **diagnosis, "probe": work.seen}
    try:
        write_whole(work.evidence_file, json.dumps(evidence, indent=1))
    except OSError as error:
        raise FleetError(f"The evidence cannot be saved: {error}.", "make room in gpufleet_report_dir.") from None
    work.event("GpuFleetFinding", " ".join([diagnosis["cause"]["summary"], *diagnosis["cause"]["evidence"]]), True)
    hopeless = _why_hopeless(work.node.object, diagnosis, work.settings, work.node.client.now())
    if hopeless and not work.record.touched:
        raise Quarantine(hopeless)
    faults = [{**_history.fault_of(fault), "summary": fault["summary"][:200]} for fault in _faults(diagnosis)]
    work.node.note(faults=faults[:20])


def mend(work: Work) -> None:
    diagnosis = _settled(work) if work.record.touched else _diagnose_seen(work)
    while diagnosis["cause"]:
        remedy = _next_remedy(work, diagnosis)
        work.report.remedies.append(remedy)
        cured_perhaps = _remedies.apply(work, remedy, diagnosis, may_reboot=_allows(work.settings, "reboot"))
        work.node.note(remedies=[*work.record.remedies, remedy])
        diagnosis = _settled(work) if cured_perhaps else diagnosis


def remember_repair(work: Work) -> None:
    _history.remember(work.node)


def _next_remedy(work: Work, diagnosis: Json) -> str:
    cause, remedy, name = diagnosis["cause"], diagnosis["remedy"], work.node.name
    tried = [*work.record.remedies, *(purpose for purpose in work.record.reboots if purpose in _remedies.REBOOTS)]
    still = f"{cause['summary'].rstrip('.')}, after {', '.join(dict.fromkeys(tried)) or 'no remedy'}"
    if remedy == "replace_hardware":
        raise Quarantine(f"{still}. It needs new hardware.")
    # On a healthy host, a reboot would cure nothing that a restart did not.
    if remedy == "manual" or (remedy == "restart_operands" and remedy in tried):
        raise FleetError(f"{still}. {' '.join(cause['evidence'][:2])}", f"see {cause['code']} in docs/findings.md.")
    ladder = [step for step in LADDER[LADDER.index(remedy) :] if step not in tried]
    if any(step in tried for step in _remedies.REBOOTS):  # A reboot includes a reset.
        ladder = [step for step in ladder if step != "reset_gpu"]
    if ladder and not _allows(work.settings, ladder[0]):
        again = f"{command(NAME, [name])} -e gpufleet_repair_ceiling={ladder[0]}"
        raise FleetError(f"{still}. The next remedy is {ladder[0]}, above the ceiling.", f"to allow it, run: {again}")
    if not ladder or (ladder[0] == "power_cycle" and not _remedies.can_power_cycle(work)):
        raise Quarantine(f"{still}. No remedy is left, so it needs new hardware.")
    return ladder[0]


def _examine(work: Work) -> Json:
    work.seen, why_not = None, ""
    try:
        work.probe("gpus", "holders", "findings")
    except Unreachable as error:
        why_not = str(error)
    return _diagnosis.diagnose(work.node.object, work.node.pods(), work.seen, why_not)


def _diagnose_seen(work: Work) -> Json:
    if work.seen and "findings" in work.seen:
        return _diagnosis.diagnose(work.node.object, work.node.pods(), work.seen)
    return _examine(work)


def _settled(work: Work) -> Json:
    """The diagnosis once it can be believed: the GPUs are back, or the host shows a fault that no wait cures."""
    _steps.resume_operands(work)
    work.begin("diagnose again")
    lacks = _advertised.checker(work.node, _expectation(work))
    diagnosis: Json = {}
    look_at, was_lacking = 0.0, True

    def pending() -> str | None:
        nonlocal diagnosis, look_at, was_lacking
        lacking = lacks()
        if time.monotonic() >= look_at or (was_lacking and not lacking):
            _drain.clear_refused_pods(work.node)
            diagnosis, look_at = _examine(work), time.monotonic() + _LOOK_EVERY
        was_lacking, cause = bool(lacking), diagnosis["cause"]
        if (
            cause
            and cause["remedy"] != "restart_operands"
            and cause["code"] not in (*_PASSING, "runtime_config_dangling")
        ):
            return None
        if cause and cause["code"] == "operands_paused" and "restart_operands" not in work.record.remedies:
            return None
        return lacking or (f"this to clear: {cause['summary']}" if cause else None)

    try:
        work.node.wait(pending, work.settings.gpu_timeout, f"find the cause: {command('diagnose', [work.node.name])}")
    except Expired:
        if not diagnosis.get("cause"):
            raise
    return diagnosis


def _expectation(work: Work) -> _advertised.Expectation:
    """Where MIG was at fault, the resources of before are not what should come back."""
    if any(str(fault.get("code")).startswith("mig_") for fault in work.record.faults):
        return _advertised.Expectation(whole=work.node.labels.get(_nodes.MIG_CONFIG) == "all-disabled")
    return _advertised.as_before(work.node)


JOB = Job(
    NAME,
    decide,
    by_name(save_evidence, mend, remember_repair),
    gather=("gpus", "holders", "findings"),
    takes_unprobed=True,
)
