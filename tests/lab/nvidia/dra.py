"""The DRA stack: the operator's controller for a GPUCluster, the kubelet plugin, and pods that hold claims."""

from __future__ import annotations

from ..cluster import labels_of, owner
from ..manifests import define, thing
from ..pods import RUNNING, SUCCEEDED, Program, State
from . import objects
from .objects import DEPLOY, Maker, operand_objects
from .operands import Operand
from .operator import has_gpu

DRIVER = "gpu.nvidia.com"
FINALIZER = "gpucluster.nvidia.com/dra-resourceclaim"
PLUGIN = "nvidia-dra-driver-kubelet-plugin"
VALIDATOR = "nvidia-dra-validator"
# A real kubelet waits 30 s before it withdraws the devices of a plugin that has gone.
WIPE_AFTER = 6
_COMPONENTS = ("driver", "dra-driver", "dra-validator", "dcgm-dra", "dcgm-exporter-dra")
_CLASSES = (DRIVER, "mig.nvidia.com", "compute-domain-daemon.nvidia.com")


def claim_template(**more) -> dict:
    return {"spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": DRIVER, **more}}]}}}


class GpuClusters:
    def __init__(self, lab):
        self._cluster, self._operator, self._api = lab.cluster, lab.operator, lab.api
        define(lab, "GPUCluster", "ComputeDomain", "resource.nvidia.com/v1beta1:ComputeDomainClique")
        for kind in ("Node", "GPUCluster", "DaemonSet", "Deployment"):
            lab.cluster.watch(kind, lambda *_: self._cluster.soon(self.sync, 0.02))

    def sync(self):
        namespace = self._operator.namespace
        for resource in self._cluster.all("GPUCluster") if namespace else ():
            metadata = resource["metadata"]
            if "deletionTimestamp" in metadata:
                if not self._api.delete("DaemonSet", VALIDATOR, namespace, propagationPolicy="Foreground"):
                    self._api.patch("GPUCluster", metadata["name"], {"metadata": {"finalizers": None}})
                continue
            if "status" not in resource:
                admin = {"resource.kubernetes.io/admin-access": "true"}
                self._api.patch("Namespace", namespace, {"metadata": {"labels": admin}})
                changes = {"metadata": {"finalizers": [FINALIZER]}, "status": {"namespace": namespace}}
                self._api.patch("GPUCluster", metadata["name"], changes)
            for node in [node for node in self._cluster.all("Node") if has_gpu(labels_of(node))]:
                missing = {DEPLOY + name: "true" for name in _COMPONENTS if not labels_of(node).get(DEPLOY + name)}
                self._cluster.relabel(node, {"nvidia.com/gpu.present": "true", **missing})
            self._operator.ensure(_desired(Maker("GPUCluster", resource, namespace)))


def _desired(make: Maker) -> list[dict]:
    selector = {"selectors": [{"cel": {"expression": f"device.driver == '{DRIVER}'"}}]}
    made = [make("DeviceClass", name, spec=selector) for name in _CLASSES]
    made.append(make("ResourceClaimTemplate", VALIDATOR, spec=claim_template(adminAccess=True)))
    for label, name in (("dra-driver", PLUGIN), ("dra-validator", VALIDATOR)):
        made += operand_objects(make, objects.Operand("", label, name, name, name, init=(), needs_runtime=False), {})
    claims = [{"name": "gpu", "resourceClaimTemplateName": VALIDATOR}]
    made[-1]["spec"]["template"]["spec"]["resourceClaims"] = claims
    return made


class KubeletPlugin(Operand):
    def wait(self):
        return self.validate_driver()

    def start(self):
        node = self.node
        spec = {
            "driver": DRIVER,
            "nodeName": node.name,
            "pool": {"name": node.name, "generation": 1, "resourceSliceCount": 1},
            "devices": [{"name": f"gpu-{index}"} for index, _ in enumerate(self.visible_gpus())],
        }
        owners = {"ownerReferences": [owner("Node", "v1", node.cluster.get("Node", node.name))]}
        node.api.create(thing("ResourceSlice", node.name, metadata=owners, spec=spec), exist_ok=True)
        self.hold()

    def stop(self):
        self.node.cluster.soon(self._wipe, WIPE_AFTER)
        return True

    def _wipe(self):
        if not self.node.running(KubeletPlugin):
            self.node.log.add("devices_withdrawn", self.node.name)
            self.node.api.delete("ResourceSlice", self.node.name)


class ClaimHolder(Program):
    """The kubelet needs the plugin to prepare a claim, and again to finish ending its pod."""

    prepared = False

    def step(self):
        self.prepared = self.prepared or bool(self.node.running(KubeletPlugin))
        return super().step() if self.prepared else State("Pending", reason="ContainerCreating")

    def stop(self):
        return super().stop() and (not self.prepared or bool(self.node.running(KubeletPlugin)))


class CleanupGpuCluster(Program):
    def step(self):
        if self.node.api.delete("GPUCluster", "gpu-cluster"):
            self.node.cluster.soon(self.node.sync, 0.3)
            return RUNNING
        return SUCCEEDED
