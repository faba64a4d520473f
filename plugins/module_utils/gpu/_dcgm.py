# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Running `dcgmi diag`, on the host or in the container of DCGM's engine, and reading the JSON of DCGM 3 and 4."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

from ..host._host import Host
from ..host._program import Result
from ._compute_verdict import FAILED, INCONCLUSIVE, PASSED, Device
from ._smi_xml import Gpu, excerpt

# By level, seconds: a few times what NVIDIA gives for eight GPUs.
TIME_LIMITS = {1: 300, 2: 900, 3: 3600}


def find(host: Host) -> list[str] | None:
    """The node's command that runs dcgmi."""
    if host.which("dcgmi"):
        return ["dcgmi"]
    if not host.which("nsenter"):
        return None
    for pid in host.pids():
        # Not through `host.path`: only the kernel can follow this link.
        program = os.path.join(host.root, "proc", pid, "root/usr/bin/dcgmi")
        if host.process_name(pid) == "nv-hostengine" and os.path.exists(program):
            return ["nsenter", "-t", pid, "-m", "-n", "--", "/usr/bin/dcgmi"]
    return None


def diagnose(host: Host, dcgmi: Sequence[str], gpus: Sequence[Gpu], level: int) -> list[Device]:
    return interpret(host.run([*dcgmi, "diag", "-r", str(level), "-j"], TIME_LIMITS[level]), gpus)


def interpret(result: Result, gpus: Sequence[Gpu]) -> list[Device]:
    """A GPU passes only on a test of its own that passed: a run that skipped everything also exits with 0."""
    report = _report(result.stdout)
    results = list(_results(report))
    said = report.get("runtime_error") or result.output
    why_not = "dcgmi diag did not end in time" if result.timed_out else f"dcgmi diag gave no verdict: {excerpt(said)}"
    if results and result.ok:
        why_not = "dcgmi diag passed no test on it"
    known = {gpu.index for gpu in gpus}
    devices = []
    for gpu in gpus:
        # A failure that names no GPU, or none that is known, is the whole node's.
        failures = [text for index, status, text in results if status == "Fail" and index not in known - {gpu.index}]
        passed = result.ok and any(index == gpu.index and status == "Pass" for index, status, _text in results)
        if failures:
            status, reason = FAILED, f"dcgmi diag failed {excerpt('; '.join(failures))}"
        elif passed or _only_others_failed(results, gpu.index):
            status, reason = PASSED, ""
        else:
            status, reason = INCONCLUSIVE, why_not
        devices.append(Device(gpu.uuid, gpu.pci_address, gpu.index, status, reason))
    return devices


def _only_others_failed(results: Sequence[tuple[int | None, str, str]], index: int) -> bool:
    """Whether it passed a test, in a run whose exit code another GPU's failure explains."""
    statuses = {(each == index, status) for each, status, _text in results}
    return {(True, "Pass"), (False, "Fail")} <= statuses


def _report(output: str) -> dict[str, Any]:
    try:
        document, _end = json.JSONDecoder().raw_decode(output, max(output.find("{"), 0))
        return dict(document.get("DCGM Diagnostic") or document.get("DCGM GPU Diagnostic") or {})
    except (ValueError, AttributeError):
        return {}


def _results(report: dict[str, Any]) -> Iterator[tuple[int | None, str, str]]:
    """Each result's GPU, where it names one, its status, and its test with the warnings."""
    for category in report.get("test_categories", []):
        for test in category.get("tests", []):
            results, summary = test.get("results", []), test.get("test_summary", {})
            # The summary repeats the GPUs' failures, so it counts only when it alone has one.
            alone = summary.get("status") == "Fail" and all(each.get("status") != "Fail" for each in results)
            for each in [*results, summary] if alone else results:
                number = str(each.get("gpu_id", each.get("entity_id") if each.get("entity_group") == "GPU" else ""))
                text = " ".join([f"{test.get('name')}:", *_warnings(each.get("warnings", []))]).rstrip(":")
                yield int(number) if number.isdecimal() else None, each.get("status", ""), text


def _warnings(warnings: Any) -> list[str]:
    if isinstance(warnings, str):
        return [warnings]
    return [str(each.get("warning") or each.get("warnings") or "") for each in warnings]
