"""Asked for the whole cluster, cleanup removes the operator or changes nothing."""

import pytest
from lab.cleanup_checks import cleanup, error_of, untouched
from lab.scenario import Node, Scenario, Workload
from lab.scenarios import gpu_node

pytestmark = pytest.mark.edges


def test_no_node_is_stripped_when_the_plan_knows_that_the_operator_must_stay(start_lab):
    notebook = Workload("notebook", "gpu-blocked", "ml", gpus=1, empty_dirs={"scratch": {}})
    training = Workload("train", "gpu-busy", "ml", gpus=1, kind="Job")
    nodes = [gpu_node(name) for name in ("gpu-free", "gpu-blocked", "gpu-busy", "gpu-unlisted")]
    lab = start_lab(Scenario([*nodes, Node("cpu-1")], workloads=[notebook, training]))

    blocked = cleanup(lab, when_busy="skip")
    unlisted = cleanup(lab, "-i", lab.inventory(["gpu-free"]))

    assert untouched(lab) and not lab.api.list("Secret", "gpufleet")
    assert "gpu-blocked, gpu-busy cannot be cleaned now" in error_of(blocked)
    assert "gpufleet_nodes" in error_of(blocked) and "gpufleet_allow_emptydir_loss" in blocked.output
    assert "the inventory lacks gpu-blocked, gpu-busy, gpu-unlisted" in error_of(unlisted)

    chosen = cleanup(lab, nodes="gpu-free,gpu-blocked")

    assert {node["name"]: node["status"] for node in chosen.report["nodes"]} == {
        "gpu-free": "done",
        "gpu-blocked": "blocked",
    }
    assert not lab.host("gpu-free").modules() and lab.api.list("ClusterPolicy")
