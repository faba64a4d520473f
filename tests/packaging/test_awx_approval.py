"""What a person in AWX sees and approves, and what a runbook gets from an error."""

import json

import jsonschema
from lab.awx import Awx
from lab.rolls import fleet
from lab.scenario import Workload
from lab.scenarios import gpu_node, healthy
from lab.tools import CHECKOUT

SCHEMA = json.loads((CHECKOUT / "docs" / "report.schema.json").read_text())


def report_of(job):
    job.wait()
    assert "gpufleet_report" in job.artifacts, job.download
    jsonschema.validate(job.artifacts["gpufleet_report"], SCHEMA)
    return job.artifacts["gpufleet_report"]


def nodes_of(job):
    return {node["name"]: node for node in report_of(job)["nodes"]}


def failed_hosts(job):
    [stats] = [event for event in job.events() if event["event"] == "playbook_on_stats"]
    return list(stats["event_data"]["failures"])


def protected(name, node):
    return Workload(name, node, "ml", labels={"keep": "yes"})


def test_the_run_refuses_nodes_and_work_that_the_approved_plan_did_not_have(start_lab):
    names = ["a-planned", "b-at-its-turn", "c-before-the-run"]
    lab = start_lab(fleet(dict.fromkeys(names, "eks"), [protected("shown", "a-planned")]))
    awx = Awx(lab, "drain_reboot")
    answers = {"gpufleet_nodes": "all", "gpufleet_confirm": lab.control_plane.url}
    answers |= {"gpufleet_when_busy": "evict", "gpufleet_protect_pods": "keep=yes"}
    workflow = awx.launch("gpufleet drain_reboot with approval", answers)
    assert workflow.wait(), workflow.jobs["plan"].download
    assert "protected pod ml/shown-" in workflow.jobs["plan"].output

    joined = gpu_node("d-joined", "plain", driver="host")
    joined.host_plugin = True
    lab.add_node(joined)
    lab.wait_until(lambda: lab.allocatable("d-joined"), "its GPUs")
    lab.add_workloads(protected("new", "c-before-the-run"))
    lab.node("a-planned").spec.never_returns = True
    run = workflow.approve()
    lab.wait_until(lab.log.reboots, "the first reboot", 180)
    lab.add_workloads(protected("late", "b-at-its-turn"))
    lab.node("a-planned").power_on()

    assert run.wait() == "failed"
    nodes = nodes_of(run)
    assert nodes.pop("a-planned")["status"] == "done", run.download
    kinds = {name: [blocker["kind"] for blocker in node["blockers"]] for name, node in nodes.items()}
    assert kinds == {name: ["not_approved"] for name in [*names[1:], "d-joined"]}
    assert lab.log.reboots() == {"a-planned": 1}
    assert {event.node for event in lab.log.find("cordon")} == {"a-planned"}
    assert lab.statuses(app="new") == lab.statuses(app="late") == ["Running"]


def test_the_approver_sees_all_that_cleanup_removes_and_no_more_is_removed(start_lab):
    lab = start_lab(healthy(1))
    awx = Awx(lab, "cleanup")
    answers = {"gpufleet_nodes": "all", "gpufleet_confirm": lab.control_plane.url, "gpufleet_remove_namespaces": "a,b"}
    answers["gpufleet_reboot"] = "always"
    early, late = (awx.launch("gpufleet cleanup with approval", answers) for _ in range(2))
    assert early.wait() and late.wait()
    plan = early.jobs["plan"]
    text = plan.download[plan.download.index("PLAN: ") : plan.download.index("CHECKED: ")]
    assert len(text) > 1024 and "removes: HelmRelease gpu-operator/gpu-operator" in text
    assert text in plan.output

    lab.add_namespace("a")
    run = early.approve()
    assert "the approved plan does not remove Namespace a" in report_of(run)["errors"][0]["cause"]
    assert failed_hosts(run) == ["localhost"] and not lab.log.find("cordon")

    lab.api.delete("Namespace", "a")
    lab.wait_until(lambda: "a" not in [each["metadata"]["name"] for each in lab.api.list("Namespace")], "it to go", 120)
    lab.node("gpu-1").spec.never_returns = True
    run = late.approve()
    lab.wait_until(lab.log.reboots, "the reboot", 240)
    lab.add_namespace("b")
    lab.node("gpu-1").power_on()
    assert "the approved plan does not remove Namespace b" in report_of(run)["errors"][0]["cause"]
    assert nodes_of(run)["gpu-1"]["status"] == "done"
    assert lab.api.get("Namespace", "b") and lab.api.list("ClusterPolicy")


def test_slices_keep_to_the_plans_of_all_slices_and_changed_tasks_are_not_run(start_lab):
    lab = start_lab(fleet({"007": "eks", "gpu-2": "eks"}))
    awx = Awx(lab, "maintain")
    template = awx.template("gpufleet maintain")
    awx.project_files = {"patch.yml": "- debug: {msg: approved}\n"}
    given = {"gpufleet_nodes": "all", "gpufleet_confirm": lab.control_plane.url, "gpufleet_tasks": "patch.yml"}
    given["gpufleet_require_plan"] = True

    def start(number, artifacts, **prompts):
        return awx.start(template, {**given, **artifacts}, prompts, "admin", (0, template["name"]), (number, 2))

    merged = {}
    for plan in [start(number, {}, job_type="check") for number in (1, 2)]:
        assert plan.wait() == "successful", plan.download
        merged.update(plan.artifacts)
    run = start(1, merged)
    awx.project_files = {"patch.yml": "- debug: {msg: pushed since}\n"}
    changed = start(2, merged)

    assert nodes_of(run)["007"]["status"] == "done", run.download
    assert "the project has changed" in report_of(changed)["errors"][0]["cause"]
    assert {event.node for event in lab.log.find("cordon")} == {"007"}


def test_every_error_leaves_an_artifact_and_is_charged_to_no_node(start_lab):
    lab = start_lab(fleet({"gpu-1": "eks", "gpu-2": "eks"}))
    awx = Awx(lab, "drain_reboot", "status")
    confirm = {"gpufleet_confirm": lab.control_plane.url}

    def refused(name, answers, cause):
        job = awx.launch(name, answers)
        report = report_of(job)
        assert (job.wait(), report["ok"], failed_hosts(job)) == ("failed", False, ["localhost"]), job.download
        assert cause in report["errors"][0]["cause"] and cause in " ".join(job.output.split())
        assert " -e " not in report["errors"][0]["next_step"]

    refused("gpufleet drain_reboot", {**confirm, "gpufleet_nodes": "gpu-7"}, "There is no node named")
    refused("gpufleet drain_reboot", confirm, "needs to be told which nodes")
    refused("gpufleet drain_reboot", {**confirm, "gpufleet_nodes": "all", "gpufleet_max_unavailable": "many"}, "many")
    refused("gpufleet status", {"gpufleet_nodes": "gpu-7"}, "There is no node named")
    awx.set_variables("gpufleet drain_reboot", {"gpufleet_require_plan": True})
    refused("gpufleet drain_reboot", {**confirm, "gpufleet_nodes": "all"}, "gpufleet_plan is missing")

    # Hosts that were added by hand, in no group.
    awx.set_variables("gpufleet drain_reboot", {"gpufleet_require_plan": False})
    hosts = dict(awx.hosts)
    awx.remove_source()
    for name, host in hosts.items():
        host.groups, host.enabled = (), False
        awx.hosts[name] = host
    refused("gpufleet drain_reboot", {**confirm, "gpufleet_nodes": "all"}, "no host that is enabled")
    assert not lab.log.find("cordon")


def test_a_next_step_names_the_workflow_to_launch(start_lab):
    lab = start_lab(fleet({"gpu-1": "eks"}))
    lab.host("gpu-1").set_gpu(0, lost="reboot")
    job = Awx(lab, "diagnose").launch("gpufleet diagnose")

    assert nodes_of(job)["gpu-1"]["next_step"] == "launch 'gpufleet repair with approval' with gpufleet_nodes=gpu-1"
    assert "next: launch 'gpufleet repair with approval' with gpufleet_nodes=gpu-1" in job.output
