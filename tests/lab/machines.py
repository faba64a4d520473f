"""Gives each node a machine on its platform, starting that platform's emulator when it is first needed."""

from __future__ import annotations

from contextlib import ExitStack

from . import power

_EMULATORS = {"eks": "Ec2", "gke": "Gce", "metal-redfish": "Redfish", "metal-ipmi": "Ipmi", "ssh": "Sshd"}
_POOL_LABELS = {"eks": "eks.amazonaws.com/nodegroup", "gke": "cloud.google.com/gke-nodepool"}


class Machines:
    def __init__(self, folder, reboot):
        self.emulators = {}
        self._folder = folder
        self._reboot = reboot
        self._waiting = []
        self._stack = ExitStack()

    def add(self, spec, host) -> power.Machine:
        if spec.platform == "plain":
            return power.Machine()
        if spec.platform not in self.emulators:
            folder = self._folder / spec.platform
            folder.mkdir(parents=True)
            self.emulators[spec.platform] = getattr(power, _EMULATORS[spec.platform])(folder, self._reboot)
            self._waiting.append(self.emulators[spec.platform])
        machine = self.emulators[spec.platform].add(spec.name, host.system_uuid, host=host)
        if spec.platform in _POOL_LABELS:
            machine.labels.setdefault(_POOL_LABELS[spec.platform], "gpu" if spec.host.gpus else "cpu")
        return machine

    def start(self):
        """Some emulators read their machines only as they start, so a scenario's nodes are all added first."""
        while self._waiting:
            self._stack.enter_context(self._waiting.pop())

    def set_reachable(self, spec, reachable: bool):
        if spec.platform == "ssh":
            sshd = self.emulators["ssh"]
            (sshd.up if reachable else sshd.down)(spec.name)

    @property
    def env(self) -> dict:
        return {name: str(value) for emulator in self.emulators.values() for name, value in emulator.env.items()}

    def stop(self):
        self._stack.close()
