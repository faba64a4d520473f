"""mig-manager. It acts when its pod starts and when the label's value changes, and never tries again by itself."""

from __future__ import annotations

import time

import yaml

from ..cluster import labels_of
from ..host import mig
from ..host.smi import IN_USE
from ..pods import RUNNING, initializing
from .gfd import Gfd
from .objects import DEPLOY
from .operands import DcgmExporter, DevicePlugin, Operand, Validator, delete_cuda_pods

CONFIG = "nvidia.com/mig.config"
STATE = "nvidia.com/mig.config.state"
UNKNOWN = "no such layout"
# It writes these labels even where they were absent. It writes `client` only where the node has it.
_CLIENTS = [DEPLOY + name for name in ("device-plugin", "gpu-feature-discovery", "dcgm", "dcgm-exporter", "nvsm")]
_OTHER_CLIENTS = DEPLOY + "client"
_SUBSYSTEM = 0x165810DE

_WAITING = ("info", f"Waiting for change to '{CONFIG}' label")
_APPLY_FAILED = "Error applying MIG configuration with hooks: "
_NO_ORDER = "error setting MIGConfig: error attempting multiple config orderings: all orderings failed"
_INSTANCE_IN_USE = (
    "Error clearing MigConfig: error walking gpu instances for '0': error walking compute instances for '0': "
    "error destroying Compute instance for profile '(0, 0)': ERROR_IN_USE"
)


class MigManager(Operand):
    handled = None
    applying = None
    outcome = None
    # The clients' labels as they were when it began. It writes these back, whatever has happened since.
    clients = None
    # Once it has applied a layout, only another change that succeeds brings the clients back.
    has_applied = False
    could_start_at = None

    def wait(self):
        """Its pod starts after the device plugin's. The first one on a node does not, which would only slow set-up."""
        if state := super().wait():
            return state
        self.could_start_at = self.could_start_at or time.monotonic()
        if self.node.had_mig_manager and time.monotonic() < self.could_start_at + self.node.spec.mig_manager_seconds:
            self.node.cluster.soon(self.node.sync, 0.5)
            return initializing()
        self.node.had_mig_manager = True
        return None

    def step(self):
        state = super().step()
        node = self.node.cluster.get("Node", self.node.name)
        if state == RUNNING and node and not self.node.spec.mig_manager_asleep:
            wanted = labels_of(node).get(CONFIG)
            if not self.applying and wanted and wanted != self.handled:
                self._begin(node, wanted)
            elif self.applying and not self.node.spec.mig_manager_stuck:
                self._finish(node)
        return state

    def _begin(self, node, config):
        labels = labels_of(node)
        names = [*_CLIENTS, _OTHER_CLIENTS] if labels.get(_OTHER_CLIENTS) else _CLIENTS
        self.clients = {name: labels.get(name) for name in names}
        entries = self._entries(config)
        if entries is None:
            self._end(node, "failed")
            self._say(
                ("fatal", f"Error selecting MIG config: selected mig-config not present: {config}"),
                ("error", "Error: failed to validate MIG configuration: exit status 1"),
                _WAITING,
            )
        elif self._applied(entries):
            self._end(node, "success")
            self._say(("info", "Selected MIG config is already applied"), _WAITING)
        else:
            self._relabel(node, {STATE: "pending", **self._clients_as("paused-for-mig-change")})
            self._say(("info", f"Updating to MIG config: {config}"))
            self.applying = entries
            delete_cuda_pods(self.node)
        self.handled = config

    def _finish(self, node):
        programs = list(self.node.programs.values())
        if not self.outcome:
            clients = [each for each in programs if isinstance(each, (DevicePlugin, Gfd, DcgmExporter))]
            if any(not each.ended and not each.env("STANDALONE") for each in clients):
                return
            if error := self._apply(self.applying):
                exited = ("error", "Error: failed to apply MIG configuration: exit status 1")
                self._say(("fatal", _APPLY_FAILED + error), exited, _WAITING)
            else:
                self._say(("info", f"Successfully updated to MIG config: {self.handled}"), _WAITING)
            self.outcome = "failed" if error else "success"
        if self.outcome == "failed":
            self._end(node, "failed")
        else:
            self._relabel(node, {STATE: "success", **self._clients_as("true")})
            self.has_applied = True
            for each in programs:
                if isinstance(each, Validator):
                    self.node.api.delete("Pod", each.name, each.namespace)
        self.applying = self.outcome = None

    def _end(self, node, state):
        self._relabel(node, {STATE: state, **({} if self.has_applied else self._clients_as("true"))})

    def _clients_as(self, value) -> dict:
        return {name: "false" if before == "false" else value for name, before in self.clients.items()}

    def _relabel(self, node, labels):
        self.node.cluster.relabel(node, labels, by="nvidia-mig-manager")

    def _say(self, *lines):
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self.output += "".join(f'time="{stamp}" level={level} msg="{text}"\n' for level, text in lines)

    def _capable(self):
        return {index: gpu for index, gpu in enumerate(self.node.host.gpus()) if gpu.mig}

    def _entries(self, config) -> dict | None:
        """By GPU, what each entry that matches it asks for: its instances' profiles, or None for MIG off.

        The user's ConfigMap replaces the made-up names.
        """
        source = next(each["configMap"] for each in self.pod["spec"]["volumes"] if each["name"] == "mig-parted-config")
        if source.get("items"):
            found = {index: [_generated(config, gpu)] for index, gpu in self._capable().items()}
            return None if [UNKNOWN] in found.values() else found
        text = self.node.api.get("ConfigMap", source["name"], self.namespace)["data"]["config.yaml"]
        entries = yaml.safe_load(text)["mig-configs"].get(config)
        return entries and {index: _configured(entries, index, gpu) for index, gpu in self._capable().items()}

    def _applied(self, entries) -> bool:
        """It reads only the current mode, never the pending one."""
        return all(
            entries[index] and all(_has(gpu, names) for names in entries[index])
            for index, gpu in self._capable().items()
        )

    def _apply(self, entries) -> str:
        """Returns mig-parted's error. It applies each entry in turn, so the last one for a GPU stays."""
        smi = self.node.host.smi
        layout = {index: wanted[-1] for index, wanted in entries.items() if wanted}
        if IN_USE in str(smi("mig", "-dci")) + str(smi("mig", "-dgi")):
            self._say(("error", _INSTANCE_IN_USE))
            return _NO_ORDER
        for index, names in layout.items():
            if IN_USE in str(smi("-i", str(index), "-mig", _mode(names).upper())):
                return "error setting MIG mode: ERROR_IN_USE"
        if any(self._capable()[index].mig != _mode(names) for index, names in layout.items()) and smi("-r")[0] != 0:
            return "error resetting all GPUs: exit status 255"
        for index, names in layout.items():
            if any(_mode(each) != self._capable()[index].mig for each in entries[index]):
                if self._capable()[index].mig == "disabled":
                    return "unable to apply MIG config with MIG mode disabled"
                return "MIG mode is currently enabled, but the configuration specifies it should be disabled"
            if names:
                smi("mig", "-cgi", ",".join(sorted(names, reverse=True)), "-C", "-i", str(index))
        return "" if all(_has(self._capable()[index], names) for index, names in layout.items()) else _NO_ORDER


def _mode(names):
    return "disabled" if names is None else "enabled"


def _has(gpu, names) -> bool:
    return (gpu.mig, sorted(mig.instances(gpu))) == (_mode(names), sorted(names or ()))


def _generated(config, gpu):
    names = list(mig.profiles(gpu))
    layouts = {f"all-{name}": [name] * mig.most(gpu, name) for name in names}
    layouts.update({"all-disabled": None, "all-enabled": [], "all-balanced": [names[0], names[0], names[2], names[3]]})
    return layouts.get(config, UNKNOWN)


def _configured(entries, index, gpu) -> list:
    return [
        [name for name, number in entry.get("mig-devices", {}).items() for _ in range(number)]
        if entry["mig-enabled"]
        else None
        for entry in entries
        if (entry["devices"] == "all" or index in entry["devices"]) and _passes(entry.get("device-filter"), gpu)
    ]


def _passes(device_filter, gpu) -> bool:
    """A filter is one or more of 0x20B010DE, each perhaps followed by a subsystem after a colon."""
    device = gpu.device_id << 16 | 0x10DE
    filters = [device_filter] if isinstance(device_filter, str) else device_filter
    return not filters or any(
        [int(n, 16) for n in each.split(":")] in ([device], [device, _SUBSYSTEM]) for each in filters
    )
