"""A run that finds no node says so and fails, and NVIDIA's pods alone can make a node a GPU node."""

import pytest
from lab.mig_jobs import standalone_plugin
from lab.rolls import reports
from lab.scenario import Node, Scenario
from lab.scenarios import gpu_node

pytestmark = pytest.mark.edges


def test_no_node_is_a_failure_until_a_device_plugin_is_aimed_at_one(start_lab):
    lab = start_lab(Scenario([gpu_node("bare", driver="host"), Node("cpu-1")], operator=None))

    nothing = lab.play("playbooks/diagnose.yml")
    cleanup = lab.play("cleanup.yml", "--check")

    assert (nothing.rc, nothing.report["ok"], cleanup.rc) == (2, False, 0), nothing.output + cleanup.output
    for result in (nothing, cleanup):
        said = " ".join(result.output.split())
        assert "No GPU node was found among the 2 nodes of lab" in said and "-e gpufleet_nodes=NAME" in said

    lab.add_workloads(standalone_plugin("bare"), wait=False)
    found = lab.play("playbooks/diagnose.yml")

    assert list(reports(found)) == ["bare"], found.output
