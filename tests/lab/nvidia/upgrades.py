"""The operator's driver upgrade controller with its default policy, after pkg/upgrade of NVIDIA/k8s-operator-libs."""

from __future__ import annotations

import math
import time

from ..cluster import labels_of
from ..pods import finished, gpu_request, is_ready, role_of, summary
from .operands import Validator

STATE = "nvidia.com/gpu-driver-upgrade-state"
SKIP = "nvidia.com/gpu-driver-upgrade.skip"
WAS_CORDONED = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
REQUIRED, DONE, FAILED = "upgrade-required", "upgrade-done", "upgrade-failed"
_HASH = "controller-revision-hash"


def ask_for_driver(lab, version: str | None):
    """What `helm upgrade --set driver.version=...` does. None is a rollback to the version of the install."""
    lab.api.patch("ClusterPolicy", "cluster-policy", {"spec": {"driver": {"version": version}}})


class Upgrades:
    """One step for each node in each pass. A node with no driver pod is not looked at. It is `lab.upgrades`."""

    # How long a node keeps `upgrade-done`, or no label, after its driver pod has become outdated or has first come.
    # The real controller takes up to two minutes. math.inf holds it back until a test sets a number again.
    lag_seconds = 3.0
    # How long a new driver pod may crash before the upgrade fails. The real controller waits for more than 10 restarts.
    crash_seconds = 3.0

    def __init__(self, lab):
        self._lab, self._cluster, self._api = lab, lab.cluster, lab.api
        self._due_since = {}
        lab.upgrades = self
        for kind in ("Node", "Pod", "DaemonSet", "ControllerRevision"):
            lab.cluster.watch(kind, lambda *_: self._cluster.soon(self.sync, 0.2))

    def sync(self):
        if not self._lab.operator.namespace:
            return
        drivers = {pod["spec"].get("nodeName"): pod for pod in self._cluster.all("Pod") if role_of(pod) == "driver"}
        nodes = [node for node in self._api.list("Node") if node["metadata"]["name"] in drivers]
        busy = any(labels_of(node).get(STATE) not in (None, REQUIRED, DONE) for node in nodes)
        out = sum(_cordoned(node) or not is_ready(node) for node in nodes)
        free = not busy and out < math.ceil(len(nodes) / 4)
        unnoticed = [node for node in nodes if self._is_unnoticed(node, drivers[node["metadata"]["name"]])]
        lagging = not self._has_lasted("lag", bool(unnoticed), self.lag_seconds)
        for node in nodes:
            if lagging and node in unnoticed:
                continue
            name, state = node["metadata"]["name"], labels_of(node).get(STATE)
            following = self._step(node, state, drivers[name], free)
            if following and following != state:
                free = free and following != "cordon-required"
                self._lab.log.add("upgrade", name, state=following)
                self._api.patch("Node", name, {"metadata": {"labels": {STATE: following}}})

    def _is_unnoticed(self, node, driver) -> bool:
        state = labels_of(node).get(STATE)
        return state is None or (state == DONE and not self._is_current(driver))

    def _has_lasted(self, what: str, holds: bool, seconds: float) -> bool:
        if not holds:
            self._due_since.pop(what, None)
            return False
        self._cluster.soon(self.sync, 0.5)
        return time.monotonic() - self._due_since.setdefault(what, time.monotonic()) >= seconds

    def _step(self, node, state, driver, free) -> str | None:
        name, current = node["metadata"]["name"], self._is_current(driver)
        if state in (None, DONE):
            if not current and _cordoned(node):
                self._api.patch("Node", name, {"metadata": {"annotations": {WAS_CORDONED: "true"}}})
            return DONE if current else REQUIRED
        if state == REQUIRED:
            return "cordon-required" if labels_of(node).get(SKIP) != "true" and (free or _cordoned(node)) else None
        if state in ("cordon-required", "uncordon-required"):
            self._api.patch("Node", name, {"spec": {"unschedulable": state == "cordon-required" or None}})
            return "wait-for-jobs-required" if state == "cordon-required" else DONE
        if state == "wait-for-jobs-required":
            return "pod-deletion-required"
        if state == "pod-deletion-required":
            return self._evict_gpu_pods(name)
        if state == "pod-restart-required":
            return self._restart(driver, current)
        passed = self._lab.nodes[name].running(Validator) if state != FAILED else current and is_ready(driver)
        return self._finish(node) if passed else None

    def _is_current(self, pod) -> bool:
        """By the template's hash. After a rollback, a pod of an earlier generation is current again."""
        revisions = [each for each in self._cluster.all("ControllerRevision") if _owners(each) == _owners(pod)]
        newest = max(revisions, key=lambda each: each["revision"], default=pod)
        return labels_of(pod)[_HASH] == labels_of(newest)[_HASH]

    def _evict_gpu_pods(self, name) -> str | None:
        pods = [pod for pod in list(self._lab.nodes[name].pods.values()) if gpu_request(pod) and not finished(pod)]
        for pod in pods:
            scratch = any("emptyDir" in volume for volume in pod["spec"].get("volumes", []))
            if scratch or not pod["metadata"].get("ownerReferences"):
                return FAILED
        for pod in pods:
            self._api.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])
        return None if pods else "pod-restart-required"

    def _restart(self, driver, current) -> str | None:
        if not current:
            if "deletionTimestamp" not in driver["metadata"]:
                self._api.delete("Pod", driver["metadata"]["name"], driver["metadata"]["namespace"])
            return None
        if is_ready(driver):
            return "validation-required"
        crashes = "CrashLoopBackOff" in summary(driver)
        return FAILED if self._has_lasted(driver["metadata"]["uid"], crashes, self.crash_seconds) else None

    def _finish(self, node) -> str:
        if WAS_CORDONED not in node["metadata"].get("annotations", {}):
            return "uncordon-required"
        self._api.patch("Node", node["metadata"]["name"], {"metadata": {"annotations": {WAS_CORDONED: None}}})
        return DONE


def _owners(obj) -> list[str]:
    return [each["uid"] for each in obj["metadata"].get("ownerReferences", [])]


def _cordoned(node) -> bool:
    return bool(node["spec"].get("unschedulable"))
