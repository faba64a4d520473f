# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Switching the operator's pods off on a node without stranding workloads, and on again."""

from __future__ import annotations

from ...module_utils._errors import FleetError
from ...module_utils._holders import Holder
from ...module_utils._quiesce import workloads
from .._text import command, some
from ..cluster import _nodes, _operands
from ..cluster._objects import Json, labels_of
from . import _steps
from ._job import Decision, Job, Sight, by_name
from ._work import Work, holding_pods

STOP, START = "stop_operands", "start_operands"

_HOLDERS_LEAVE_IN = 15


def decide_stop(sight: Sight) -> Decision:
    running = any(pod.operand and not pod.finished for pod in sight.pods)
    labels = _operands.labels_to_stop(sight.node, _operands.present(sight.node, sight.pods))
    stranded = _switched_off(sight.node) and _has_gpu_workloads(sight)
    if not (running or labels or stranded or sight.resumes(STOP)):
        return Decision()
    steps = ["evict GPU workloads", "stop the operands", "stop the driver", "prove that nothing holds a GPU", "park"]
    return Decision(steps, evicts_gpu_pods=True)


def decide_start(sight: Sight) -> Decision:
    record = sight.record
    if not (_operands.labels_to_start(sight.node) or (record and record.parked_by) or sight.resumes(START)):
        return Decision()
    survivors = _switched_off(sight.node) and _has_gpu_workloads(sight)
    steps = ["evict the GPU workloads that survived"] * survivors + ["start the operands", "wait for the GPUs"]
    return Decision(steps, evicts_gpu_pods=survivors)


def _switched_off(node: Json) -> bool:
    return labels_of(node).get(_nodes.ALL_OPERANDS) == "false"


def _has_gpu_workloads(sight: Sight) -> bool:
    holders = holding_pods(sight.probe)
    pods = (pod for pod in sight.pods if not pod.finished and not pod.operators_own)
    return any(pod.requests_gpu or pod.claims or pod.uid in holders for pod in pods)


def keep_runtime_usable(work: Work) -> None:
    """With the driver gone, a runtime that still goes through the toolkit starts no pod at all."""
    if work.probe()["runtime"]["needs_nvidia"]:
        _steps.revert_runtime(work)


def prove_idle(work: Work) -> None:
    name = work.node.name

    def pending() -> str | None:
        seen = work.probe("holders")
        if _steps.is_wedged(seen):
            raise FleetError(f"The driver wedged as it was unloaded from {name}.", f"run: {command('repair', [name])}")
        pods = {pod.uid: pod for pod in work.node.pods()}
        holders = [(pods.get(each.pod_uid or ""), each) for each in workloads([Holder(**h) for h in seen["holders"]])]
        names = [pod.key if pod else each.name for pod, each in holders if not (pod and pod.device_plugin)]
        left = list(dict.fromkeys([*names, *_steps.lingering(work)]))
        return f"{some(left)} to let go of the GPUs" if left else None

    work.begin("prove that nothing holds a GPU")
    timeout = min(_HOLDERS_LEAVE_IN, work.settings.operand_timeout)
    work.node.wait(pending, timeout, "stop what holds them, then run this again.", interval=2)


def evict_survivors(work: Work) -> None:
    """A driver pod that starts would kill them without warning."""
    if _switched_off(work.node.object):
        _steps.evict_gpu_workloads(work)


def start_operands(work: Work) -> None:
    work.begin("start the operands", touches=True)
    if not work.cluster["has_operands"]:
        work.report.warnings.append("The operator is not installed, so only the labels were put back.")
        work.node.note(expected={})
    _operands.start(work.node)


STOP_JOB = Job(
    STOP,
    decide_stop,
    by_name(
        _steps.evict_gpu_workloads,
        _steps.stop_operands,
        keep_runtime_usable,
        _steps.stop_driver,
        prove_idle,
        _steps.park,
    ),
    gather=("holders",),
    needs_selection=True,
)
START_JOB = Job(START, decide_start, by_name(evict_survivors, start_operands, _steps.verify_gpus), gather=("holders",))
