"""The cluster side of the plan at 1,000 nodes and 20,000 pods, beside kubectl's list of the pods and 100 nodes."""

from __future__ import annotations

import contextlib
import re
import time
from pathlib import Path

from ._big_cluster import PODS_A_NODE, BigCluster
from ._runs import kubectl, last_report, note, play, require
from ._table import Row, Target

_AFTER_SURVEY = "Plan each node"
# Otherwise a task is named only once it has changed or failed a host.
_SHOW = {"ANSIBLE_DISPLAY_OK_HOSTS": "true", "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "true"}


def run(folder, small):
    few, many = (5, 50) if small else (100, 1000)
    with BigCluster(folder) as cluster:
        cluster.grow(few)
        _, _, short = _plan(cluster)
        cluster.grow(many)
        listing = kubectl(cluster, "get", "pods", "-A", "-o", "json")
        kubectl_memory = _peak_megabytes(listing, lambda: False)
        kubectl_seconds = listing.wait()
        require(listing.output.count('"kind": "Pod"') == many * PODS_A_NODE, "kubectl did not list every pod")
        seconds, memory, long = _plan(cluster)
    note(f"kubectl: {kubectl_memory:.0f} MB")
    work = f"The cluster side of the plan, {many:,} nodes"
    return [
        Row(work, seconds, "s", "`kubectl get pods -A -o json`", kubectl_seconds, Target("at least", 2), faster=True),
        Row(work, memory, "MB", target=Target("under", 300)),
        Row(f"The plan of `drain_reboot`, {many:,} nodes", long, "s", f"{few} nodes", short, Target("at most", 11)),
    ]


def _plan(cluster) -> tuple[float, float, float]:
    """Seconds and megabytes from the start of the process to the end of the survey, and seconds in all.

    No machine stands behind these nodes. With reboots forbidden, the plan judges every pod and asks no machine.
    """
    job = play(
        cluster, "playbooks/drain_reboot.yml", "--check", gpufleet_nodes="all", gpufleet_reboot="never", env=_SHOW
    )
    memory = _peak_megabytes(job, lambda: _AFTER_SURVEY in job.output)
    surveyed = job.seconds
    seconds = job.wait(rc=2)
    blockers = [[blocker["kind"] for blocker in node["blockers"]] for node in last_report(cluster)["nodes"]]
    require(blockers == [["reboot_due"]] * cluster.size, "not every node was planned")
    return surveyed, memory, seconds


def _peak_megabytes(job, is_over) -> float:
    peak = 0
    while job.process.poll() is None and not is_over():
        peak = max(peak, _kilobytes(job.process.pid))
        time.sleep(0.2)
    return peak * 1024 / 1e6


def _kilobytes(pid: int) -> int:
    """Of a process and its workers. A page that they share counts once."""
    total = 0
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = (folder / "stat").read_text().rpartition(")")[2].split()[1]
            if str(pid) in (folder.name, parent):
                total += sum(map(int, re.findall(r"^Pss:\s+(\d+)", (folder / "smaps_rollup").read_text(), re.M)))
    return total
