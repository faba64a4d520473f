# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A short note in the Lease for each roll that has not reached all its nodes. The Nodes' stamps say which are done."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from ..controller import _serial
from ..kube._client import Client
from . import _ledger
from ._ledger import Ledger
from ._stamps import DONE, Stamp

_PREFIX = "change-"
_MOST_NOTES = 40
_ROOM_FOR_NAMES = 1000


@dataclass(frozen=True)
class Unfinished:
    name: str = ""
    job: str = ""
    file: str = ""
    # When the nodes were counted.
    at: int = 0
    selected: int = 0
    lacking: int = 0
    # Some of the lacking nodes, or all where they are few.
    nodes: list[str] = field(default_factory=list)
    # As in the change's stamps.
    source: str = ""
    made_up: bool = False

    def as_of_now(self, stamps: Mapping[str, list[Stamp]]) -> Unfinished:
        """Without the nodes that have been done or removed since. `stamps` has every node of the cluster."""
        done = {node for node, own in stamps.items() if any(map(self._is_settled_by, own))}
        nodes = [node for node in self.nodes if node in stamps and node not in done]
        lacking = len(nodes) if len(self.nodes) == self.lacking else max(len(nodes), self.lacking - len(done))
        return replace(self, lacking=lacking, nodes=nodes)

    def _is_settled_by(self, stamp: Stamp) -> bool:
        """Whether the node has since got this change, or a later one from the very same task file."""
        is_same = stamp.name == self.name or bool(self.source and stamp.source == self.source)
        return is_same and stamp.job == self.job and stamp.state == DONE and stamp.at >= self.at


@dataclass(frozen=True)
class OldList:
    """The nodes that a roll has done, as releases before the stamps kept them in the Lease."""

    at: int = 0
    # Beyond the first 500, each is # and a hash of its name.
    done: list[str] = field(default_factory=list)

    def has(self, node: str) -> bool:
        return node in self.done or "#" + hashlib.sha256(node.encode()).hexdigest()[:12] in self.done


def key_for(job: str, selection: Sequence[str], subject: str) -> str:
    """How the keys begin of all notes about this work on these nodes. A hash of the change's name follows."""
    return _PREFIX + _hash([job, *sorted(selection), subject])


def old_key_for(job: str, selection: Sequence[str], work: Sequence[str]) -> str:
    return f"{job}-{_hash([*sorted(selection), *work])}"


def notes(ledger: Ledger) -> dict[str, Unfinished]:
    return {key: _serial.load(Unfinished, each) for key, each in ledger.rolls.items() if key.startswith(_PREFIX)}


def latest(ledger: Ledger, key: str) -> Unfinished:
    alike = (note for own_key, note in notes(ledger).items() if own_key.startswith(key))
    return max(alike, key=lambda note: note.at, default=Unfinished())


def old_lists(ledger: Ledger) -> dict[str, OldList]:
    return {key: _serial.load(OldList, each) for key, each in ledger.rolls.items() if each.get("done")}


def write(
    client: Client, key: str, change: Stamp, selected: int, lacking: Sequence[str], takes_all: bool = False
) -> None:
    """Note which nodes lack the change, in the order in which they would get it. With none, the note goes.

    The note of another change with this `key` goes only if this run takes its place. It does so when it leaves out no
    node as needing nothing (`takes_all`), or when neither change was given a name.
    """
    # The last ones, since a run that is killed has done the first.
    fitting = sum(length <= _ROOM_FOR_NAMES for length in accumulate(len(name) + 4 for name in reversed(lacking)))
    names = list(lacking[len(lacking) - fitting :])
    note = Unfinished(change.name, change.job, change.file, int(client.now()), selected, len(lacking), names)
    note = replace(note, source=change.source, made_up=change.made_up)

    def replaced(ledger: Ledger) -> list[str]:
        return [
            own_key
            for own_key, old in notes(ledger).items()
            if own_key.startswith(key) and (old.name == note.name or takes_all or (old.made_up and note.made_up))
        ]

    def edit(ledger: Ledger) -> None:
        for own_key in replaced(ledger):
            del ledger.rolls[own_key]
        if lacking:
            ledger.rolls[f"{key}-{_hash([note.name])[:8]}"] = _serial.dump(note)
        for oldest in list(notes(ledger))[:-_MOST_NOTES]:
            del ledger.rolls[oldest]

    if lacking or replaced(_ledger.as_stored(client)):
        _ledger.change(client, edit)


def _hash(words: Sequence[str]) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]
