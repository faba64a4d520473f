# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Argo CD, Flux and the Helm controller of k3s and RKE2, which would put a removed operator back."""

from __future__ import annotations

from collections.abc import Collection

from ...module_utils._errors import FleetError
from ..controller._commands import kubectl
from ..kube._client import ApiError
from ._catalog import Catalog, Item, Kind

_FLUX = {
    "helm.toolkit.fluxcd.io": ("HelmRelease", "helmreleases"),
    "kustomize.toolkit.fluxcd.io": ("Kustomization", "kustomizations"),
}
_HELM_CHART = Kind("HelmChart", "/apis/helm.cattle.io/v1", "helmcharts")
_UNMANAGED = "helmcharts.helm.cattle.io/unmanaged"
_UNSEEN = " It cannot be seen from this cluster, so then add -e gpufleet_gitops_suspended=true."


class Held(FleetError):
    """Something larger would put back what is to be removed, or would go with it."""


def refuse_if_managed(catalog: Catalog, items: list[Item]) -> None:
    for item in items:
        _check_argo(catalog, item)
        _check_flux(catalog, item)


def helm_charts(catalog: Catalog, releases: Collection[str], chart: str = "") -> list[Item]:
    """The HelmCharts that install this chart, or one of these releases. They leave no mark on what they install."""

    def installs(item: Item) -> bool:
        spec = item.object.get("spec", {})
        release = f"{spec.get('targetNamespace') or item.namespace}/{item.name}"
        return release in releases or (bool(chart) and spec.get("chart", "").rpartition("/")[2] == chart)

    return list(filter(installs, catalog.find(_HELM_CHART, whole=True)))


def refuse_if_active(charts: list[Item]) -> None:
    """Deleting a HelmChart is no cure: that uninstalls the operator from under its nodes."""
    for item in [item for item in charts if _UNMANAGED not in item.annotations]:
        next_step = "switch it off: " + kubectl(f"-n {item.namespace} annotate helmchart {item.name} {_UNMANAGED}=true")
        if "k3s.cattle.io" in item.annotations.get("objectset.rio.cattle.io/owner-gvk", ""):
            next_step = f"take its file out of server/manifests on each server, and {next_step}"
        raise Held(f"{item} would install its release again.", next_step)


def _check_argo(catalog: Catalog, item: Item) -> None:
    tracked = item.annotations.get("argocd.argoproj.io/tracking-id", "").partition(":")[0]
    name = (tracked or item.labels.get("argocd.argoproj.io/instance", "")).rpartition("_")[2]
    # Before version 3, Argo CD tracks by a label that charts set too. Only the Application can confirm that one.
    hint = name or item.labels.get("app.kubernetes.io/instance", "").rpartition("_")[2]
    found = _look_up(catalog, "Application", "argoproj.io", "applications", hint, "") if hint else []
    if not name:
        name, found = hint, [app for app in found if _lists(app, item)]
        if not found:
            return
    automated = [(app.object["spec"].get("syncPolicy") or {}).get("automated") for app in found]
    if not found or any(policy is not None and policy.get("enabled") is not False for policy in automated):
        raise Held(
            f"{item} belongs to the Argo CD application {name}, which would put it back.",
            f"suspend it: argocd app set {name} --sync-policy none, and any application that manages that one."
            + ("" if found else _UNSEEN),
        )


def _lists(application: Item, item: Item) -> bool:
    return any(
        (each.get("kind"), each.get("namespace", ""), each.get("name")) == (item.kind.name, item.namespace, item.name)
        for each in application.object.get("status", {}).get("resources") or []
    )


def _check_flux(catalog: Catalog, item: Item) -> None:
    for group, (kind, plural) in _FLUX.items():
        name, namespace = item.labels.get(f"{group}/name"), item.labels.get(f"{group}/namespace", "")
        if not name:
            continue
        found = _look_up(catalog, kind, group, plural, name, namespace)
        if not found or not found[0].object["spec"].get("suspend"):
            raise Held(
                f"{item} belongs to the Flux {kind} {namespace}/{name}, which would put it back.",
                f"suspend it: flux suspend {kind.lower()} {name} -n {namespace}, and any Kustomization that applies it."
                + ("" if found else _UNSEEN),
            )


def _look_up(catalog: Catalog, kind_name: str, group: str, plural: str, name: str, namespace: str) -> list[Item]:
    kind = catalog.preferred(kind_name, group, plural)
    try:
        return catalog.find(kind, namespace, whole=True, fieldSelector=f"metadata.name={name}") if kind else []
    except ApiError as error:
        if error.status != 403:
            raise
        return []
