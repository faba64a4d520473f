"""The operator: it labels nodes and makes the operands, but only while its pod runs."""

from __future__ import annotations

from ..cluster import key_of, labels_of
from ..pods import RUNNING, SUCCEEDED, Program
from .objects import DEPLOY, desired

UPGRADE_ENABLED = "nvidia.com/gpu-driver-upgrade-enabled"
_PRESENT = "nvidia.com/gpu.present"
_NFD_SAW_A_GPU = [f"feature.node.kubernetes.io/pci-{device}.present" for device in ("10de", "0302_10de", "0300_10de")]
_COMPONENTS = (
    "driver",
    "container-toolkit",
    "device-plugin",
    "gpu-feature-discovery",
    "dcgm",
    "dcgm-exporter",
    "node-status-exporter",
    "operator-validator",
    "client",
)


def has_gpu(labels: dict) -> bool:
    return any(labels.get(label) == "true" for label in _NFD_SAW_A_GPU)


def node_labels(labels: dict, policy: dict) -> dict:
    """The labels to set on a node, with None for those to delete."""
    none = {DEPLOY + component: None for component in (*_COMPONENTS, "mig-manager")}
    if not has_gpu(labels):
        return {_PRESENT: "false", **none} if labels.get(_PRESENT) == "true" else {}
    if labels.get(DEPLOY + "operands") == "false":
        return {_PRESENT: "true", **none}
    defaults = {DEPLOY + component: "true" for component in _COMPONENTS}
    manager = policy.get("migManager", {})
    if manager.get("enabled", True) and _mig_capable(labels):
        defaults[DEPLOY + "mig-manager"] = "true"
        if manager.get("config", {}).get("default") == "all-disabled":
            defaults["nvidia.com/mig.config"] = "all-disabled"
    return {_PRESENT: "true", **{key: value for key, value in defaults.items() if key not in labels}}


def _mig_capable(labels) -> bool:
    if "nvidia.com/mig.capable" in labels:
        return labels["nvidia.com/mig.capable"] == "true"
    return any(model in labels.get("nvidia.com/gpu.product", "").lower() for model in ("a100", "h100", "a30"))


class Operator:
    def __init__(self, cluster, nodes: dict):
        self._cluster = cluster
        self._nodes = nodes
        # Each object that it has made, as it last wanted it.
        self._made = {}
        # What it makes for a ClusterPolicy. OpenShift has its own.
        self.desired = desired
        for kind in ("Node", "ClusterPolicy", "DaemonSet"):
            cluster.watch(kind, self.wake)
        cluster.watch("DaemonSet", self._daemon_set_changed)

    def wake(self, *_):
        self._cluster.soon(self.sync, 0.02)

    @property
    def namespace(self) -> str | None:
        """Where its pod runs. None when none does."""
        return next((pod.namespace for node in list(self._nodes.values()) for pod in node.running(OperatorPod)), None)

    def ensure(self, objects):
        for body in objects:
            key = (body["metadata"]["ownerReferences"][0]["uid"], body["kind"], key_of(body))
            made = self._made.get(key)
            if not made:
                self._make(body)
            elif body["kind"] == "DaemonSet" and body != made:
                metadata, template = body["metadata"], body["spec"]["template"]
                self._cluster.api.patch(
                    "DaemonSet", metadata["name"], {"spec": {"template": template}}, metadata["namespace"]
                )
            else:
                continue
            self._made[key] = body

    def sync(self):
        namespace, policy = self.namespace, next(iter(self._cluster.all("ClusterPolicy")), None)
        if not namespace or not policy or "deletionTimestamp" in policy["metadata"]:
            return
        self._label_nodes(policy["spec"])
        objects = self.desired(policy, namespace)
        self.ensure(objects)
        names = [body["metadata"]["name"] for body in objects if body["kind"] == "DaemonSet"]
        ready = all(_settled(self._cluster.get("DaemonSet", name, namespace)) for name in names)
        status = {"namespace": namespace, "state": "ready" if ready else "notReady"}
        if policy.get("status") != status:
            self._cluster.api.patch("ClusterPolicy/status", policy["metadata"]["name"], {"status": status})

    def _make(self, body):
        """An earlier policy's object may still be there; it is adopted, unless it has just been collected."""
        api, metadata = self._cluster.api, body["metadata"]
        if not api.create(body, exist_ok=True):
            owners = {"metadata": {"ownerReferences": metadata["ownerReferences"]}}
            api.patch(body["kind"], metadata["name"], owners, metadata.get("namespace"))

    def _label_nodes(self, policy):
        driver = policy.get("driver", {})
        upgrades = driver.get("enabled", True) and driver.get("upgradePolicy", {}).get("autoUpgrade")
        for node in self._cluster.all("Node"):
            labels = node_labels(labels_of(node), policy)
            annotations = {UPGRADE_ENABLED: "true" if upgrades else None} if labels.get(_PRESENT) == "true" else {}
            self._cluster.relabel(node, labels, annotations, by="gpu-operator")

    def _daemon_set_changed(self, old, new):
        if not new:
            for reference in old["metadata"].get("ownerReferences", []):
                self._made.pop((reference["uid"], "DaemonSet", key_of(old)), None)


def _settled(daemon_set) -> bool:
    status = daemon_set["status"] if daemon_set else {}
    return "observedGeneration" in status and status["numberReady"] == status["desiredNumberScheduled"]


class OperatorPod(Program):
    def step(self):
        if self.state != RUNNING:
            metadata = {"name": "53822513.nvidia.com", "namespace": self.namespace}
            lease = {"kind": "Lease", "metadata": metadata, "spec": {"holderIdentity": self.name}}
            self.node.api.create(lease, exist_ok=True)
            self.state = RUNNING
            self.node.lab.operator.wake()
        return RUNNING


class CleanupCrd(Program):
    def step(self):
        for name in self.pod["spec"]["containers"][0]["args"]:
            self.node.api.delete("CustomResourceDefinition", name)
        return SUCCEEDED
