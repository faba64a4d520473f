"""Giving up nodes that a job left cordoned."""

import pytest
from lab import stored
from lab.rolls import AT_ONCE, DRAIN_REBOOT, fleet, record, reports, statuses

RELEASE = "playbooks/release.yml"
CONFIRM = {"gpufleet_confirm": "lab", "gpufleet_nodes": "all"}
OPT_OUT = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


def annotations(lab, name):
    found = lab.api.get("Node", name)["metadata"].get("annotations", {})
    return {key: value for key, value in found.items() if key != "gpufleet.ops/changes"}


def test_a_failed_node_holds_the_budget_until_its_slot_is_freed_and_is_then_handed_back_as_it_was(start_lab):
    scenario = fleet(dict.fromkeys(("broken", "theirs", "next"), "eks"))
    scenario.node("broken").annotations[OPT_OUT] = "false"
    lab = start_lab(scenario)
    lab.cordon("theirs")
    before = {name: annotations(lab, name) for name in ("broken", "theirs")}
    for name in before:
        lab.host(name).set_gpu(0, lost="never")
    lab.play(DRAIN_REBOOT, vars={**AT_ONCE, "gpufleet_nodes": list(before), "gpufleet_gpu_timeout": 1})
    assert [record(lab, name)["state"] for name in before] == ["failed", "failed"]
    assert annotations(lab, "broken")[OPT_OUT] == "true"
    assert sorted(stored.ledger(lab)["slots"]) == sorted(before)

    result = lab.play(RELEASE, vars={**CONFIRM, "gpufleet_release_mode": "free_slot", "gpufleet_reason": "RMA 7"})
    assert result.rc == 0, result.output
    assert [(record(lab, name)["state"], record(lab, name)["reason"]) for name in before] == [
        ("quarantined", "RMA 7")
    ] * 2

    result = lab.play(DRAIN_REBOOT, vars={**CONFIRM, "gpufleet_nodes": "next,broken"})
    assert statuses(result) == {"next": "done", "broken": "quarantined"}
    assert lab.log.reboots() == {"broken": 1, "theirs": 1, "next": 1}

    result = lab.play(RELEASE, vars={**CONFIRM, "gpufleet_nodes": "broken,theirs,next"})
    assert (result.rc, statuses(result)) == (0, {"broken": "done", "theirs": "done", "next": "unchanged"})
    assert lab.cordoned() == {"theirs"}
    assert {name: annotations(lab, name) for name in before} == before


@pytest.mark.edges
def test_a_node_is_not_released_from_a_live_run_or_while_its_reboot_may_still_happen(start_lab):
    scenario = fleet({"gpu-1": "eks"})
    scenario.node("gpu-1").ignores = ["graceful"]
    lab = start_lab(scenario)
    play = lab.start_play(DRAIN_REBOOT, vars=AT_ONCE)
    lab.wait_until(lambda: lab.log.find("reboot_ignored"), "the request", 120)

    result = lab.play(RELEASE, vars={**CONFIRM, "gpufleet_release_mode": "free_slot"})
    assert (result.rc, statuses(result)) == (2, {"gpu-1": "blocked"})
    assert "another run is working on it" in reports(result)["gpu-1"]["summary"]
    assert (record(lab, "gpu-1")["state"], play.process.poll()) == ("active", None)

    play.kill()
    result = lab.play(RELEASE, vars=CONFIRM)
    assert (result.rc, statuses(result)) == (2, {"gpu-1": "blocked"})
    assert "a reboot was requested and may still happen" in reports(result)["gpu-1"]["summary"]
    assert lab.cordoned() == {"gpu-1"}
