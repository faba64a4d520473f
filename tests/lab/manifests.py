"""Small builders for the objects that stand-ins and tests put in a lab."""

from __future__ import annotations

import json
from pathlib import Path

import yaml

from .api import CLUSTER_SCOPED, VERSIONS, plural_of
from .waiting import wait_until


def thing(kind: str, name: str, namespace=None, labels=None, metadata=None, **fields) -> dict:
    """`kind` may name its group, as in `example.com/v1:Widget`."""
    version, _, kind = kind.rpartition(":")
    metadata = {
        "name": name,
        "labels": labels or {},
        **({"namespace": namespace} if namespace else {}),
        **(metadata or {}),
    }
    return {"apiVersion": version or VERSIONS[kind], "kind": kind, "metadata": metadata, **fields}


def define(lab, *kinds: str):
    """Make a CRD that takes any fields for each kind, and wait until it is served."""
    for given in kinds:
        version, _, kind = given.rpartition(":")
        group, version = (version or VERSIONS[kind]).split("/")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": group,
            "scope": "Cluster" if kind in CLUSTER_SCOPED else "Namespaced",
            "names": {"kind": kind, "plural": plural_of(kind)},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        lab.api.create(thing("CustomResourceDefinition", f"{plural_of(kind)}.{group}", spec=spec))
    wait_for_crds(lab)


def wait_for_crds(lab):
    def established(crd):
        return any(
            each["type"] == "Established" and each["status"] == "True" for each in crd["status"].get("conditions") or []
        )

    wait_until(lambda: all(map(established, lab.api.list("CustomResourceDefinition"))), "CRDs to be served")


def render(lab, chart: Path, release: str, namespace: str, values: dict) -> list[dict]:
    """What `helm template` prints, CRDs first and without hooks."""
    file = lab.folder / "rendered-values.json"
    file.write_text(json.dumps(values))
    text = lab.helm("template", release, chart, "-n", namespace, "-f", file, "--include-crds", "--no-hooks").stdout
    return [item for item in yaml.safe_load_all(text) if item]


def apply(lab, objects):
    """Make those that are missing."""
    for item in objects:
        if item["kind"] == "CustomResourceDefinition":
            lab.api.create(item, exist_ok=True)
    wait_for_crds(lab)
    for item in objects:
        lab.api.create(item, exist_ok=True)


def install_chart(lab, release: str, namespace: str, *objects: dict, dependency: Path | None = None):
    """Install a release of a chart that holds just these objects, and perhaps another chart."""
    chart = lab.folder / "charts" / release
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text(json.dumps({"apiVersion": "v2", "name": release, "version": "1.0.0"}))
    (chart / "templates" / "all.yaml").write_text(yaml.safe_dump_all(objects))
    if dependency:
        (chart / "charts").mkdir()
        (chart / "charts" / dependency.name).symlink_to(dependency)
    lab.helm("install", release, chart, "-n", namespace, "--create-namespace", "--disable-openapi-validation")
