"""Runs the real cleanup playbook on the wedged-uvm scenario, and shows the cluster before and after."""

from __future__ import annotations

import subprocess

from .lab import Lab
from .pods import role_of
from .tools import CHECKOUT

COMMAND = ["ansible-playbook", "cleanup.yml", "-e", "gpufleet_confirm=lab", "-e", "gpufleet_max_unavailable=2"]
_STORY = """\
The control plane and helm are real. The nodes, their GPUs, the operator and EC2 are stand-ins.
  gpu-wedged  hangs in nvidia_uvm when its driver is unloaded
  gpu-clean   unloads cleanly
  gpu-held    has a host service that holds the GPU
  gpu-host    has a driver of its own, which is not the operator's to remove"""


def run(lab: Lab) -> int:
    print(_STORY)
    show(lab, "Before")
    print(f"\n$ {' '.join(COMMAND)}", flush=True)
    code = lab.processes.start(COMMAND, env=lab.env, cwd=CHECKOUT, stderr=subprocess.STDOUT).wait()
    show(lab, "After")
    if code:
        print(f"\nThe playbook exited with {code}.")
        return code
    print("\n$ helm install gpu-operator ...", flush=True)
    lab.install_operator()
    lab.wait_green()
    show(lab, "Reinstalled")
    print("\nThe operator's validation passes on every GPU node.")
    return 0


def show(lab: Lab, title: str):
    rows = [("NODE", "CORDONED", "GPUS", "OPERANDS", "REBOOTS", "NVIDIA MODULES")]
    cordoned, reboots = lab.cordoned(), lab.log.reboots()
    for name, node in lab.nodes.items():
        operands = sum(role_of(pod) in ("operand", "driver") for pod in lab.pods(name))
        modules = [each if state == "live" else f"{each} ({state})" for each, state in node.host.modules().items()]
        flag = "yes" if name in cordoned else "no"
        rows.append((name, flag, lab.allocatable(name), operands, reboots.get(name, 0), ", ".join(modules) or "none"))
    print(f"\n== {title} ==")
    for row in rows:
        print("{:<12}{:<10}{:<6}{:<10}{:<9}{}".format(*row))
    releases = lab.helm("list", "--all-namespaces", "--short").stdout.split()
    print(f"Helm releases: {', '.join(releases) or 'none'}. CRDs: {len(lab.api.list('CustomResourceDefinition'))}.")
