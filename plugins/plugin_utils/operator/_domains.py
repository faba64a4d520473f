# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""ComputeDomains, which must go before the controller that alone lifts their finalizers."""

from __future__ import annotations

from collections.abc import Callable, Collection

from ..node._pods import COMPUTE_DOMAIN
from . import _helm
from ._catalog import Catalog, Item, kind_of
from ._install import DOMAIN_CRD, DRA_CRDS, Install

# Whatever installs the controller installs this too.
DEVICE_CLASS = "compute-domain-daemon.nvidia.com"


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


def is_part(item: Item) -> bool:
    """Whether this is a ComputeDomain, or something that the DRA driver made for one."""
    return item.kind.resource in DRA_CRDS or COMPUTE_DOMAIN in item.labels
