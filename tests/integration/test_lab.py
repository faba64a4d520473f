"""The lab shows the faults that the collection is meant to cure, and keeps to itself."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from lab import tools
from lab.host import Gpu
from lab.lab import Lab
from lab.scenario import Node, Scenario, Workload
from lab.scenarios import gpu_node, healthy
from lab.waiting import wait_until

pytestmark = pytest.mark.edges

TOOLKIT = "nvidia-container-toolkit-daemonset"
PLUGIN = "nvidia-device-plugin-daemonset"
VALIDATOR = "nvidia-operator-validator"
DEPLOY = "nvidia.com/gpu.deploy."


def container(image="python:3.12-slim", **fields):
    return {"containers": [{"name": "main", "image": image, **fields}]}


PRIVILEGED = {
    "hostPID": True,
    "volumes": [{"name": "host", "hostPath": {"path": "/"}}],
    **container(securityContext={"privileged": True}, volumeMounts=[{"name": "host", "mountPath": "/host"}]),
}


def run_in(lab, pod, script):
    return lab.kubectl("exec", pod, "--", "/bin/sh", "-c", script, check=False)


def processes_of(folder):
    """The processes whose command line or working directory names this folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (
                str(folder)
                in f"{(process / 'cmdline').read_bytes().decode(errors='replace')} {os.readlink(process / 'cwd')}"
            ):
                found.append(int(process.name))
        except OSError:
            continue
    return found


def test_plain_uninstall_and_reinstall_leaves_the_toolkit_crash_looping_until_a_reboot(start_lab):
    lab = start_lab("wedged-uvm")
    lab.helm("uninstall", "gpu-operator", "-n", "gpu-operator")
    lab.wait_until(lambda: lab.statuses(namespace="gpu-operator") == ["Terminating"], "all but the wedged pod to end")
    assert lab.host("gpu-wedged").modules() == {"nvidia": "live", "nvidia_uvm": "going"}

    lab.install_operator()
    lab.wait_until(lambda: lab.statuses("gpu-wedged", TOOLKIT) == ["Init:CrashLoopBackOff"], "the toolkit to crash")
    assert "failed to determine major: invalid device node" in lab.pod_log(lab.pods("gpu-wedged", TOOLKIT)[0])
    assert lab.statuses("gpu-wedged", role="driver") == ["Running", "Terminating"]
    assert lab.allocatable("gpu-wedged") == 0
    lab.wait_green(["gpu-clean", "gpu-held", "gpu-host"])

    lab.node("gpu-wedged").reboot()
    lab.wait_green()
    assert lab.log.reboots() == {"gpu-wedged": 1}


def test_every_incident_shows_its_symptom(start_lab):
    lab = start_lab("all-incidents")
    assert lab.statuses("gpu-wedged", TOOLKIT) == ["Init:CrashLoopBackOff"]
    assert [(gpu.mig, gpu.mig_pending) for gpu in lab.host("gpu-mig").gpus()] == [("enabled", "disabled")]
    assert "migEnabled=true was not configured correctly" in lab.pod_log(lab.pods("gpu-mig", PLUGIN)[0])
    assert lab.statuses("gpu-bare", VALIDATOR) == ["Init:2/4"]
    assert not lab.pods("gpu-bare", "nvidia-mig-manager")
    assert [holder["pod"][0] for holder in lab.host("gpu-orphan").holders()] == ["ml"]
    assert "GPU0000:CA:00.0: Unknown Error" in lab.pod_log(lab.pods("gpu-lost", VALIDATOR)[0])
    assert lab.allocatable("gpu-lost") == 4
    lab.wait_green(["gpu-1", "gpu-2"])


def test_what_an_install_makes_and_an_uninstall_leaves(start_lab):
    """Object by object, when a record of a real install is given."""
    record = os.environ.get("GPUFLEET_OPERATOR_OBJECTS")
    real = json.loads(Path(record).read_text()) if record else {"objects": [], "gpuNode": {"labels": {}}}
    lab = start_lab(Scenario([gpu_node("gpu-1")]))

    def find(each):
        return lab.api.get(each["kind"], each["name"], each.get("namespace"))

    for each in real["objects"]:
        found = find(each)
        assert found, each
        metadata = found["metadata"]
        assert each.get("labels", {}).items() <= metadata.get("labels", {}).items(), each
        assert each.get("annotations", {}).items() <= metadata.get("annotations", {}).items(), each
        assert [owner["kind"] for owner in metadata.get("ownerReferences", [])] == each.get("owner", "").split(), each
        if pod := each.get("pod"):
            template = found["spec"]["template"]
            assert template["metadata"]["labels"] == pod["labels"]
            for field in ("nodeSelector", "tolerations", "runtimeClassName", "hostPID", "priorityClassName"):
                assert template["spec"].get(field) == pod.get(field), (each["name"], field)
            for field in ("initContainers", "containers"):
                assert [item["name"] for item in template["spec"].get(field, [])] == pod[field]
    names = {(each["kind"], each["name"]) for each in real["objects"]}
    for kind in {each["kind"] for each in real["objects"] if each.get("namespace")}:
        assert {(kind, item["metadata"]["name"]) for item in lab.api.list(kind, "gpu-operator")} <= names
    nvidia_labels = {key: value for key, value in real["gpuNode"]["labels"].items() if key.startswith("nvidia.com/")}
    assert nvidia_labels.items() <= lab.labels("gpu-1").items()

    lab.helm("uninstall", "gpu-operator", "-n", "gpu-operator")
    lab.wait_until(lambda: all(bool(find(each)) == each["leftByHelmUninstall"] for each in real["objects"]), "the same")
    lab.wait_until(lambda: not lab.pods(), "the pods to end")
    assert len(lab.api.list("CustomResourceDefinition")) == 5
    assert (
        sum(label.startswith(DEPLOY) for label in lab.labels("gpu-1")) == 11
    )  # The record is older than client and nvsm.
    assert "nvidia.com/gpu.product" not in lab.labels("gpu-1")


def test_label_rules_and_the_crd_hook_under_helm_3(start_lab):
    values = {"operator": {"cleanupCRD": True}, "driver": {"upgradePolicy": {"autoUpgrade": False}}}
    node = gpu_node("gpu-1", gpus=[Gpu(architecture="Hopper")])
    lab = start_lab(Scenario([node], operator=values, release="gpus", namespace="nvidia", helm="helm3"))

    lab.label("gpu-1", {DEPLOY + "dcgm-exporter": "false", DEPLOY + "dcgm": None})
    lab.wait_until(lambda: lab.labels("gpu-1").get(DEPLOY + "dcgm") == "true", "the missing label to come back")
    lab.wait_until(lambda: not lab.pods("gpu-1", "nvidia-dcgm-exporter"), "the exporter to go")

    lab.label("gpu-1", {"nvidia.com/mig.config": "all-1g.5gb"})
    lab.wait_until(lambda: lab.allocatable("gpu-1") == 7, "seven slices")
    assert lab.labels("gpu-1")[DEPLOY + "dcgm-exporter"] == "false"

    lab.cordon("gpu-1")
    lab.node("gpu-1").reboot()
    lab.wait_until(lambda: not lab.cordoned(), "driver-manager to lift a cordon that is not its own")

    lab.helm("uninstall", "gpus", "-n", "nvidia")
    lab.wait_until(lambda: not lab.api.list("CustomResourceDefinition") and not lab.pods(), "all to go")


def test_a_reboot_leaves_stale_state_and_ends_gpu_pods_and_those_that_may_not_restart(start_lab):
    workloads = [
        Workload("bare", "gpu-1", kind="Pod", gpus=1),
        Workload("once", "gpu-1", kind="Pod", spec={"restartPolicy": "Never"}),
        Workload("again", "gpu-1", kind="Pod"),
    ]
    lab = start_lab(healthy(1, "plain").but(workloads=workloads))
    before = lab.api.get("Node", "gpu-1")
    lab.node("gpu-1").reboot()
    assert lab.api.get("Node", "gpu-1")["status"] == before["status"]
    assert lab.statuses(app="bare") == ["Running"]

    lab.control_plane.restart_api_server()
    lab.wait_until(lambda: lab.statuses(app="bare") == ["UnexpectedAdmissionError"], "the pod to be rejected")
    lab.wait_green()
    assert lab.statuses(app="once") == ["Failed"]
    assert [event.name for event in lab.log.find("pod_started", role="workload")] == ["again"]
    assert lab.api.get("Node", "gpu-1")["status"]["nodeInfo"]["bootID"] != before["status"]["nodeInfo"]["bootID"]

    lab.node("gpu-1").spec.replaced_at_reboot = True
    lab.node("gpu-1").reboot()
    lab.wait_until(lambda: lab.log.find("replaced"), "the replacement")
    lab.wait_green()
    assert lab.api.get("Node", "gpu-1")["metadata"]["uid"] != before["metadata"]["uid"]


def test_exec_sees_the_stand_in_host_and_not_this_machine(start_lab):
    lab = start_lab(Scenario([gpu_node("gpu-1", driver="host")], operator=None))
    lab.add_pod("root", "gpu-1", spec=PRIVILEGED)
    lab.add_pod("plain", "gpu-1", spec=container())

    assert run_in(lab, "root", "exit 7").returncode == 7
    assert "nvidia_uvm" in run_in(lab, "root", "cat /host/proc/modules").stdout
    assert "nvidia_uvm" not in run_in(lab, "plain", "cat /host/proc/modules").stdout
    for kind in ("pid", "mnt", "net"):
        inside = run_in(lab, "root", f"readlink /proc/self/ns/{kind}").stdout.strip()
        assert inside.startswith(kind) and inside != os.readlink(f"/proc/self/ns/{kind}")
    assert "bwrap" in run_in(lab, "root", "cat /proc/1/cmdline").stdout
    look = "command -v systemctl; command -v reboot; command -v rmmod; ls -d /run/systemd /sys/module; echo looked"
    assert run_in(lab, "root", look).stdout == "looked\n"

    lab.add_pod("missing", "gpu-1", wait=False, spec=container("example.invalid/none"))
    lab.add_pod("brief", "gpu-1", wait=False, spec={"activeDeadlineSeconds": 1})
    lab.wait_until(lambda: lab.statuses(app="missing") == ["ImagePullBackOff"], "the pull to fail")
    lab.wait_until(lambda: lab.statuses(app="brief") == ["DeadlineExceeded"], "the deadline")
    assert lab.kubectl("get", "nodes", "--kubeconfig", lab.kubeconfig("nobody"), check=False).returncode != 0

    lab.node("gpu-1").die()
    lab.api.delete("Pod", "plain", "default")
    assert run_in(lab, "root", "true").returncode != 0
    assert lab.statuses(app="plain") == ["Terminating"]
    lab.node("gpu-1").reboot()
    lab.wait_until(lambda: not lab.pods(app="plain"), "the deletion to finish after the boot")


def test_a_play_gets_the_lab_and_nothing_inherited(start_lab, tmp_path, monkeypatch):
    monkeypatch.setenv("K8S_AUTH_HOST", "https://example.invalid")
    lab = start_lab(Scenario([gpu_node("gpu-1"), Node("cpu-1")], operator=None), admin=True)
    report = {
        "hosts": "{{ groups.gpu_nodes }}",
        "config": "{{ lookup('env', 'KUBECONFIG') }}",
        "inherited": "{{ lookup('env', 'K8S_AUTH_HOST') }}",
    }
    write = {"content": "{{ report | to_json }}", "dest": str(tmp_path / "seen.json")}
    tasks = [{"copy": write}]
    (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))

    result = lab.play("play.yml", "-i", lab.inventory(), vars={"report": report}, cwd=tmp_path)

    assert result.rc == 0, result.output
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert seen == {"hosts": ["gpu-1"], "config": str(lab.kubeconfig()), "inherited": ""}


def test_nothing_runs_after_a_failed_start(tmp_path):
    def fail(lab):
        assert len(processes_of(tmp_path)) >= 4
        raise RuntimeError("on purpose")

    with pytest.raises(RuntimeError, match="on purpose"), Lab(Scenario([Node("cpu-1")], None, faults=[fail]), tmp_path):
        pass
    assert processes_of(tmp_path) == []


def test_nothing_runs_after_the_owner_is_killed(tmp_path):
    script = f"""
import sys
from lab.lab import Lab
from lab.scenario import Node, Scenario
with Lab(Scenario([Node("cpu-1")], None), sys.argv[1]) as lab:
    lab.add_pod("root", "cpu-1", spec={PRIVILEGED!r})
    lab.kubectl("exec", "root", "--", "/bin/sh", "-c", "sleep 300 >/dev/null 2>&1 &")
    print("up", flush=True)
    sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], cwd=tools.CHECKOUT / "tests", **pipes) as owner:
        assert owner.stdout.readline() == b"up\n"
        assert len(processes_of(tmp_path)) >= 6
        owner.kill()
    wait_until(lambda: not processes_of(tmp_path), "the lab's processes to end", 20)
