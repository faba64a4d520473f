# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Running a program that may never end."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO

_MAX_BYTES = 16 * 1024 * 1024
_POLL = 0.01


@dataclass(frozen=True)
class Result:
    """How a program ended. `code` is None when it was still running at its deadline."""

    code: int | None
    stdout: str
    stderr: str
    # It was killed, given time to end, and did not.
    unkillable: bool = False

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def timed_out(self) -> bool:
        return self.code is None

    @property
    def output(self) -> str:
        return "\n".join(text.strip() for text in (self.stdout, self.stderr) if text.strip())


def run_program(argv: Sequence[str], timeout: float, env: Mapping[str, str] | None = None, grace: float = 0) -> Result:
    """Run `argv` as given, and return by the deadline even when the child cannot be killed.

    With `grace`, wait so much longer to learn whether the kill worked.

    `AnsibleModule.run_command` waits for its child, and one that is stuck in the driver never ends. This child shares
    no stream with the module, so it cannot keep an exec or SSH session open either.
    """
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            child = subprocess.Popen(  # pylint: disable=ansible-bad-function,consider-using-with
                list(argv),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd="/",
                env={**os.environ, "LC_ALL": "C", **(env or {})},
                start_new_session=True,
            )
        except OSError as error:
            return Result(127 if error.errno == errno.ENOENT else 126, "", f"{argv[0]}: {error.strerror}")
        code: int | None = None
        try:
            code = child.wait(timeout)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(grace)
        return Result(code, _written(out), _written(err), unkillable=bool(grace) and child.returncode is None)


def wait_for_child(pid: int, seconds: float) -> int | None:
    """A forked child's exit code, or None when it was still running. It is then killed, and not waited for."""
    deadline = time.monotonic() + seconds
    while True:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        if time.monotonic() >= deadline:
            os.kill(pid, signal.SIGKILL)
            return None
        time.sleep(_POLL)


def _written(stream: IO[bytes]) -> str:
    return os.pread(stream.fileno(), _MAX_BYTES, 0).decode(errors="replace")
