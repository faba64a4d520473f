"""Runs that meet: one budget for all of them, and one live run for each node."""

import os
import re
import signal
import time

import pytest
from lab import stored
from lab.proxy import Proxy, Refusal
from lab.scenario import Node, Scenario
from lab.scenarios import gpu_node

EMPTY_LEDGER = stored.ledger_in(None)
# A run on another machine, such as an AWX job. Only its heartbeat tells whether it lives.
ELSEWHERE = "0123456789abcdef/7/1"


def fleet(size, **host):
    nodes = [gpu_node(f"gpu-{number}", "eks", **host) for number in range(1, size + 1)]
    return Scenario([*nodes, Node("cpu-1")])


def start(lab, nodes, *args, job="drain_reboot", proxy=None, **variables):
    variables = {f"gpufleet_{name}": value for name, value in {"confirm": "lab", "nodes": nodes, **variables}.items()}
    env = {"KUBECONFIG": proxy.kubeconfig()} if proxy else {}
    return lab.start_play(f"playbooks/{job}.yml", *args, vars=variables, env=env)


def start_and_hold_in_reboot(lab, name, **options):
    lab.node(name).spec.never_returns = True
    before = lab.log.reboots().get(name, 0)
    play = start(lab, name, **options)
    lab.wait_until(lambda: lab.log.reboots().get(name, 0) > before, f"{name} to go down", 240)
    return play


def statuses(result):
    return {node["name"]: node["status"] for node in result.report["nodes"]}


def test_three_runs_on_overlapping_nodes_keep_the_budget_and_share_no_node(start_lab):
    lab = start_lab(fleet(4))
    selections = ["gpu-1,gpu-2,gpu-3", "gpu-1,gpu-3,gpu-4", "gpu-1,gpu-2,gpu-4"]

    with Proxy(lab) as proxy:
        # No run takes a slot until all three are trying to, so their writes collide.
        def line_up(request):
            if request.method == "PATCH" and "/leases/" in request.path:
                lab.wait_until(lambda: all("PLAN" in play.output for play in lab.plays), "three plans", 240)

        proxy.before = line_up
        plays = [start(lab, nodes, proxy=proxy, max_unavailable=2) for nodes in selections]
        results = [play.wait(500) for play in plays]

    assert [result.rc for result in results] == [0, 0, 0]
    assert lab.log.most_cordoned() == 2
    assert lab.log.reboots() == {"gpu-1": 3, "gpu-2": 2, "gpu-3": 2, "gpu-4": 2}
    for name, times in lab.log.reboots().items():
        turns = [event.what for event in lab.log.find(("cordon", "reboot", "uncordon"), node=name)]
        assert turns == ["cordon", "reboot", "uncordon"] * times
    assert stored.ledger(lab) == EMPTY_LEDGER


def test_an_interrupted_node_goes_first_and_blocks_runs_that_leave_it_out(start_lab):
    lab = start_lab(fleet(3))
    start_and_hold_in_reboot(lab, "gpu-3").kill()
    lab.node("gpu-3").power_on()

    others = start(lab, "gpu-1,gpu-2").wait()

    assert others.rc == 2 and lab.cordoned() == {"gpu-3"}
    assert all("gpu-3 (drain_reboot, interrupted)" in node["summary"] for node in others.report["nodes"])

    result = start(lab, "all", "--forks", "1").wait()

    assert result.rc == 0, result.output
    assert lab.log.reboots() == {"gpu-1": 1, "gpu-2": 1, "gpu-3": 1}
    assert lab.log.most_cordoned() == 1 and lab.cordoned() == set()


@pytest.mark.edges
def test_a_job_that_died_on_another_machine_is_resumed_by_an_immediate_rerun(start_lab):
    """Its heartbeat is still fresh when the second run looks, and by then MIG is off and the operands are stopped."""
    scenario = fleet(2)
    for node in scenario.nodes[:2]:
        node.labels["nvidia.com/mig.config"] = "all-1g.5gb"
        node.host.gpus[0] = type(node.host.gpus[0])(mig="enabled", mig_instances=7)
    lab = start_lab(scenario)
    start_and_hold_in_reboot(lab, "gpu-2", job="mig_disable").kill()
    lab.node("gpu-2").power_on()
    lab.wait_until(lambda: lab.log.find("booted") and lab.statuses("gpu-2", role="driver") == ["Running"], "the driver")

    with Proxy(lab) as proxy:

        def last_heartbeat(request):
            if "/leases/" in request.path:
                proxy.before = lambda request: None
                stored.change_slot(lab, "gpu-2", run=ELSEWHERE, heartbeat=int(time.time()) - 52)

        proxy.before = last_heartbeat
        result = start(lab, "all", "--forks", "1", job="mig_disable", proxy=proxy).wait()

    assert statuses(result) == {"gpu-1": "done", "gpu-2": "done"}, result.output
    assert lab.cordoned() == set() and lab.log.most_cordoned() == 1
    assert lab.log.reboots() == {"gpu-1": 1, "gpu-2": 1}
    assert [lab.allocatable(name) for name in ("gpu-1", "gpu-2")] == [1, 1]


@pytest.mark.edges
def test_a_run_that_slept_through_a_takeover_does_not_act_when_it_wakes(start_lab):
    lab = start_lab(fleet(1))

    with Proxy(lab) as proxy:
        asleep = []

        def sleep_before_the_reboot(request):
            intends = request.method == "PATCH" and stored.record_in(request.json).get("reboot")
            if intends and request.status == 200 and not asleep:
                asleep.extend(lab.plays[0].pids())
                for pid in asleep:
                    os.kill(pid, signal.SIGSTOP)

        proxy.after = sleep_before_the_reboot
        first = start(lab, "gpu-1", proxy=proxy)
        lab.wait_until(lambda: asleep, "the first run to intend its reboot", 240)
        stored.change_slot(lab, "gpu-1", run=ELSEWHERE, heartbeat=int(time.time()) - 3600)
        second = start_and_hold_in_reboot(lab, "gpu-1")
        heartbeat = stored.ledger(lab)["slots"]["gpu-1"]["heartbeat"]
        for pid in asleep:
            os.kill(pid, signal.SIGCONT)
        woken = first.wait()

    assert woken.rc == 2 and "took it over" in woken.report["nodes"][0]["summary"]
    assert (
        [each for each in proxy.requests if each.method == "PATCH" and "/nodes/" in each.path][-1]
        .json["metadata"]["annotations"][stored.RECORD]
        .count("intended")
    )
    assert lab.cordoned() == {"gpu-1"}
    lab.wait_until(lambda: stored.ledger(lab)["slots"]["gpu-1"]["heartbeat"] > heartbeat, "the second run's heartbeat")
    lab.node("gpu-1").power_on()
    assert second.wait().rc == 0
    assert lab.log.reboots() == {"gpu-1": 1} and lab.cordoned() == set()


@pytest.mark.edges
def test_a_slot_that_is_lost_or_cannot_be_freed(start_lab):
    lab = start_lab(fleet(2))

    with Proxy(lab) as proxy:
        # The run stalls between the Lease and the Node, and another takes the slot for abandoned.
        def give_the_slot_away(request):
            if request.method == "PATCH" and "/nodes/" in request.path:
                proxy.before = lambda request: None
                slot = {"job": "repair", "state": "active", "run": ELSEWHERE, "heartbeat": int(time.time()), "limit": 1}
                stored.write_ledger(lab, {**EMPTY_LEDGER, "slots": {"gpu-2": slot}})

        proxy.before = give_the_slot_away
        result = start(lab, "gpu-1", proxy=proxy).wait()

        assert result.rc == 2
        assert lab.log.reboots() == {} and lab.cordoned() == set()

        # A node's task ends with its slot still marked active. The next node must not wait for hours on it.
        def refuse_once_claimed(request):
            return Refusal(422) if request.method == "PATCH" and re.search("/nodes/gpu-1", request.path) else None

        def claimed(request):
            if request.method == "PATCH" and "/nodes/gpu-1" in request.path and request.status == 200:
                proxy.before = refuse_once_claimed

        stored.write_ledger(lab, EMPTY_LEDGER)
        proxy.after = claimed
        result = start(lab, "all", proxy=proxy, max_failures=1).wait(180)

    assert statuses(result) == {"gpu-1": "failed", "gpu-2": "skipped"}
    assert lab.cordoned() == {"gpu-1"}


@pytest.mark.edges
def test_a_node_that_is_released_after_the_plan_is_not_reported_as_finished(start_lab):
    lab = start_lab(fleet(1))
    stored.annotate(lab, "gpu-1", {stored.RECORD: '{"version": 1, "state": "failed", "job": "drain_reboot"}'})
    lab.cordon("gpu-1")

    with Proxy(lab) as proxy:

        def release_it(request):
            is_write = request.method == "PATCH" and "/leases/" in request.path
            if is_write and stored.ledger_in(request.json)["slots"].get("gpu-1", {}).get("run"):
                stored.annotate(lab, "gpu-1", {stored.RECORD: None})
                lab.cordon("gpu-1", False)

        proxy.before = release_it
        result = start(lab, "gpu-1", proxy=proxy).wait()

    assert lab.log.reboots() == {}
    assert result.rc == 2 and statuses(result) == {"gpu-1": "skipped"}
