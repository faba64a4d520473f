# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Whether a host's own system asks for a reboot, in Debian's way or in Red Hat's."""

from __future__ import annotations

from dataclasses import dataclass

from ._host import Host

_FLAG = "/run/reboot-required"
_RED_HAT = (("needs-restarting", "-r"), ("dnf", "needs-restarting", "-r"))
_SECONDS = 60


@dataclass(frozen=True)
class RebootNeed:
    # None: the system has no way to tell.
    required: bool | None = None
    evidence: str = ""

    @property
    def doubts(self) -> list[str]:
        return [f"It cannot tell whether it needs a reboot: {self.evidence}."] if self.required is None else []


def read(host: Host) -> RebootNeed:
    if host.read_bytes(_FLAG) is not None:
        packages = ", ".join(dict.fromkeys(host.read(f"{_FLAG}.pkgs").split()))
        return RebootNeed(True, f"{_FLAG} exists" + (f", for {packages}" if packages else ""))
    if host.read_bytes("/etc/debian_version") is not None:
        return RebootNeed(False, f"there is no {_FLAG}")
    return _ask_dnf(host)


def _ask_dnf(host: Host) -> RebootNeed:
    command = next((each for each in _RED_HAT if host.which(each[0])), None)
    if command is None:
        return RebootNeed(None, f"it has neither {_FLAG} nor needs-restarting")
    result = host.run(command, _SECONDS)
    # It also exits with 1 when it fails, as dnf does without that plugin.
    if result.code == 1 and "reboot is required" in result.stdout.lower():
        return RebootNeed(True, "needs-restarting says so")
    if result.ok:
        return RebootNeed(False, "needs-restarting says no")
    said = (result.stderr or result.stdout).strip().splitlines()
    return RebootNeed(None, f"{' '.join(command)} failed: {said[0] if said else 'it gave no answer'}")
