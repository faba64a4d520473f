# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A node's own paths and versions, which go into the advice of the catalogue of known failures."""

from __future__ import annotations

import re

from ..gpu._probe import Probe
from ..kube._objects import Json, labels_of, name_of
from ..node import _nodes
from ..node._pods import Pod

# What the manual prints for each name, and the advice too where the node does not tell.
MEANINGS = {
    "node": "NODE",
    "namespace": "NAMESPACE",
    "pod": "POD",
    "container": "CONTAINER",
    "image": "the image",
    "kernel": "KERNEL_VERSION",
    "os": "the node's OS",
    "driver": "DRIVER_VERSION",
    "driver_root": "/ for a host driver, or /run/nvidia/driver for the operator's",
    "layout": "LAYOUT",
    "runtime_config": "the container runtime's config",
    "runtime_env": "CONTAINERD_CONFIG and CONTAINERD_SOCKET to the node's own paths",
}
_DRIVER_ROOTS = {"operator": "/run/nvidia/driver", "gke": "/home/kubernetes/bin/nvidia", "host": "/"}
_RANCHER_SOCKET = "/run/k3s/containerd/containerd.sock"
# By runtime: the config for the toolkit to edit, and the socket.
_RUNTIMES = {
    "rke2": ("/var/lib/rancher/rke2/agent/etc/containerd/config.toml", _RANCHER_SOCKET),
    "k3s": ("/var/lib/rancher/k3s/agent/etc/containerd/config.toml", _RANCHER_SOCKET),
    "k0s": ("/etc/k0s/containerd.d/nvidia.toml", "/run/k0s/containerd.sock"),
    "microk8s": (
        "/var/snap/microk8s/current/args/containerd-template.toml",
        "/var/snap/microk8s/common/run/containerd.sock",
    ),
    "containerd": ("/etc/containerd/config.toml", "/run/containerd/containerd.sock"),
    "crio": ("/etc/crio/crio.conf", "/var/run/crio/crio.sock"),
    "docker": ("/etc/docker/daemon.json", "/var/run/docker.sock"),
}


def of(node: Json, pod: Pod, probe: Probe | None) -> dict[str, str]:
    info, probe = node.get("status", {}).get("nodeInfo", {}), probe or Probe()
    image = (pod.stall and pod.stall.image) or pod.image
    # A driver pod that fails is about the version that it brings, and not the one that is still loaded.
    brought = re.search(r":(\d{3}[\d.]*)", pod.image) if pod.operand == "driver" else None
    facts = {
        "node": name_of(node),
        "namespace": pod.namespace,
        "pod": pod.name,
        "container": container_of(pod),
        "image": image,
        "kernel": probe.kernel_version or info.get("kernelVersion"),
        "os": info.get("osImage"),
        "driver": brought[1] if brought else probe.driver_version,
        "driver_root": "/usr/local" if "Talos" in info.get("osImage", "") else _DRIVER_ROOTS.get(probe.driver.owner),
        "layout": labels_of(node).get(_nodes.MIG_CONFIG),
        **_runtime(node, info, probe),
    }
    return {name: facts.get(name) or meaning for name, meaning in MEANINGS.items()}


def container_of(pod: Pod) -> str:
    """The container that keeps the pod from being Ready, or else the one that does its work."""
    main = (name for name in pod.containers if "sidecar" not in name and name != "config-manager")
    return pod.stall.container if pod.stall else next(main, "")


def _runtime(node: Json, info: Json, probe: Probe) -> dict[str, str]:
    """The usual paths of the node's distribution, unless the running containerd was given others."""
    name = info.get("containerRuntimeVersion", "").partition(":")[0].replace("-", "")
    if name in ("containerd", ""):
        flavor = re.search(r"\+(rke2|k3s|k0s)", info.get("kubeletVersion", ""))
        name = flavor[1] if flavor else "microk8s" if "microk8s.io/cluster" in labels_of(node) else name
    if name not in _RUNTIMES:
        return {}
    config, socket = _RUNTIMES[name]
    if name in ("containerd", "rke2", "k3s"):
        config = probe.containerd.get("config", config)
        socket = probe.containerd.get("socket", socket)
    prefix = name.upper() if name in ("crio", "docker") else "CONTAINERD"
    return {"runtime_config": config, "runtime_env": f"{prefix}_CONFIG={config} and {prefix}_SOCKET={socket}"}
