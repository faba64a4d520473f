"""Node Feature Discovery: workers write NodeFeatures, and the master turns them into labels that it owns."""

from __future__ import annotations

from ..api import ApiError
from ..cluster import labels_of, owner
from ..pods import RUNNING, SUCCEEDED, Program

PREFIX = "feature.node.kubernetes.io/"
OWNED = "nfd.node.kubernetes.io/feature-labels"
NODE_NAME = "nfd.node.kubernetes.io/node-name"


def publish(program: Program, name: str, labels: dict) -> bool:
    """Write a NodeFeature that belongs to this pod and its DaemonSet, and so outlasts the pod."""
    daemon_sets = [
        {key: reference[key] for key in ("apiVersion", "kind", "name", "uid")}
        for reference in program.pod["metadata"].get("ownerReferences", [])
    ]
    metadata = {
        "name": name,
        "namespace": program.namespace,
        "labels": {NODE_NAME: program.node.name},
        "ownerReferences": [*daemon_sets, owner("Pod", "v1", program.pod, controller=False)],
    }
    api = program.node.api
    try:
        if not api.create({"kind": "NodeFeature", "metadata": metadata, "spec": {"labels": labels}}, exist_ok=True):
            fields = {"/metadata/ownerReferences": metadata["ownerReferences"], "/spec/labels": labels}
            patch = [{"op": "add", "path": path, "value": value} for path, value in fields.items()]
            api.patch("NodeFeature", name, patch, program.namespace)
    except ApiError:
        # The CRD or the namespace is on its way out. Other pods on the node must not wait for this one.
        program.node.cluster.soon(program.node.sync, 2)
        return False
    return True


def _own(cluster, node, labels):
    """Make these the labels that NFD owns on a node."""
    listed = filter(None, node["metadata"].get("annotations", {}).get(OWNED, "").split(","))
    earlier = {name if "/" in name else PREFIX + name: None for name in listed}
    names = ",".join(sorted(name.removeprefix(PREFIX) for name in labels))
    cluster.relabel(node, {**earlier, **labels}, {OWNED: names or None})


class Master:
    def __init__(self, cluster, nodes: dict):
        self._cluster = cluster
        self._nodes = nodes
        cluster.watch("Node", self.wake)
        cluster.watch("NodeFeature", self.wake)

    def wake(self, *_):
        self._cluster.soon(self.sync, 0.02)

    def sync(self):
        if not any(node.running(MasterPod) for node in list(self._nodes.values())):
            return
        wanted = {}
        for feature in self._cluster.all("NodeFeature"):
            wanted.setdefault(labels_of(feature).get(NODE_NAME), {}).update(feature["spec"].get("labels", {}))
        for node in self._cluster.all("Node"):
            name = node["metadata"]["name"]
            labels = wanted.get(name, {})
            if name in self._nodes and self._nodes[name].spec.gfd_labels_dropped:
                labels = {key: value for key, value in labels.items() if key.startswith(PREFIX)}
            _own(self._cluster, node, labels)


class MasterPod(Program):
    def step(self):
        if self.state != RUNNING:
            self.state = RUNNING
            self.node.lab.nfd.wake()
        return RUNNING


class Worker(Program):
    published = False

    def step(self):
        if not self.published:
            features = {
                "kernel-version.full": self.node.info["kernelVersion"],
                "system-os_release.ID": "ubuntu",
                "system-os_release.VERSION_ID": "24.04",
                **({"pci-10de.present": "true"} if self.node.spec.host.gpus else {}),
            }
            self.published = publish(self, self.node.name, {PREFIX + key: value for key, value in features.items()})
        return RUNNING


class Prune(Program):
    def step(self):
        for node in self.node.api.list("Node"):
            _own(self.node.cluster, node, {})
        return SUCCEEDED
