# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Failing pods that offer no GPU themselves: DCGM, its exporter, and the worker of Node Feature Discovery (NFD)."""

from __future__ import annotations

from ...module_utils.findings._finding import Finding
from ..gpu._probe import Probe
from ..kube._objects import Json
from ..node._pods import Pod
from . import _symptoms
from ._evidence import Evidence, failing_monitors, failing_nfd_workers
from ._explanation import explain

# What a node shows when no pod of the GPU stack has come to it.
NOT_DEPLOYED = {"gpus_not_offered", "driver_not_loaded"}


def monitoring_fails(node: Json, pods: list[Pod], probe: Probe | None, evidence: Evidence) -> Finding | None:
    """This calls for no remedy, because workloads run without DCGM."""
    for pod in failing_monitors(pods):
        said = explain(node, pod, probe, evidence.about(pod))
        step = f"To fix it: {said.next_step}" if said.known else f"To see more: {said.next_step}"
        summary = f"{pod.name} keeps failing, so GPU metrics may be missing. {said.why} {step}"
        return Finding("monitoring_fails", "none", summary, said.evidence, pod=pod.key)
    return None


def never_labelled(
    findings: list[Finding], node: Json, pods: list[Pod], probe: Probe | None, evidence: Evidence
) -> Finding | None:
    """A failing NFD worker, where all that is wrong is that the GPU stack has not come to the node."""
    absent = {"gpus_not_offered"} if _symptoms.has_own_driver(node, pods, probe) else NOT_DEPLOYED
    faults = {finding.code for finding in findings if finding.remedy != "none"}
    if not (faults <= absent and any(finding.code in absent for finding in findings)):
        return None
    for pod in failing_nfd_workers(node, pods):
        said = explain(node, pod, probe, evidence.about(pod))
        summary = (
            f"{pod.name} keeps failing, so the node lacks the labels by which the GPU Operator and the device plugin's "
            f"chart find GPU nodes. {said.why}"
        )
        return Finding("operand_failing", "manual", summary, said.evidence, pod=pod.key, next_step=said.next_step)
    return None
