"""What tests of cleanup run, and what they look at afterwards."""

from __future__ import annotations

from .cluster import labels_of

DEPLOY = "nvidia.com/gpu.deploy."
_CLUSTER_KINDS = (
    "CustomResourceDefinition Namespace ClusterRole ClusterRoleBinding RuntimeClass DeviceClass "
    "SecurityContextConstraints"
)


def cleanup(lab, *args, **variables):
    """A confirmed run. Variables are named without their prefix."""
    return lab.play("cleanup.yml", *args, vars=prefixed(variables))


def prefixed(variables: dict) -> dict:
    return {f"gpufleet_{name}": value for name, value in {"confirm": "lab", **variables}.items()}


def traces(lab, words=("nvidia", "gpu-operator", "nfd", "node-feature")) -> set[str]:
    """Cluster-wide objects and node labels with any of these words in their names. The operator's namespace is one."""
    found = {f"{kind} {item['metadata']['name']}" for kind in _CLUSTER_KINDS.split() for item in lab.api.list(kind)}
    for node in lab.api.list("Node"):
        marks = [*labels_of(node), *node["metadata"].get("annotations", {})]
        found |= {f"{node['metadata']['name']} {key}" for key in marks}
        found |= {f"{node['metadata']['name']} nvidia record" for key in marks if key.startswith("gpufleet.ops/")}
    return {text for text in found if any(word in text for word in words)}


def nvidia_labels(lab, node) -> dict:
    return {key: value for key, value in lab.labels(node).items() if key.startswith("nvidia.com/")}


def reasons(result, verb: str) -> dict[str, str]:
    """The report's `removed` or `kept`, as {"Kind name": reason}."""
    return {f"{item['kind']} {item['name']}": item["reason"] for item in result.report["operator"][verb]}


def error_of(result) -> str:
    assert result.rc == 2, result.output
    return " ".join(f"{error['cause']} {error['next_step']}" for error in result.report["errors"])


def untouched(lab) -> bool:
    return not lab.log.find("cordon") and not lab.log.find("pod_deleting", role=("operator", "operand", "driver"))
