# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Findings that only the cluster shows, joined with the host's into one cause for the node."""

from __future__ import annotations

from ...module_utils._remedy import REMEDIES, Finding, strongest
from .._text import count, some
from . import _driver_owner, _nodes, _operands, _record
from ._advertised import GFD, GFD_LABELS
from ._objects import Json, condition, labels_of
from ._pods import Pod

# What a sick host causes. Alone, each is cured by restarting an operand.
SYMPTOMS = ("labels_missing", "allocatable_short", "operands_paused", "admission_errors", "workloads_without_driver")


def diagnose(node: Json, pods: list[Pod], probe: Json | None, why_not_probed: str = "") -> Json:
    """{"cause", "remedy", "findings"}, the cause first. Unknown is never healthy."""
    if probe is None:
        host = [_unprobed(node, why_not_probed).as_dict()]
    else:
        host = [kept for kept in (_in_context(found, node, pods, probe) for found in probe["findings"]) if kept]
    symptoms = [finding.as_dict() for finding in from_cluster(node, pods, probe)]
    host.sort(key=lambda finding: -REMEDIES.index(finding["remedy"]))
    if host and host[0]["remedy"] != "none":
        for symptom in symptoms:
            if symptom["remedy"] == "restart_operands":
                symptom.update(remedy="none", consequence_of=host[0]["code"])
    findings = sorted([*host, *symptoms], key=lambda finding: -REMEDIES.index(finding["remedy"]))
    remedy = strongest(finding["remedy"] for finding in findings)
    return {"cause": findings[0] if remedy != "none" else None, "remedy": remedy, "findings": findings}


def from_cluster(node: Json, pods: list[Pod], probe: Json | None = None) -> list[Finding]:
    checks = (_labels_missing, _allocatable_short, _operands_paused, _workloads_without_driver, _admission_errors)
    return [finding for finding in (check(node, pods, probe) for check in checks) if finding]


def _in_context(finding: Json, node: Json, pods: list[Pod], probe: Json) -> Json | None:
    """The host cannot know what the cluster wants of it."""
    if finding["code"] == "driver_not_loaded":
        deployed = any(pod.operand == "driver" for pod in pods)
        if not deployed and _driver_owner.decide(node, pods, probe) not in (_driver_owner.HOST, _driver_owner.GKE):
            return None
    if finding["code"] == "mig_enabled_empty":
        layout = labels_of(node).get(_nodes.MIG_CONFIG, "all-disabled")
        if layout == "all-enabled":  # MIG with no instances is just what that asks for.
            return None
        if layout != "all-disabled" or _nodes.GKE_PARTITION in labels_of(node):
            return {**finding, "remedy": "restart_operands"}
    return finding


def _unprobed(node: Json, why: str) -> Finding:
    if _nodes.is_ready(node):
        return Finding("not_probed", "manual", "The node could not be probed, so its GPUs' state is unknown", (why,))
    ready = condition(node, "Ready")
    evidence = (f"Ready={ready.get('status')} since {ready.get('lastTransitionTime')}: {ready.get('message', '')}",)
    return Finding("node_not_ready", "reboot", "The node is not Ready and could not be probed", evidence)


def _troubles(pods: list[Pod]) -> list[str]:
    return [f"{pod.key}: {pod.trouble}" for pod in pods if pod.trouble and (pod.operand or pod.device_plugin)][:5]


def _labels_missing(node: Json, pods: list[Pod], probe: Json | None) -> Finding | None:
    missing = [key for key in GFD_LABELS if key not in labels_of(node)]
    if not missing or not any(pod.operand == GFD for pod in pods):
        return None
    return Finding("labels_missing", "restart_operands", f"Labels are missing: {some(missing)}", tuple(_troubles(pods)))


def _allocatable_short(node: Json, pods: list[Pod], probe: Json | None) -> Finding | None:
    if not any(pod.device_plugin for pod in pods) or (probe and not probe["pci_gpus"]):
        return None
    allocatable, capacity = _nodes.gpu_resources(node), _nodes.gpu_resources(node, "capacity")
    # A resource that is no longer offered at all keeps its capacity for some minutes.
    offered = [name for name, number in allocatable.items() if number] or list(capacity)
    have, due = sum(allocatable.values()), max(1, sum(capacity.get(name, 0) for name in offered))
    if probe and not any(gpu["mig_current"] == "enabled" for gpu in probe["gpus"]):
        due = max(due, len(probe["gpus"]))
    if have >= due:
        return None
    evidence = (f"allocatable {allocatable}, capacity {capacity}", *_troubles(pods))
    return Finding("allocatable_short", "restart_operands", f"{have} of {count(due, 'GPU')} allocatable", evidence)


def _operands_paused(node: Json, pods: list[Pod], probe: Json | None) -> Finding | None:
    labels, record = labels_of(node), _record.peek(node)
    if record and record.parked_by:
        return Finding("operands_paused", "none", f"Operands are off on purpose, by {record.parked_by}")
    if labels.get(_nodes.ALL_OPERANDS) == "false":
        return Finding("operands_paused", "none", "Operands are off on purpose", (f"{_nodes.ALL_OPERANDS}=false",))
    paused = _operands.paused(node)
    if not paused:
        return None
    evidence = tuple(f"{key}={labels[key]}" for key in (*paused, _nodes.MIG_STATE) if key in labels)
    if any(pod.operand == "driver" and not pod.ready and not pod.trouble for pod in pods):
        return Finding("operands_paused", "none", "Operands are paused while the driver starts", evidence)
    return Finding("operands_paused", "restart_operands", "Operands were paused and never resumed", evidence)


def _workloads_without_driver(node: Json, pods: list[Pod], probe: Json | None) -> Finding | None:
    if labels_of(node).get(_nodes.ALL_OPERANDS) != "false":
        return None
    holders = {holder.get("pod_uid") for holder in probe["holders"]} if probe else set()
    users = [pod for pod in pods if pod.phase == "Running" and not pod.operators_own]
    names = [pod.key for pod in users if pod.requests_gpu or pod.uid in holders]
    if not names or any(pod.device_plugin for pod in pods):
        return None
    if _driver_owner.decide(node, pods, probe) in (_driver_owner.HOST, _driver_owner.GKE):
        return None
    summary = f"{count(len(names), 'workload')} kept a GPU when the operands were switched off"
    return Finding("workloads_without_driver", "manual", summary, (some(names), f"{_nodes.ALL_OPERANDS}=false"))


def _admission_errors(node: Json, pods: list[Pod], probe: Json | None) -> Finding | None:
    refused = [pod for pod in pods if pod.refused_admission and not pod.deadline]
    if not refused:
        return None
    # A pod with no controller is its owner's to delete.
    remedy = "restart_operands" if any(pod.owner_kind for pod in refused) else "none"
    summary = f"{count(len(refused), 'pod')} in UnexpectedAdmissionError"
    return Finding("admission_errors", remedy, summary, (some((pod.key for pod in refused), 5),))
