# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reboot through a BMC's IPMI 2.0 interface, with ipmitool."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import uuid
from dataclasses import dataclass

from . import _bmc
from ._method import Commit, Misconfigured, Refused, Target, busy, flush_disks, go_ahead, require_mode

# `soft` is missing on purpose: it shuts the host down and leaves it off.
_COMMANDS = {"reset": "reset", "power_cycle": "cycle"}
# Get System GUID and Get Device GUID. Raw, because ipmitool's versions format a GUID in different byte orders.
_GUID_COMMANDS = ("0x37", "0x08")
_NO_SESSION = "Unable to establish"
# The BMC answered with a completion code, other than the two that leave the outcome open.
_REJECTED = re.compile(r"Power Control to \S+ failed: (?!Timeout|Unspecified error)")


@dataclass(frozen=True)
class _Result:
    ok: bool
    stdout: str
    stderr: str


class Ipmi:
    name = "ipmi"

    def __init__(self, target: Target) -> None:
        self._target = target
        self._bmc = _bmc.settings(target, self.name)
        self._who = f"{target.name}: the BMC at {self._bmc.netloc}"

    def check(self) -> list[str]:
        is_off = self._is_off()
        self._verify_identity()
        return _bmc.warnings(self._target, self._bmc, is_off)

    def modes(self) -> tuple[str, ...]:
        return tuple(_COMMANDS)

    def request(self, mode: str, request_id: str, commit: Commit = go_ahead) -> None:
        require_mode(self, self._target.name, mode)
        # Neither a reset nor a cycle does anything to a host that is off.
        command = "on" if self._is_off() else _COMMANDS[mode]
        self._verify_identity()
        if command != "on":
            flush_disks(self._target)
        commit()
        # One try, or ipmitool sends the command again when its answer is lost.
        result = self._run("-R", "1", "-N", str(max(1, self._bmc.timeout // 6)), "chassis", "power", command)
        if result.ok:
            return
        if _NO_SESSION in result.stderr:
            # The same login worked a moment ago, so a packet was lost or the BMC is out of sessions.
            raise busy(f"{self._who} did not open a session.")
        if _REJECTED.search(result.stderr):
            raise Refused(
                f"{self._who} refused `chassis power {command}`: {result.stderr}.",
                "see the BMC's event log, then run this again.",
                retryable="Node busy" in result.stderr,
            )

    def _is_off(self) -> bool:
        result = self._run("chassis", "power", "status")
        state = re.search(r"Chassis Power is (on|off)", result.stdout)
        if not state:
            raise self._unusable(result)
        return state[1] == "off"

    def _verify_identity(self) -> None:
        if not self._bmc.verify_identity:
            return
        node = _bmc.parse_uuid(self._target.system_uuid)
        reported: list[uuid.UUID] = []
        for command in _GUID_COMMANDS:
            result = self._run("raw", "0x06", command)
            if not result.ok and "rsp=" not in result.stderr:
                raise self._unusable(result)
            guid = _bmc.parse_uuid("".join(result.stdout.split()))
            if _bmc.same_machine(node, guid):
                return
            if guid:
                reported.append(uuid.UUID(bytes_le=guid.bytes))
        raise _bmc.wrong_machine(self._target, self._bmc, reported)

    def _unusable(self, result: _Result) -> Refused:
        return Refused(
            f"{self._who} cannot be used over IPMI: {result.stderr}.",
            "check the address (UDP), the user name and password, and that the user has Operator privilege. "
            "An older BMC may need gpufleet_bmc.cipher_suite set to 3.",
        )

    def _run(self, *arguments: str) -> _Result:
        bmc = self._bmc
        program = shutil.which("ipmitool")
        if not program:
            raise Misconfigured(
                f"{self._target.name}: the ipmi reboot method needs the program ipmitool on the controller.",
                "run `apt-get install ipmitool` or `dnf install ipmitool`.",
            )
        command = [program, "-I", "lanplus", "-H", bmc.host, "-p", str(bmc.port or 623), "-U", bmc.username, "-E"]
        command += ["-L", "OPERATOR", *(() if bmc.cipher_suite is None else ("-C", str(bmc.cipher_suite)))]
        try:
            done = subprocess.run(
                [*command, *arguments],
                env={**os.environ, "IPMITOOL_PASSWORD": bmc.password, "IPMI_PASSWORD": bmc.password, "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=bmc.timeout,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return _Result(False, "", f"no answer within {bmc.timeout} s")
        except OSError as error:
            cause = f"{self._target.name}: {program} does not start: {error}."
            raise Misconfigured(cause, "reinstall ipmitool.") from None
        stderr = "; ".join(filter(None, done.stderr.replace(bmc.password, "********").splitlines()))
        return _Result(done.returncode == 0, done.stdout, stderr)
