# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Which objects are the operator's, and who else uses what came with it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from . import _domains
from ._catalog import DAEMON_SET, Catalog, Item, kind_of
from ._install import DRA, DRA_CRDS, LEADER_LEASE, NFD, NFD_CRDS, NFD_RULE_CRD, Install, is_nfd

_CLUSTER_KINDS = (
    ("ClusterRoleBinding", "rbac.authorization.k8s.io", "clusterrolebindings"),
    ("ClusterRole", "rbac.authorization.k8s.io", "clusterroles"),
    ("RuntimeClass", "node.k8s.io", "runtimeclasses"),
    ("DeviceClass", "resource.k8s.io", "deviceclasses"),
    ("ValidatingAdmissionPolicyBinding", "admissionregistration.k8s.io", "validatingadmissionpolicybindings"),
    ("ValidatingAdmissionPolicy", "admissionregistration.k8s.io", "validatingadmissionpolicies"),
    ("SecurityContextConstraints", "security.openshift.io", "securitycontextconstraints"),
)
# What Kubernetes, OpenShift and OLM put in a namespace by themselves.
_FURNITURE_KINDS = ("Endpoints", "OperatorGroup", "InstallPlan")
_FURNITURE = {
    "ConfigMap": ("kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert"),
    "ServiceAccount": ("default", "builder", "deployer"),
    "RoleBinding": ("system:image-pullers", "system:image-builders", "system:deployers"),
}
_ACCOUNT_SECRETS = {"kubernetes.io/service-account.name", "openshift.io/internal-registry-auth-token.service-account"}
_NFD_LEASE = "nfd-master.nfd.kubernetes.io"


@dataclass(frozen=True)
class Footprint:
    # Without those that go with an owner.
    own: list[Item]
    # By namespace: what others put there.
    foreign: dict[str, list[Item]]
    # By CRD: its objects.
    inside: dict[str, list[Item]]
    # For NFD and DRA: what others have that needs those CRDs.
    users: dict[str, list[Item]]
    # The parts of the operator's NFD, when it has to stay for others.
    needed_nfd: list[Item]
    # Whether no NFD will be left to own NFD's labels.
    nfd_ends: bool
    finalized: list[Item]


def measure(catalog: Catalog, install: Install, goes_anyway: Callable[[Item], bool]) -> Footprint:
    contents = {namespace: catalog.contents(namespace) for namespace in install.namespaces}
    inside = {name: catalog.find(kind_of(crd)) for name, crd in install.crds.items()}
    cluster_wide = [*in_no_namespace(catalog), *inside.get(NFD_RULE_CRD, [])]
    local = [item for items in contents.values() for item in items]

    def stays(item: Item) -> bool:
        return not _is_own(install, item) and not goes_anyway(item)

    workers = [item for item in catalog.find(DAEMON_SET) if is_nfd(item) or item.name == "nfd-worker"]
    other_nfd = list(filter(stays, workers))
    ending = [item for item in workers if not stays(item)]
    # Workers and GFD write NodeFeatures beside themselves.
    homes = {*install.namespaces, *(item.namespace for item in ending)}
    nfd_users = [
        item
        for name in NFD_CRDS
        for item in filter(stays, inside.get(name, []))
        if not (item.kind.name == "NodeFeature" and item.namespace in homes)
    ]
    needed = bool(nfd_users) and not other_nfd and not all(map(goes_anyway, ending))
    # The DRA driver that is installed by itself has a DeviceClass of this name too.
    dra_users = [item for item in cluster_wide if item.name == _domains.DEVICE_CLASS]
    dra_users += [item for name in DRA_CRDS for item in inside.get(name, [])]

    own = [item for item in [*local, *cluster_wide] if _is_own(install, item)]
    uids = {item.uid for item in own}
    top = [item for item in own if not any(owner["uid"] in uids for owner in item.owners)]
    needed_nfd = [item for item in top if needed and (is_nfd(item) or item.name == _NFD_LEASE)]
    revisions = [item for item in local if any(release.is_recorded_in(item) for release in install.releases)]
    known = {item.uid for item in [*revisions, *install.olm]}
    return Footprint(
        own=[item for item in top if item not in needed_nfd],
        foreign={
            name: [
                item
                for item in filter(stays, belongings(catalog, items))
                if item.kind.name != "NodeFeature" and item.uid not in known
            ]
            for name, items in contents.items()
        },
        inside=inside,
        users={NFD: nfd_users + other_nfd, DRA: list(filter(stays, dra_users))},
        needed_nfd=needed_nfd,
        nfd_ends=not other_nfd and not needed and bool(ending or (NFD in install.brought and not nfd_users)),
        finalized=[item for item in [*own, *install.policies] if item.finalizers],
    )


def in_no_namespace(catalog: Catalog) -> list[Item]:
    """The objects of each cluster-wide kind that the operator makes."""
    kinds = filter(None, (catalog.preferred(*kind) for kind in _CLUSTER_KINDS))
    return [item for kind in kinds for item in catalog.find(kind)]


def belongings(catalog: Catalog, contents: list[Item]) -> list[Item]:
    """What someone put in a namespace, as opposed to what its controllers and Kubernetes made of that."""
    local_kinds = {kind.name for kind in catalog.namespaced_kinds}
    return [
        item
        for item in contents
        if not any(owner["kind"] in local_kinds for owner in item.owners)
        and item.kind.name not in _FURNITURE_KINDS
        and item.name not in _FURNITURE.get(item.kind.name, ())
        and "olm.copiedFrom" not in item.labels
        and not (item.kind.name == "Secret" and _ACCOUNT_SECRETS & set(item.annotations))
    ]


def _is_own(install: Install, item: Item) -> bool:
    if item.kind.name == "Lease" and item.name in (LEADER_LEASE, _NFD_LEASE):
        return item.name == LEADER_LEASE or NFD in install.brought
    return install.owns(item)
