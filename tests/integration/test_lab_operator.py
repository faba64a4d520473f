"""The lab's upgrade controller and mig-manager are as awkward as NVIDIA's own."""

import math

import pytest
from lab.host import Gpu
from lab.mig_jobs import CONFIG, deploy_labels
from lab.mig_jobs import STATE as MIG_STATE
from lab.nvidia.operands import BAD_DRIVER
from lab.nvidia.upgrades import DONE, FAILED, REQUIRED, STATE, Upgrades, ask_for_driver
from lab.scenario import Node, Scenario
from lab.scenarios import gpu_node

pytestmark = pytest.mark.edges

DRIVER, MANAGER = "nvidia-driver-daemonset", "nvidia-mig-manager"


def test_a_bad_driver_stays_on_its_node_after_a_rollback(start_lab):
    lab = start_lab(Scenario([gpu_node("a"), gpu_node("b"), Node("cpu-1")], setup=[Upgrades]))

    def states():
        return [lab.labels(name).get(STATE) for name in "ab"]

    def generation():
        return lab.api.get("DaemonSet", DRIVER, "gpu-operator")["status"]["observedGeneration"]

    lab.wait_until(lambda: states() == [DONE, DONE], "the first labels")
    good = lab.pods("b", DRIVER)[0]["metadata"]["uid"]
    lab.upgrades.lag_seconds = math.inf
    ask_for_driver(lab, BAD_DRIVER)
    lab.wait_until(lambda: generation() == 2, "the new template")
    assert states() == [DONE, DONE]

    lab.upgrades.lag_seconds = 0
    lab.wait_until(lambda: states() == [FAILED, REQUIRED], "the upgrade to fail")
    ask_for_driver(lab, None)
    lab.wait_until(lambda: generation() == 3, "the old template")
    assert (lab.statuses("a", DRIVER), lab.allocatable("a"), lab.cordoned()) == (["CrashLoopBackOff"], 0, {"a"})

    lab.restart_pods("a", DRIVER)
    lab.wait_until(lambda: states() == [DONE, DONE], "both nodes to be done")
    lab.wait_green()
    assert (lab.pods("b", DRIVER)[0]["metadata"]["uid"], lab.cordoned()) == (good, set())


def test_a_late_mig_manager_and_one_that_fails_on_a_busy_gpu(start_lab):
    lab = start_lab(Scenario([gpu_node("a", gpus=[Gpu(architecture="Hopper")]), Node("cpu-1")]))
    lab.label("a", {CONFIG: "all-1g.5gb"})
    lab.wait_until(lambda: lab.allocatable("a") == 7, "seven slices")

    lab.node("a").spec.mig_manager_seconds = math.inf
    lab.node("a").reboot()
    lab.wait_until(lambda: lab.log.find("booted") and lab.allocatable("a") == 1, "the whole GPU")
    assert (lab.labels("a")[MIG_STATE], lab.statuses("a", MANAGER)) == ("success", ["Init:0/1"])
    lab.node("a").spec.mig_manager_seconds = 0
    lab.wait_until(lambda: lab.allocatable("a") == 7, "the slices again")

    lab.add_deployment("infer", "a", gpus=1)
    lab.label("a", {CONFIG: "all-2g.10gb"})
    lab.wait_until(lambda: lab.labels("a")[MIG_STATE] == "failed", "the manager to fail")
    paused = {name for name, value in deploy_labels(lab, "a").items() if value == "paused-for-mig-change"}
    assert paused == {"device-plugin", "gpu-feature-discovery", "dcgm", "dcgm-exporter", "nvsm", "client"}
    assert "ERROR_IN_USE" in lab.pod_log(lab.pods("a", MANAGER)[0])
    assert lab.allocatable("a") == 0
