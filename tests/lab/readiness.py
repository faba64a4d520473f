"""The conditions that the lab waits for, judged from its watched objects so that waiting costs no request."""

from __future__ import annotations

from .cluster import labels_of
from .nvidia.operands import Validator
from .pods import finished, is_ready, role_of, summary
from .scenario import Workload


def nodes_usable(lab) -> bool:
    nodes = lab.cluster.all("Node")
    taints = [taint["key"] for node in nodes for taint in node["spec"].get("taints", [])]
    return len(nodes) == len(lab.nodes) and "node.kubernetes.io/not-ready" not in taints


def workload_started(lab, workload: Workload) -> bool:
    wanted = workload.replicas
    if workload.kind == "DaemonSet":
        daemon_set = lab.cluster.get("DaemonSet", workload.name, workload.namespace) or {}
        wanted = max(1, daemon_set.get("status", {}).get("desiredNumberScheduled", 0))
    pods = [pod for pod in lab.cluster.all("Pod") if labels_of(pod).get("app") == workload.name]
    pods = [pod for pod in pods if pod["metadata"]["namespace"] == workload.namespace]
    return sum(is_ready(pod) or finished(pod) for pod in pods) >= wanted


def not_green(lab, name) -> str:
    """What keeps a node from being green; empty when nothing does."""
    node = lab.nodes[name]
    seen = lab.cluster.get("Node", name)
    if not seen or not node.up or seen["status"]["nodeInfo"]["bootID"] != node.boot_id:
        return "it is down"
    labels = labels_of(seen)
    pods = [pod for pod in list(node.pods.values()) if role_of(pod) in ("operand", "driver")]
    if late := [pod for pod in pods if summary(pod) not in ("Running", "Completed")]:
        return ", ".join(f"{pod['metadata']['name']} is {summary(pod)}" for pod in late)
    if not node.running(Validator):
        return "no validator has passed"
    if not any(key.startswith("nvidia.com/") and value != "0" for key, value in seen["status"]["allocatable"].items()):
        return "no GPU is allocatable"
    if "nvidia.com/gpu.product" not in labels and not node.spec.gfd_labels_dropped:
        return "GFD's labels are missing"
    if labels.get("nvidia.com/mig.capable") == "true" and _mig_manager_expected(lab, labels):
        return "" if labels.get("nvidia.com/mig.config.state") == "success" else "mig-manager has not succeeded"
    return ""


def _mig_manager_expected(lab, labels) -> bool:
    enabled = any(policy["spec"]["migManager"]["enabled"] for policy in lab.cluster.all("ClusterPolicy"))
    return enabled and labels.get("nvidia.com/gpu.deploy.mig-manager") != "false"
