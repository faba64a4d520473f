# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Removing the operator, under a lock, once no node depends on it."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from ...module_utils._errors import FleetError
from .._text import count, some
from .._wait import Say, wait_until
from ..cluster import _ledger, _nodes, _pods
from ..cluster._client import Client, concurrently
from ..cluster._objects import Json, name_of, pods_in
from . import _decision, _helm, _install, _node_marks
from ._catalog import CRD, NAMESPACE, Catalog, Item, entry, kind_of
from ._decision import Decision, Options
from ._helm import Release
from ._install import Install

# How long a finalizer's own controller is given before the finalizer may be stripped.
_FINALIZER_GRACE = 10
_MEMORY = "cleanup"


def look(client: Client, secrets_optional: bool = False) -> tuple[Catalog, Install]:
    catalog = Catalog(client)
    return catalog, _install.survey(catalog, _ledger.read(client)["rolls"].get(_MEMORY), secrets_optional)


def remember(client: Client, memory: Json) -> None:
    _ledger.change(client, lambda ledger: ledger["rolls"].update({_MEMORY: memory}))


def preview(
    client: Client,
    catalog: Catalog,
    install: Install,
    nodes: list[Json],
    options: Options,
    cleaned: Collection[str] = (),
) -> Json:
    """What `remove` would return, once the nodes in `cleaned` are parked."""
    decision = _decision.decide(catalog, install, nodes, options)
    remaining = [name for name in _dependants(client, install, nodes) if name not in cleaned]
    if remaining:
        return _stays(install, remaining)
    _decision.prove(catalog, decision, nodes, options)
    return _result(install, decision)


def remove(client: Client, options: Options, say: Say) -> Json:
    with _lock(client, options.timeout * 4, say):
        catalog, install = look(client)
        nodes = _nodes.list_all(client)
        remaining = _dependants(client, install, nodes)
        if remaining:
            return _stays(install, remaining)
        decision = _decision.decide(catalog, install, nodes, options)
        if decision.removed:
            _decision.prove(catalog, decision, nodes, options)
            remember(client, install.memory())
            _Removal(catalog, install, options, say).run(decision)
        _ledger.change(client, lambda ledger: ledger["rolls"].pop(_MEMORY, None))
        return _result(install, decision)


def _result(install: Install, decision: Decision) -> Json:
    return {**install.describe(), "operator_removed": True, "removed": decision.removed, "kept": decision.kept}


def _stays(install: Install, remaining: list[str]) -> Json:
    reason = f"{count(len(remaining), 'GPU node')} not cleaned yet: {some(remaining)}"
    kept = [entry("Operator", "gpu-operator", reason)]
    return {**install.describe(), "operator_removed": False, "removed": [], "kept": kept, "reason": reason}


def _dependants(client: Client, install: Install, nodes: list[Json]) -> list[str]:
    pods = [pod for namespace in install.namespaces for pod in client.listing(pods_in(namespace), _pods.parse)[0]]
    hosting = {pod.node for pod in pods if pod.operand and not pod.finished}
    return [
        name_of(node)
        for node in nodes
        if name_of(node) in hosting or _node_marks.still_needs_operator(node, bool(install.policies))
    ]


@contextmanager
def _lock(client: Client, timeout: float, say: Say) -> Iterator[None]:
    """A killed run's lock ends with its heartbeat."""

    def take(ledger: Json) -> None:
        if not _ledger.is_live(ledger["locks"].get("operator"), client.now()):
            ledger["locks"]["operator"] = _ledger.mine(client)

    def pending() -> str | None:
        _ledger.change(client, take)
        return None if _ledger.is_mine(_ledger.read(client)["locks"].get("operator")) else "another run's removal"

    def drop(ledger: Json) -> None:
        if _ledger.is_mine(ledger["locks"].get("operator")):
            del ledger["locks"]["operator"]

    wait_until(pending, timeout, say=say, next_step="let that run end, then run this again.")
    try:
        with _ledger.heartbeat(client, "locks", "operator"):
            yield
    finally:
        _ledger.change(client, drop)


class _Removal:
    def __init__(self, catalog: Catalog, install: Install, options: Options, say: Say) -> None:
        self._catalog, self._client, self._install, self._options, self._say = (
            catalog,
            catalog.client,
            install,
            options,
            say,
        )

    def run(self, decision: Decision) -> None:
        # Custom resources go while their controllers are there to finalize them.
        self._delete(decision.custom_resources)
        for release in decision.listed_releases:
            self._uninstall(release, self._options.helm_hooks)
        self._delete(decision.policies)
        for item in decision.olm:
            self._delete([item])
        crds_stay = any(kept["kind"] == CRD.name for kept in decision.kept)
        for release in decision.releases:
            deletes_crds = any(hook.endswith("cleanup-crd") for hook in release.hooks)
            self._uninstall(release, self._options.helm_hooks and not (deletes_crds and crds_stay))
        self._delete(decision.objects)
        self._wait_for_controllers(decision)
        self._delete(decision.crds)
        self._delete(decision.namespaces)
        self._check_nothing_returned()
        self._say("removing the operator's labels from nodes")
        marked = [name_of(n) for n in _nodes.list_all(self._client) if _node_marks.removal_patch(n, decision.with_nfd)]
        concurrently(lambda name: self._unmark(name, decision.with_nfd), marked)

    def _unmark(self, name: str, with_nfd: bool) -> None:
        self._client.update(_nodes.path(name), lambda node: _node_marks.removal_patch(_nodes.slim(node), with_nfd))

    def _uninstall(self, release: Release, hooks: bool) -> None:
        self._say(f"helm uninstall {release.key}" + ("" if hooks else " without hooks"))
        try:
            _helm.uninstall(self._client, self._options.helm, release, self._options.timeout, hooks)
        except FleetError as error:
            pods = self._client.listing(pods_in(release.namespace), _pods.parse)[0]
            stalled = [pod for pod in pods if pod.owner_name in release.hooks and pod.phase != "Succeeded"]
            if not stalled:
                raise
            raise FleetError(
                f"{error.cause} Its hook cannot run: {some(f'{p.key} ({p.trouble or p.phase})' for p in stalled)}.",
                "mend that and run this again, or add -e gpufleet_helm_hooks=false to remove what it would without it.",
            ) from None

    def _delete(self, items: list[Item]) -> None:
        if not items:
            return
        self._say(f"removing {some(map(str, items), 3)}")
        concurrently(lambda item: self._client.delete(item.path, item.uid), items)
        left, strip_from = items, time.monotonic() + _FINALIZER_GRACE

        def pending() -> str | None:
            nonlocal left
            found = concurrently(lambda item: self._catalog.get(item.kind, item.name, item.namespace), left)
            left = [now for now, item in zip(found, left) if now and now.uid == item.uid]
            if not left:
                return None
            if time.monotonic() < strip_from and self._options.timeout > _FINALIZER_GRACE:
                return f"{some(map(str, left), 5)} to go"
            held = [inner for item in left for inner in self._holding_up(item)]
            for item in held if self._options.strip_finalizers else []:
                if item.object["metadata"].get("finalizers"):
                    self._say(f"stripping the finalizers of {item}")
                    self._client.patch(item.path, {"metadata": {"finalizers": None}})
            why = f", held up by {some(map(_with_finalizers, held), 5)}" if held else ""
            return f"{some(map(str, left), 5)} to go{why}"

        next_step = (
            "let each finalizer's controller finish, or add -e gpufleet_strip_finalizers=true if it is gone for good."
        )
        wait_until(pending, self._options.timeout, say=self._say, next_step=next_step, interval=0.3)

    def _holding_up(self, item: Item) -> list[Item]:
        """A CRD's and a namespace's own finalizers only wait for what is inside, and are never stripped."""
        if item.kind is CRD:
            inside = self._catalog.find(kind_of(item))
        else:
            inside = self._catalog.contents(item.name) if item.kind is NAMESPACE else [item]
        return [inner for inner in inside if inner.object["metadata"].get("finalizers") or inner.kind.name == "Pod"]

    def _wait_for_controllers(self, decision: Decision) -> None:
        """While the operator or its NFD still runs, labels come back."""

        def pending() -> str | None:
            pods = (
                pod for name in self._install.namespaces for pod in self._client.listing(pods_in(name), _pods.parse)[0]
            )
            left = [pod.key for pod in pods if not pod.finished and _is_leaving(pod, decision.with_nfd)]
            return f"pods to end: {some(left)}" if left else None

        next_step = "check the container runtime on their nodes, then run this again."
        wait_until(pending, self._options.timeout, say=self._say, next_step=next_step, interval=0.3)

    def _check_nothing_returned(self) -> None:
        again = _install.survey(Catalog(self._client))
        back = [
            *map(str, [*again.olm, *again.deployments, *again.policies]),
            *(release.key for release in again.releases),
        ]
        if back:
            raise FleetError(
                f"Something put the operator back: {some(back)}.", "stop what installs it, then run this again."
            )


def _is_leaving(pod: _pods.Pod, with_nfd: bool) -> bool:
    if pod.labels.get("app.kubernetes.io/name") == "node-feature-discovery":
        return with_nfd
    return pod.operators_own


def _with_finalizers(item: Item) -> str:
    finalizers = item.object["metadata"].get("finalizers")
    return f"{item} (finalizer {some(finalizers)})" if finalizers else str(item)
