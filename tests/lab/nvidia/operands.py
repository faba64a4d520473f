"""The operands' behaviour on a node. Each gets as far as the host and the other operands allow."""

from __future__ import annotations

import time
from collections import Counter

from ..cluster import labels_of, owner
from ..host import mig
from ..pods import RUNNING, SUCCEEDED, Program, crashing, gpu_request, initializing, role_of
from .objects import DEPLOY, IMAGE
from .operator import UPGRADE_ENABLED

GPU = "nvidia.com/gpu"
# A driver.version whose container crash-loops on every node.
BAD_DRIVER = "999.99.99"
_PAUSED = "paused-for-driver-upgrade"
_MIG_EMPTY = (
    "error starting plugins: error getting plugins: unable to create plugins: error building device map: "
    "invalid MIG configuration: at least one device with migEnabled=true was not configured correctly"
)


class Operand(Program):
    """Waits for the validator's `toolkit-ready`, then starts once. What happens later does not stop it."""

    started = False

    def step(self):
        if not self.passed("boot", self.node.operands_from - time.monotonic()):
            return initializing()
        if not self.started:
            state = self.wait() or self.start() or RUNNING
            self.started = state == RUNNING
            return state
        return RUNNING

    def wait(self):
        if "toolkit" not in self.node.validated:
            return initializing()
        return None if self.node.driver_loaded() else crashing("failed to initialize NVML: Driver Not Loaded")

    def start(self):
        return None

    def visible_gpus(self):
        return [gpu for gpu in self.node.host.gpus() if not (gpu.lost or gpu.vfio or gpu.init_failed)]

    def validate_driver(self):
        if self.node.spec.host.driver == "operator" and not self.node.running(Driver):
            return initializing()
        error = self.node.host.validate_driver()
        return crashing(error, init=0) if error else None


class Driver(Operand):
    managed = False
    paused = ()

    def wait(self):
        """The init container, driver-manager."""
        node = self.node
        if self.managed:
            return None
        live = node.api.get("Node", node.name)
        if node.spec.host.driver == "host":
            node.cluster.relabel(live, {DEPLOY + "driver": "pre-installed"})
            return initializing()
        if node.driver_loaded():
            self._evict_gpu_pods()
            # It evicts only the pods that asked Kubernetes for a GPU.
            unseen = [each for each in node.running(Program) if each.holding and not gpu_request(each.pod)]
            if any(role_of(each.pod) == "gpu-workload" for each in unseen):
                return crashing("Could not unload NVIDIA driver kernel modules, driver is in use", init=0)
            if node.driver_image not in (None, self._image()) and (state := self._unload_other_version(live)):
                return state
        if self.paused:
            node.api.patch("Node", node.name, {"metadata": {"labels": dict.fromkeys(self.paused, "true")}})
        if live["spec"].get("unschedulable") and live["metadata"].get("annotations", {}).get(UPGRADE_ENABLED) != "true":
            node.log.add("driver_manager", node.name, action="uncordon")
            node.api.patch("Node", node.name, {"spec": {"unschedulable": None}})
        self.managed = True
        return None

    def start(self):
        image = self._image()
        if image.endswith(f":{BAD_DRIVER}"):
            return crashing("make: *** [Makefile:115: modules] Error 2\nStopping NVIDIA persistence daemon...")
        self.node.driver_image = image
        if image != IMAGE:  # Its tag is the ClusterPolicy's driver.version.
            self.node.host.set(driver_version=image.rpartition(":")[2])
        if not self.node.host.start_driver_container((self.namespace, self.name, self.uid)):
            return crashing("modprobe: ERROR: could not insert 'nvidia': No such device")
        return None

    def stop(self):
        if not self.started:
            return True
        # Its daemons take a moment to stop, in which operands that were deleted with it let go of the GPU.
        others = [each for each in self.node.programs.values() if each.holding and not each.ended]
        if any(role_of(each.pod) == "operand" for each in others) and not self.passed("daemons", 3):
            return False
        outcome = self.node.host.stop_driver_container()
        self.node.log.add("driver_stopped", self.node.name, outcome=outcome)
        self.unkillable = outcome == "wedged"
        return True

    def _image(self) -> str:
        return self.pod["spec"]["containers"][0]["image"]

    def _unload_other_version(self, live):
        """Pause the other operands, wait for their pods to end, and unload the modules."""
        node = self.node
        if not self.paused:
            running = [key for key, value in labels_of(live).items() if key.startswith(DEPLOY) and value == "true"]
            self.paused = [key for key in running if key != DEPLOY + "driver"]
            node.api.patch("Node", node.name, {"metadata": {"labels": dict.fromkeys(self.paused, _PAUSED)}})
        if any(isinstance(each, Operand) and each is not self and not each.ended for each in node.programs.values()):
            return initializing()
        if node.host.stop_driver_container() != "unloaded":
            return crashing("Could not unload NVIDIA driver kernel modules, driver is in use", init=0)
        return None

    def _evict_gpu_pods(self):
        for each in self.node.running(Program):
            if gpu_request(each.pod):
                self.node.log.add("driver_manager", self.node.name, action="evict", name=each.name)
                self.node.api.delete("Pod", each.name, each.namespace)


class Toolkit(Operand):
    def wait(self):
        return self.validate_driver()

    def start(self):
        self.node.host.install_toolkit()

    def stop(self):
        if self.started and not self.node.spec.toolkit_killed:
            self.node.host.remove_toolkit()
        return True


class Validator(Operand):
    cuda_pod = None

    def wait(self):
        node = self.node
        if state := self.validate_driver():
            return state
        if not (self.env("HOST_TOOLKIT") or node.running(Toolkit)):
            return initializing(1)
        if "toolkit" not in node.validated:
            node.validated.add("toolkit")
            node.cluster.soon(node.sync)
        self.cuda_pod = self.cuda_pod or self._start_cuda_pod()
        cuda = node.programs.get(self.cuda_pod)
        if not cuda or cuda.state != SUCCEEDED:
            if self.cuda_pod not in node.pods and self.passed(f"cuda-{self.cuda_pod}", 3):
                self.cuda_pod = None
                node.cluster.soon(node.sync, 1)
            return initializing(2)
        return None if any(node.resources.values()) else initializing(3)

    def stop(self):
        self.node.validated.clear()
        return True

    def _start_cuda_pod(self) -> str | None:
        policies = self.node.cluster.all("ClusterPolicy")
        if not policies:
            return None
        delete_cuda_pods(self.node)
        name = "nvidia-cuda-validator"
        metadata = {
            "generateName": f"{name}-",
            "namespace": self.namespace,
            "labels": {"app": name},
            "ownerReferences": [owner("ClusterPolicy", "nvidia.com/v1", policies[0])],
        }
        spec = {
            "nodeName": self.node.name,
            "restartPolicy": "OnFailure",
            "serviceAccountName": self.pod["spec"]["serviceAccountName"],
            "tolerations": self.pod["spec"]["tolerations"],
            "initContainers": [{"name": "cuda-validation", "image": IMAGE}],
            "containers": [{"name": name, "image": IMAGE}],
        }
        return self.node.api.create({"kind": "Pod", "metadata": metadata, "spec": spec})["metadata"]["uid"]


class CudaValidator(Program):
    def step(self):
        if self.node.host.usable_gpus():
            return SUCCEEDED
        return crashing("Failed to allocate device vector A (error code no CUDA-capable device is detected)!", init=0)


def delete_cuda_pods(node):
    for each in list(node.programs.values()):
        if isinstance(each, CudaValidator):
            node.api.delete("Pod", each.name, each.namespace)


class DevicePlugin(Operand):
    """It counts devices when it starts, so a GPU that is lost later is still advertised."""

    def wait(self):
        """One that was installed without the operator has no validator to wait for."""
        return None if self.env("STANDALONE") and self.node.driver_loaded() else super().wait()

    def start(self):
        gpus = self.visible_gpus()
        sliced = [gpu for gpu in gpus if gpu.mig == "enabled"]
        whole, slices = len(gpus) - len(sliced), sum(gpu.mig_instances for gpu in sliced)
        strategy = self.env("MIG_STRATEGY")
        if strategy == "single" and not all(gpu.mig_instances for gpu in sliced):
            return crashing(_MIG_EMPTY)
        if strategy == "single" and sliced and whole:
            return crashing("all devices on the node must be configured with the same migEnabled value")
        by_profile = Counter(f"nvidia.com/mig-{name}" for gpu in sliced for name in mig.instances(gpu))
        if strategy == "single" and len(by_profile) > 1:
            return crashing("more than one MIG device type present on node")
        if strategy == "mixed":
            self.node.advertise({GPU: whole, **by_profile})
        else:
            self.node.advertise({GPU: whole + slices if strategy == "single" else len(gpus)})
        self.hold()
        return None

    def stop(self):
        if self.started:
            self.node.advertise({})
        return True


class DcgmExporter(Operand):
    def start(self):
        self.hold()
