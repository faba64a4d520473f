# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Deleting objects and waiting until they are gone, or naming what holds them up."""

from __future__ import annotations

import time
from collections import Counter

from ...module_utils._errors import Expired
from ..controller._text import some
from ..controller._wait import Say, wait_until
from ..kube._client import concurrently
from ..kube._objects import Json, is_terminating
from ._catalog import CRD, NAMESPACE, Catalog, Item, Kind, kind_of
from ._outcome import Entry

# How long a finalizer's own controller is given before the finalizer may be stripped.
_FINALIZER_GRACE = 10
_SERVICE = Kind("Service", "/api/v1", "services")
_WEBHOOKS = [
    Kind(
        f"{stage}WebhookConfiguration", "/apis/admissionregistration.k8s.io/v1", f"{stage.lower()}webhookconfigurations"
    )
    for stage in ("Mutating", "Validating")
]


def delete(catalog: Catalog, items: list[Item], timeout: float, strip_finalizers: bool, say: Say) -> None:
    if not items:
        return
    say(f"removing {_tally(items)}")
    concurrently(lambda item: catalog.client.delete(item.path, item.uid), items)
    left, held = items, list[Item]()
    overdue_from = time.monotonic() + min(_FINALIZER_GRACE, timeout / 3)

    def pending() -> str | None:
        nonlocal left, held
        found = concurrently(lambda item: catalog.get(item.kind, item.name, item.namespace), left)
        left = [now for now, item in zip(found, left) if now and now.uid == item.uid]
        if left and time.monotonic() >= overdue_from:
            held = [inner for item in left for inner in _holding_up(catalog, item)]
            for item in [item for item in held if item.strippable and strip_finalizers]:
                say(f"stripping {item.with_finalizers()}")
                _strip(catalog, item)
        why = f", held up by {some((item.with_finalizers() for item in held), 5)}" if held else ""
        return f"{_tally(left)} to go{why}" if left else None

    try:
        wait_until(pending, timeout, say=say, interval=0.3)
    except Expired as error:
        suspects = [f"{entry.kind} {entry.name}: {entry.reason}." for entry in dead_webhooks(catalog)]
        suspects += [f"{prefix} does not answer, and a namespace waits for that." for prefix in catalog.unreadable]
        next_step = "check what holds it up, then run this again."
        if any(item.strippable for item in held):
            next_step = (
                "let each finalizer's controller finish, or add -e gpufleet_strip_finalizers=true if it is gone."
            )
        raise Expired(" ".join([error.cause, *suspects[:3]]), next_step) from None


def dead_webhooks(catalog: Catalog) -> list[Entry]:
    """Webhooks whose Service is gone. They are not the operator's, but they can refuse a deletion or a reinstall."""
    found = []
    for item in [item for kind in _WEBHOOKS for item in catalog.find(kind, whole=True)]:
        services = filter(None, (hook["clientConfig"].get("service") for hook in item.object.get("webhooks") or []))
        keys = sorted({(service["namespace"], service["name"]) for service in services})
        gone = [f"{namespace}/{name}" for namespace, name in keys if not catalog.get(_SERVICE, name, namespace)]
        if gone:
            found.append(item.entry(f"it calls the Service {some(gone)}, which does not exist"))
    return found


def _holding_up(catalog: Catalog, item: Item) -> list[Item]:
    """A CRD's and a namespace's own finalizers only wait for what is inside, and are never stripped."""
    if item.kind is CRD:
        inside = catalog.find(kind_of(item))
    else:
        inside = catalog.contents(item.name) if item.kind is NAMESPACE else [item]
    return [inner for inner in inside if inner.finalizers or inner.kind.name == "Pod"]


def _strip(catalog: Catalog, item: Item) -> None:
    def patch(current: Json) -> Json | None:
        rest = [name for name in Item(item.kind, current).finalizers if name not in item.strippable]
        return {"metadata": {"finalizers": rest}} if is_terminating(current) else None

    catalog.client.update(item.path, patch)


def _tally(items: list[Item]) -> str:
    if len(items) == 1:
        return str(items[0])
    kinds = Counter(item.kind.name for item in items)
    if len(kinds) == 1:
        return f"{len(items)} {items[0].kind.name} objects"
    most = ", ".join(f"{number} {kind}" for kind, number in kinds.most_common(3))
    return f"{len(items)} objects ({most}{', ...' if len(kinds) > 3 else ''})"
