"""repair.yml on faults whose cause is in software."""

import pytest
from lab.nvidia.operands import BAD_DRIVER
from lab.nvidia.upgrades import DONE, FAILED, REQUIRED, STATE, Upgrades, ask_for_driver
from lab.rolls import reports
from lab.scenario import Node, Scenario, Workload
from lab.scenarios import gpu_node

pytestmark = pytest.mark.edges

DRIVER = "nvidia-driver-daemonset"


def repair(lab, name):
    result = lab.play("playbooks/repair.yml", vars={"gpufleet_confirm": "lab", "gpufleet_nodes": name})
    return result, reports(result)[name]


def test_the_node_that_a_bad_driver_broke_is_cured_after_the_rollback(start_lab):
    lab = start_lab(Scenario([gpu_node("a"), gpu_node("b"), Node("cpu-1")], setup=[Upgrades]))
    lab.upgrades.lag_seconds = lab.upgrades.crash_seconds = 0

    def states():
        return [lab.labels(name).get(STATE) for name in "ab"]

    ask_for_driver(lab, BAD_DRIVER)
    lab.wait_until(lambda: states() == [FAILED, REQUIRED], "the upgrade to fail")
    lab.log.clear()

    early, _ = repair(lab, "a")

    assert early.rc == 2 and not lab.log.find("pod_deleting", role="driver")

    ask_for_driver(lab, None)
    lab.wait_until(lambda: lab.api.get("DaemonSet", DRIVER, "gpu-operator")["status"]["observedGeneration"] == 3, "it")
    result, node = repair(lab, "a")

    assert (result.rc, node["status"], node["cause"]["code"]) == (0, "done", "driver_pod_stale"), result.output
    assert (lab.allocatable("a"), lab.log.reboots()) == (1, {})
    lab.wait_until(lambda: states() == [DONE, DONE] and not lab.cordoned(), "the operator to finish with both nodes")
    assert [event.node for event in lab.log.find("pod_deleting", role="driver")] == ["a"]


def test_an_exporter_does_not_block_the_cure_of_a_firmware_timeout(start_lab):
    exporter = Workload("exporter", "gpu-1", "monitoring", "DaemonSet", holds_gpu=True)
    lab = start_lab(Scenario([gpu_node("gpu-1", "eks"), Node("cpu-1")], workloads=[exporter]))
    lab.host("gpu-1").xid(119)

    result, node = repair(lab, "gpu-1")

    assert (result.rc, node["remedies"], lab.log.reboots()) == (0, ["reboot"], {"gpu-1": 1}), result.output

    lab.host("gpu-1").xid(119)
    again, node = repair(lab, "gpu-1")

    assert (node["status"], lab.log.reboots()) == ("quarantined", {"gpu-1": 1}), again.output
    assert "a newer driver" in node["summary"]
