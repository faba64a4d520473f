"""A cluster that is only a list of objects, for tables of what a removal decides. It cannot be changed."""

from __future__ import annotations

import base64
import gzip
import json

from ansible_collections.gpufleet.ops.plugins.plugin_utils.kube._client import ApiError
from lab.api import CLUSTER_SCOPED, VERSIONS, plural_of
from lab.manifests import thing


class PlainCluster:
    """Answers a Client's reads. The groups in `silent` are listed, and then do not answer."""

    def __init__(self, objects: list[dict], silent=()):
        self._objects, self._silent = objects, silent
        self._kinds = {(item["apiVersion"], item["kind"]) for item in objects}
        for number, item in enumerate(objects):
            item["metadata"].setdefault("uid", f"uid-{number}")
            if item["kind"] == "CustomResourceDefinition":
                spec = item["spec"]
                self._kinds.add((f"{spec['group']}/{spec['versions'][0]['name']}", spec["names"]["kind"]))

    def request(self, method, path):
        assert (method, path) == ("GET", "/apis")
        versions = sorted({version for version, _kind in self._kinds if "/" in version} | set(self._silent))
        groups = {}
        for version in versions:
            groups.setdefault(version.split("/")[0], []).append({"groupVersion": version})
        return {"groups": [{"name": name, "versions": found} for name, found in groups.items()]}

    def request_once(self, method, path):
        if path.removeprefix("/apis/") in self._silent:
            raise ApiError("The service is unavailable.", status=503)
        kinds = [kind for version, kind in self._kinds if _prefix(version) == path]
        return {
            "resources": [
                {
                    "name": plural_of(kind),
                    "kind": kind,
                    "namespaced": kind not in CLUSTER_SCOPED,
                    "verbs": ["list", "delete"],
                }
                for kind in kinds
            ]
        }

    def get(self, path):
        collection, _slash, name = path.rpartition("/")
        return next(iter(self.items(collection, fieldSelector=f"metadata.name={name}")), None)

    def items(self, path, metadata_only=False, labelSelector="", fieldSelector=""):
        found = [
            item
            for item in self._objects
            if path in _collections(item)
            and _matches(labelSelector, item["metadata"]["labels"])
            and _matches(fieldSelector, {"metadata.name": item["metadata"]["name"]})
        ]
        return [{"metadata": item["metadata"]} for item in found] if metadata_only else found

    def listing(self, path, keep, **query):
        return [keep(item) for item in self.items(path, **query)], ""


def crd(given: str) -> dict:
    version, _, kind = given.rpartition(":")
    group, version = (version or VERSIONS[kind]).split("/")
    spec = {"group": group, "names": {"kind": kind, "plural": plural_of(kind)}, "versions": [{"name": version}]}
    return thing("CustomResourceDefinition", f"{plural_of(kind)}.{group}", spec=spec)


def record(name, namespace, chart, status="deployed", hooks=(), kinds=(), home=None, kind="Secret", **more) -> dict:
    """Helm's record of a release. `home` is the record's namespace, where that is another."""
    release = {
        "name": name,
        "namespace": namespace,
        "chart": {"metadata": {"name": chart, "version": "v1.2.3"}},
        "hooks": [{"name": hook, "events": ["post-delete"]} for hook in hooks],
        "manifest": "".join(f"---\napiVersion: {VERSIONS[each]}\nkind: {each}\n" for each in kinds),
        **more,
    }
    packed = base64.b64encode(gzip.compress(json.dumps(release).encode()))
    data = {"release": (base64.b64encode(packed) if kind == "Secret" else packed).decode()}
    labels = {"owner": "helm", "name": name, "status": status, "version": "1"}
    return thing(kind, f"sh.helm.release.v1.{name}.v1", home or namespace, labels, data=data)


def of_release(name, namespace) -> dict:
    """The metadata by which Helm marks a release's objects."""
    return {"annotations": {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}}


def operator(release="gpus", nfd=True, marks=None) -> list[dict]:
    """The main objects of the chart in the namespace gpu, less the release's record. `marks` are more labels."""

    def part(kind, name, app, namespace="gpu", labels=None, **fields):
        labels = {
            "app.kubernetes.io/name": app,
            "app.kubernetes.io/instance": "gpus",
            **(labels or {}),
            **(marks or {}),
        }
        return thing(kind, name, namespace, labels, of_release(release, "gpu") if release else {}, **fields)

    objects = [
        thing("Namespace", "gpu"),
        thing("ServiceAccount", "default", "gpu"),
        crd("ClusterPolicy"),
        part("Deployment", "gpu-operator", "gpu-operator", labels={"app.kubernetes.io/component": "gpu-operator"}),
        part("ClusterRole", "gpu-operator", "gpu-operator", None),
        part("ClusterPolicy", "cluster-policy", "gpu-operator", None, spec={"driver": {"version": "580"}}),
    ]
    parts = [crd("NodeFeature"), crd("NodeFeatureRule"), part("DaemonSet", "worker", "node-feature-discovery")]
    return objects + parts * nfd


def _prefix(version):
    return f"/apis/{version}" if "/" in version else f"/api/{version}"


def _collections(item):
    prefix, plural = _prefix(item["apiVersion"]), plural_of(item["kind"])
    return f"{prefix}/{plural}", f"{prefix}/namespaces/{item['metadata'].get('namespace')}/{plural}"


def _matches(selector, values):
    def holds(term):
        if term.startswith("!"):
            return term[1:] not in values
        key, equals, value = term.partition("=")
        if not equals:
            return key in values
        return values.get(key[:-1]) != value if key.endswith("!") else values.get(key) == value

    return all(map(holds, filter(None, selector.split(","))))
