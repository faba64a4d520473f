"""The operator's controller for NVIDIADriver objects: a driver DaemonSet each, on the nodes that it owns."""

from __future__ import annotations

from dataclasses import replace

from ..cluster import labels_of
from .objects import OPERANDS, Maker, operand_objects
from .operator import has_gpu

OWNER = "nvidia.com/gpu-operator.driver.owner"


class Drivers:
    def __init__(self, lab):
        self._cluster, self._operator = lab.cluster, lab.operator
        for kind in ("Node", "NVIDIADriver", "Deployment"):
            lab.cluster.watch(kind, lambda *_: self._cluster.soon(self.sync, 0.02))

    def sync(self):
        namespace = self._operator.namespace
        drivers = sorted(self._cluster.all("NVIDIADriver"), key=lambda each: each["spec"].get("default", False))
        if not namespace:
            return
        for node in self._cluster.all("Node"):
            labels = labels_of(node)
            owners = [each for each in drivers if each["spec"].get("nodeSelector", {}).items() <= labels.items()]
            if has_gpu(labels) and owners:
                self._cluster.relabel(node, {OWNER: owners[0]["metadata"]["name"]})
        for driver in drivers:
            name = f"nvidia-gpu-driver-ubuntu24.04-{driver['metadata']['uid'][:8]}"
            operand = replace(OPERANDS[0], daemon_set=name, account=name, config_maps=())
            objects = operand_objects(Maker("NVIDIADriver", driver, namespace), operand, {})
            objects[-1]["spec"]["template"]["spec"]["nodeSelector"][OWNER] = driver["metadata"]["name"]
            self._operator.ensure(objects)
