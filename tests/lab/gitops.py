"""Argo CD and Flux, as far as they mark the operator's objects and put a deleted operator back."""

from __future__ import annotations

from .manifests import apply, define, thing

APPLICATION = "argoproj.io/v1alpha1:Application"
HELM_RELEASE = "helm.toolkit.fluxcd.io/v2:HelmRelease"


class Argo:
    """Application argocd/gpu-operator."""

    def __init__(self, lab, objects: list[dict]):
        self._lab, self._objects = lab, objects
        resources = []
        for item in objects:
            metadata, group = item["metadata"], item["apiVersion"].rpartition("/")[0]
            namespace = metadata.get("namespace", "")
            resources.append({"group": group, "kind": item["kind"], "namespace": namespace, "name": metadata["name"]})
            tracking = f"gpu-operator:{group}/{item['kind']}:{namespace}/{metadata['name']}"
            metadata.setdefault("annotations", {})["argocd.argoproj.io/tracking-id"] = tracking
        define(lab, APPLICATION)
        lab.add_namespace("argocd")
        spec = {"syncPolicy": {"automated": {"selfHeal": True}}}
        lab.api.create(thing(APPLICATION, "gpu-operator", "argocd", spec=spec, status={"resources": resources}))
        lab.cluster.watch("Deployment", lambda _, new: new or lab.cluster.soon(self.sync))

    def sync(self):
        if self._lab.api.get(APPLICATION, "gpu-operator", "argocd")["spec"].get("syncPolicy"):
            apply(self._lab, self._objects)


class Flux:
    """HelmRelease flux-system/gpu-operator."""

    def __init__(self, lab):
        self._lab = lab
        define(lab, HELM_RELEASE)
        lab.add_namespace("flux-system")
        lab.api.create(thing(HELM_RELEASE, "gpu-operator", "flux-system", spec={"interval": "1m"}))
        lab.cluster.watch("Deployment", lambda *_: lab.cluster.soon(self.sync))

    def sync(self):
        lab = self._lab
        if lab.api.get(HELM_RELEASE, "gpu-operator", "flux-system")["spec"].get("suspend"):
            return
        if not lab.api.list("Secret", lab.scenario.namespace, f"owner=helm,name={lab.scenario.release}"):
            lab.install_operator()
        labels = {"helm.toolkit.fluxcd.io/name": "gpu-operator", "helm.toolkit.fluxcd.io/namespace": "flux-system"}
        lab.api.patch("Deployment", "gpu-operator", {"metadata": {"labels": labels}}, lab.scenario.namespace)
        lab.api.patch("ClusterPolicy", "cluster-policy", {"metadata": {"labels": labels}})
