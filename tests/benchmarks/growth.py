"""The plan of cleanup, and diagnose, on 5 nodes and on 50. Both look inside every node."""

from __future__ import annotations

import re

from lab.lab import Lab
from lab.scenario import Node, Scenario

from ._fleet import Fleet
from ._runs import last_report, note, play, require
from ._table import Row, Target

_JOBS = {
    "The plan of `cleanup`": (["playbooks/cleanup.yml", "--check"], "planned"),
    "`diagnose`": (["playbooks/diagnose.yml"], "healthy"),
}
# Only the jobs use a service account, so the API server counts their requests apart from the lab's own.
_REQUESTS = re.compile(
    r'^apiserver_flowcontrol_dispatched_requests_total\{flow_schema="service-accounts".* (\d+)$', re.M
)


def run(folder, small):
    few, many = (1, 10) if small else (5, 50)
    fleet = Fleet(many, 3, 1, (1, 1))
    nodes, workloads = fleet.nodes(), fleet.workloads()
    first = [each for each in workloads if each.node in fleet.names[:few]]
    with Lab(Scenario([*nodes[:few], Node("cpu-1")], workloads=first), folder) as lab:
        lab.restrict()
        before = {work: _measure(lab, few, *job) for work, job in _JOBS.items()}
        lab.add_node(*nodes[few:])
        lab.wait_green()
        lab.add_workloads(*(each for each in workloads if each not in first))
        after = {work: _measure(lab, many, *job) for work, job in _JOBS.items()}
    rows = []
    for work in _JOBS:
        (short, fewer), (long, more) = before[work], after[work]
        note(f"{work}: {fewer} and {more} requests, so {(more - fewer) / (many - few):.1f} for each further node")
        what, beside = f"{work}, {many} nodes", f"{few} nodes"
        rows.append(Row(what, long, "s", beside, short, Target("at most", 11)))
        rows.append(Row(what, more / many, "requests a node", beside, fewer / few, Target("at most", 1)))
    return rows


def _measure(lab, nodes, arguments, status) -> tuple[float, int]:
    lab.wait_until(lambda: not lab.pods(role="helper"), "earlier helper pods to go")
    earlier = _requests(lab)
    seconds = play(lab, *arguments, env={"KUBECONFIG": str(lab.kubeconfig("gpufleet-cleanup"))}).wait()
    counts = last_report(lab)["counts"]
    require(counts == {status: nodes}, f"{arguments[0]} gave {counts}")
    return seconds, _requests(lab) - earlier


def _requests(lab) -> int:
    return sum(map(int, _REQUESTS.findall(lab.api.request("GET", "/metrics")))) + len(lab.log.find("exec"))
