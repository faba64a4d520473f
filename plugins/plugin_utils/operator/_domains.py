# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""ComputeDomains, which must go before the controller that alone lifts their finalizers."""

from __future__ import annotations

from collections.abc import Callable, Collection

from ..node._pods import COMPUTE_DOMAIN
from . import _helm
from ._catalog import Catalog, Item, Kind, kind_of
from ._install import DOMAIN_CRD, DRA_CRDS, Install

# Whatever installs the controller installs this too.
DEVICE_CLASS = "compute-domain-daemon.nvidia.com"

_DRIVER = "compute-domain.nvidia.com"
_POD = Kind("Pod", "/api/v1", "pods")


def controller_goes(
    catalog: Catalog, install: Install, listed: Callable[[Item], bool], namespaces: Collection[str]
) -> bool:
    """Whether the controller is the operator's, or of a release that is `listed` or lies in one of `namespaces`."""
    kind = catalog.preferred("DeviceClass", "resource.k8s.io", "deviceclasses") if DOMAIN_CRD in install.crds else None
    mark = catalog.get(kind, DEVICE_CLASS) if kind else None
    if mark is None:
        return False
    return install.owns(mark) or listed(mark) or _helm.release_key(mark).partition("/")[0] in namespaces


def find(catalog: Catalog, install: Install) -> list[Item]:
    return catalog.find(kind_of(install.crds[DOMAIN_CRD]))


def stranded_pods(catalog: Catalog, install: Install) -> list[Item]:
    """The unscheduled pods that claim a ComputeDomain which is gone, and that a controller would replace.

    A claim names its domain by UID, so such a pod could never start in a new one. Its successor gets its claim from
    the new domain. Deleting only the claim does not work: Kubernetes 1.34 made the pod no other.
    """
    kind = catalog.preferred("ResourceClaim", "resource.k8s.io", "resourceclaims")
    domains = {domain.uid for domain in find(catalog, install)}
    claims = [claim for claim in (catalog.find(kind, whole=True) if kind else []) if _domains_of(claim) - domains]
    owners = {owner["uid"] for claim in claims for owner in claim.owners}
    namespaces = sorted({claim.namespace for claim in claims})
    waiting = (pod for name in namespaces for pod in catalog.find(_POD, name, fieldSelector="spec.nodeName="))
    return [pod for pod in waiting if pod.uid in owners and any(owner.get("controller") for owner in pod.owners)]


def _domains_of(claim: Item) -> set[str]:
    configs = (each.get("opaque", {}) for each in claim.object["spec"].get("devices", {}).get("config", []))
    return {each["parameters"].get("domainID") for each in configs if each.get("driver") == _DRIVER} - {None}


def is_part(item: Item) -> bool:
    """Whether this is a ComputeDomain, or something that the DRA driver made for one."""
    return item.kind.resource in DRA_CRDS or COMPUTE_DOMAIN in item.labels
