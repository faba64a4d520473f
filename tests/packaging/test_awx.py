"""The jobs, launched through the templates that examples/awx/configure.yml makes in the lab's model of AWX."""

import json
import re

import jsonschema
import pytest
from lab.awx import Awx, Refused
from lab.rolls import fleet, record
from lab.tools import CHECKOUT

SCHEMA = json.loads((CHECKOUT / "docs" / "report.schema.json").read_text())


def statuses(job):
    report = job.artifacts["gpufleet_report"]
    jsonschema.validate(report, SCHEMA)
    return {node["name"]: node["status"] for node in report["nodes"]}


def bmc_of(awx, name):
    """Gives the jobs a credential with that node's BMC login, and returns its other settings."""
    bmc = dict(awx.lab.node(name).machine.hostvars["gpufleet_bmc"])
    awx.env.update({f"GPUFLEET_BMC_{field.upper()}": bmc.pop(field) for field in ("username", "password")})
    return bmc


def test_a_workflow_plans_then_runs_with_live_progress_and_survives_a_cancel(start_lab):
    lab = start_lab(fleet({"gpu-1": "eks", "gpu-2": "eks"}))
    awx = Awx(lab, "drain_reboot")
    answers = {"gpufleet_nodes": "all", "gpufleet_node_selector": "", "gpufleet_confirm": lab.control_plane.url}

    with pytest.raises(Refused, match="403"):
        awx.launch("gpufleet drain_reboot", answers, user="launcher")
    workflow = awx.launch("gpufleet drain_reboot with approval", answers, user="launcher")
    unconfirmed = awx.launch("gpufleet drain_reboot", {**answers, "gpufleet_confirm": ""})
    plan = workflow.jobs["plan"]
    assert plan.wait() == "successful", plan.output
    assert statuses(plan) == {"gpu-1": "planned", "gpu-2": "planned"}
    assert "gpu-2" in awx.read(plan, "launcher") and "gpu-2" in awx.read(plan, "approver")
    # The job has a terminal, but nobody is asked.
    assert unconfirmed.wait(120) == "failed"
    assert f"gpufleet_confirm={lab.control_plane.url}" in unconfirmed.output
    assert unconfirmed.artifacts["gpufleet_report"]["ok"] is False
    assert not lab.log.find("cordon")

    lab.node("gpu-1").spec.never_returns = True
    run = workflow.approve("approver")
    lab.wait_until(lab.log.reboots, "the first reboot", 180)
    lab.wait_until(lambda: re.search(r"^gpu-1 \[\w+\] .*boot", run.output, re.MULTILINE), "a live line")
    assert len(run.pids()) > 1

    run.cancel()
    assert run.wait() == "canceled"
    lab.wait_until(lambda: not run.pids(), "the job's workers to end")
    assert lab.cordoned() == {"gpu-1"}
    assert record(lab, "gpu-1")["state"] == "active"

    lab.node("gpu-1").power_on()
    again = awx.launch("gpufleet drain_reboot", answers)
    assert again.wait() == "successful", again.output
    assert statuses(again) == {"gpu-1": "done", "gpu-2": "done"}
    assert lab.log.reboots() == {"gpu-1": 1, "gpu-2": 1}
    assert not lab.cordoned()
    assert again.token not in json.dumps(again.events())


def test_slices_share_the_budget_and_keep_to_their_own_hosts(start_lab):
    lab = start_lab(fleet({"gpu-1": "eks", "gpu-2": "metal-redfish", "gpu-3": "eks", "gpu-4": "eks"}))
    awx = Awx(lab, "drain_reboot")
    awx.sync()
    # Each launch syncs again, which must keep this.
    awx.hosts["gpu-2"].variables["gpufleet_bmc"] = bmc_of(awx, "gpu-2")
    answers = {"gpufleet_nodes": "gpu-1 gpu-2 gpu-3", "gpufleet_confirm": lab.control_plane.url}

    # In a workflow that is not sliced, a named node that the inventory lacks is not passed over.
    awx.hosts["gpu-3"].enabled = False
    whole = awx.launch("gpufleet drain_reboot with approval", answers).jobs["plan"]
    # A slice with no hosts does not go looking for some.
    empty = awx.launch_slice("gpufleet drain_reboot", answers, 4, 4)
    assert whole.wait() == "failed"
    assert "gpu-3: in the cluster, but not among the inventory's hosts" in whole.output
    assert empty.wait() == "successful", empty.output
    assert not lab.log.find("cordon")

    awx.hosts["gpu-3"].enabled = True
    lab.node("gpu-1").spec.never_returns = True
    first = awx.launch_slice("gpufleet drain_reboot", answers, 1, 2)
    lab.wait_until(lab.log.reboots, "the first slice's reboot", 180)
    second = awx.launch_slice("gpufleet drain_reboot", answers, 2, 2)
    lab.wait_until(lambda: "held by gpu-1" in second.output, "the second slice to wait", 180)
    lab.node("gpu-1").power_on()

    assert (first.wait(), second.wait()) == ("successful", "successful"), first.output + second.output
    assert (statuses(first), statuses(second)) == ({"gpu-1": "done", "gpu-3": "done"}, {"gpu-2": "done"})
    assert sorted((event.node, event.via) for event in lab.log.find("reboot")) == [
        ("gpu-1", "ec2"),
        ("gpu-2", "redfish"),
        ("gpu-3", "ec2"),
    ]
    assert lab.log.most_cordoned() == 1
    assert awx.env["GPUFLEET_BMC_PASSWORD"] not in json.dumps(second.events())
