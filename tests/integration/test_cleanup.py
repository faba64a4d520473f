"""The main job, on a plain Helm install."""

import json
import os
from pathlib import Path

import pytest
from lab.nvidia import dra
from lab.rolls import statuses
from lab.scenario import Node, Scenario
from lab.scenarios import gpu_node, healthy, install_dra_driver, wait_for_domain, wedged_uvm

GO = {"gpufleet_confirm": "lab"}
CHANGES = ("cordon", "uncordon", "reboot", "driver_stopped")
KINDS = "DaemonSet Deployment Pod ClusterRole ClusterRoleBinding RuntimeClass CustomResourceDefinition Namespace"
DRA_CRDS = ("computedomains.resource.nvidia.com", "computedomaincliques.resource.nvidia.com")
FOREIGN_CRD = {
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "nicclusterpolicies.mellanox.nvidia.com"},
    "spec": {
        "group": "mellanox.nvidia.com",
        "scope": "Cluster",
        "names": {"plural": "nicclusterpolicies", "kind": "NicClusterPolicy"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
    },
}


def install_foreign_release(lab, folder):
    """Its name holds the operator's, to catch a match by substring."""
    (folder / "templates").mkdir(parents=True)
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: gpu-operator-dashboards, version: 1.0.0}")
    (folder / "templates" / "map.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: dashboards}}")
    lab.helm("install", "gpu-operator-dashboards", folder, "-n", "monitoring", "--create-namespace")


def traces_of_the_operator(lab):
    found = [
        f"{kind} {item['metadata']['name']}"
        for kind in KINDS.split()
        for item in lab.api.list(kind)
        if any(word in item["metadata"]["name"] for word in ("nvidia", "gpu-operator", "feature", "gpu-feature"))
        and item["metadata"]["name"] != FOREIGN_CRD["metadata"]["name"]
    ]
    for node in lab.api.list("Node"):
        keys = [*node["metadata"]["labels"], *node["metadata"].get("annotations", {})]
        found += [
            key for key in keys if any(word in key for word in ("nvidia.com/", "feature.node", "nfd.", "gpufleet"))
        ]
    record = os.environ.get("GPUFLEET_OPERATOR_OBJECTS")
    for each in json.loads(Path(record).read_text())["objects"] if record else ():
        found += [each] if lab.api.get(each["kind"], each["name"], each.get("namespace")) else []
    return found


def snapshot(lab):
    """All that a job could change, less its own helper pods."""
    nodes = [(n["spec"], n["metadata"]["labels"], n["metadata"].get("annotations")) for n in lab.api.list("Node")]
    objects = [
        (item["metadata"]["uid"], item["metadata"].get("deletionTimestamp"))
        for kind in [*KINDS.split(), "Lease", "Secret"]
        for item in lab.api.list(kind)
        if item["metadata"].get("namespace") not in ("kube-node-lease", "kube-system")
        and "gpufleet.ops/helper" not in item["metadata"].get("labels", {})
    ]
    return nodes, objects, {name: lab.host(name).modules() for name in lab.nodes}, lab.log.find(CHANGES)


def test_cleanup_leaves_four_kinds_of_node_ready_for_a_reinstall(start_lab, tmp_path):
    lab = start_lab("wedged-uvm-dra")
    install_foreign_release(lab, tmp_path / "chart")
    lab.api.create(FOREIGN_CRD)
    lab.cordon("gpu-clean")
    lab.log.clear()
    bystanders = {pod["metadata"]["uid"] for name in ("gpu-clean", "gpu-host") for pod in lab.pods(name, None, "shop")}
    host_modules = lab.host("gpu-host").modules()
    assert traces_of_the_operator(lab)
    listed = {"gpufleet_remove_releases": f"{dra.RELEASE}/{dra.RELEASE}", "gpufleet_remove_namespaces": dra.RELEASE}

    result = lab.play("cleanup.yml", vars={**GO, **listed, "gpufleet_max_unavailable": 2})

    assert statuses(result)["gpu-host"] == "done" and lab.host("gpu-host").modules() == host_modules != {}
    assert result.rc == 0, result.output
    assert lab.log.reboots() == {"gpu-wedged": 1, "gpu-held": 1}
    assert [event.pods for event in lab.log.find("reboot")] == [[], []]
    assert lab.log.most_cordoned() <= 2
    for name in ("gpu-clean", "gpu-held", "gpu-host"):
        workload_gone = lab.log.find("pod_ended", node=name, namespace="ml")[0]
        assert workload_gone.index < lab.log.find("pod_deleting", node=name, role="operand")[0].index
    for name in ("gpu-wedged", "gpu-clean", "gpu-held"):
        last_operand = lab.log.find("pod_ended", node=name, role="operand")[-1]
        assert last_operand.index < lab.log.find("pod_deleting", node=name, role="driver")[0].index
        assert lab.host(name).modules() == {}
    for name in ("gpu-wedged", "gpu-clean"):
        daemon, plugin = lab.log.find("pod_ended", node=name, role="dra", app=None, namespace=dra.RELEASE)[:2]
        assert daemon.name.startswith("computedomain-daemon") and "kubelet-plugin" in plugin.name
    assert (
        lab.log.find("devices_withdrawn", node="gpu-host")[0].index < lab.log.find("uncordon", node="gpu-host")[0].index
    )
    assert not any("cuda-validator" in pod for node in result.report["nodes"] for pod in node["evicted"])

    assert (lab.api.list("ComputeDomain"), lab.api.list("ResourceClaimTemplate")) == ([], [])
    assert set(traces_of_the_operator(lab)) == {f"CustomResourceDefinition {name}" for name in DRA_CRDS}
    assert lab.helm("list", "--all-namespaces", "--short").stdout.split() == ["gpu-operator-dashboards"]
    assert lab.api.get("CustomResourceDefinition", FOREIGN_CRD["metadata"]["name"])
    assert lab.cordoned() == {"gpu-clean"}
    assert len(bystanders) == 2
    assert not lab.log.find("pod_deleting", uid=tuple(bystanders))
    assert result.report["operator_removed"] is True
    lab.wait_until(lambda: not lab.pods(namespace="gpufleet"), "the helper pods to go")

    before = snapshot(lab)
    again = lab.play("playbooks/cleanup.yml")
    assert again.rc == 0, again.output
    assert (again.report["changed"], again.report["counts"]) == (False, {"unchanged": 4})
    assert "changed=1" not in again.output
    assert snapshot(lab) == before

    driverless = lab.play("playbooks/verify.yml", vars={"gpufleet_gpu_timeout": 1})
    assert (driverless.rc, driverless.report["counts"]) == (2, {"unhealthy": 4}), driverless.output
    assert "It has no driver" in driverless.output

    gate = lab.start_play("playbooks/verify.yml", vars={"gpufleet_expect_driver": "580"})
    lab.wait_until(lambda: "waiting for" in gate.output, "verify to wait")
    lab.install_operator()
    install_dra_driver(lab)
    lab.api.patch("Node", "gpu-clean", {"spec": {"unschedulable": None}})  # So that its training can return.
    # Kubernetes would get round to these pods by itself, but later.
    lab.wait_until(lambda: lab.api.list("ResourceClaimTemplate", "ml"), "the new domain's template")
    lab.kubectl("annotate", "pods", "-n", "ml", "--field-selector=status.phase=Pending", "reinstalled=true")
    lab.wait_green()
    wait_for_domain(lab)
    verified = gate.wait()
    assert (verified.rc, verified.report["counts"]) == (0, {"healthy": 4}), verified.output


@pytest.mark.edges
def test_it_finishes_after_a_removal_by_hand_that_left_the_namespace_terminating(start_lab):
    scenario = wedged_uvm()
    lab = start_lab(scenario.but(nodes=[scenario.node("gpu-wedged"), scenario.node("cpu-1")], workloads=[]))
    lab.helm("uninstall", "gpu-operator", "-n", "gpu-operator")
    lab.wait_until(lambda: lab.statuses(namespace="gpu-operator") == ["Terminating"], "all but the wedged pod to end")
    for crd in lab.api.list("CustomResourceDefinition"):
        lab.api.delete("CustomResourceDefinition", crd["metadata"]["name"])
    lab.api.delete("Namespace", "gpu-operator")

    result = lab.play("cleanup.yml", vars=GO)

    assert result.rc == 0, result.output
    assert lab.log.reboots() == {"gpu-wedged": 1}
    assert lab.host("gpu-wedged").modules() == {}
    assert (traces_of_the_operator(lab), lab.cordoned()) == ([], set())
    lab.install_operator()
    lab.wait_green()


def test_nothing_changes_in_check_mode_or_without_the_right_confirmation(start_lab):
    lab = start_lab(healthy(1))
    before = snapshot(lab)

    checked = lab.play("cleanup.yml", "--check", vars=GO)
    unconfirmed = lab.play("cleanup.yml")
    mistaken = lab.play("cleanup.yml", vars={"gpufleet_confirm": "production"})

    assert snapshot(lab) == before
    assert checked.rc == 0, checked.output
    for text in (
        f"cleanup on lab ({lab.control_plane.url})",
        "gpu-1  (eks; driver: operator)",
        "only if needed, by ec2",
        "ml/train-gpu-1-",
        "shop/web-gpu-1-",
        "HelmRelease gpu-operator/gpu-operator",
        "clusterpolicies.nvidia.com",
        "Namespace gpu-operator",
    ):
        assert text in checked.output
        assert text in unconfirmed.output
    assert (checked.report["changed"], checked.report["operator_removed"]) == (False, False)
    assert unconfirmed.rc == mistaken.rc == 2
    assert "-e gpufleet_confirm=lab" in " ".join(unconfirmed.output.split())
    assert "production" in mistaken.report["errors"][0]["cause"]


@pytest.mark.edges
def test_with_no_gpu_node_it_removes_the_operator_and_with_no_operator_it_does_nothing(start_lab):
    lab = start_lab(Scenario([Node("cpu-1")]))

    result = lab.play("cleanup.yml", vars=GO)

    assert result.rc == 0, result.output
    assert (traces_of_the_operator(lab), result.report["nodes"]) == ([], [])

    lab.add_node(gpu_node("gpu-own", "eks", driver="host"), gpu_node("gpu-blank", "eks"))

    def is_settled(node):
        """Kubernetes's controllers each write to a new Node in their own time."""
        marks = {**node["metadata"]["labels"], **node["metadata"].get("annotations", {})}
        return not node["spec"].get("taints") and "beta.kubernetes.io/os" in marks

    lab.wait_until(lambda: all(map(is_settled, lab.api.list("Node"))), "the new nodes")
    before = snapshot(lab)
    result = lab.play("cleanup.yml")

    assert result.rc == 0, result.output
    assert result.report["counts"] == {"unchanged": 2}
    assert snapshot(lab) == before
