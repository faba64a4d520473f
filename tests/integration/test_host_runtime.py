"""Whatever ends the toolkit's pod, a host keeps a runtime of its own that the pod deletes as it ends."""

import json

import pytest
from lab import stored
from lab.cleanup_checks import prefixed
from lab.host import stack
from lab.runtime_trees import Tree
from lab.scenario import Node, Scenario
from lab.scenarios import gpu_node

pytestmark = pytest.mark.edges

IMAGE = stack.containerd_table(stack.tomllib.loads(stack.AL2023))
TOOLKIT = "nvidia-container-toolkit-daemonset"


def runtimes(lab, name):
    return stack.containerd_table(stack.read_toml(lab.host(name).root, stack.CONTAINERD))


def test_the_module_and_a_repair_keep_the_images_only_runtime(start_lab, tmp_path):
    image = {"own_nvidia_runtime": True, "toolkit_default_runtime": True}
    nodes = [gpu_node(name, driver="host", **image) for name in ("whole", "toolkit", "killed", "released")]
    nodes += [gpu_node("repaired", gpus=2, switches="pci", fabric="ready", **image), Node("cpu-1")]
    lab = start_lab(Scenario(nodes, {"migManager": {"enabled": False}}))
    tasks = [
        {"gpufleet.ops.gpu_operands": {"node": "whole", "state": "stopped"}},
        {"gpufleet.ops.gpu_operands": {"node": "toolkit", "state": "stopped", "components": ["container-toolkit"]}},
        {"gpufleet.ops.gpu_operands": {"node": "killed", "state": "stopped", "components": ["container-toolkit"]}},
    ]
    # What a run leaves that is killed just after the toolkit's pod has ended.
    for name in ("killed", "released"):
        Tree(lab.host(name).root).prepare()
        stored.annotate(lab, name, {"gpufleet.ops/runtime-saved": "true"})
        lab.label(name, {"nvidia.com/gpu.deploy.container-toolkit": "false"})
        lab.wait_until(lambda name=name: not lab.pods(name, TOOLKIT), "the toolkit to end")
        assert "runtimes" not in runtimes(lab, name)
    stored.annotate(lab, "released", {stored.RECORD: '{"version": 1, "state": "active", "job": "stop_operands"}'})
    lab.cordon("released")
    (tmp_path / "own.yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    # Its Fabric Manager has died, and a new driver pod will end the other operands to load its own version.
    lab.host("repaired").kill("nv-fabricmanager")
    lab.host("repaired").set(fabric="not_ready")
    lab.node("repaired").driver_image = "nvidia/operand:570.86.15"

    released = lab.play("playbooks/release.yml", vars=prefixed({"nodes": "released"}))
    stopped = lab.play(tmp_path / "own.yml")
    repaired = lab.play("playbooks/repair.yml", vars=prefixed({"nodes": "repaired"}))

    assert (stopped.rc, repaired.rc, released.rc) == (0, 0, 0), stopped.output + repaired.output + released.output
    assert lab.log.find("pod_ended", node="repaired", app=TOOLKIT) and lab.statuses("repaired", TOOLKIT) == ["Running"]
    names = ("whole", "toolkit", "killed", "released", "repaired")
    assert {name: runtimes(lab, name) for name in names} == dict.fromkeys(names, IMAGE)
    # The device plugin still runs there, and needs its CDI files.
    assert list((lab.host("toolkit").root / "run/cdi").iterdir())
    assert (lab.log.reboots(), lab.cordoned(), lab.allocatable("repaired")) == ({}, set(), 2)
    assert not any("runtime" in key for node in lab.api.list("Node") for key in stored.annotations_of(node))
