# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Why an operand fails, in its own words, and whether a restart can change that."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...module_utils.findings._finding import Finding
from ..controller._text import one_line, some
from ..gpu._operands import TOOLKIT
from ..gpu._probe import Probe
from ..gpu._readiness import MIG_MANAGER
from ..kube._objects import Json, labels_of
from ..node import _nodes
from ..node._pods import Pod
from ._evidence import Account, Evidence, essential
from ._symptoms import gpu_workloads

# What NVIDIA's programs and the kernel print, and what it means. The first that matches wins.
_KNOWN = {
    r"infoROM is corrupted": "A GPU's infoROM is corrupt, which only its vendor can mend.",
    r"Key was rejected by service|Required key not available|unsigned module": (
        "The kernel rejects the module's signature, as it does under Secure Boot."
    ),
    r"Could not resolve Linux kernel version": "The driver's image finds no packages for the running kernel.",
    r"Unable to load the kernel module": "The kernel refuses the module. Under Secure Boot, check its signature.",
}
_COMPLAINT = re.compile(r"error|fail|unable|cannot|could not|fatal|invalid", re.IGNORECASE)
_IN_USE = re.compile(r"driver is in use|until all GPU pods are drained")
_MIG_BUSY = re.compile(r"in use by another client", re.IGNORECASE)
# As containerd and CRI-O say it.
_NO_RUNTIME = re.compile(r'no runtime for "([^"]+)" is configured|failed to find runtime handler (\S+)')
# The toolkit's pod runs before it has configured and restarted the runtime. Until then the refusal is normal.
_TOOLKIT_TAKES = 60
_LOG_TAIL = 5
# The validator's steps that every other operand waits for as it starts.
_GATES = ("driver-validation", "toolkit-validation")


def _failing(pods: list[Pod]) -> list[Pod]:
    return [pod for pod in essential(pods) if pod.failing]


def operand_failing(pods: list[Pod], evidence: Evidence) -> Finding | None:
    """The most basic operand that keeps failing. The kubelet has restarted it already, to no end."""
    failing = _failing(pods)
    if not failing:
        return None
    first, *others = failing
    lines = (*quoted(first, evidence), *(f"{pod.key}: {pod.trouble}" for pod in others[:4] if pod.trouble))
    return Finding(
        "operand_failing", "manual", f"{first.name} keeps failing. {why(first, evidence)}", lines, pod=first.key
    )


def runtime_missing(pods: list[Pod], evidence: Evidence) -> Finding | None:
    """Operands that never start, because the container runtime lacks the handler of their RuntimeClass."""
    toolkits = [pod for pod in pods if pod.operand == TOOLKIT]
    if not all(pod.ready for pod in toolkits):
        return None
    since = max((pod.started + _TOOLKIT_TAKES for pod in toolkits), default=0)
    for pod in (pod for pod in essential(pods) if pod.stall and pod.stall.is_not_created):
        for event in evidence.about(pod).events:
            found = _NO_RUNTIME.search(event.message)
            if found and event.last_seen >= since:
                advice = (
                    "It does not read the config that the toolkit wrote: give the toolkit its config path and socket."
                    if toolkits
                    else "No toolkit pod runs here, so add it to the runtime's config."
                )
                summary = f"The container runtime has no runtime named {found[1] or found[2]}. {advice}"
                return Finding("runtime_missing", "manual", summary, (f"{pod.key}: Event {event}",))
    return None


def driver_in_use(pods: list[Pod], probe: Probe, evidence: Evidence) -> Finding | None:
    """A driver pod that cannot unload the driver before it, for a reason that repair can remove."""
    driver = next((pod for pod in _failing(pods) if pod.operand == "driver"), None)
    if driver is None or driver.stall is None or not driver.stall.crashes or not probe.modules:
        return None
    account, names = evidence.about(driver), [pod.key for pod in gpu_workloads(pods, probe)]
    said = any(map(_IN_USE.search, _words(driver, account)))
    if names and (said or (driver.stall.init and not account.log)):
        summary = f"The driver pod cannot unload the old driver while it is used by {some(names, 5)}."
    elif said and not driver.stall.init:
        # Only a new pod runs driver-manager, which stops the other operands first.
        summary = "The driver's container has restarted, and cannot unload the old driver while operands use it."
    else:
        return None
    return Finding("driver_in_use", "restart_operands", summary, quoted(driver, evidence))


def mig_layout_failed(node: Json, pods: list[Pod], evidence: Evidence) -> Finding | None:
    """A layout that mig-manager has given up on. It would do the same again, unless a GPU was merely busy."""
    labels = labels_of(node)
    layout = labels.get(_nodes.MIG_CONFIG, "all-disabled")
    manager = next((pod for pod in pods if pod.operand == MIG_MANAGER and not pod.deadline), None)
    if manager is None or layout == "all-disabled" or labels.get(_nodes.MIG_STATE) != "failed":
        return None
    lines = (f"{_nodes.MIG_CONFIG}={layout}", f"{_nodes.MIG_STATE}=failed", *quoted(manager, evidence))
    if any(map(_MIG_BUSY.search, evidence.about(manager).log)):
        summary = f"mig-manager could not apply the layout {layout}, because a GPU was in use."
        return Finding("mig_layout_failed", "restart_operands", summary, lines)
    summary = f"mig-manager could not apply the layout {layout}. Set {_nodes.MIG_CONFIG} to one that these GPUs have."
    return Finding("mig_layout_failed", "manual", summary, lines, pod=manager.key)


def restart_is_futile(finding: Finding, pods: list[Pod]) -> bool:
    """Whether an operand keeps failing, and those that this finding would restart are that one or would wait for it."""
    failing, targets = _failing(pods), restarted_by(finding, pods)
    if not failing or finding.code == "driver_in_use":
        return False
    first = failing[0]
    if first.operand == "driver" or not targets or "driver" in finding.kind.restarts:
        return first.operand == "driver"
    holds_up_all = first.operand == TOOLKIT or bool(first.stall and first.stall.container in _GATES)
    return holds_up_all or not all(pod.ready or pod.deadline for pod in targets)


def restarted_by(finding: Finding, pods: list[Pod]) -> list[Pod]:
    """The pods whose restart cures it. A plugin counts whoever installed it."""
    names = finding.kind.restarts
    return [
        pod
        for pod in pods
        if pod.operand in names
        or (pod.device_plugin and "device-plugin" in names)
        or (pod.dra_drivers and "dra-driver" in names)
    ]


def why(pod: Pod, evidence: Evidence) -> str:
    """A sentence on why a pod fails: a known cause with its line, or else its last complaint."""
    words = _words(pod, evidence.about(pod))
    for pattern, meaning in _KNOWN.items():
        line = next((line for line in reversed(words) if re.search(pattern, line)), None)
        if line:
            return f"{meaning} It says: {one_line(line, 200)}"
    last = next((line for line in reversed(words) if _COMPLAINT.search(line)), words[-1] if words else "")
    return f"It says: {one_line(last, 200)}" if last else "It gives no reason."


def quoted(pod: Pod, evidence: Evidence) -> tuple[str, ...]:
    """A pod's state, last Events and last log lines, as the evidence of a finding."""
    return tuple(f"{pod.key}: {line}" for line in _account_lines(pod, evidence.about(pod)))


def _account_lines(pod: Pod, account: Account) -> Iterator[str]:
    if pod.stall:
        stall = pod.stall
        yield one_line(f"{stall.container}: {stall.reason} after {stall.restarts} restarts. {stall.message}")
    yield from (f"Event {event}" for event in account.events[-2:])
    earlier = [line for line in account.log[:-_LOG_TAIL] if _COMPLAINT.search(line)]
    yield from (f"log: {line}" for line in (*earlier[-2:], *account.log[-_LOG_TAIL:]))
    yield from account.unread


def _words(pod: Pod, account: Account) -> list[str]:
    """All that was said of a pod, the most telling last. The kubelet's own note of a back-off tells nothing."""
    events = [event.message for event in account.events if event.reason != "BackOff"]
    return [line for line in (pod.stall.message if pod.stall else "", *events, *account.log) if line]
