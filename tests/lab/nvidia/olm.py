"""The Operator Lifecycle Manager: a Subscription keeps its ClusterServiceVersion, and that keeps the operator."""

from __future__ import annotations

from ..api import VERSIONS
from ..cluster import owner
from ..manifests import define, thing

PACKAGE = "gpu-operator-certified"
CSV = f"{PACKAGE}.v26.3.3"
_POD_LABELS = {"app": "gpu-operator", "app.kubernetes.io/component": "gpu-operator"}


class Olm:
    def __init__(self, lab, namespace: str):
        self._lab, self._api, self._namespace = lab, lab.api, namespace
        define(lab, "Subscription", "ClusterServiceVersion", "InstallPlan", "OperatorGroup")
        for kind in ("Subscription", "ClusterServiceVersion", "Deployment"):
            lab.cluster.watch(kind, lambda *_: lab.cluster.soon(self.sync))

    def subscribe(self):
        api, namespace = self._api, self._namespace
        api.create(thing("OperatorGroup", "nvidia-gpu-operator-group", namespace))
        spec = {"name": PACKAGE, "source": "certified-operators", "sourceNamespace": "openshift-marketplace"}
        subscription = api.create(thing("Subscription", PACKAGE, namespace, spec=spec))
        owners = {"ownerReferences": [owner("Subscription", VERSIONS["Subscription"], subscription, False)]}
        api.create(thing("InstallPlan", "install-x7k2p", namespace, metadata=owners))

    def sync(self):
        api, namespace = self._api, self._namespace
        version = api.get("ClusterServiceVersion", CSV, namespace)
        if not version and api.get("Subscription", PACKAGE, namespace):
            self._lab.log.add("olm_installed", "")
            version = api.create(thing("ClusterServiceVersion", CSV, namespace))
        if not version:
            api.delete("ClusterRole", f"{CSV}-x7k2p")
            return
        # The Deployment has none of its pod's labels.
        labels = {"olm.owner": CSV, "olm.owner.kind": "ClusterServiceVersion", "olm.owner.namespace": namespace}
        owners = {"ownerReferences": [owner("ClusterServiceVersion", version["apiVersion"], version, False)]}
        containers = [{"name": "gpu-operator", "image": "nvidia/gpu-operator:v26.3.3"}]
        pod = {"serviceAccountName": "gpu-operator", "containers": containers}
        spec = {
            "selector": {"matchLabels": _POD_LABELS},
            "template": {"metadata": {"labels": _POD_LABELS}, "spec": pod},
        }
        api.create(thing("ClusterRole", f"{CSV}-x7k2p", labels=labels), exist_ok=True)
        api.create(thing("ServiceAccount", "gpu-operator", namespace, metadata=owners), exist_ok=True)
        api.create(thing("Deployment", "gpu-operator", namespace, labels, owners, spec=spec), exist_ok=True)
