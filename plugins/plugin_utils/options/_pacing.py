# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The variables that say in what order, and when, nodes start."""

from __future__ import annotations

from dataclasses import dataclass

from . import _moment
from ._kinds import TEXT, Kind, choice, count, duration
from ._variable import Topic, variable


@dataclass(frozen=True)
class Pacing(Topic):
    """Pacing"""

    JOBS_WITH = "claims"

    canary: int = variable(
        count("give a number of nodes, such as 1."), 0, "So many nodes must be done before any other starts."
    )
    group_by: str = variable(TEXT, "", "A node label. Only nodes with one value of it are out at a time.")
    start_until: str = variable(
        Kind("time or duration", _moment.checked),
        "",
        "No node starts after this: `05:00` (on the controller's clock), `05:00 Europe/Berlin`, `2026-01-31T05:00Z` "
        "or `4h`. A time of day that passed within the last six hours starts no node. Quote a time in YAML.",
    )
    pause_between: int = variable(duration(0), 0, "The time from a node's return until this run uses its slot again.")
    unavailable_nodes: str = variable(
        choice("include", "skip"),
        "include",
        "With `skip`, GPU nodes that others cordoned, or that are not Ready, are left alone and count against the "
        "budget. With `include`, selected ones go first.",
        job_defaults={"maintain": "skip"},
    )
    on_failure: str = variable(
        choice("keep_slot", "quarantine"),
        "keep_slot",
        "For a node that fails and stays cordoned. `keep_slot` lets a rerun resume it, and holds up other runs until "
        "then. `quarantine` frees its slot, as long as `gpufleet_max_quarantined` has room.",
    )
