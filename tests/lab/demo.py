"""Runs the real cleanup playbook, the command that it prints, and verify. Then checks that all is as it was."""

from __future__ import annotations

import re
import subprocess
from contextlib import suppress

from .chart_repository import chart_repository
from .end_state import differences
from .host import mig
from .lab import Lab
from .nvidia.dra import RELEASE
from .pods import role_of
from .scenarios import wait_for_domain
from .tools import CHECKOUT

_SETTINGS = {
    "confirm": "lab",
    "max_unavailable": 2,
    "remove_releases": f"{RELEASE}/{RELEASE}",
    "remove_namespaces": RELEASE,
    "remove_crds": "computedomains.resource.nvidia.com,computedomaincliques.resource.nvidia.com",
}
_OPTIONS = [f"gpufleet_{name}={value}" for name, value in _SETTINGS.items()]
COMMAND = ["ansible-playbook", "cleanup.yml", *(word for option in _OPTIONS for word in ("-e", option))]
_VERIFY = ["ansible-playbook", "playbooks/verify.yml", "-e", "gpufleet_expect_driver=580"]
_STORY = """\
The control plane and helm are real. The nodes, their GPUs, NVIDIA's software and EC2 are stand-ins.
The DRA driver is a release of its own, and training runs in a ComputeDomain on the first two nodes.
  gpu-wedged  hangs in nvidia_uvm when its driver is unloaded
  gpu-clean   unloads cleanly
  gpu-held    has a host service that holds the GPU
  gpu-host    has a driver of its own, which is not the operator's to remove
  gpu-mig     has a MIG layout from a ConfigMap, which someone put in the ClusterPolicy with kubectl"""


def run(lab: Lab) -> int:
    print(_STORY)
    show(lab, "Before")
    before = _what_must_come_back(lab)
    print("\n$ ansible-playbook cleanup.yml", *_OPTIONS, sep=" \\\n    -e ", flush=True)
    code, output = _run(lab, COMMAND, CHECKOUT)
    show(lab, "After")
    if code:
        print(f"\nThe playbook exited with {code}.")
        return code
    (reinstall,) = re.findall(r"^  (kubectl .* && sh .*)$", output, re.MULTILINE)
    elsewhere = lab.folder / "another-machine"
    elsewhere.mkdir()
    print("\nThe command that cleanup printed, in an empty folder:\n$", reinstall, flush=True)
    with chart_repository(lab):
        code, _ = _run(lab, ["sh", "-c", reinstall], elsewhere)
    if code:
        return code
    print("\n$", *_VERIFY, flush=True)
    code, _ = _run(lab, _VERIFY, CHECKOUT)
    return code or _compare(lab, before)


def _run(lab: Lab, command: list[str], folder) -> tuple[int, str]:
    """Show the output as it comes, and return it with the exit code."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process, lines = lab.processes.start(command, env=lab.env, cwd=folder, text=True, **pipes), []
    for line in process.stdout:
        print(line, end="", flush=True)
        lines.append(line)
    return process.wait(), "".join(lines)


def _compare(lab: Lab, before: dict) -> int:
    wait_for_domain(lab)
    with suppress(TimeoutError):  # The workloads need a moment. What still differs is printed below.
        lab.wait_until(lambda: _what_must_come_back(lab) == before, "all to be as before")
    show(lab, "Reinstalled")
    changed = differences(_what_must_come_back(lab), before)
    print()
    for name in before:
        print(f"NOT AS BEFORE: {name}: {changed[name]}" if name in changed else f"As before: {name}")
    return int(bool(changed))


def _what_must_come_back(lab: Lab) -> dict:
    layouts = lab.api.get("ConfigMap", "custom-mig-config", lab.scenario.namespace) or {}
    return {
        "the ClusterPolicy, with its edits": [policy["spec"] for policy in lab.api.list("ClusterPolicy")],
        "the ConfigMap with the MIG layout": layouts.get("data"),
        "the MIG instances of gpu-mig": [(gpu.mig, mig.instances(gpu)) for gpu in lab.host("gpu-mig").gpus()],
        "the GPUs that each node offers": {name: lab.allocatable(name) for name in lab.nodes},
        "the ComputeDomain": [domain["spec"] for domain in lab.api.list("ComputeDomain")],
        "the workloads": {each.name: lab.statuses(app=each.name) for each in lab.scenario.workloads}
        | {"serve-gpu-mig": lab.statuses(app="serve-gpu-mig")},
    }


def show(lab: Lab, title: str):
    rows = [("NODE", "CORDONED", "GPUS", "OPERANDS", "REBOOTS", "MIG", "NVIDIA MODULES")]
    cordoned, reboots = lab.cordoned(), lab.log.reboots()
    for name, node in lab.nodes.items():
        operands = sum(role_of(pod) in ("operand", "driver") for pod in lab.pods(name))
        modules = [each if state == "live" else f"{each} ({state})" for each, state in node.host.modules().items()]
        flag = "yes" if name in cordoned else "no"
        instances = [each for gpu in node.host.gpus() if gpu.mig == "enabled" for each in mig.instances(gpu)]
        layout = f"{len(instances)} x {instances[0]}" if instances else "off"
        counts = lab.allocatable(name), operands, reboots.get(name, 0)
        rows.append((name, flag, *counts, layout, ", ".join(modules) or "none"))
    print(f"\n== {title} ==")
    for row in rows:
        print("{:<12}{:<10}{:<6}{:<10}{:<9}{:<13}{}".format(*row))
    releases = lab.helm("list", "--all-namespaces", "--short").stdout.split()
    crds, domains = (len(lab.api.list(kind)) for kind in ("CustomResourceDefinition", "ComputeDomain"))
    print(f"Helm releases: {', '.join(releases) or 'none'}. CRDs: {crds}. ComputeDomains: {domains}.")
