# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The report as one self-contained page."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

import jinja2

from .._text import duration, printable
from ..cluster import _verdicts
from ..cluster._objects import Json


def render(report: Json) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["duration"] = duration
    template = environment.from_string(Path(__file__).with_name("report.html.j2").read_text(encoding="utf-8"))
    nodes = [{**node, "bars": _bars(report, node)} for node in report["nodes"]]
    return template.render(report=report, nodes=nodes, blockers=_by_namespace(report))


def _by_namespace(report: Json) -> list[Json]:
    """One block of text for each namespace, to send to its owners."""
    found: dict[str, list[Json]] = {}
    for node in report["nodes"]:
        for blocker in node["blockers"]:
            if blocker["namespace"]:
                found.setdefault(blocker["namespace"], []).append({**blocker, "node": node["name"]})
    return [
        {"namespace": name, "blockers": blockers, "next_steps": _verdicts.next_steps(blockers)}
        for name, blockers in sorted(found.items())
    ]


def _bars(report: Json, node: Json) -> list[Json]:
    """Each step's place in the whole run, in percent."""
    whole = max(report["seconds"], 1)

    def bar(step: Json) -> Json:
        offset = (_moment(step["started"]) - _moment(report["started"])).total_seconds()
        left = min(99.0, 100 * offset / whole)
        return {
            **step,
            "left": round(left, 1),
            "width": round(min(100 - left, 100 * (step["seconds"] or 0) / whole), 1),
        }

    return [bar(step) for step in node["timeline"]]


def _moment(stamp: str) -> datetime:
    return datetime.strptime(stamp, "%Y-%m-%dT%H:%M:%SZ")
