# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Waiting until a node advertises its GPUs, without trusting counts and labels from before a change."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from .._text import command, some
from . import _nodes
from ._live import LiveNode
from ._objects import Json, condition, epoch, labels_of
from ._pods import Pod

OPERAND_SELECTOR = "app.kubernetes.io/managed-by=gpu-operator"
WHOLE_GPU = "nvidia.com/gpu"
GFD = "gpu-feature-discovery"
GFD_LABELS = ("nvidia.com/gpu.product", "nvidia.com/gpu.machine")

# The kubelet looks at its devices every 10 s, and posts a status only when they differ.
_KUBELET_PERIOD = 15


@dataclass(frozen=True)
class Expectation:
    resources: dict[str, int] = field(default_factory=dict)
    # None accepts any value.
    labels: dict[str, str | None] = field(default_factory=dict)
    # At least this many of any NVIDIA resource.
    total: int = 0
    # No MIG device may be advertised, and a MIG manager must report success.
    whole: bool = False


def snapshot(node: Json, pods: list[Pod]) -> Json:
    """What the node has, or should have, in the form that its record keeps."""
    labels = labels_of(node)
    resources = {name: number for name, number in _nodes.gpu_resources(node).items() if number}
    if resources or any(pod.device_plugin for pod in pods):
        capacity = {name: number for name, number in _nodes.gpu_resources(node, "capacity").items() if number}
        if set(capacity) <= {WHOLE_GPU} and "nvidia.com/gpu.count" in labels:
            labelled = int(labels["nvidia.com/gpu.count"]) if labels["nvidia.com/gpu.count"].isdigit() else 0
            capacity[WHOLE_GPU] = max(capacity.get(WHOLE_GPU, 0), labelled)
        resources = {name: max(capacity.get(name, 0), resources.get(name, 0)) for name in resources or capacity}
    plugin = any(pod.device_plugin and pod.operand for pod in pods)
    return {"resources": resources, "labels": [key for key in GFD_LABELS if key in labels], "plugin": plugin}


def as_before(node: LiveNode) -> Expectation:
    """A parked node is expected to show nothing."""
    record = node.record
    expected = record.expected if record and not record.parked_by else {}
    return Expectation(expected.get("resources", {}), dict.fromkeys(expected.get("labels", [])))


def last_start(pods: list[Pod]) -> float:
    """By the node's own clock. A plugin that started no later than this belongs to the present boot."""
    return max((pod.started for pod in pods if pod.device_plugin or pod.operand == GFD), default=0)


def checker(node: LiveNode, expectation: Expectation) -> Callable[[], str | None]:
    """A function that names what the node still lacks."""
    daemon_sets = node.client.items("/apis/apps/v1/daemonsets", labelSelector=OPERAND_SELECTOR)
    alive = [item for item in daemon_sets if not item["metadata"].get("deletionTimestamp")]
    templates = [item["spec"]["template"]["spec"] for item in alive]
    first_seen: dict[float, float] = {}
    return lambda: _pending(node, expectation, templates, first_seen)


def wait(node: LiveNode, expectation: Expectation, timeout: float) -> Json:
    node.wait(checker(node, expectation), timeout, f"find the cause: {command('diagnose', [node.name])}")
    labels = {key: value for key, value in node.labels.items() if key.startswith("nvidia.com/")}
    allocatable = _nodes.gpu_resources(node.object)
    return {"gpus": sum(allocatable.values()), "allocatable": allocatable, "labels": labels}


def _pending(node: LiveNode, want: Expectation, templates: list[Json], first_seen: dict[float, float]) -> str | None:
    current, record, pods = node.object, node.record, [pod for pod in node.pods() if not pod.finished]
    labels = labels_of(current)
    if not _nodes.is_ready(current):
        return "the node to be Ready"
    if templates and _awaits_deploy_labels(current):
        return "the operator to label the node"
    due = {operand for template in templates for operand in _scheduled(template, current)}
    after = record.reboot.get("last_start", 0) if record else 0
    plugins = [pod for pod in pods if pod.device_plugin]
    if plugins or "device-plugin" in due:
        waiting = _not_running("the device plugin", plugins, after, pods)
        if waiting:
            return waiting
        started = max(pod.started for pod in plugins)
        posted = epoch(condition(current, "Ready").get("lastHeartbeatTime")) >= started
        if not posted and time.monotonic() - first_seen.setdefault(started, time.monotonic()) < _KUBELET_PERIOD:
            return "the kubelet to count the device plugin's GPUs"
    waiting = _counts_short(current, want, at_least=max(want.total, 1 if plugins else 0))
    if waiting:
        return waiting
    if GFD in due:
        labellers = [pod for pod in pods if pod.operand == GFD]
        waiting = _not_running("GPU feature discovery", labellers, after, pods)
        if waiting:
            return waiting
        stamp = labels.get("nvidia.com/gfd.timestamp", "")
        if stamp.isdigit() and int(stamp) < max(pod.started for pod in labellers):
            return "GPU feature discovery to renew its labels"
    wanted = {**dict.fromkeys(GFD_LABELS if GFD in due else ()), **want.labels}
    if want.whole and "mig-manager" in due and _nodes.MIG_CONFIG in labels:
        wanted[_nodes.MIG_STATE] = "success"
    if want.whole and GFD in due and "-MIG-" in labels.get(GFD_LABELS[0], ""):
        return f"label {GFD_LABELS[0]} to name a whole GPU"
    wrong = [
        f"{key}{'' if value is None else '=' + value} (now {labels.get(key, 'absent')})"
        for key, value in wanted.items()
        if key not in labels or value not in (None, labels[key])
    ]
    return f"label {some(wrong)}" if wrong else None


def _awaits_deploy_labels(node: Json) -> bool:
    labels = labels_of(node)
    opted_out = labels.get(_nodes.ALL_OPERANDS) == "false"
    return labels.get("nvidia.com/gpu.present") == "true" and not opted_out and not _nodes.deploy_labels(node)


def _scheduled(template: Json, node: Json) -> list[str]:
    """The operand that this DaemonSet puts on the node, if any."""
    selector = template.get("nodeSelector") or {}
    if not selector.items() <= labels_of(node).items() or not _nodes.suits_daemon(
        node, template.get("tolerations") or []
    ):
        return []
    return [key.removeprefix(_nodes.DEPLOY) for key in selector if key.startswith(_nodes.DEPLOY)]


def _not_running(what: str, candidates: list[Pod], after: float, pods: list[Pod]) -> str | None:
    if candidates and all(pod.ready and not pod.deadline and pod.started > after for pod in candidates):
        return None
    troubles = [f"{pod.name}: {pod.trouble}" for pod in pods if pod.trouble and (pod.operand or pod in candidates)]
    return f"{what} to run" + (f" ({some(troubles, 2)})" if troubles else "")


def _counts_short(node: Json, want: Expectation, at_least: int) -> str | None:
    allocatable = _nodes.gpu_resources(node)
    short = [
        f"{number} {name} (now {allocatable.get(name, 0)})"
        for name, number in want.resources.items()
        if allocatable.get(name, 0) < number
    ]
    if sum(allocatable.values()) < at_least:
        short = short or [f"{at_least} GPU{'s' * (at_least > 1)} (now {sum(allocatable.values())})"]
    if short:
        return f"{some(short)} to be allocatable"
    slices = [name for name, number in allocatable.items() if number and name.startswith("nvidia.com/mig-")]
    return f"{some(slices)} to leave the node's resources" if want.whole and slices else None
