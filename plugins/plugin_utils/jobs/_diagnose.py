# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One cause for each node, and the command that cures it."""

from __future__ import annotations

from .._settings import LADDER
from .._text import command
from ..cluster import _diagnosis
from ..cluster._objects import Json
from ..cluster._record import PARKED, QUARANTINED
from ..report import _model
from ._job import Decision, Job, Sight

NAME = "diagnose"


def examine(sight: Sight) -> Json:
    """The diagnosis, which also goes into the node's report."""
    diagnosis = _diagnosis.diagnose(sight.node, sight.pods, sight.probe, sight.why_not_probed)
    report = sight.report
    report.remedy, report.cause, report.findings = diagnosis["remedy"], diagnosis["cause"], diagnosis["findings"]
    report.kernel_log = sight.probe["kernel_log"] if sight.probe and diagnosis["cause"] else []
    return diagnosis


def cure_for(sight: Sight, cause: Json) -> str:
    gpus = (sight.probe or {}).get("gpus", [])
    turning_off = cause["code"] == "mig_pending" and all(gpu["mig_pending"] != "enabled" for gpu in gpus)
    if cause["remedy"] == "mig_disable" or turning_off:
        return command("mig_disable", [sight.name])
    if cause["code"] == "workloads_without_driver":
        return command("stop_operands", [sight.name])
    if cause["code"] == "not_probed":
        return sight.why_not_probed.partition(" Next: ")[2] or "restore the way into the node."
    if cause["remedy"] in (*LADDER, "replace_hardware"):
        return command("repair", [sight.name])
    return f"a person is needed: see {cause['code']} in docs/findings.md."


def decide(sight: Sight) -> Decision:
    cause, record = examine(sight)["cause"], sight.record
    if record and record.state == QUARANTINED:
        next_step = f"once it is mended: {command('release', [sight.name])}"
        return Decision(otherwise=_model.QUARANTINED, summary=record.reason, next_step=next_step)
    decision = Decision(otherwise=_model.HEALTHY)
    if cause:
        status = _model.UNKNOWN if cause["code"] == "not_probed" else _model.UNHEALTHY
        decision = Decision(otherwise=status, summary=cause["summary"], next_step=cure_for(sight, cause))
    if record and record.state != PARKED:
        decision.warnings.append(f"It is cordoned by {record.job} ({record.state}). {record.error}".strip())
    return decision


JOB = Job(NAME, decide, {}, gather=("gpus", "holders", "findings"), claims=False, takes_unprobed=True)
