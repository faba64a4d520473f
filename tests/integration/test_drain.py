"""The drain against the real Eviction API. Each node of a lab is one case."""

import re

from lab.rolls import AT_ONCE, DRAIN_REBOOT, fleet, record, reports, requests, statuses
from lab.scenario import Workload

WORKLOADS = ("workload", "gpu-workload")
LINGERS = {"stop_seconds": 600, "spec": {"terminationGracePeriodSeconds": 600}}


def add_budget(lab, name, app, namespace="default", **spec):
    metadata = {"name": name, "namespace": namespace}
    spec["selector"] = {"matchLabels": {"app": app}}
    lab.api.create({"kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec})
    lab.wait_until(
        lambda: lab.api.get("PodDisruptionBudget", name, namespace)["status"].get("currentHealthy"), f"budget {name}"
    )


def deny_evictions(lab, namespace):
    rule = {"apiGroups": [""], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["pods/eviction"]}
    check = {"expression": f"request.namespace != '{namespace}'", "message": "frozen by policy", "reason": "Forbidden"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    binding = {"policyName": "freeze", "validationActions": ["Deny"]}
    for kind, spec in (("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)):
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "freeze"}}
        lab.api.create({**head, "spec": spec})


def blockers(result):
    return {name: node["blockers"] for name, node in reports(result).items() if node["blockers"]}


def first(lab, what, **fields):
    return lab.log.find(what, **fields)[0]


def test_blockers_are_named_in_check_mode_and_spare_their_node_until_consent(start_lab):
    names = ("scratch", "bare", "pinned", "twice", "free")
    workloads = [
        Workload("notebook", "scratch", "alice", empty_dirs={"work": {"sizeLimit": "20Gi"}}),
        Workload("bystander", "scratch"),
        Workload("mounter", "bare", "mount-s3", kind="Pod"),
        Workload("db", "pinned"),
        Workload("queue", "twice"),
        Workload("trainer", "free", empty_dirs={"shm": {"medium": "Memory"}}),
        Workload("logs", "free", kind="DaemonSet", empty_dirs={"buffer": {}}),
        Workload("finished", "free", kind="Pod", run_seconds=0.1, empty_dirs={"work": {}}),
        Workload("wedged", "bare", spec={"terminationGracePeriodSeconds": 1}),
    ]
    lab = start_lab(fleet(dict.fromkeys(names, "eks"), workloads))
    wedged = lab.pods(app="wedged")[0]["metadata"]
    lab.node("bare").programs[wedged["uid"]].unkillable = True
    lab.api.delete("Deployment", "wedged", "default")
    add_budget(lab, "db", "db", maxUnavailable=0)
    add_budget(lab, "queue-a", "queue", maxUnavailable=1)
    add_budget(lab, "queue-b", "queue", maxUnavailable=1)
    lab.wait_until(lambda: lab.log.find("pod_stuck"), "the pod to be stuck")
    lab.log.clear()

    checked = lab.play(DRAIN_REBOOT, "--check", vars=AT_ONCE)
    assert checked.rc == 2
    assert not lab.log.find(("cordon", "pod_deleting", "reboot"))
    notebook = lab.pods(app="notebook")[0]["metadata"]
    for text in (
        f"alice/{notebook['name']} (ReplicaSet/{notebook['ownerReferences'][0]['name']}) "
        "would lose emptyDir work (at /work, size limit 20Gi)",
        "mount-s3/mounter has no controller to start it again",
        "is under disruption budget default/db, which allows 0 disruptions (1 healthy, 1 needed)",
        "is under several disruption budgets (default/queue-a, default/queue-b)",
    ):
        assert text in " ".join(checked.output.split())

    result = lab.play(DRAIN_REBOOT, vars=AT_ONCE)
    assert result.rc == 2
    assert blockers(result) == blockers(checked)
    assert statuses(result) == {**dict.fromkeys(names, "blocked"), "free": "done"}
    assert {event.node for event in lab.log.find(("cordon", "pod_deleting", "reboot"))} == {"free"}
    assert {event.app for event in lab.log.find("pod_deleting")} == {"trainer", "finished"}
    assert first(lab, "reboot").pods == [f"default/{lab.pods(app='logs')[0]['metadata']['name']}"]

    flags = sorted(set(re.findall(r"gpufleet_allow_\w+=[\w,/*-]+", checked.output)))
    assert flags == ["gpufleet_allow_emptydir_loss=alice", "gpufleet_allow_unmanaged_pods=mount-s3"]
    result = lab.play(DRAIN_REBOOT, *(f"-e{flag}" for flag in flags), vars=AT_ONCE)

    # Consent lifts no budget, and the roll does not return to the node that it has done.
    expected = {"scratch": "done", "bare": "done", "pinned": "blocked", "twice": "blocked", "free": "unchanged"}
    assert statuses(result) == expected
    assert lab.log.reboots() == {"free": 1, "scratch": 1, "bare": 1}
    assert first(lab, "reboot", node="scratch").pods == []
    assert first(lab, "reboot", node="bare").pods == [f"default/{wedged['name']}"]
    assert not lab.cordoned()


def test_the_drain_waits_for_budgets_and_jobs_and_catches_late_arrivals(start_lab):
    names = ("budget", "many", "short-job", "long-job", "late")
    workloads = [
        Workload("api", replicas=2, start_seconds=2, spec={"nodeSelector": {"pool": "api"}}),
        Workload("slow", "many", replicas=12, stop_seconds=6),
        Workload("short", "short-job", kind="Job"),
        Workload("long", "long-job", kind="Job"),
        Workload("lingers", "late", **LINGERS),
    ]
    scenario = fleet(dict.fromkeys(names, "eks"), workloads)
    scenario.node("budget").labels["pool"] = "api"
    lab = start_lab(scenario)
    add_budget(lab, "api", "api", minAvailable=1)

    def let_end(app, key):
        for pod in lab.pods(app=app):
            lab.api.patch("Pod", pod["metadata"]["name"], {"metadata": {"annotations": {key: "0.1"}}}, "default")

    play = lab.start_play(DRAIN_REBOOT, vars={**AT_ONCE, "gpufleet_wait_for_jobs": 12})
    lab.wait_until(lambda: re.search(r"short-job .* waiting for Jobs to finish", play.output), "the wait", 120)
    let_end("short", "lab/run-seconds")
    lab.wait_until(lambda: lab.log.find("pod_deleting", app="lingers"), "the drain")
    # A pod that names its node passes a cordon.
    lab.add_workloads(Workload("latecomer", kind="Job", spec={"nodeName": "late"}), wait=False)
    lab.wait_until(lambda: lab.log.find("pod_deleting", app="latecomer"), "the latecomer's eviction")
    lab.api.delete("Job", "latecomer", "default", propagationPolicy="Background")
    let_end("lingers", "lab/stop-seconds")
    # The second replica may go only once the first has a ready successor, and so far that has nowhere to run.
    lab.wait_until(lambda: "budget api allows 0 disruptions" in play.output, "the wait for the budget")
    assert len(lab.log.find("pod_deleting", app="api")) == 1
    lab.label("cpu-1", {"pool": "api"})
    result = play.wait()

    assert result.rc == 0, result.output
    assert requests(lab) == {name: [("ec2", "graceful")] for name in names}
    assert lab.log.find("pod_deleting", app="api")[1].time >= first(lab, "pod_started", app="api").time + 2
    evictions = lab.log.find("pod_deleting", app="slow")
    assert len(evictions) == 12
    assert evictions[-1].index < first(lab, "pod_ended", app="slow").index
    assert lab.api.get("Job", "short", "default")["status"].get("succeeded") == 1
    assert first(lab, "pod_deleting", app="long").time >= first(lab, "cordon", node="long-job").time + 11


def test_a_drain_that_cannot_finish_names_the_cause_and_hands_the_node_back(start_lab):
    names = ("budget", "denied", "returns", "late")
    workloads = [
        Workload("api", "budget", replicas=2),
        Workload("ledger", "denied", "frozen"),
        Workload("web", "denied"),
        Workload("everywhere", "returns", spec={"tolerations": [{"operator": "Exists"}]}),
        Workload("keeps-the-drain-going", "returns", **LINGERS),
        Workload("lingers", "late", **LINGERS),
    ]
    lab = start_lab(fleet(dict.fromkeys(names, "eks"), workloads))
    deny_evictions(lab, "frozen")
    add_budget(lab, "api", "api", minAvailable=1)

    play = lab.start_play(DRAIN_REBOOT, vars={**AT_ONCE, "gpufleet_drain_timeout": 12})
    lab.wait_until(lambda: lab.log.find("pod_deleting", app="lingers"), "the drain", 120)
    lab.add_pod("debugger", spec={"nodeName": "late"}, wait=False)
    result = play.wait()

    assert result.rc == 2
    assert statuses(result) == dict.fromkeys(names, "failed")
    assert (lab.log.reboots(), lab.cordoned()) == ({}, set())
    assert not any(record(lab, name) for name in names)
    nodes = reports(result)
    for name, text in {
        "budget": "budget api allows 0 disruptions",
        "denied": "frozen by policy",
        "returns": "comes back to the node",
        "late": "default/debugger has no controller",
    }.items():
        assert text in nodes[name]["summary"]
        gone = lab.log.find("pod_deleting", node=name, role=WORKLOADS)
        assert sorted(nodes[name]["evicted"]) == sorted(f"{pod.namespace}/{pod.name}" for pod in gone)
    assert [(each["budget"], each["disruptions_allowed"]) for each in nodes["budget"]["blockers"]] == [
        ("default/api", 0)
    ]
    assert "rbac" not in nodes["denied"]["next_step"]
    assert any("tolerates the cordon" in warning for warning in nodes["returns"]["warnings"])
    assert len(lab.log.find("pod_deleting", app="everywhere")) == 4
    assert len(lab.log.find("pod_deleting", app="api")) == 1
    assert not lab.log.find("pod_deleting", app=("ledger", "debugger"))
