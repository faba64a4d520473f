# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""MIG off for good: label, manager and hardware agree, and whole GPUs are allocatable."""

from __future__ import annotations

from .._text import command, some
from ..cluster import _advertised, _drain, _nodes, _operands
from . import _mig, _steps
from ._job import CERTAIN, Decision, Job, Sight, by_name
from ._work import Work

NAME = "mig_disable"


def decide(sight: Sight) -> Decision:
    seen, resumes = sight.probe or {}, sight.resumes(NAME)
    decision = Decision()
    if not resumes and not seen["pci_gpus"] and not seen["gpus"]:
        return decision
    unknown = any("unknown" in (gpu["mig_current"], gpu["mig_pending"]) for gpu in seen.get("gpus", []))
    if not resumes and (seen["smi"]["status"] != "ok" or unknown):
        summary = f"its MIG mode cannot be read (nvidia-smi: {seen['smi']['message'] or seen['smi']['status']})"
        cure = "start_operands" if sight.record and sight.record.parked_by else "diagnose"
        return decision.block("mig_unknown", summary, f"run: {command(cure, [sight.name])}")
    undone_by = _mig.undone_by(sight.node, sight.probe)
    is_on = bool(_mig.gpus_on(seen))
    if undone_by and (is_on or resumes):
        next_step = "change that first; on GKE, make a node pool with no partition size."
        return decision.block("mig_reapplied", f"{some(undone_by)} would turn MIG on again", next_step)
    if not (is_on or resumes or _mig.labels_to_settle(sight.node)):
        return decision
    decision.steps = ["evict GPU workloads", "stop the operands that use the GPUs"]
    decision.steps += [f"set {_nodes.MIG_CONFIG}={_mig.ALL_DISABLED}"] * (
        _nodes.MIG_CONFIG in _mig.labels_to_settle(sight.node)
    )
    decision.steps += ["disable MIG"] * is_on + ["start the operands", "wait for whole GPUs"]
    decision.evicts_gpu_pods = True
    decision.reboot = CERTAIN if sight.settings.reboot == "always" else _mig.reboot_need(seen)
    return decision


def disable_mig(work: Work) -> None:
    labels = _mig.labels_to_settle(work.node.object)
    if labels:
        work.begin(f"keep {_nodes.MIG_CONFIG} in step", touches=True)
        work.node.set_labels(labels)
    _mig.turn_off(work)
    if work.settings.reboot == "always" and not work.record.reboots:
        work.reboot(NAME, "gpufleet_reboot is always.")
        _mig.turn_off(work)


def verify_whole_gpus(work: Work) -> None:
    record, gpus = work.record, len(_mig.wait_for_smi(work)["gpus"])
    advertises = not record.parked_by and (record.expected.get("plugin") or record.expected.get("resources"))
    if _operands.paused(work.node.object):
        _operands.start(work.node, [], unpause=True)
    work.begin("wait for whole GPUs")
    expectation = _advertised.Expectation(total=gpus if advertises else 0, whole=True)
    _advertised.wait(work.node, expectation, work.settings.gpu_timeout)
    _drain.clear_refused_pods(work.node)
    if record.parked_by:  # What start_operands will wait for is no longer slices.
        work.node.note(expected={**record.expected, "resources": {}})


JOB = Job(
    NAME,
    decide,
    by_name(
        _steps.evict_gpu_workloads, _steps.stop_gpu_clients, disable_mig, _steps.resume_operands, verify_whole_gpus
    ),
    gather=("gpus", "holders"),
    needs_selection=True,
)
