"""Sound hosts that look unusual, and one whose fault only its pods can see."""

import pytest
from lab.host import Gpu, containers
from lab.scenario import Node, Scenario
from lab.scenarios import gpu_node
from probing import HOPPER

TRAIN = ("ml", "train-0", "11111111-2222-3333-4444-555555555555")


@pytest.mark.edges
def test_unusual_hosts_are_healthy_and_come_back_and_a_pod_that_lost_its_gpu_is_named(start_lab):
    specs = [
        gpu_node("partitions", gpus=[Gpu(**HOPPER)] * 2, switches="pci", fabric="ready", fabric_mode=1),
        gpu_node("no-libc", bare_driver_root=True),
        gpu_node("static-cpus"),
    ]
    lab = start_lab(Scenario([*specs, Node("cpu-1")]))
    host = lab.host("static-cpus")
    containers.set_cpu_policy(host, "static")
    containers.start_plugin(host)
    containers.log(host, TRAIN, "Failed to initialize NVML: Unknown Error")

    result = lab.play("playbooks/diagnose.yml")

    statuses = {node["name"]: node["status"] for node in result.report["nodes"]}
    assert statuses == {"partitions": "healthy", "no-libc": "healthy", "static-cpus": "unhealthy"}, result.output
    assert "ml/train-0" in result.output and "PASS_DEVICE_SPECS=true" in result.output

    variables = {"gpufleet_confirm": "lab", "gpufleet_nodes": "partitions,no-libc", "gpufleet_max_unavailable": "100%"}
    result = lab.play("playbooks/drain_reboot.yml", vars=variables)

    assert result.rc == 0, result.output
    assert (lab.log.reboots(), lab.cordoned()) == ({"partitions": 1, "no-libc": 1}, set())
    assert lab.host("no-libc").cuda_calls()
