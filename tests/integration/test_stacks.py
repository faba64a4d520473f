"""The jobs beside a DRA driver, and beside the operator's upgrade controller."""

import pytest
from lab import install_scenarios as installs
from lab.cleanup_checks import prefixed, traces
from lab.nvidia import dra
from lab.nvidia.upgrades import DONE, FAILED, REQUIRED, SKIP, STATE, Upgrades, ask_for_driver
from lab.scenario import Node, Scenario, Workload
from lab.scenarios import gpu_node

pytestmark = pytest.mark.installs

DRA_PLUGIN = f"{dra.RELEASE}-kubelet-plugin"


def run(lab, job, nodes, *args, **variables):
    """The result, and its report on each node."""
    variables = prefixed({"nodes": nodes, "max_unavailable": "100%", **variables})
    result = lab.play(f"playbooks/{job}.yml", *args, vars=variables)
    return result, {node["name"]: node for node in result.report["nodes"]}


def give_network_cards(lab, name):
    cards = {"nvidia.com/hostdev": "8"}
    lab.api.patch("Node/status", name, {"status": {"capacity": cards, "allocatable": cards}})


def slices(lab, name):
    return lab.api.list("ResourceSlice", fields=f"spec.nodeName={name}")


def test_a_gpu_cluster_whose_daemon_sets_have_no_managed_by_label(start_lab):
    scenario = installs.dra_stack()
    lab = start_lab(scenario.but(nodes=[*scenario.nodes, gpu_node("gpu-crashes")], workloads=[], faults=[]))
    lab.wait_until(lambda: lab.statuses(app=dra.VALIDATOR) == ["Running"] * 2, "the DRA validators")
    assert not any("app.kubernetes.io/managed-by" in pod["metadata"]["labels"] for pod in lab.pods(role="operand"))
    lab.host("gpu-crashes").set(nouveau=True)

    rebooted, nodes = run(lab, "drain_reboot", "gpu-crashes", gpu_timeout=8)

    assert (rebooted.rc, lab.cordoned()) == (2, {"gpu-crashes"}), rebooted.output
    assert "waiting for the DRA plugin to run" in nodes["gpu-crashes"]["summary"]

    stopped, _ = run(lab, "stop_operands", "gpu-1")

    assert stopped.rc == 0, stopped.output
    assert [event.what for event in lab.log.find(("devices_withdrawn", "uncordon"), node="gpu-1")] == [
        "devices_withdrawn",
        "uncordon",
    ]

    started, nodes = run(lab, "start_operands", "gpu-1")

    assert (started.rc, nodes["gpu-1"]["warnings"]) == (0, []), started.output
    assert slices(lab, "gpu-1")


def test_a_cleanup_of_one_node_beside_a_dra_release_is_undone_by_start_operands(start_lab):
    nodes = [gpu_node("gpu-1"), gpu_node("gpu-2"), Node("cpu-1")]
    lab = start_lab(Scenario(nodes, setup=[dra.install_release]))
    lab.wait_until(lambda: len(lab.api.list("ResourceSlice")) == 4, "the DRA driver's devices")
    before = lab.api.get("DaemonSet", DRA_PLUGIN, dra.RELEASE)
    labels = set(lab.labels("gpu-1"))

    unlisted, nodes = run(lab, "cleanup", "gpu-1")

    assert (unlisted.rc, nodes["gpu-1"]["status"]) == (2, "blocked"), unlisted.output
    assert f"-e gpufleet_remove_releases={dra.RELEASE}/{dra.RELEASE}" in nodes["gpu-1"]["next_step"]

    cleaned, _ = run(lab, "cleanup", "gpu-1", remove_releases=f"{dra.RELEASE}/{dra.RELEASE}")

    assert cleaned.rc == 0, cleaned.output
    assert (lab.host("gpu-1").modules(), slices(lab, "gpu-1"), lab.log.reboots()) == ({}, [], {})

    started, _ = run(lab, "start_operands", "gpu-1")

    assert started.rc == 0, started.output
    assert len(slices(lab, "gpu-1")) == 2
    assert set(lab.labels("gpu-1")) == labels
    assert lab.api.get("DaemonSet", DRA_PLUGIN, dra.RELEASE)["spec"] == before["spec"]
    assert not lab.log.find("pod_deleting", node="gpu-2", role="dra")


def test_a_driver_upgrade_that_has_failed_on_some_nodes_and_is_queued_on_others(start_lab):
    failed, queued = ["a-repaired", "b-failed", "c-cordoned"], ["d-rebooted", "e-parked"]
    workloads = [Workload(f"train-{name}", name, gpus=1, empty_dirs={"shm": {"medium": "Memory"}}) for name in failed]
    nodes = [*map(gpu_node, [*failed, *queued]), Node("cpu-1")]
    lab = start_lab(Scenario(nodes, workloads=workloads, setup=[Upgrades]))

    def states(*names):
        return {lab.labels(name).get(STATE) for name in names}

    def driver(name):
        return lab.pods(name, role="driver")[0]["spec"]["containers"][0]["image"]

    old = driver("d-rebooted")
    lab.cordon("c-cordoned")  # Before the upgrade, so the operator notes that this cordon is not its own.
    ask_for_driver(lab, "590.44.01")
    lab.wait_until(lambda: states("a-repaired", "b-failed") <= {REQUIRED, FAILED}, "the upgrade to be queued")
    lab.cordon("a-repaired")
    lab.cordon("b-failed")
    lab.wait_until(lambda: (states(*failed), states(*queued)) == ({FAILED}, {REQUIRED}), "the upgrade to fail")
    give_network_cards(lab, "e-parked")
    give_network_cards(lab, "cpu-1")
    lab.log.clear()

    rebooted, nodes = run(lab, "drain_reboot", "b-failed,d-rebooted")
    stopped, _ = run(lab, "stop_operands", "e-parked")

    assert (rebooted.rc, stopped.rc) == (2, 0), rebooted.output + stopped.output
    assert [nodes[name]["status"] for name in ("b-failed", "d-rebooted")] == ["unhealthy", "done"]
    assert "NOT FINISHED" not in rebooted.output, "a reboot does not mend the upgrade, but both nodes have had theirs"
    assert not lab.log.find("upgrade")
    assert driver("d-rebooted") == old
    assert "590.44.01" in " ".join(nodes["d-rebooted"]["warnings"])
    assert lab.cordoned() == set(failed)
    assert not any(SKIP in lab.labels(name) for name in lab.nodes)

    repaired, nodes = run(lab, "repair", "a-repaired")

    assert repaired.rc == 0, repaired.output
    finding = nodes["a-repaired"]["cause"]
    assert finding["code"] == "upgrade_failed"
    assert "emptyDir" in finding["evidence"][0] and "default/train-a-repaired" in finding["evidence"][0]
    assert (states("a-repaired"), driver("a-repaired")) == ({DONE}, "nvidia/operand:590.44.01")
    assert lab.cordoned() == {"b-failed", "c-cordoned"}

    lab.label("e-parked", {STATE: "pod-restart-required"})  # With no driver pod, the operator leaves it so for good.
    upgraded = len(lab.log.find("upgrade", node="d-rebooted"))
    cleaned, nodes = run(lab, "cleanup", "all")

    assert cleaned.rc == 0, cleaned.output
    assert len(lab.log.find("upgrade", node="d-rebooted")) == upgraded  # Though the failed nodes no longer stall it.
    assert set(nodes) == {*failed, *queued}
    assert lab.cordoned() == {"c-cordoned"}
    # A repair history and the stamps of a change outlive the operator.
    assert traces(lab) == {f"{name} nvidia record" for name in ("a-repaired", "b-failed", "d-rebooted")}
    assert lab.log.reboots() == {"b-failed": 1, "d-rebooted": 1}
