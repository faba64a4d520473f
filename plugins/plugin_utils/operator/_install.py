# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""How the GPU Operator is installed, judged by ownership and exact names."""

from __future__ import annotations

from dataclasses import dataclass

from ..cluster import _pods
from ..cluster._advertised import OPERAND_SELECTOR
from ..cluster._client import ApiError, concurrently
from ..cluster._objects import PODS, Json
from ..cluster._pods import OPERATOR_KINDS
from . import _helm
from ._catalog import CRD, DAEMON_SET, DEPLOYMENT, NAMESPACE, Catalog, Item, Kind, kind_of
from ._helm import Release

OPERATOR_CRDS = ("gpuclusters.nvidia.com", "nvidiadrivers.nvidia.com", "clusterpolicies.nvidia.com")
NFD_CRDS = tuple(f"{name}.nfd.k8s-sigs.io" for name in ("nodefeatures", "nodefeaturegroups", "nodefeaturerules"))
DRA_CRDS = ("computedomaincliques.resource.nvidia.com", "computedomains.resource.nvidia.com")
LEADER_LEASE = "53822513.nvidia.com"
INSTANCE = "app.kubernetes.io/instance"

_USUAL_NAMESPACES = ("gpu-operator", "nvidia-gpu-operator")
_OLM_PACKAGES = ("gpu-operator-certified", "gpu-operator")
_OLM = "/apis/operators.coreos.com/v1alpha1"
_LEASE = Kind("Lease", "/apis/coordination.k8s.io/v1", "leases")


@dataclass(frozen=True)
class Install:
    releases: list[Release]
    # Releases of other charts that hold the operator as a part.
    umbrellas: list[Release]
    # Subscriptions first: OLM puts back a ClusterServiceVersion whose Subscription lives.
    olm: list[Item]
    deployments: list[Item]
    policies: list[Item]
    crds: dict[str, Item]
    namespaces: list[str]
    instances: list[str]

    @property
    def form(self) -> str:
        if self.olm:
            return "olm"
        if self.releases or self.umbrellas:
            return "helm"
        if self.deployments:
            return "manifests"
        return "leftovers" if self.namespaces or set(self.crds) & set(OPERATOR_CRDS) else "none"

    def memory(self) -> Json:
        """What a later look could no longer find out, once the removal has begun."""
        return {"namespaces": self.namespaces, "instances": self.instances}

    def describe(self) -> Json:
        return {
            "form": self.form,
            "namespaces": self.namespaces,
            "releases": [{"name": r.name, "namespace": r.namespace, "status": r.status} for r in self.releases],
            "policies": [str(policy) for policy in self.policies],
        }

    def owns(self, item: Item) -> bool:
        if any(
            owner["kind"] in OPERATOR_KINDS and owner["apiVersion"].startswith("nvidia.com/") for owner in item.owners
        ):
            return True
        if item.namespace and item.namespace not in self.namespaces:
            return False
        if _release_key(item) in [release.key for release in self.releases]:
            return True
        if item.labels.get("app.kubernetes.io/component") == "gpu-operator":
            return True
        leftover_hook = bool(item.namespace) and "helm.sh/hook" in item.annotations
        return is_nfd(item) and (item.labels.get(INSTANCE) in self.instances or leftover_hook)


def is_nfd(item: Item) -> bool:
    return item.labels.get("app.kubernetes.io/name") == "node-feature-discovery"


def survey(catalog: Catalog, memory: Json | None = None, secrets_optional: bool = False) -> Install:
    names = (*OPERATOR_CRDS, *NFD_CRDS, *DRA_CRDS)
    crds = {crd.name: crd for crd in concurrently(lambda name: catalog.get(CRD, name), names) if crd}
    policies = [
        item for name in OPERATOR_CRDS if name in crds for item in catalog.find(kind_of(crds[name]), whole=True)
    ]
    deployments = catalog.find(DEPLOYMENT, labelSelector="app.kubernetes.io/component=gpu-operator")
    olm = _olm_objects(catalog)
    namespaces = {
        *(memory or {}).get("namespaces", []),
        *(item.namespace for item in [*deployments, *olm, *catalog.find(DAEMON_SET, labelSelector=OPERAND_SELECTOR)]),
        *(item.namespace for item in catalog.find(_LEASE, fieldSelector=f"metadata.name={LEADER_LEASE}")),
        *(policy.object.get("status", {}).get("namespace", "") for policy in policies),
    }
    if not deployments:  # A wedged driver pod outlives everything else.
        pods = catalog.client.listing(PODS, _pods.parse, labelSelector=_pods.DRIVER_SELECTOR)[0]
        namespaces |= {pod.namespace for pod in pods if pod.operand}
    if set(crds) & set(OPERATOR_CRDS) and not any(namespaces):
        namespaces |= set(_USUAL_NAMESPACES)
    named = {_release_key(item) for item in [*deployments, *policies]}
    try:
        found = _releases(catalog, named, namespaces)
    except ApiError as error:
        if error.status != 403 or not secrets_optional:
            raise
        keys = (key.split("/") for key in named if key)
        found = [Release(namespace, name, "unknown", _helm.OPERATOR_CHART, ()) for namespace, name in keys]
    releases = [release for release in found if release.chart == _helm.OPERATOR_CHART]
    umbrellas = [release for release in found if release not in releases and release.key in named]
    namespaces |= {release.namespace for release in releases}
    instances = {*(memory or {}).get("instances", []), *(release.name for release in releases)}
    instances |= {item.labels[INSTANCE] for item in [*deployments, *policies] if INSTANCE in item.labels}
    existing = sorted(name for name in namespaces if name and catalog.get(NAMESPACE, name))
    return Install(releases, umbrellas, olm, deployments, policies, crds, existing, sorted(instances))


def _release_key(item: Item) -> str:
    name, namespace = (item.annotations.get(f"meta.helm.sh/release-{part}") for part in ("name", "namespace"))
    return f"{namespace}/{name}" if name else ""


def _releases(catalog: Catalog, named: set[str], namespaces: set[str]) -> list[Release]:
    """Only releases that could be the operator's are opened: its objects name them, or they are half removed."""
    return [
        _helm.read(catalog.client, secret)
        for key, secret in _helm.latest_revisions(catalog).items()
        if key in named or secret.namespace in namespaces or secret.labels.get("status") != "deployed"
    ]


def _olm_objects(catalog: Catalog) -> list[Item]:
    subscriptions = catalog.find(Kind("Subscription", _OLM, "subscriptions"), whole=True)
    versions = catalog.find(
        Kind("ClusterServiceVersion", _OLM, "clusterserviceversions"), labelSelector="!olm.copiedFrom"
    )
    return [
        *(item for item in subscriptions if item.object.get("spec", {}).get("name") in _OLM_PACKAGES),
        *(item for item in versions if item.name.partition(".v")[0] in _OLM_PACKAGES),
    ]
