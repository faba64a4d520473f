"""mig_disable.yml, and cleanup's MIG step."""

import pytest
from lab.host import Gpu, mig
from lab.mig_jobs import (
    CONFIG,
    DEPLOY,
    PLAYBOOK,
    SLICE,
    SLICED,
    STATE,
    deploy_labels,
    reports,
    run,
    slice_user,
    standalone_plugin,
)
from lab.scenario import Node, Scenario, Workload
from lab.scenarios import gpu_node

PLUGIN = "nvidia-device-plugin-daemonset"
RECORD = "gpufleet.ops/maintenance"

HOPPER = Gpu(name="NVIDIA H100 80GB HBM3", architecture="Hopper", mig="enabled", mig_instances=7)
T4 = Gpu(name="Tesla T4", architecture="Turing", mig=None)
OFF = ("disabled", "disabled")


def modes(lab, name):
    return [(gpu.mig, gpu.mig_pending) for gpu in lab.host(name).gpus()]


def sliced_node(name, gpus=(SLICED,), platform="plain", **host):
    node = gpu_node(name, platform, list(gpus), **host)
    node.labels[CONFIG] = f"all-{mig.instances(gpus[0])[0]}"
    return node


def disturbances(lab, *names):
    """What was done to these nodes, other than by helper pods."""
    events = lab.log.find(("cordon", "reboot", "host", "pod_deleting"), node=names)
    return [event for event in events if event.role != "helper"]


def assert_back_with_whole_gpus(lab, name, count):
    assert {mode for mode in modes(lab, name) if mode != (None, None)} == {OFF}, name
    assert (lab.allocatable(name), lab.allocatable(name, SLICE)) == (count, 0), name
    assert name not in lab.cordoned()
    assert RECORD not in lab.api.get("Node", name)["metadata"].get("annotations", {})


@pytest.mark.edges
def test_mig_stuck(start_lab):
    lab, name = start_lab("mig-stuck"), "gpu-mig"
    assert modes(lab, name) == [("enabled", "disabled")]
    assert (lab.labels(name)[CONFIG], lab.labels(name)[STATE]) == ("all-disabled", "failed")
    assert "migEnabled=true was not configured correctly" in lab.pod_log(lab.pods(name, PLUGIN)[0])
    assert lab.allocatable(name) == 0
    # As in the report, where a reboot alone did not help: the change had not reached the GPU.
    lab.host(name).set_gpu(0, mig_pending="enabled")

    refused = run(lab, nodes=name, reboot="never")
    assert refused.rc == 2
    assert [blocker["kind"] for blocker in reports(refused)[name]["blockers"]] == ["reboot_due"]
    assert not lab.log.find(("cordon", "reboot", "host"))

    result = run(lab, nodes=name)

    assert result.rc == 0, result.output
    (reboot,) = lab.log.find("reboot")
    assert (reboot.node, reboot.via, reboot.pods) == (name, "gce", [])
    (asked,) = lab.log.find("host", kind="mig_mode")
    assert (asked.current, asked.pending) == ("enabled", "disabled")
    assert asked.index < reboot.index
    assert_back_with_whole_gpus(lab, name, 1)
    labels = lab.labels(name)
    assert (labels[CONFIG], labels[STATE]) == ("all-disabled", "success")
    assert labels["nvidia.com/gpu.product"] == "NVIDIA-A100-SXM4-40GB"
    lab.wait_green()


@pytest.mark.edges
def test_mig_no_manager(start_lab):
    lab, name = start_lab("mig-no-manager"), "gpu-bare"
    assert lab.statuses(name, PLUGIN) == ["CrashLoopBackOff"]
    assert lab.statuses(name, "nvidia-operator-validator") == ["Init:2/4"]
    assert not lab.pods(name, "nvidia-mig-manager")
    before = deploy_labels(lab, name)

    result = run(lab, nodes=name, gpu_timeout=60)

    # MIG is off and the node serves, but its labels are still missing, as they were before.
    report = reports(result)[name]
    assert (result.rc, report["status"], report["cause"]["code"]) == (2, "unhealthy", "labels_missing"), result.output
    assert report["next_step"]
    assert lab.log.reboots() == {}
    assert_back_with_whole_gpus(lab, name, 1)
    assert "nvidia.com/gpu.product" not in lab.labels(name)
    assert deploy_labels(lab, name) == before
    assert not lab.log.find("pod_deleting", role="workload")
    assert "nvidia-persistenced.service" in [holder["unit"] for holder in lab.host(name).holders()]
    lab.wait_green()


@pytest.mark.edges
def test_every_state_of_the_manager_and_every_kind_of_gpu(start_lab):
    nodes = [
        sliced_node("vm", [SLICED] * 2),
        sliced_node("hopper", [HOPPER] * 2),
        sliced_node("pending", [SLICED] * 2, virtual=False),
        sliced_node("lying-reset", virtual=False, reset_does_nothing=True),
        sliced_node("returns", mig_returns=True),
        gpu_node("mixed", gpus=[SLICED, Gpu(), T4], virtual=False),
        gpu_node("wrong-way", gpus=[Gpu(mig_pending="enabled")]),
        gpu_node("label-only"),
    ]
    nodes[5].labels[DEPLOY + "mig-manager"] = "false"
    workloads = [slice_user("vm"), slice_user("hopper", "nvidia.com/mig-1g.10gb"), slice_user("mixed")]
    workloads += [Workload("train", "label-only", "ml", gpus=1)]
    workloads += [Workload(f"web-{name}", name, "shop") for name in ("vm", "hopper", "mixed")]
    lab = start_lab(Scenario([*nodes, Node("cpu-1")], {"mig": {"strategy": "mixed"}}, workloads))
    before = {node.name: deploy_labels(lab, node.name) for node in nodes}
    lab.node("pending").spec.mig_manager_stuck = True
    lab.label("pending", {CONFIG: "all-enabled"})
    lab.label("label-only", {CONFIG: "no-such-layout"})
    lab.wait_until(lambda: lab.labels("pending")[STATE] == "pending" and not lab.pods("pending", PLUGIN), "a pause")
    lab.wait_until(lambda: lab.labels("label-only")[STATE] == "failed", "the manager to refuse the layout")
    assert deploy_labels(lab, "pending")["device-plugin"] == "paused-for-mig-change"

    result = run(lab)

    assert result.rc == 2
    assert [name for name, node in reports(result).items() if node["status"] != "done"] == ["returns"], result.output
    assert lab.log.reboots() == {"vm": 1, "lying-reset": 1, "returns": 2}
    assert not any(event.pods for event in lab.log.find("reboot"))
    whole = {"vm": 2, "hopper": 2, "pending": 2, "lying-reset": 1, "mixed": 3, "wrong-way": 1, "label-only": 1}
    for name, count in whole.items():
        assert_back_with_whole_gpus(lab, name, count)
        assert deploy_labels(lab, name) == before[name]
        if name != "mixed":
            assert (lab.labels(name)[CONFIG], lab.labels(name)[STATE]) == ("all-disabled", "success"), name
    assert {event.gpu for event in lab.log.find("host", node="mixed") if event.gpu} == {"0000:17:00.0"}
    assert reports(result)["hopper"]["reboot"] == "no"
    evicted = {event.app for event in lab.log.find("pod_deleting", role=("workload", "gpu-workload"))}
    assert evicted == {"infer-vm", "infer-hopper", "infer-mixed", "web-vm"}

    assert lab.cordoned() == {"returns"}
    assert modes(lab, "returns")[0][0] == "enabled"
    assert "MIG is on again after each of 2 reboots of returns, on 0000:17:00.0" in result.output

    lab.wait_green(list(whole))
    settled = {name: lab.labels(name) for name in whole}
    lab.host("returns").set(mig_returns=False)
    lab.log.clear()

    resumed = run(lab)

    assert [name for name, node in reports(resumed).items() if node["status"] != "unchanged"] == ["returns"]
    # The validator makes its one-shot pod anew for a while after any restart.
    assert [event for event in disturbances(lab, *whole) if event.app != "nvidia-cuda-validator"] == []
    assert {name: lab.labels(name) for name in whole} == settled
    assert resumed.rc == 0, resumed.output
    assert lab.log.reboots() == {"returns": 1}
    assert_back_with_whole_gpus(lab, "returns", 1)
    assert deploy_labels(lab, "returns") == before["returns"]


@pytest.mark.edges
def test_with_no_operator_and_what_the_plan_refuses(start_lab):
    nodes = [
        gpu_node("plugin", gpus=[Gpu(mig="enabled"), Gpu()], driver="host", virtual=False),
        gpu_node("no-plugin", gpus=[SLICED], driver="host", virtual=False, drm=True),
        gpu_node("cos", "gke", [HOPPER], driver="gke"),
        gpu_node("service", gpus=[SLICED], driver="host", mig_manager_layout="all-1g.5gb"),
        gpu_node("held-slices", gpus=[SLICED], driver="host"),
        gpu_node("lost", gpus=[Gpu(), Gpu(mig="enabled", lost="reboot")], driver="host"),
    ]
    for node in nodes:
        node.labels["nvidia.com/gpu.present"] = "true"
    lab = start_lab(Scenario(nodes, operator=None))
    lab.add_workloads(standalone_plugin("plugin"), standalone_plugin("held-slices"))
    lab.wait_until(lambda: lab.allocatable("plugin") == 1, "the one whole GPU")
    refused = {
        "service": "nvidia-mig-manager.service (layout all-1g.5gb) would turn MIG on again",
        "lost": "0000:65:00.0",
    }
    versions = {name: lab.api.get("Node", name)["metadata"]["resourceVersion"] for name in refused}

    result = run(lab)

    assert result.rc == 2
    statuses = {name: node["status"] for name, node in reports(result).items()}
    whole = {"plugin": 2, "held-slices": 1, "no-plugin": 0, "cos": 0}
    expected = {**dict.fromkeys(whole, "done"), **dict.fromkeys(refused, "blocked")}
    assert statuses == expected, result.output
    plan = " ".join(result.output[: result.output.index("cordon\n")].split())
    for name, words in refused.items():
        assert words in reports(result)[name]["summary"]
        assert words in plan
        assert lab.api.get("Node", name)["metadata"]["resourceVersion"] == versions[name]
    assert disturbances(lab, *refused) == []
    # A plugin that still ran would stop the reset. Only the virtual machine refuses it anyway.
    assert lab.log.reboots() == {"held-slices": 1}
    assert not any("affinity" in each["spec"]["template"]["spec"] for each in lab.api.list("DaemonSet"))
    for name, count in whole.items():
        assert_back_with_whole_gpus(lab, name, count)
        assert not {CONFIG, STATE} & set(lab.labels(name))
    assert "nvidia_drm" in lab.host("no-plugin").modules()


@pytest.mark.edges
def test_mig_that_comes_on_during_the_run_is_noticed(start_lab):
    """On `early` the manager acts while the drain waits. On `late` something sets the label back."""
    nodes = [sliced_node("early", [SLICED], virtual=False), sliced_node("late", [HOPPER])]
    lab = start_lab(Scenario([*nodes, Node("cpu-1")]))
    lab.node("early").spec.mig_manager_stuck = True
    lab.label("early", {CONFIG: "all-disabled"})
    lab.wait_until(lambda: lab.labels("early")[STATE] == "pending", "the manager to hang")
    lab.host("early").set_gpu(0, mig="disabled", mig_instances=0)
    lab.add_deployment("slow", "early", holds_gpu=True, spec={"terminationGracePeriodSeconds": 300}, stop_seconds=300)
    (slow,) = lab.pods("early", "slow")

    def set_the_label_back(old, new):
        labels = [each["metadata"]["labels"] for each in (old, new) if each and each["metadata"]["name"] == "late"]
        if [each.get(DEPLOY + "mig-manager") for each in labels] == ["false", "true"]:
            lab.label("late", {CONFIG: "all-1g.5gb"})

    lab.cluster.watch("Node", set_the_label_back)
    settings = {"confirm": "lab", "nodes": "all", "max_unavailable": 2, "gpu_timeout": 120}
    play = lab.start_play(PLAYBOOK, vars={f"gpufleet_{name}": value for name, value in settings.items()})
    lab.wait_until(lambda: lab.log.find("pod_deleting", app="slow"), "the drain", 120)
    lab.host("early").set_gpu(0, mig="enabled")
    lab.api.delete("Pod", slow["metadata"]["name"], "default", gracePeriodSeconds=1)
    result = play.wait()

    assert result.rc == 2
    assert_back_with_whole_gpus(lab, "early", 1)
    assert lab.cordoned() == {"late"}
    assert "Something set nvidia.com/mig.config back to all-1g.5gb on late" in reports(result)["late"]["summary"]


@pytest.mark.edges
def test_cleanup_turns_mig_off_unless_told_not_to(start_lab):
    nodes = [sliced_node("vm"), sliced_node("metal", virtual=False), sliced_node("kept")]
    lab = start_lab(Scenario([*nodes, Node("cpu-1")]))

    off = run(lab, playbook="cleanup.yml", nodes="kept", disable_mig=False)

    assert off.rc == 0, off.output
    assert modes(lab, "kept") == [("enabled", "enabled")]
    assert not lab.log.find("host", kind=("mig_mode", "mig_destroy"))

    result = run(lab, playbook="cleanup.yml")

    assert result.rc == 0, result.output
    assert modes(lab, "vm") == modes(lab, "metal") == [OFF]
    assert lab.log.reboots() == {"vm": 1}
    # The driver came back after the reboot, so that the mode could be read.
    assert lab.log.find("reboot")[0].index < lab.log.find("driver_stopped", node="vm")[0].index
    assert not any(lab.host(node.name).modules() for node in nodes)
    assert not lab.api.list("ClusterPolicy")
    assert not lab.cordoned()
