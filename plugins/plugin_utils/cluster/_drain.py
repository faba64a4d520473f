# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Emptying a cordoned node through the Eviction API."""

from __future__ import annotations

import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from ...module_utils._errors import Expired, FleetError
from .._text import count, one_line, some
from . import _nodes, _pods, _verdicts
from ._client import ApiError, Client, concurrently
from ._live import LiveNode
from ._mirror import Mirror
from ._objects import Json, pods_in
from ._pods import Pod
from ._verdicts import Blocked, Rules, Surroundings

# Seconds past its grace period after which a pod is taken to be stuck in the kernel.
STUCK_AFTER = 30

_RETRY_AFTER = 5
_BULK = 20


@dataclass
class Result:
    evicted: list[str] = field(default_factory=list)
    # Pods that were told to end and cannot. Only a reboot ends them.
    stuck: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Refusal:
    reason: str
    retry_at: float
    by_budget: bool = False


def require_cordon(node: LiveNode) -> None:
    node.keep_cordon()
    if not _nodes.is_cordoned(node.object):
        raise FleetError(f"Node {node.name} is not cordoned.", "run gpufleet.ops.node_maintenance on it first.")


def occupants(node: LiveNode) -> list[Pod]:
    """The workloads that a reboot would hit, from a fresh list."""
    leaving = _verdicts.judge(_pods.on_node(node.client, node.name), Rules(), Surroundings(node.client)).evict
    return [pod for pod in leaving if not (pod.finished or pod.operators_own or _is_stuck(node, pod, 0))]


def drain(
    node: LiveNode, rules: Rules, timeout: float, wait_for_jobs: float = 0, stuck_after: float = STUCK_AFTER
) -> Result:
    require_cordon(node)
    with ExitStack() as mirrors:
        run = _Drain(node, rules, stuck_after, mirrors)
        if wait_for_jobs:
            with suppress(Expired):  # The limit is how long the Jobs are given, so the drain goes on.
                node.wait(run.running_jobs, wait_for_jobs)
        try:
            node.wait(run.advance, timeout, "see to those pods, or give the drain more time, and run it again.")
        except Expired as error:
            raise Expired(
                error.cause, error.next_step, blockers=run.budget_blockers(), evicted=run.result.evicted
            ) from None
    return run.result


def delete_finished(client: Client, pods: list[Pod], on_node: list[Pod]) -> None:
    """A lost GPU leaves thousands, so a namespace's go in one call where that takes no other pod."""
    chosen = Counter((pod.namespace, pod.phase) for pod in pods)
    present = Counter((pod.namespace, pod.phase) for pod in on_node)
    swept = set()
    for (namespace, phase), number in chosen.items():
        if number > _BULK and number == present[namespace, phase]:
            with suppress(ApiError):  # Without the verb deletecollection they go one by one.
                client.delete(pods_in(namespace), fieldSelector=f"spec.nodeName={pods[0].node},status.phase={phase}")
                swept.add((namespace, phase))
    concurrently(lambda pod: client.delete(pod.path, pod.uid), [p for p in pods if (p.namespace, p.phase) not in swept])


def clear_refused_pods(node: LiveNode) -> None:
    """Pods that the kubelet turned away for want of a GPU never recover; their controllers make new ones."""
    pods = node.pods()
    refused = [pod for pod in pods if pod.refused_admission and pod.owner_kind and not pod.deadline]
    if refused:
        delete_finished(node.client, refused, pods)
        node.say(f"cleared {count(len(refused), 'pod')} in UnexpectedAdmissionError")


def _is_stuck(node: LiveNode, pod: Pod, slack: float) -> bool:
    return pod.overdue(node.client.now(), slack) or (bool(pod.deadline) and not _nodes.is_ready(node.object))


class _Drain:
    """Each `advance` judges the node's pods afresh, so late arrivals meet the same rules."""

    def __init__(self, node: LiveNode, rules: Rules, stuck_after: float, mirrors: ExitStack) -> None:
        self.result = Result()
        self._node, self._rules, self._stuck_after, self._mirrors = node, rules, stuck_after, mirrors
        self._around = Surroundings(node.client)
        self._accepted: set[str] = set()
        self._refusals: dict[str, _Refusal] = {}
        self._budgets: dict[str, Mirror[Json]] = {}
        self._budget_tries: Counter[str] = Counter()
        self._left: list[Pod] = []

    def running_jobs(self) -> str | None:
        jobs = [pod.key for pod in self._judge().evict if pod.owner_kind == "Job" and not pod.finished]
        return f"Jobs to finish: {some(jobs)}" if jobs else None

    def advance(self) -> str | None:
        require_cordon(self._node)
        verdicts = self._judge()
        self._left = [pod for pod in verdicts.evict if not pod.finished]
        waiting = [pod for pod in verdicts.evict if not pod.deadline and pod.uid not in self._accepted]
        if verdicts.blockers and not self._accepted:
            # A budget that can allow nothing: no pod is lost for a drain that may never finish.
            for pod in waiting:
                self._watch_budgets(pod)
            self._around = Surroundings(self._node.client)
            return some(blocker["summary"] for blocker in verdicts.blockers)
        self._remove_finished([pod for pod in waiting if pod.finished])
        due = [pod for pod in waiting if not pod.finished and self._is_due(pod)]
        for pod, refusal in zip(due, concurrently(self._evict, due)):
            self._note(pod, refusal)
        stuck = {pod.uid: pod.key for pod in self._left if _is_stuck(self._node, pod, self._stuck_after)}
        self.result.stuck = list(stuck.values())
        pending = [self._describe(pod) for pod in self._left if pod.uid not in stuck]
        return f"{count(len(pending), 'pod')} to leave: {some(pending, 5)}" if pending else None

    def budget_blockers(self) -> list[Json]:
        covered = ((pod, self._covering(pod)) for pod in self._left if not pod.deadline)
        return [_verdicts.budget_blocker(pod, found) for pod, found in covered if found and not found[0]["allows"]]

    def _judge(self) -> _verdicts.Verdicts:
        verdicts = _verdicts.judge(self._node.pods(), self._rules, self._around)
        if any(blocker["kind"] != "budget" for blocker in verdicts.blockers):
            blocked = Blocked(self._node.name, verdicts.blockers)
            blocked.details["evicted"] = self.result.evicted
            raise blocked
        return verdicts

    def _remove_finished(self, pods: list[Pod]) -> None:
        if pods:
            delete_finished(self._node.client, pods, self._node.pods())
            self._accepted.update(pod.uid for pod in pods)
            self.result.evicted += [pod.key for pod in pods[:500]]

    def _is_due(self, pod: Pod) -> bool:
        refusal = self._refusals.get(pod.uid)
        if refusal is None or time.monotonic() >= refusal.retry_at:
            return True
        for budget in self._covering(pod) if refusal.by_budget else ():
            # As soon as a budget has room, try as many pods as it allows.
            key = f"{budget['namespace']}/{budget['name']}/{budget['version']}"
            if self._budget_tries[key] < budget["allows"]:
                self._budget_tries[key] += 1
                return True
        return False

    def _evict(self, pod: Pod) -> _Refusal | None:
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        try:
            self._node.client.request_once("POST", f"{pod.path}/eviction", body)
        except ApiError as error:
            return self._read_refusal(pod, error)
        return None

    def _read_refusal(self, pod: Pod, error: ApiError) -> _Refusal | None:
        if error.status == 404:
            return None
        causes = [cause.get("reason") for cause in (error.body.get("details") or {}).get("causes") or []]
        message = one_line(error.body.get("message", error.cause), 200)
        if "DisruptionBudget" in causes:
            return _Refusal(message, time.monotonic() + _RETRY_AFTER, by_budget=True)
        if "more than one PodDisruptionBudget" in message:
            raise Blocked(
                self._node.name, [_verdicts.budget_blocker(pod, Surroundings(self._node.client).budgets(pod))]
            )
        # After a 409 the watch shows whether this pod is gone; a terminating namespace deletes its pods itself.
        if error.transient or error.status == 409 or "NamespaceTerminating" in causes:
            return _Refusal(message, time.monotonic() + (error.retry_after or 1))
        raise FleetError(f"The eviction of {pod.key} was refused: {message}", error.next_step)

    def _note(self, pod: Pod, refusal: _Refusal | None) -> None:
        if refusal is None:
            self._accepted.add(pod.uid)
            self._refusals.pop(pod.uid, None)
            self.result.evicted.append(pod.key)
            return
        self._refusals[pod.uid] = refusal
        if refusal.by_budget:
            self._watch_budgets(pod)

    def _watch_budgets(self, pod: Pod) -> None:
        if pod.namespace not in self._budgets:
            mirror = Mirror(
                self._node.client, _verdicts.budgets_in(pod.namespace), _verdicts.slim_budget, self._node.wake
            )
            self._budgets[pod.namespace] = self._mirrors.enter_context(mirror)

    def _covering(self, pod: Pod) -> list[Json]:
        mirror = self._budgets.get(pod.namespace)
        return _verdicts.covering(mirror.items(), pod) if mirror else []

    def _describe(self, pod: Pod) -> str:
        refusal = self._refusals.get(pod.uid)
        if refusal is None or pod.deadline:
            return f"{pod.key} (terminating)"
        budgets = self._covering(pod)
        if refusal.by_budget and budgets:
            return f"{pod.key} (budget {budgets[0]['name']} allows {budgets[0]['allows']} disruptions)"
        return f"{pod.key} ({refusal.reason})"
