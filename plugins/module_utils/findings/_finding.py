# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One finding, as the probe and the diagnosis report it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ._catalog import CATALOG
from ._kind import REMEDIES, Kind


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a node, what shows it, and the cheapest cure."""

    code: str
    remedy: str
    summary: str
    evidence: tuple[str, ...] = ()
    pci_address: str | None = None
    # The code of the finding that brought this one about.
    consequence_of: str | None = None
    # The pod that it concerns, as namespace/name.
    pod: str | None = None
    # What a person should do about it, where that is known.
    next_step: str | None = None
    # The operands whose restart cures it, where they are not the same for every finding of its code.
    restarts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.code not in CATALOG:
            raise ValueError(f"unknown finding code {self.code!r}")
        if self.remedy not in REMEDIES:
            raise ValueError(f"unknown remedy {self.remedy!r}")

    @property
    def kind(self) -> Kind:
        return CATALOG[self.code]

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Finding:
        evidence = tuple(data.get("evidence", ()))
        optional: dict[str, Any] = {key: data.get(key) for key in ("pci_address", "consequence_of", "pod", "next_step")}
        return cls(data["code"], data["remedy"], data["summary"], evidence, **optional)

    def as_dict(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "remedy": self.remedy,
            "summary": self.summary,
            "evidence": list(self.evidence),
            "pci_address": self.pci_address,
            **({"consequence_of": self.consequence_of} if self.consequence_of else {}),
            **({"pod": self.pod} if self.pod else {}),
            **({"next_step": self.next_step} if self.next_step else {}),
        }


def strongest_first(findings: Iterable[Finding]) -> list[Finding]:
    """The findings by their remedies. Those with the same remedy keep their order."""
    return sorted(findings, key=lambda finding: -REMEDIES.index(finding.remedy))
