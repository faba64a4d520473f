"""Cleanup of each kind of install."""

import base64
import gzip
import json
import shutil

from lab import install_scenarios as installs
from lab.cleanup_checks import DEPLOY, cleanup, error_of, nvidia_labels, reasons, traces, untouched
from lab.gitops import APPLICATION, HELM_RELEASE
from lab.lab import CHART
from lab.manifests import install_chart, thing
from lab.nvidia import dra, olm, openshift
from lab.scenario import Node, Scenario

NFD_CRDS = {f"CustomResourceDefinition nodefeature{kind}s.nfd.k8s-sigs.io" for kind in ("", "group", "rule")}


def set_release_status(lab, status):
    """As a Helm that was killed leaves it: in the Secret's label and in the release inside."""
    secret = lab.api.list("Secret", "gpu-operator", "owner=helm")[-1]
    release = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
    release["info"]["status"] = status
    data = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(release).encode()))).decode()
    changes = {"metadata": {"labels": {"status": status}}, "data": {"release": data}}
    lab.api.patch("Secret", secret["metadata"]["name"], changes, "gpu-operator")


def test_olm_on_openshift(start_lab):
    lab = start_lab(installs.olm())
    namespace = lab.scenario.namespace
    lab.api.create(thing("ClusterServiceVersion", f"{olm.PACKAGE}.v1.5.2", namespace, status={"phase": "Replacing"}))
    lab.api.create(thing("ClusterServiceVersion", "logging.v6.0.0", namespace, {"olm.copiedFrom": "logging"}))
    lab.api.create(thing("Subscription", "amd", "default", spec={"name": "amd-gpu-operator"}))
    assert lab.pods("gpu-1", f"nvidia-driver-daemonset-{openshift.RHCOS}")

    result = cleanup(lab)

    assert result.rc == 0, result.output
    assert result.report["operator"]["form"] == "olm"
    assert not lab.log.find("olm_installed")
    assert not lab.host("gpu-1").modules() and not lab.log.reboots() and not lab.cordoned()
    lab.wait_until(lambda: not traces(lab, ("nvidia", "gpu-operator")), "the other NFD to drop GFD's labels")
    assert traces(lab) >= NFD_CRDS
    assert lab.labels("gpu-1")["feature.node.kubernetes.io/pci-10de.present"] == "true"
    assert lab.api.get("Subscription", "amd", "default") and lab.api.get("SecurityContextConstraints", "privileged")
    assert {"Deployment gpu-operator", f"ClusterRole {olm.CSV}-x7k2p"} <= set(reasons(result, "removed"))


def test_manifests_that_argo_cd_applies(start_lab):
    lab = start_lab(installs.argo_cd())

    assert "argocd app set gpu-operator --sync-policy none" in error_of(cleanup(lab))

    # As before version 3, when only the Application shows what it manages.
    for kind, name in (("Deployment", "gpu-operator"), ("ClusterPolicy", "cluster-policy")):
        lab.api.patch(kind, name, {"metadata": {"annotations": None}}, "gpu-operator")

    assert "argocd app set gpu-operator --sync-policy none" in error_of(cleanup(lab))
    assert untouched(lab)

    lab.api.patch(APPLICATION, "gpu-operator", {"spec": {"syncPolicy": None}}, "argocd")
    result = cleanup(lab, helm="no-such-helm")

    assert result.rc == 0, result.output
    assert result.report["operator"]["form"] == "manifests"
    assert not traces(lab) and not lab.host("gpu-1").modules()
    assert max(len(line) for line in result.output.splitlines() if "removing" in line) < 120


def test_flux_and_helm_3_with_a_crd_hook_in_a_pending_upgrade(start_lab):
    values = {"operator": {"cleanupCRD": True}, "nfd": {"nodefeaturerules": True}}
    lab = start_lab(installs.flux().but(operator=values, helm="helm3"))
    set_release_status(lab, "pending-upgrade")

    assert "flux suspend helmrelease gpu-operator -n flux-system" in error_of(cleanup(lab))
    assert untouched(lab)

    lab.api.patch(HELM_RELEASE, "gpu-operator", {"spec": {"suspend": True}}, "flux-system")
    result = cleanup(lab)

    assert result.rc == 0, result.output
    assert not traces(lab) and not lab.host("gpu-1").modules()


def test_nvidia_driver_objects_and_mixed_owners_in_a_stuck_uninstall(start_lab):
    lab = start_lab(installs.nvidia_driver())
    set_release_status(lab, "uninstalling")
    assert len({pod["metadata"]["labels"]["app"] for pod in lab.pods(role="driver")}) == 2

    result = cleanup(lab, max_unavailable=3)

    assert result.rc == 0, result.output
    owners = {node["name"]: node["driver_owner"] for node in result.report["nodes"]}
    assert owners == {"gpu-1": "operator", "gpu-pinned": "operator", "gpu-host": "host"}
    assert not lab.host("gpu-1").modules() and not lab.host("gpu-pinned").modules()
    assert "nvidia" in lab.host("gpu-host").modules() and not lab.log.find("host", node="gpu-host", kind="rmmod")
    assert not traces(lab) and not lab.log.reboots()


def test_the_dra_stack_with_a_hook_that_cannot_run(start_lab):
    lab = start_lab(installs.dra_stack())
    assert len(lab.api.list("ResourceClaim")) == 2
    lab.images[:] = [pattern.replace("nvidia/*", "nvidia/operand*") for pattern in lab.images]

    error = error_of(cleanup(lab, removal_timeout=10))

    def first(what, **fields):
        return lab.log.find(what, node="gpu-1", **fields)[0].index

    plugin_told_to_end = first("pod_deleting", app=dra.PLUGIN)
    assert first("pod_ended", app="train") < plugin_told_to_end
    assert first("pod_ended", app=dra.VALIDATOR) < plugin_told_to_end
    assert first("pod_ended", app=dra.PLUGIN) < first("pod_deleting", role="driver")
    assert first("devices_withdrawn") < first("uncordon")
    assert not lab.host("gpu-1").modules() and not lab.log.reboots()
    assert "gpu-operator-cleanup-gpucluster" in error and "ImagePull" in error and "gpufleet_helm_hooks=false" in error
    assert not lab.api.list("GPUCluster") and lab.api.get("Deployment", "gpu-operator", "gpu-operator")
    assert nvidia_labels(lab, "gpu-1")[DEPLOY + "driver"] == "false"

    result = cleanup(lab, helm_hooks=False)

    assert result.rc == 0, result.output
    assert not traces(lab) and len(lab.log.find("cordon")) == 1


def test_a_release_that_helm_itself_cannot_uninstall(start_lab):
    """Someone deleted the CRDs first."""
    lab = start_lab(Scenario([Node("cpu-1")]))
    lab.kubectl("delete", "crd", "clusterpolicies.nvidia.com", "nvidiadrivers.nvidia.com")
    shutil.rmtree(lab.folder / "home" / ".kube")  # A cache that still knows those kinds would let Helm through.
    for helm in ("helm", "helm3"):
        assert lab.helm("uninstall", "gpu-operator", "-n", "gpu-operator", check=False, program=helm).returncode
    assert lab.api.list("Secret", "gpu-operator", "status=uninstalling")

    result = cleanup(lab, keep_namespace=True)

    assert result.rc == 0, result.output
    assert traces(lab) == {"Namespace gpu-operator"}
    assert not lab.api.list("Secret", "gpu-operator") and not lab.pods(namespace="gpu-operator")


def test_a_pending_install_with_its_crds_kept_and_then_an_umbrella_chart(start_lab):
    lab = start_lab(Scenario([Node("cpu-1")], operator={"operator": {"cleanupCRD": True}}))
    set_release_status(lab, "pending-install")

    result = cleanup(lab, keep_crds=True, keep_namespace=True)

    assert result.rc == 0, result.output
    crds = {f"CustomResourceDefinition {name}.nvidia.com" for name in ("clusterpolicies", "nvidiadrivers")}
    assert traces(lab) == {"Namespace gpu-operator", *NFD_CRDS, *crds}
    assert not lab.api.list("Secret", "gpu-operator")

    install_chart(lab, "platform", "gpu-operator", thing("ConfigMap", "theirs"), dependency=CHART)

    assert "-e gpufleet_remove_releases=gpu-operator/platform" in error_of(cleanup(lab))
    assert lab.api.get("ConfigMap", "theirs", "gpu-operator") and lab.api.list("ClusterPolicy")

    result = cleanup(lab, remove_releases="gpu-operator/platform")

    assert result.rc == 0, result.output
    assert not traces(lab)
