"""The plan of 5,000 nodes, Kubernetes' own limit, and whether its report opens and its Lease fits."""

import shutil
from pathlib import Path

from ansible_collections.gpufleet.ops.plugins.plugin_utils.maintenance._ledger import Hold, Ledger
from ansible_collections.gpufleet.ops.plugins.plugin_utils.maintenance._unfinished import Unfinished
from lab import stored

from ._big_cluster import PODS_A_NODE, BigCluster
from ._runs import Process, last_report, note, require
from ._table import Row, Target
from .survey import timed_plan


def run(folder, small):
    nodes = 100 if small else 5000
    with BigCluster(folder) as cluster:
        cluster.grow(nodes)
        seconds, cpu, memory = timed_plan(cluster)
        page, ledger = Path(last_report(cluster)["files"]["html"]), _fullest_ledger(nodes)
        cluster.api.create({"kind": "Namespace", "metadata": {"name": "gpufleet"}}, exist_ok=True)
        stored.write_ledger(cluster, ledger)  # The API server refuses one that is too large.
        opened = _open(cluster, page, nodes)
    plan = f"The plan of `drain_reboot`, {nodes:,} nodes and {nodes * PODS_A_NODE:,} pods"
    return [
        Row(plan, seconds, "s", cpu=cpu),
        Row(plan, memory, "MB"),
        *(
            [Row(f"Its HTML report of {page.stat().st_size / 1e6:.1f} MB opens in Chromium", opened, "s")]
            * bool(opened)
        ),
        Row("The Lease at the end of their roll, 10% out", len(ledger) / 1024, "KiB", target=Target("under", 256)),
    ]


def _fullest_ledger(nodes: int) -> str:
    names = [f"ip-10-{number // 200}-{number % 200}-100.ap-southeast-2.compute.internal" for number in range(nodes)]
    note = Unfinished("CHG-1234", "drain_reboot", "", 1_800_000_000, nodes, nodes, names[-20:])
    slot = Hold(job="drain_reboot", limit=nodes // 10, group="1234567")
    slot.renew(1_800_000_000)
    return Ledger(dict.fromkeys(names[: nodes // 10], slot), {"change-" + "0" * 16: vars(note)}).dumps()


def _open(cluster, page: Path, nodes: int) -> float:
    if not shutil.which("chromium"):
        note("Chromium is missing, so the report was not opened. `make system-packages` installs it.")
        return 0
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    browser = Process(
        cluster, [shutil.which("chromium"), "--headless", "--no-sandbox", *offline, "--dump-dom", page.as_uri()]
    )
    seconds = browser.wait()
    require(browser.output.count('id="node-') == nodes, "the report does not show every node")
    return seconds
