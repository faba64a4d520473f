"""Hardware faults that leave every GPU allocatable: what diagnose says, and one repair for each remedy."""

import pytest
from lab.host import Gpu
from lab.scenario import Node, Scenario, Workload
from lab.scenarios import gpu_node

EVERY_NODE_AT_ONCE = {"gpufleet_confirm": "lab", "gpufleet_max_unavailable": "100%", "gpufleet_max_failures": "100%"}


@pytest.mark.edges
def test_each_hardware_fault_gets_its_remedy_and_a_doubt_gets_none(start_lab):
    specs = [
        gpu_node("no-fabric", gpus=2, switches="pci"),
        gpu_node("ecc", gpus=2, virtual=False),
        gpu_node("nvlink", gpus=2, switches="pci"),
        gpu_node("worn-out", gpus=[Gpu(), Gpu(unrepairable_memory=True)]),
        gpu_node("too-hot", gpus=[Gpu(), Gpu(slowdown="thermal", slowed_seconds=600)]),
        gpu_node("narrow", gpus=[Gpu(pcie_width=8)] * 2),
    ]
    for spec in specs:
        spec.labels["node.kubernetes.io/instance-type"] = "two-a100"
    workloads = [Workload(f"train-{name}", name, "ml", gpus=1) for name in ("worn-out", "too-hot", "narrow")]
    lab = start_lab(Scenario([*specs, Node("cpu-1")], workloads=workloads))
    lab.host("no-fabric").kill("nv-fabricmanager")
    lab.host("ecc").set_gpu(1, ecc_uncorrectable=2)
    lab.host("nvlink").set_gpu(1, nvlinks_down=2)

    result = lab.play("playbooks/diagnose.yml")

    assert {node["name"]: [each["code"] for each in node["findings"]] for node in result.report["nodes"]} == {
        "no-fabric": ["fabric_not_ready"],
        "ecc": ["ecc_uncorrectable"],
        "nvlink": ["nvlink_down", "below_peers"],
        "worn-out": ["memory_worn_out"],
        "too-hot": ["hardware_slowdown"],
        "narrow": ["below_peers"],
    }, result.output
    assert "8 PCIe lanes on its narrowest GPU, not 16" in " ".join(result.output.split())

    result = lab.play("playbooks/repair.yml", vars=EVERY_NODE_AT_ONCE)

    assert {node["name"]: (node["status"], node["remedies"]) for node in result.report["nodes"]} == {
        "no-fabric": ("done", ["restart_operands"]),
        "ecc": ("done", ["reset_gpu"]),
        "nvlink": ("done", ["reboot"]),
        "worn-out": ("quarantined", []),
        "too-hot": ("unhealthy", []),
        "narrow": ("healthy", []),
    }, result.output
    assert lab.log.reboots() == {"nvlink": 1} and lab.cordoned() == {"worn-out"}
    assert not lab.log.find("pod_deleting", namespace="ml")
    assert not lab.host("ecc").gpus()[1].ecc_uncorrectable and not lab.host("nvlink").gpus()[1].nvlinks_down
