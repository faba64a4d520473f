"""A lab whose GPU node is the guest. The operator's controller runs on a stand-in node beside it."""

from __future__ import annotations

import json
from pathlib import Path

from ..lab import Lab
from ..plays import Play, Result
from ..pods import is_ready
from ..scenario import Node, Scenario
from .guest import PATIENCE, Guest, give_priority

NODE = "gpu-vm"
NFD_LABEL = "feature.node.kubernetes.io/pci-10de.present"
DRIVER_LABEL = "nvidia.com/gpu.deploy.driver"
# Of the operands, the guest runs only the driver.
_OFF = ("nfd", "toolkit", "validator", "devicePlugin", "dcgmExporter", "gfd", "migManager")
_OF_THE_DRIVER = {f"file /run/nvidia{name}" for name in ("", "/driver", "/nvidia-driver.state")}


class VmLab(Lab):
    translate_exec = True

    def __init__(self, folder: Path):
        values = {section: {"enabled": False} for section in _OFF}
        super().__init__(Scenario([Node("cpu-1")], operator=values, node_grace=120), folder)

    def start_play(self, *args, **options) -> Play:
        """The guest uses CPU while it waits for a play, so a play must not wait for other tests."""
        play = super().start_play(*args, **options)
        give_priority(play.process.pid)
        return play

    def wait_for_node(self, boot: int):
        """Wait until the guest is in that boot, and its kubelet has said so and is Ready."""
        self.guest.wait_for_boot(boot)
        boot_id = self.guest.boot_id

        def ready():
            node = self.cluster.get("Node", NODE)
            return node["status"]["nodeInfo"]["bootID"] == boot_id and is_ready(node)

        self.wait_until(ready, "the guest's kubelet", PATIENCE)

    def deploy_driver(self):
        """Label the node as NFD would, so that the operator starts its driver pod, and wait for the modules."""
        if not self.api.list("ClusterPolicy"):
            self.install_operator()
        self.label(NODE, {NFD_LABEL: "true", DRIVER_LABEL: "true"})
        self.wait_until(lambda: self.statuses(NODE, role="driver") == ["Running"], "the driver pod", PATIENCE)
        self.guest.wait_for("test -e /run/nvidia/nvidia-driver.pid")

    def stop_driver(self):
        """Does not wait: the pod may never end."""
        self.label(NODE, {NFD_LABEL: "true", DRIVER_LABEL: "false"})

    def run_pod(self, name: str, *command: str):
        """Start a privileged pod, which so has the node's devices, and return its UID once it runs."""
        container = {"name": "main", "image": "python:3.12-slim", "command": command}
        spec = {"containers": [{**container, "securityContext": {"privileged": True}}]}
        self.add_pod(name, NODE, namespace="ml", spec={**spec, "terminationGracePeriodSeconds": 1})
        return self.api.get("Pod", name, "ml")["metadata"]["uid"]

    def job(self, playbook: str, via: str, **variables) -> Result:
        """Run a playbook on the guest. Through the pod, it has the shipped inventory. Names lack their `gpufleet_`."""
        variables = {"confirm": "lab", "nodes": NODE, "helper_timeout": PATIENCE, **variables}
        inventory = [] if via == "pod" else ["-i", self._inventory(via)]
        prefixed = {f"gpufleet_{name}": value for name, value in variables.items()}
        return self.play(playbook, *inventory, vars=prefixed, timeout=3 * PATIENCE)

    def module(self, name: str, via: str, **arguments) -> dict:
        """Run one of the collection's modules through Ansible. It must succeed."""
        result, playbook = self.folder / "result.json", self.folder / "module.yml"
        keep = {"ansible.builtin.copy": {"content": "{{ result | to_json }}", "dest": str(result)}}
        tasks = [{f"gpufleet.ops.{name}": arguments, "register": "result"}, {**keep, "delegate_to": "localhost"}]
        playbook.write_text(json.dumps([{"hosts": NODE, "gather_facts": False, "tasks": tasks}]))
        played = self.play(playbook, "-i", self._inventory(via), timeout=PATIENCE)
        assert played.rc == 0, played.output
        return json.loads(result.read_text())

    def leftovers(self) -> set[str]:
        """Pods on the node, and whatever it has that it did not have after its first boot."""
        pods = {f"pod {pod['metadata']['namespace']}/{pod['metadata']['name']}" for pod in self.pods(NODE)}
        return pods | (self.guest.contents() - self._first_contents - _OF_THE_DRIVER)

    def accept_contents(self):
        """For a test whose own tasks have changed the node."""
        self._first_contents |= self.guest.contents()

    def wait_for_no_leftovers(self):
        """Jobs ask for the end of their helper pods, and do not wait for it."""
        try:
            self.wait_until(lambda: not self.pods(NODE) and not self.leftovers(), "the node to be clean", PATIENCE / 2)
        except TimeoutError as error:
            raise AssertionError(f"{error}: {sorted(self.leftovers())}") from None

    def _inventory(self, via: str) -> Path:
        hostvars = {"pod": {"ansible_connection": "gpufleet.ops.node_pod"}, "ssh": self.guest.hostvars}[via]
        file = self.folder / "inventory.json"
        file.write_text(json.dumps({"gpu_nodes": {"hosts": {NODE: hostvars}}}))
        return file

    def _start_parts(self):
        super()._start_parts()
        self.guest = Guest(NODE, self.control_plane)
        self.guest.start()

    def _populate(self):
        super()._populate()
        labels = {"kubernetes.io/hostname": NODE, "kubernetes.io/os": "linux"}
        self.api.create(
            {
                "kind": "Node",
                "metadata": {"name": NODE, "labels": labels},
                "spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]},
                # Where the kubelet's port is forwarded.
                "status": {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]},
            }
        )
        self.wait_until(lambda: self.cluster.get("Node", NODE), "the guest's Node")
        self.wait_for_node(boot=1)
        self._first_contents = self.guest.contents()
