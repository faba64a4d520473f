"""Drain 30 pods under a disruption budget that frees one every 2 s, beside the least time that the budget allows."""

from __future__ import annotations

from lab.lab import Lab
from lab.scenario import Node, Scenario, Workload

from ._runs import PLAYBOOKS, note, play, require
from ._table import Row, Target

NODE = "node-1"
# A replacement is Ready this long after it starts, and only then may the next pod go.
EVERY = 2


def run(folder, small):
    pods = 5 if small else 30
    workload = Workload("web", None, "shop", replicas=pods, start_seconds=EVERY)
    with Lab(Scenario([Node(NODE)], operator=None, workloads=[workload]), folder) as lab:
        lab.add_node(Node("node-2"))
        spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}
        lab.api.create({"kind": "PodDisruptionBudget", "metadata": {"name": "web", "namespace": "shop"}, "spec": spec})
        lab.wait_until(lambda: not lab.api.get("Node", "node-2")["spec"].get("taints"), "the second node")
        lab.wait_until(
            lambda: lab.api.get("PodDisruptionBudget", "web", "shop")["status"]["disruptionsAllowed"], "the budget"
        )
        seconds = play(lab, PLAYBOOKS / "drain.yml", "-i", f"{NODE},").wait()
        require(not lab.pods(NODE), "the node was not drained")
        evictions = [event.time for event in lab.log.find("pod_deleting")]
        starts = [event.time for event in lab.log.find("pod_started")]
    require(len(evictions) == pods, f"{len(evictions)} evictions of {pods} pods")
    replacing = sum(start - eviction for eviction, start in zip(evictions[:-1], starts))
    limit, evicting = (pods - 1) * EVERY, evictions[-1] - evictions[0]
    note(
        f"{seconds - evicting:.1f} s before the first eviction or after the last, {replacing:.1f} s for the cluster "
        f"to start replacements, {evicting - replacing - limit:.1f} s from their being Ready to the next eviction"
    )
    return [Row(f"Drain {pods} pods under a budget", seconds, "s", "the budget's limit", limit, Target("at most", 1.1))]
