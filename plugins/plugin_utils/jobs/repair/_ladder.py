# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Which remedy comes next for a cause, and when to give up."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ....module_utils._errors import FleetError
from ....module_utils.findings._finding import Finding
from ...controller._commands import command
from ...maintenance._history import REBOOTS
from ...maintenance._step import Quarantine
from ...options._per_job import LADDER


def allows(ceiling: str, remedy: str) -> bool:
    return LADDER.index(remedy) <= LADDER.index(ceiling)


def rungs(cause: Finding, tried: Sequence[str] = ()) -> list[str]:
    """The remedies that may still cure it, weakest first."""
    fitting = cause.kind.rungs(cause.remedy)
    spent = {*tried, *(["reset_gpu", "reboot"] if set(tried) & set(REBOOTS) else [])}  # A reboot includes a reset.
    return [step for step in fitting if step not in spent]


def next_remedy(
    cause: Finding, tried: Sequence[str], can_power_cycle: Callable[[], bool], refused: Sequence[str] = ()
) -> str:
    """Raises Quarantine where hardware is to blame, and FleetError where a person is needed for another reason."""
    left, still = rungs(cause, [*tried, *refused]), state_after(cause, tried)
    if left and (left[0] != "power_cycle" or can_power_cycle()):
        return left[0]
    if left:
        raise Quarantine(f"{still} Its reboot method cannot cut the power, so it needs that by hand, or new hardware.")
    if cause.remedy == "replace_hardware" or (cause.remedy != "manual" and cause.kind.hardware):
        raise Quarantine(f"{still} It needs new hardware.")
    raise FleetError(" ".join([still, *cause.evidence[:2]]), f"see {cause.code} in docs/findings.md.")


def state_after(cause: Finding, tried: Sequence[str]) -> str:
    return cause.summary + (f" Tried: {', '.join(step for step in LADDER if step in tried)}." if tried else "")


def above_ceiling(state: str, remedy: str, node: str) -> FleetError:
    again = f"{command('repair', [node])} -e gpufleet_repair_ceiling={remedy}"
    return FleetError(f"{state} That needs {remedy}, above gpufleet_repair_ceiling.", f"to allow it, run: {again}")
