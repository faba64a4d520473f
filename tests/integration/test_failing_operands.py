"""The known failures, read through the API server and the kubelet."""

import pytest
from lab.pods import crashing, trying_again
from lab.scenario import Node, Scenario
from lab.scenarios import gpu_node

DRIVER, TOOLKIT = "nvidia-driver-daemonset", "nvidia-container-toolkit-daemonset"
VALIDATOR, PLUGIN = "nvidia-operator-validator", "nvidia-device-plugin-daemonset"
RUNC = "failed to create containerd task: failed to create shim task: OCI runtime create failed: "
NO_CDI = RUNC + "failed to inject CDI devices: unresolvable CDI devices management.nvidia.com/gpu=all: unknown"
FAULTS = {
    "stale-spec": (VALIDATOR, crashing(NO_CDI, init=1, ended="StartError")),
    "never-started": (PLUGIN, crashing(RUNC + "an odd cause: unknown", ended="StartError")),
    "trying-again": (DRIVER, trying_again("Could not resolve Linux kernel version")),
}


@pytest.mark.edges
def test_repair_restarts_only_what_the_catalogue_names_and_prints_the_fix_for_the_rest(start_lab):
    lab = start_lab(Scenario([*map(gpu_node, FAULTS), Node("cpu-1")]))

    def uid(name, app):
        return lab.pods(name, app)[0]["metadata"]["uid"]

    for name, (app, state) in FAULTS.items():
        lab.nodes[name].programs[uid(name, app)].step = lambda state=state: state
        lab.cluster.soon(lab.nodes[name].sync)
    lab.wait_until(
        lambda: all("lastState" in str(lab.pods(name, app)[0]["status"]) for name, (app, _state) in FAULTS.items()),
        "the pods to fail",
    )
    toolkits = {name: uid(name, TOOLKIT) for name in FAULTS}

    wide = {"gpufleet_max_unavailable": "100%", "gpufleet_max_failures": "100%"}
    result = lab.play("playbooks/repair.yml", vars={"gpufleet_confirm": "lab", **wide})

    nodes = {node["name"]: node for node in result.report["nodes"]}
    assert [name for name in FAULTS if uid(name, TOOLKIT) != toolkits[name]] == ["stale-spec"], result.output
    assert {event.node for event in lab.log.find("cordon")} == {"stale-spec"} and not lab.cordoned()
    assert nodes["stale-spec"]["status"] == "done" and lab.statuses("stale-spec", VALIDATOR) == ["Running"]
    assert "It says: an odd cause" in nodes["never-started"]["summary"]
    assert " describe pod " in nodes["never-started"]["next_step"]
    kernel = (lab.host("trying-again").root / "proc/sys/kernel/osrelease").read_text().strip()
    assert f"no packages for the running kernel {kernel}" in nodes["trying-again"]["summary"]
    assert "driver.usePrecompiled=true" in nodes["trying-again"]["next_step"]
