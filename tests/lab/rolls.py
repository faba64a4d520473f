"""What the tests of drains and reboots share."""

from __future__ import annotations

import json

from .scenario import Node, Scenario
from .scenarios import gpu_node

DRAIN_REBOOT = "playbooks/drain_reboot.yml"
# Every node at once, whatever becomes of the others.
AT_ONCE = {
    "gpufleet_confirm": "lab",
    "gpufleet_nodes": "all",
    "gpufleet_max_unavailable": "100%",
    "gpufleet_max_failures": "100%",
}


def fleet(platforms: dict[str, str], workloads=()) -> Scenario:
    """GPU nodes by name, each on its platform, and cpu-1. The hosts own driver and device plugin; no operator runs."""
    nodes = [gpu_node(name, platform, driver="host") for name, platform in platforms.items()]
    for node in nodes:
        node.host_plugin = True

    def count_gpus(lab):
        lab.wait_until(lambda: all(map(lab.allocatable, platforms)), "the GPUs")

    return Scenario([*nodes, Node("cpu-1")], operator=None, workloads=workloads, faults=[count_gpus])


def reports(result) -> dict[str, dict]:
    assert result.report, result.output
    return {node["name"]: node for node in result.report["nodes"]}


def statuses(result) -> dict[str, str]:
    return {name: node["status"] for name, node in reports(result).items()}


def record(lab, name) -> dict:
    annotations = lab.api.get("Node", name)["metadata"].get("annotations", {})
    return json.loads(annotations.get("gpufleet.ops/maintenance", "{}"))


def is_ready(lab, name) -> bool:
    conditions = lab.api.get("Node", name)["status"]["conditions"]
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def order(lab, node, *events) -> list[str]:
    return [event.what for event in lab.log.find(events, node=node)]


def requests(lab) -> dict[str, list[tuple[str, str]]]:
    """Each node's reboots as (method, mode). None may have hit a workload."""
    found = {}
    for event in lab.log.find("reboot"):
        assert not event.pods, event
        found.setdefault(event.node, []).append((event.via, event.mode))
    return found
