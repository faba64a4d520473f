# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Proving, before anything changes, that this identity may do all that a job will ask."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ...module_utils._errors import FleetError
from ..controller._text import some
from ._client import Client, concurrently
from ._objects import NAMESPACE


class Denied(FleetError):
    """The API server has said that this identity lacks a permission."""


class Need(NamedTuple):
    verb: str
    # As kubectl writes it: resource[.group][/subresource].
    resource: str
    namespace: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}" + (f" in {self.namespace}" if self.namespace else "")


def needs(verbs: str, resource: str, namespace: str = "") -> list[Need]:
    return [Need(verb, resource, namespace) for verb in verbs.split()]


TO_CHANGE = [
    *needs("get list watch patch", "nodes"),
    *needs("list watch delete", "pods"),
    *needs("create", "pods/eviction"),
    *needs("get list", "daemonsets.apps"),
    *needs("list watch", "poddisruptionbudgets.policy"),
    *needs("get create patch", "leases.coordination.k8s.io", NAMESPACE),
]


def prove(client: Client, wanted: Iterable[Need]) -> None:
    unique = list(dict.fromkeys(wanted))
    denied = [str(need) for need, allowed in zip(unique, concurrently(lambda n: may(client, n), unique)) if not allowed]
    if denied:
        raise Denied(
            f"Your identity on {client.access.name} may not: {some(denied, 12)}.",
            "grant that; examples/rbac.yml lists all that the jobs need.",
        )


def may(client: Client, need: Need) -> bool:
    name, _slash, subresource = need.resource.partition("/")
    resource, _dot, group = name.partition(".")
    attributes = {"verb": need.verb, "group": group, "resource": resource, "subresource": subresource}
    review = {"spec": {"resourceAttributes": {**attributes, "namespace": need.namespace}}}
    return bool(
        client.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)["status"]["allowed"]
    )
