# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The nodes that an unfinished roll has done, kept in the Lease so that running it again repeats none."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field

from ....module_utils._errors import FleetError
from ...controller import _serial
from ...controller._text import count, duration
from ...maintenance import _ledger
from ...maintenance._step import StepContext
from ...report._model import DONE, UNCHANGED
from .._job import Decision, Job, NodeSnapshot, RunContext

_FORGET_AFTER = 30 * 86400
# Further nodes are noted by a hash, since an object's annotations hold only 256 KB.
_MOST_NAMES = 500


@dataclass(frozen=True)
class Stored:
    at: int = 0
    done: list[str] = field(default_factory=list)

    def has(self, node: str) -> bool:
        return node in self.done or _short(node) in self.done

    def with_node(self, node: str, now: int) -> Stored:
        entry = [] if self.has(node) else [node if len(self.done) < _MOST_NAMES else _short(node)]
        return Stored(now, sorted([*self.done, *entry]))


@dataclass
class RememberedRoll(Job):
    """A job whose work does not show on a node afterwards. Its steps end with `note_node`."""

    # Its name in the Lease: the job, and a hash of what it does to which nodes.
    roll: str = ""
    earlier: Stored = field(default_factory=Stored)
    # An earlier try is too long ago to count.
    has_expired: bool = False

    def prepare(self, context: RunContext) -> None:
        self.recall(context)

    def recall(self, context: RunContext, *work: str) -> None:
        """`work` is what else, beside the selection, makes it the same roll."""
        digest = hashlib.sha256(" ".join([*sorted(context.run.selection), *work]).encode()).hexdigest()
        self.roll = f"{context.run.job}-{digest[:16]}"
        stored = _serial.load(Stored, _ledger.recall(context.client, self.roll) or {})
        window, age = context.settings.resume_window, context.client.now() - stored.at
        if not stored.done or (window and age < window):
            self.earlier = stored
            return
        self.has_expired = True
        context.run.warnings.append(
            f"An unfinished run did {count(len(stored.done), 'node')} of these {duration(max(0, age))} ago. That is "
            "beyond gpufleet_resume_window, so they are done again."
        )

    def skip(self, snapshot: NodeSnapshot, verb: str) -> Decision | None:
        """The decision for a node that an earlier try has finished."""
        if not self.earlier.has(snapshot.name) or snapshot.resumes(self.name):
            return None
        summary = f"An unfinished run over the same nodes has {verb} it."
        return Decision(summary=summary, warnings=[f"{summary} To do that again, add -e gpufleet_resume_window=0."])

    def confirmed(self, context: RunContext) -> None:
        if self.has_expired:
            _ledger.forget(context.client, self.roll)

    def note_node(self, work: StepContext) -> None:
        """A turn's last step: note the node as done, before its own record goes."""
        now = int(work.node.client.now())

        def edit(ledger: _ledger.Ledger) -> None:
            ledger.rolls = {
                key: each for key, each in ledger.rolls.items() if now - each.get("at", now) <= _FORGET_AFTER
            }
            stored = _serial.load(Stored, ledger.rolls.get(self.roll, {}))
            ledger.rolls[self.roll] = _serial.dump(stored.with_node(work.node.name, now))

        _ledger.change(work.node.client, edit)

    def close(self, context: RunContext) -> None:
        """Forget a finished roll: from here on, the same command does the same nodes again."""
        run = context.run
        if not run.errors and all(report.status in (DONE, UNCHANGED) for report in run.reports.values()):
            try:
                _ledger.forget(context.client, self.roll)
            except FleetError as error:
                cause = f"The roll was not closed, so the same command will skip these nodes once. {error.cause}"
                raise FleetError(cause) from None


def _short(node: str) -> str:
    """No node's name has a #."""
    return "#" + hashlib.sha256(node.encode()).hexdigest()[:12]
