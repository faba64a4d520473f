"""mig-manager. It acts when its pod starts and when the label's value changes, and never tries again by itself."""

from __future__ import annotations

from ..cluster import labels_of
from ..pods import RUNNING
from .gfd import Gfd
from .objects import DEPLOY
from .operands import DcgmExporter, DevicePlugin, Operand, Validator, delete_cuda_pods

CONFIG = "nvidia.com/mig.config"
STATE = "nvidia.com/mig.config.state"
# Instances per GPU; None turns MIG off.
LAYOUTS = {"all-disabled": None, "all-enabled": 0, "all-1g.5gb": 7}
_CLIENTS = [DEPLOY + name for name in ("device-plugin", "gpu-feature-discovery", "dcgm", "dcgm-exporter")]


class MigManager(Operand):
    handled = None
    applying = None
    outcome = None

    def step(self):
        state = super().step()
        node = self.node.cluster.get("Node", self.node.name)
        if state == RUNNING and node:
            wanted = labels_of(node).get(CONFIG)
            if not self.applying and wanted and wanted != self.handled:
                self._begin(node, wanted)
            elif self.applying and not self.node.spec.mig_manager_stuck:
                self._finish(node)
        return state

    def _begin(self, node, config):
        if config not in LAYOUTS:
            self.node.cluster.relabel(node, {STATE: "failed"})
        elif self._applied(LAYOUTS[config]):
            self.node.cluster.relabel(node, {STATE: "success"})
        else:
            self.node.cluster.relabel(node, {STATE: "pending", **_clients(node, "paused-for-mig-change")})
            self.applying = config
            delete_cuda_pods(self.node)
        self.handled = config

    def _finish(self, node):
        programs = list(self.node.programs.values())
        if not self.outcome:
            if any(isinstance(each, (DevicePlugin, Gfd, DcgmExporter)) and not each.ended for each in programs):
                return
            self.outcome = "success" if self._apply(LAYOUTS[self.applying]) else "failed"
        self.node.cluster.relabel(node, {STATE: self.outcome, **_clients(node, "true")})
        for each in programs:
            if isinstance(each, Validator) and self.outcome == "success":
                self.node.api.delete("Pod", each.name, each.namespace)
        self.applying = self.outcome = None

    def _capable(self):
        return {str(index): gpu for index, gpu in enumerate(self.node.host.gpus()) if gpu.mig}

    def _applied(self, instances) -> bool:
        """It reads only the current mode, never the pending one."""
        wanted = ("disabled", 0) if instances is None else ("enabled", instances)
        return all((gpu.mig, gpu.mig_instances) == wanted for gpu in self._capable().values())

    def _apply(self, instances) -> bool:
        smi = self.node.host.smi
        mode = "disabled" if instances is None else "enabled"
        smi("mig", "-dci")
        smi("mig", "-dgi")
        for index in self._capable():
            smi("-i", index, "-mig", "0" if instances is None else "1")
        if any(gpu.mig != mode for gpu in self._capable().values()) and smi("-r")[0] != 0:
            return False
        if instances:
            smi("mig", "-cgi", ",".join(["1g.5gb"] * instances), "-C")
        return self._applied(instances)


def _clients(node, value) -> dict:
    return {label: value for label in _CLIENTS if labels_of(node).get(label, "false") != "false"}
