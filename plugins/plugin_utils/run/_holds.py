# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The holds on queued driver upgrades that a job sets ahead of a node's maintenance, once that job is over."""

from __future__ import annotations

from collections.abc import Iterable

from ..controller import _process
from ..gpu import _upgrade
from ..jobs._catalog import JOBS
from ..kube._client import Client
from ..kube._objects import Json, name_of
from ..maintenance import _ledger


def stray(client: Client, nodes: Iterable[Json]) -> list[str]:
    """Those of these nodes that are held, unless another run is rolling that may need the holds."""
    held = [name_of(node) for node in nodes if _upgrade.before_hold_ahead(node)]
    runs = _ledger.read(client).live_runs(client.now()) if held else {}
    others = {run.job for name, run in runs.items() if name != _process.identity()}
    return [] if any(JOBS[job].parks for job in others & JOBS.keys()) else held
