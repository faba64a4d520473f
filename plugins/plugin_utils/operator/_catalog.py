# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Objects of any kind, known by their metadata alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

from ..kube._client import ApiError, Client, concurrently
from ..kube._objects import Json, annotations_of, is_terminating, labels_of, name_of, namespace_of, owners_of
from ._outcome import Entry

# Views of other objects, or history: nothing is lost with them.
_DERIVED_GROUPS = ("metrics.k8s.io", "events.k8s.io", "packages.operators.coreos.com", "authorization.openshift.io")


@dataclass(frozen=True)
class Kind:
    name: str
    # Such as /apis/apps/v1.
    prefix: str
    plural: str

    @property
    def resource(self) -> str:
        """As kubectl writes it, which for a custom kind is its CRD's name."""
        return f"{self.plural}.{self.prefix.split('/')[2]}" if self.prefix.startswith("/apis/") else self.plural

    def collection(self, namespace: str = "") -> str:
        return f"{self.prefix}{'/namespaces/' + namespace if namespace else ''}/{self.plural}"


@dataclass(frozen=True)
class Item:
    kind: Kind
    object: Json

    @property
    def name(self) -> str:
        return name_of(self.object)

    @property
    def namespace(self) -> str:
        return namespace_of(self.object)

    @property
    def uid(self) -> str:
        return str(self.object["metadata"]["uid"])

    @property
    def path(self) -> str:
        return f"{self.kind.collection(self.namespace)}/{self.name}"

    @property
    def labels(self) -> dict[str, str]:
        return labels_of(self.object)

    @property
    def annotations(self) -> dict[str, str]:
        return annotations_of(self.object)

    @property
    def owners(self) -> list[Json]:
        return owners_of(self.object)

    @property
    def is_terminating(self) -> bool:
        return is_terminating(self.object)

    @property
    def finalizers(self) -> list[str]:
        return list(self.object["metadata"].get("finalizers") or [])

    @property
    def strippable(self) -> list[str]:
        """Kubernetes' own finalizers are not: their controller is never gone."""
        return [name for name in self.finalizers if not name.startswith("kubernetes.io/")]

    def with_finalizers(self) -> str:
        return f"{self} (finalizer {', '.join(self.finalizers)})" if self.finalizers else str(self)

    def entry(self, reason: str, routine: bool = False) -> Entry:
        return Entry(self.kind.name, self.name, reason, self.namespace or None, routine)

    def __str__(self) -> str:
        return f"{self.kind.name} {self.namespace}/{self.name}" if self.namespace else f"{self.kind.name} {self.name}"


CRD = Kind("CustomResourceDefinition", "/apis/apiextensions.k8s.io/v1", "customresourcedefinitions")
NAMESPACE = Kind("Namespace", "/api/v1", "namespaces")
SECRET = Kind("Secret", "/api/v1", "secrets")
CONFIG_MAP = Kind("ConfigMap", "/api/v1", "configmaps")
DEPLOYMENT = Kind("Deployment", "/apis/apps/v1", "deployments")
DAEMON_SET = Kind("DaemonSet", "/apis/apps/v1", "daemonsets")


def kind_of(crd: Item) -> Kind:
    spec = crd.object["spec"]
    served = [version for version in spec["versions"] if version.get("served")] or spec["versions"]
    version = next((version for version in served if version.get("storage")), served[0])
    return Kind(spec["names"]["kind"], f"/apis/{spec['group']}/{version['name']}", spec["names"]["plural"])


class Catalog:
    def __init__(self, client: Client) -> None:
        self.client = client
        # API groups that did not answer, so that what a namespace holds of them is unknown.
        self.unreadable: set[str] = set()
        self._resources = cache(self._discover)

    def find(self, kind: Kind, namespace: str = "", *, whole: bool = False, **query: str) -> list[Item]:
        items = self.client.items(kind.collection(namespace), metadata_only=not whole, **query)
        return [Item(kind, item) for item in items]

    def get(self, kind: Kind, name: str, namespace: str = "") -> Item | None:
        found = self.client.get(f"{kind.collection(namespace)}/{name}")
        return Item(kind, found) if found else None

    def preferred(self, name: str, group: str, plural: str) -> Kind | None:
        """The kind at the best version that serves it, or None when the cluster lacks it."""
        for prefix in self._groups.get(group, []):
            if any(resource["name"] == plural for resource in self._resources(prefix)):
                return Kind(name, prefix, plural)
        return None

    def served(self, api_version: str, name: str) -> Kind | None:
        """The kind that a manifest names, or None when the cluster does not know it."""
        prefix = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        resources = [each for each in self._resources(prefix) if each["kind"] == name and "/" not in each["name"]]
        return Kind(name, prefix, resources[0]["name"]) if resources else None

    def contents(self, namespace: str) -> list[Item]:
        lists = concurrently(lambda kind: self.find(kind, namespace), self.namespaced_kinds)
        return [item for found in lists for item in found]

    @cached_property
    def namespaced_kinds(self) -> list[Kind]:
        """From every version of each group: the preferred one may lack kinds, as OLM's lacks Subscription."""
        prefixes = ["/api/v1"]
        prefixes += [
            each for group, found in self._groups.items() if not group.endswith(_DERIVED_GROUPS) for each in found
        ]
        kinds: dict[str, Kind] = {}
        for prefix, resources in zip(prefixes, concurrently(self._resources, prefixes)):
            for resource in resources:
                kind = Kind(resource["kind"], prefix, resource["name"])
                if resource["namespaced"] and {"list", "delete"} <= set(resource["verbs"]) and kind.name != "Event":
                    kinds.setdefault(kind.resource, kind)
        return list(kinds.values())

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        """Each group's prefixes, best first."""
        groups = self.client.request("GET", "/apis")["groups"]
        return {group["name"]: ["/apis/" + each["groupVersion"] for each in group["versions"]] for group in groups}

    def _discover(self, prefix: str) -> list[Json]:
        for _attempt in range(5):  # Not the client's long patience: an aggregated API may be down for good.
            try:
                return list(self.client.request_once("GET", prefix).get("resources") or [])
            except ApiError as error:
                if error.status == 404:
                    return []
        self.unreadable.add(prefix)
        return []
