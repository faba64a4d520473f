# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What is said of an install and of its removal, in the form that reports and modules give it."""

from __future__ import annotations

from dataclasses import dataclass, field

# How the operator is installed.
HELM, OLM, MANIFESTS, LEFTOVERS, NONE = "helm", "olm", "manifests", "leftovers", "none"
# Kinds of entry that are no objects.
HELM_RELEASE, NODE_LABELS = "HelmRelease", "NodeLabels"


@dataclass(frozen=True)
class Entry:
    """One line of `removed` or `kept`."""

    kind: str
    name: str
    reason: str
    namespace: str | None = None
    # One of the operator's many ordinary objects, which a plan counts and does not name.
    routine: bool = False

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


@dataclass(frozen=True)
class ReleaseStatus:
    name: str
    namespace: str
    status: str


@dataclass(frozen=True)
class Reinstall:
    # A copy of the script on this machine. Empty when this run wrote none.
    script: str
    # The one command that reinstalls from any machine. None for what only an older release's `script` has.
    commands: list[str]
    # As namespace/name.
    secret: str = ""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Description:
    form: str
    namespaces: list[str]
    releases: list[ReleaseStatus]
    policies: list[str]


@dataclass(frozen=True)
class Outcome(Description):
    """What a removal did, or would do."""

    removed: list[Entry] = field(default_factory=list)
    kept: list[Entry] = field(default_factory=list)
    # Why the operator stays.
    reason: str | None = None
    reinstall: Reinstall | None = None

    @property
    def operator_removed(self) -> bool:
        return self.reason is None


def named_removals(removed: list[Entry]) -> list[str]:
    """What a plan lists by name. The operator's ordinary objects and node labels come and go while it runs."""
    return [f"{entry.kind} {entry.key}" for entry in removed if not entry.routine and entry.kind != NODE_LABELS]
