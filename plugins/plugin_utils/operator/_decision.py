# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a removal takes and what it keeps. Nothing here changes anything."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...module_utils._errors import FleetError
from .._text import count, some
from ..cluster import _nodes, _objects, _permissions
from ..cluster._objects import Json, name_of
from ..cluster._permissions import Need
from . import _gitops, _helm, _node_marks
from ._catalog import CRD, DAEMON_SET, NAMESPACE, SECRET, Catalog, Item, Kind, entry, kind_of
from ._helm import Release
from ._install import DRA_CRDS, LEADER_LEASE, NFD_CRDS, OPERATOR_CRDS, Install, is_nfd

_CLUSTER_KINDS = (
    ("ClusterRoleBinding", "rbac.authorization.k8s.io", "clusterrolebindings"),
    ("ClusterRole", "rbac.authorization.k8s.io", "clusterroles"),
    ("RuntimeClass", "node.k8s.io", "runtimeclasses"),
    ("DeviceClass", "resource.k8s.io", "deviceclasses"),
    ("ValidatingAdmissionPolicyBinding", "admissionregistration.k8s.io", "validatingadmissionpolicybindings"),
    ("ValidatingAdmissionPolicy", "admissionregistration.k8s.io", "validatingadmissionpolicies"),
    ("SecurityContextConstraints", "security.openshift.io", "securitycontextconstraints"),
)
# What Kubernetes, OpenShift and OLM put in a namespace by themselves. No names: every object of the kind.
_FURNITURE: dict[str, tuple[str, ...]] = {
    "ConfigMap": ("kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert"),
    "ServiceAccount": ("default", "builder", "deployer"),
    "RoleBinding": ("system:image-pullers", "system:image-builders", "system:deployers"),
    "Endpoints": (),
    "OperatorGroup": (),
    "InstallPlan": (),
}
_OWN_LEASES = (LEADER_LEASE, "nfd-master.nfd.kubernetes.io")


@dataclass(frozen=True)
class Options:
    keep_crds: bool = False
    keep_namespace: bool = False
    strip_finalizers: bool = False
    helm: str = "helm"
    helm_hooks: bool = True
    gitops_suspended: bool = False
    timeout: int = 300
    # Listed by the user: releases as namespace/name.
    releases: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    crds: tuple[str, ...] = ()


@dataclass
class Decision:
    """In the order of removal."""

    custom_resources: list[Item] = field(default_factory=list)
    listed_releases: list[Release] = field(default_factory=list)
    policies: list[Item] = field(default_factory=list)
    olm: list[Item] = field(default_factory=list)
    releases: list[Release] = field(default_factory=list)
    objects: list[Item] = field(default_factory=list)
    crds: list[Item] = field(default_factory=list)
    namespaces: list[Item] = field(default_factory=list)
    # Whether NFD's labels go too: no NFD will be left to own them.
    with_nfd: bool = False
    removed: list[Json] = field(default_factory=list)
    kept: list[Json] = field(default_factory=list)

    def take(self, stage: list[Item], items: list[Item], reason: str) -> None:
        stage += items
        self.removed += [item.entry(reason) for item in items]


def decide(catalog: Catalog, install: Install, nodes: list[Json], options: Options) -> Decision:
    decision = Decision()
    if not options.gitops_suspended:
        _gitops.refuse_if_managed(catalog, [*install.deployments, *install.olm, *install.policies])
    _take_listed_releases(catalog, install, options, decision)
    if install.form != "none":
        _take_operator(catalog, install, options, decision)
    _take_listed_definitions(catalog, options, decision)
    for node in nodes:
        patch = _node_marks.removal_patch(node, decision.with_nfd)
        if patch:
            marks = patch["metadata"]
            what = f"{count(len(marks['labels']), 'label')} and {count(len(marks['annotations']), 'annotation')}"
            decision.removed.append(entry("NodeLabels", name_of(node), what))
        chosen = _node_marks.chosen_labels(node)
        if chosen and install.form != "none":
            decision.kept.append(entry("NodeLabels", name_of(node), f"an admin or a node pool chose {some(chosen)}"))
    return decision


def prove(catalog: Catalog, decision: Decision, nodes: list[Json], options: Options) -> None:
    """That the removal can run: the program, the permissions, and a node for Helm's hooks."""
    releases = [*decision.listed_releases, *decision.releases]
    if releases:
        _helm.require(options.helm)
    hooked = [release.key for release in releases if release.hooks and options.helm_hooks]
    if hooked and not any(_nodes.is_ready(node) and not _stays_cordoned(node) for node in nodes):
        raise FleetError(
            f"Release {some(hooked)} has hooks that run as pods, and no node can take a pod.",
            "add or uncordon a node, or add -e gpufleet_helm_hooks=false to remove what they would without them.",
        )
    items = [*decision.custom_resources, *decision.policies, *decision.olm, *decision.objects]
    needs = [_need("delete", item.kind, item.namespace) for item in [*items, *decision.crds, *decision.namespaces]]
    for release in releases:
        needs += [_need(verb, SECRET, release.namespace) for verb in ("update", "delete")]
        needs += [Need("create", "jobs.batch", release.namespace)] if release.key in hooked else []
    _permissions.prove(catalog.client, needs)


def _stays_cordoned(node: Json) -> bool:
    record = _node_marks.claim_on(node)
    return record.cordoned_before if record else _nodes.is_cordoned(node)


def _need(verb: str, kind: Kind, namespace: str) -> Need:
    group = kind.prefix.split("/")[2] if kind.prefix.startswith("/apis/") else ""
    return Need(verb, f"{kind.plural}.{group}".rstrip("."), namespace)


def _take_listed_releases(catalog: Catalog, install: Install, options: Options, decision: Decision) -> None:
    for release in install.umbrellas:
        if release.key not in options.releases:
            raise FleetError(
                f"The operator is part of release {release.key} (chart {release.chart}), which may hold other things.",
                f"switch it off in that release's values, or remove it all: -e gpufleet_remove_releases={release.key}",
            )
    revisions = _helm.latest_revisions(catalog) if options.releases else {}
    own = [release.key for release in install.releases]
    for key in options.releases:
        if "/" not in key:
            raise FleetError(f"The release {key!r} is listed without its namespace.", "write it as namespace/name.")
        if key not in revisions:
            decision.kept.append(entry("HelmRelease", key, "listed, but there is none of that name"))
        elif key not in own:
            decision.listed_releases.append(_helm.read(catalog.client, revisions[key]))
            decision.removed.append(decision.listed_releases[-1].entry("listed"))


def _take_listed_definitions(catalog: Catalog, options: Options, decision: Decision) -> None:
    for name in options.namespaces:
        if _is_protected(name):
            raise FleetError(f"The namespace {name} is never removed.", "take it off the list.")
    for kind, names, stage in (
        (CRD, options.crds, decision.crds),
        (NAMESPACE, options.namespaces, decision.namespaces),
    ):
        for name in [name for name in names if name not in [item.name for item in stage]]:
            item = catalog.get(kind, name)
            decision.kept = [kept for kept in decision.kept if (kept["kind"], kept["name"]) != (kind.name, name)]
            if item is None:
                decision.kept.append(entry(kind.name, name, "listed, but there is none of that name"))
                continue
            inside = catalog.find(kind_of(item)) if kind is CRD else _belongings(catalog, name)
            decision.custom_resources += inside if kind is CRD else []
            decision.take(stage, [item], f"listed; {_takes(inside)}")


def _take_operator(catalog: Catalog, install: Install, options: Options, decision: Decision) -> None:
    contents = {namespace: catalog.contents(namespace) for namespace in install.namespaces}
    inside = {name: catalog.find(kind_of(crd)) for name, crd in install.crds.items()}
    kinds = filter(None, (catalog.preferred(*kind) for kind in _CLUSTER_KINDS))
    everywhere = [item for kind in kinds for item in catalog.find(kind)]
    candidates = [*(item for items in contents.values() for item in items), *everywhere, *inside.get(NFD_CRDS[2], [])]
    own = [item for item in candidates if _is_own(install, item)]

    workers = [item for item in catalog.find(DAEMON_SET) if is_nfd(item) or item.name == "nfd-worker"]
    nfd_users = [item for name in NFD_CRDS for item in inside.get(name, []) if not _is_own_feature(install, item)]
    other_nfd = [item for item in workers if not install.owns(item)]
    nfd_stays = bool(nfd_users) and not other_nfd and any(map(install.owns, workers))
    decision.with_nfd = not other_nfd and not nfd_stays

    decision.take(decision.policies, install.policies, "the operator's configuration; its operands go with it")
    decision.take(decision.olm, install.olm, "installs the operator")
    # Helm cannot spare a part of a release, so then its objects are removed one by one and the release is forgotten.
    for release in install.releases:
        secrets = [item for item in contents.get(release.namespace, []) if _is_revision(item, release)]
        decision.removed.append(release.entry("the operator's release"))
        if nfd_stays:
            own += secrets
        else:
            decision.releases.append(release)
    if nfd_stays:
        reason = f"NFD came with the operator, but serves {some(map(str, nfd_users), 3)}"
        decision.kept += [
            item.entry(reason) for item in own if is_nfd(item) and item.kind.name in ("DaemonSet", "Deployment")
        ]
        own = [item for item in own if not is_nfd(item) and not item.name.endswith(".nfd.kubernetes.io")]
    top = [item for item in own if not any(owner["uid"] in {other.uid for other in own} for owner in item.owners)]
    decision.take(decision.objects, top, "the operator's")

    dra_users = [item for name in DRA_CRDS for item in inside.get(name, [])]
    dra_users += [item for item in everywhere if item.kind.name == "DeviceClass" and _is_foreign_dra(install, item)]
    for names, users in ((NFD_CRDS, [*nfd_users, *other_nfd]), (DRA_CRDS, dra_users), (OPERATOR_CRDS, [])):
        for crd in [install.crds[name] for name in names if name in install.crds]:
            if options.keep_crds or users:
                decision.kept.append(crd.entry(f"used by {some(map(str, users), 3)}" if users else "keep_crds is set"))
            elif names is not DRA_CRDS or OPERATOR_CRDS[0] in install.crds:  # Older charts do not bring these.
                decision.take(decision.crds, [crd], _takes(inside[crd.name]))
    for name, items in contents.items():
        _take_namespace(catalog, install, name, items, nfd_stays, options, decision)


def _take_namespace(
    catalog: Catalog,
    install: Install,
    name: str,
    items: list[Item],
    nfd_stays: bool,
    options: Options,
    decision: Decision,
) -> None:
    namespace = catalog.get(NAMESPACE, name)
    if namespace is None:
        return
    olm = [item.uid for item in install.olm]
    foreign = [
        item
        for item in _belongings(catalog, name, items)
        if not (_is_own(install, item) or item.kind.name == "NodeFeature" or item.uid in olm)
        and not any(_is_revision(item, release) for release in [*install.releases, *decision.listed_releases])
    ]
    reasons = (
        (_is_protected(name), "it is a namespace of the cluster itself"),
        (options.keep_namespace, "keep_namespace is set"),
        (nfd_stays, "NFD stays in it"),
        (bool(foreign), f"it also holds {some(map(str, foreign), 5)}"),
        (bool(catalog.unreadable), f"{some(sorted(catalog.unreadable))} did not answer, so its contents are unknown"),
    )
    reason = next((text for applies, text in reasons if applies), None)
    if reason and not namespace.object["metadata"].get("deletionTimestamp"):
        decision.kept.append(namespace.entry(reason))
    else:
        decision.take(decision.namespaces, [namespace], "holds nothing but the operator's")


def _belongings(catalog: Catalog, namespace: str, items: list[Item] | None = None) -> list[Item]:
    """What someone put in the namespace, as opposed to what its controllers and Kubernetes made of that."""
    local_kinds = {kind.name for kind in catalog.namespaced_kinds}
    return [
        item
        for item in (catalog.contents(namespace) if items is None else items)
        if not any(owner["kind"] in local_kinds for owner in item.owners)
        and item.name not in (_FURNITURE.get(item.kind.name, ("",)) or (item.name,))
        and "olm.copiedFrom" not in item.labels
        and not {"kubernetes.io/service-account.name", "openshift.io/internal-registry-auth-token.service-account"}
        & set(item.annotations)
    ]


def _is_own(install: Install, item: Item) -> bool:
    return install.owns(item) or (item.kind.name == "Lease" and item.name in _OWN_LEASES)


def _is_own_feature(install: Install, item: Item) -> bool:
    return install.owns(item) or (item.kind.name == "NodeFeature" and item.namespace in install.namespaces)


def _is_foreign_dra(install: Install, item: Item) -> bool:
    return item.name == "compute-domain-daemon.nvidia.com" and not install.owns(item)


def _is_revision(item: Item, release: Release) -> bool:
    return item.kind.name == "Secret" and item.labels.get("owner") == "helm" and item.labels.get("name") == release.name


def _is_protected(namespace: str) -> bool:
    return namespace in ("default", "openshift", _objects.NAMESPACE) or namespace.startswith(("kube-", "openshift-"))


def _takes(items: list[Item]) -> str:
    return f"takes {count(len(items), 'object')} with it" + (f": {some(map(str, items), 5)}" if items else "")
