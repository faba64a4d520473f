# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The compute test, as the controller runs it on a node and reads its result."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from ...module_utils._errors import Expired, FleetError
from ...module_utils.findings._finding import Finding
from ...module_utils.gpu._compute_verdict import FAILED, INCONCLUSIVE, PASSED, SKIPPED, Device
from ...module_utils.gpu._cuda import Error
from ..controller import _serial
from ..controller._commands import command
from ..kube._objects import Json
from ..node import _nodes
from ..node._live import LiveNode
from ..node._pods import GPU_DRA_DRIVER, Pod
from ..node._runner import HostRunner
from ..options._settings import Settings
from ..report._model import NodeReport

# Fabric Manager may still be training the links when the GPUs are first advertised.
_MOST_PATIENCE = 300
_TRY_EVERY = 5
_VALIDATORS = ("nvidia-cuda-validator", "nvidia-device-plugin-validator")


@dataclass(frozen=True)
class Outcome:
    """What gpu_compute_test returned."""

    passed: bool | None = None
    reason: str = ""
    method: str = ""
    boot_id: str | None = None
    devices: list[Device] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def status(self) -> str:
        if self.passed is not None:
            return PASSED if self.passed else FAILED
        return SKIPPED if {device.status for device in self.devices} == {SKIPPED} else INCONCLUSIVE

    @property
    def awaits_fabric(self) -> bool:
        return {device.error for device in self.devices if device.status == FAILED} == {Error.SYSTEM_NOT_READY}


def run(node: LiveNode, host: HostRunner, settings: Settings, drained: bool) -> Outcome:
    """Test the node's idle GPUs, again and again while the fabric or the operator's validator may just need time."""
    outcome = Outcome()

    def pending() -> str | None:
        nonlocal outcome
        pods = [pod for pod in node.pods() if not pod.finished]
        outcome = _once(node, host, settings, {"drained": drained, "gpu_pods": gpu_pods(pods)})
        if outcome.awaits_fabric:
            return "the fabric"
        statuses = {device.status for device in outcome.devices}
        validating = any(pod.labels.get("app") in _VALIDATORS for pod in pods)
        if validating and SKIPPED in statuses and FAILED not in statuses:
            return "the operator's validation to end"
        return None

    with suppress(Expired):
        node.wait(pending, min(settings.gpu_timeout, _MOST_PATIENCE), interval=_TRY_EVERY)
    return outcome


def gpu_pods(pods: list[Pod]) -> list[str]:
    """The UIDs of those that may have been given a GPU. A claim can be for one only where a DRA driver offers GPUs."""
    by_dra = any(GPU_DRA_DRIVER in pod.dra_drivers for pod in pods)
    workloads = [pod for pod in pods if not (pod.operand or pod.domain_daemon)]
    return [pod.uid for pod in workloads if pod.requests_gpu or (by_dra and pod.claims)]


def _once(node: LiveNode, host: HostRunner, settings: Settings, arguments: Json) -> Outcome:
    method = "dcgm" if settings.compute_test == "dcgm" else "cuda"
    try:
        result = host.run_with_retry("gpu_compute_test", {"method": method, **arguments}, check=True)
    except FleetError as error:
        return Outcome(reason=error.cause)
    outcome = _serial.load(Outcome, result)
    if outcome.boot_id != _nodes.boot_id(node.object):
        return Outcome(reason="The machine that answered does not have the Node's boot ID.")
    return outcome


def conclude(outcome: Outcome, mode: str, report: NodeReport) -> FleetError | None:
    """Put the outcome in the report, and return why it fails the node, if it does under that gpufleet_compute_test."""
    report.compute_test = outcome.status
    if outcome.status == FAILED:
        report.cause, report.remedy = outcome.findings[0], outcome.findings[0].remedy
        report.findings = [*outcome.findings, *report.findings]
        next_step = f"look for the cause: {command('diagnose', [report.name])}"
        return FleetError(f"It fails the compute test. {outcome.reason}", next_step)
    unproved = f"Its GPUs are not proved to compute. {outcome.reason}"
    if outcome.status == INCONCLUSIVE and mode != "auto":
        return FleetError(unproved, "mend that, or accept it with -e gpufleet_compute_test=auto.")
    if outcome.status != PASSED:
        report.warnings.append(unproved)
    elif outcome.reason:
        report.warnings.append(f"The compute test left some GPUs out. {outcome.reason}")
    if mode == "dcgm" and outcome.method == "cuda":
        report.warnings.append("DCGM did not run: it is not on the node, MIG is on, or a GPU is in use.")
    return None
