# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The repairs that a node has had, kept on the Node. docs/stored-data.md has the format."""

from __future__ import annotations

import json

from ..cluster import _record
from ..cluster._live import LiveNode
from ..cluster._objects import Json, annotations_of, name_of

HISTORY = "gpufleet.ops/repairs"

_KEPT = 40


def read(node: Json) -> Json:
    text = annotations_of(node).get(HISTORY)
    if text is None:
        return {"repairs": []}
    about = (f"The repair history of node {name_of(node)}", f"kubectl annotate node {name_of(node)} {HISTORY}-")
    history = _record.load_versioned(text, *about)
    repairs = history.get("repairs")
    if not isinstance(repairs, list) or not all(isinstance(r, dict) and isinstance(r.get("at"), int) for r in repairs):
        raise _record.damaged(*about)
    return history


def fault_of(finding: Json) -> Json:
    """What makes two findings the same fault."""
    return {"code": finding.get("code"), "pci_address": finding.get("pci_address")}


def earlier_repair(node: Json, finding: Json, since: float) -> Json | None:
    repairs = reversed(read(node)["repairs"])
    return next((entry for entry in repairs if entry["at"] > since and fault_of(entry) == fault_of(finding)), None)


def remember(node: LiveNode) -> None:
    """Move the record's faults into the history in one write, so that none is entered twice."""
    now = int(node.client.now())

    def change(current: Json, record: _record.Record | None) -> Json | None:
        if record is None or not record.faults:
            return None
        history = read(current)
        cured = [{**fault_of(fault), "at": now, "remedies": record.remedies} for fault in record.faults]
        history["repairs"] = [*history["repairs"], *cured][-_KEPT:]
        record.faults = []
        patch = _record.patch_for(record)
        patch["metadata"]["annotations"][HISTORY] = json.dumps({"version": _record.VERSION, **history})
        return patch

    node.update(change)


def clear(node: LiveNode) -> None:
    """A person has seen to the node, so its past is no reason for another quarantine."""
    patch = {"metadata": {"annotations": {HISTORY: None}}}
    node.update(lambda current, record: patch if HISTORY in annotations_of(current) else None)
