"""Other automation is held off or named."""

import json

from lab import stored
from lab.proxy import Proxy
from lab.scenario import Node, Scenario, Workload
from lab.scenarios import gpu_node

VARS = {"gpufleet_confirm": "lab", "gpufleet_nodes": "all"}
UPGRADE = "nvidia.com/gpu-driver-upgrade-state"


def lock_for_kured(lab, *names):
    locks = [{"nodeID": name} for name in names]
    lock = json.dumps(locks[0] if len(locks) == 1 else {"maxOwners": len(locks), "locks": locks})
    lab.api.patch("DaemonSet", "my-kured", {"metadata": {"annotations": {"weave.works/kured-node-lock": lock}}}, "ops")


def test_nodes_that_something_else_is_working_on_are_left_alone(start_lab):
    """tests/unit/test_hazards.py has every kind. This shows that a job looks, in its plan and again in each turn."""
    upgrading, locked = gpu_node("gpu-upgrading"), gpu_node("gpu-kured-lock")
    queued, late = gpu_node("gpu-queued", "eks"), gpu_node("gpu-taken-later", "eks")
    queued.labels.update({UPGRADE: "upgrade-required", "karpenter.sh/nodepool": "gpu"})
    queued.annotations["karpenter.sh/do-not-disrupt"] = "false"
    workloads = [Workload("my-kured", "cpu-1", "ops", kind="DaemonSet"), Workload("web", queued.name)]
    lab = start_lab(Scenario([upgrading, locked, queued, late, Node("cpu-1")], workloads=workloads))
    lab.label(upgrading.name, {UPGRADE: "pod-restart-required"})
    lock_for_kured(lab, locked.name)
    at_eviction = []

    def watch_the_drain(request):
        if request.is_eviction and not at_eviction:
            at_eviction.append(stored.annotations_of(lab.api.get("Node", queued.name)))
            lock_for_kured(lab, locked.name, late.name)

    with Proxy(lab) as proxy:
        proxy.before = watch_the_drain
        result = lab.play("playbooks/drain_reboot.yml", vars=VARS, env={"KUBECONFIG": proxy.kubeconfig()})

    assert {event.node for event in lab.log.find("cordon")} == {queued.name}
    assert (result.rc, lab.log.reboots()) == (2, {queued.name: 1})
    reports = {node["name"]: node for node in result.report["nodes"]}
    for name, why in {late.name: "kured", locked.name: "kured", upgrading.name: "upgrading its driver"}.items():
        assert reports[name]["status"] == "blocked" and why in reports[name]["summary"]

    assert stored.OPT_OUTS.items() <= at_eviction[0].items()
    after = stored.annotations_of(lab.api.get("Node", queued.name))
    assert {key: after[key] for key in stored.OPT_OUTS if key in after} == {"karpenter.sh/do-not-disrupt": "false"}
    assert "Karpenter may replace a node" in result.output.partition("SUMMARY")[0]
