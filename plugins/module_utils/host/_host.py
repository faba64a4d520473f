# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The node as a module sees it: files and programs below a root, from a helper pod or over SSH."""

from __future__ import annotations

import errno
import fnmatch
import os
import shutil
from collections.abc import Mapping, Sequence
from typing import Literal

from .._errors import Expired, FleetError
from ._files import DRAFT_SUFFIX
from ._program import Result, run_program

PROGRAM_DIRS = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/opt/bin")
# In what it takes for a chroot, systemctl would skip the request and still exit 0.
PROGRAM_ENV = {"PATH": ":".join(PROGRAM_DIRS), "LC_ALL": "C", "SYSTEMD_IGNORE_CHROOT": "1"}
# The environment variable that names the run which started a process. See _marked.py.
RUN_VARIABLE = "GPUFLEET_RUN"
_MAX_LINKS = 40
_MAX_BYTES = 16 * 1024 * 1024
# For a file in /proc/sys the kernel allocates all that a read asks for, and refuses a few megabytes.
_CHUNK = 16 * 1024


def _same_file(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


class Host:
    """A node's root. Methods take paths as the node itself would write them, such as `/proc/modules`."""

    def __init__(self, root: str = "/") -> None:
        self.root = os.path.realpath(root)

    def path(self, path: str, follow: bool = True) -> str:
        """Where this process finds `path`. Links resolve as on the node, so none leads out of the root."""
        todo = path.split("/")[::-1]
        done: list[str] = []
        links = 0
        while todo:
            part = todo.pop()
            if part == "..":
                del done[-1:]
            elif part not in ("", "."):
                here = os.path.join(self.root, *done, part)
                if not ((follow or todo) and os.path.islink(here)):
                    done.append(part)
                    continue
                links += 1
                if links > _MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                target = os.readlink(here)
                if target.startswith("/"):
                    done = []
                todo.extend(target.split("/")[::-1])
        return os.path.join(self.root, *done)

    def read_bytes(self, path: str, limit: int = _MAX_BYTES) -> bytes | None:
        """The first `limit` bytes of a file, or None when it cannot be read."""
        data = bytearray()
        try:
            with open(self.path(path), "rb", buffering=0) as stream:
                while chunk := stream.read(min(_CHUNK, limit - len(data))):
                    data += chunk
        except OSError:
            return None
        return bytes(data)

    def read(self, path: str, limit: int = _MAX_BYTES) -> str:
        """A file's text. It is empty when the file cannot be read, which only `read_bytes` tells apart."""
        return (self.read_bytes(path, limit) or b"").decode(errors="replace")

    def listdir(self, path: str) -> list[str]:
        """The sorted names in a folder; none when it cannot be read."""
        try:
            return sorted(os.listdir(self.path(path)))
        except OSError:
            return []

    def readlink(self, path: str) -> str | None:
        try:
            return os.readlink(self.path(path, follow=False))
        except OSError:
            return None

    def exists(self, path: str) -> bool:
        try:
            return os.path.exists(self.path(path))
        except OSError:
            return False

    def glob(self, pattern: str) -> list[str]:
        """The files that match a pattern, without the drafts that a killed write has left."""
        paths = [""]
        for part in filter(None, pattern.split("/")):
            if set(part) & set("*?["):
                names = [(path, name) for path in paths for name in fnmatch.filter(self.listdir(path or "/"), part)]
                paths = [f"{path}/{name}" for path, name in names if not name.endswith(DRAFT_SUFFIX)]
            else:
                paths = [f"{path}/{part}" for path in paths]
        return [path for path in paths if self._is_file(path)]

    def _is_file(self, path: str) -> bool:
        return self.exists(path) and os.path.isfile(self.path(path))

    def pids(self) -> list[str]:
        return [name for name in self.listdir("/proc") if name.isdecimal()]

    def process_name(self, pid: int | str) -> str:
        """The kernel cuts it to 15 characters. It is empty for a process that has ended."""
        return self.read(f"/proc/{pid}/comm").strip()

    def mount_points(self, pid: str = "1") -> list[str]:
        """As that process sees them, once for each mount."""
        return [point for line in self.read(f"/proc/{pid}/mountinfo").splitlines() for point in line.split()[4:5]]

    def boot_id(self) -> str | None:
        return self.read("/proc/sys/kernel/random/boot_id").strip() or None

    def is_running_system(self) -> bool:
        """Whether this root is that of PID 1, and not a copied tree."""
        return _same_file(self.root, "/proc/1/root")

    def below(self, path: str) -> Host:
        """A root inside this one, such as the driver container's."""
        return Host(self.path(path))

    def which(self, name: str, folders: Sequence[str] = PROGRAM_DIRS) -> str | None:
        """The node's path of one of its programs."""
        for path in [name] if name.startswith("/") else [f"{folder}/{name}" for folder in folders]:
            if self._is_file(path) and os.access(self.path(path), os.X_OK):
                return path
        return None

    def command(self, argv: Sequence[str]) -> list[str]:
        """The command line with which this process runs one of the node's programs."""
        program = self.which(argv[0])
        if program is None:
            raise FleetError(f"The node has no program {argv[0]} below {self.root}.", "Install it, or check host_root.")
        return [*self._way_in(), program, *argv[1:]]

    def _way_in(self) -> list[str]:
        if self.root == "/":
            return []
        own_path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
        # Only PID 1's mount namespace shows the node's mounts as they are now, and lets an unmount reach the node.
        nsenter = shutil.which("nsenter", path=own_path) if self.is_running_system() else None
        if nsenter:
            return [nsenter, "-t", "1", "-m", "--"]
        return [shutil.which("chroot", path=own_path) or "chroot", self.root]

    def run(self, argv: Sequence[str], timeout: float, env: Mapping[str, str] | None = None) -> Result:
        """Run one of the node's programs, named by its path on the node or by its name. See `run_program`."""
        return run_program(self.command(argv), timeout, {**PROGRAM_ENV, **(env or {})})

    def service_active(self, unit: str) -> bool:
        return self.which("systemctl") is not None and self._systemctl("is-active", unit, 30).ok

    def change_service(self, verb: Literal["start", "stop"], unit: str) -> None:
        result = self._systemctl(verb, unit, 90)
        if not result.ok:
            raise FleetError(f"Could not {verb} {unit}: {result.output}", f"Read `journalctl -u {unit}` on the node.")

    def _systemctl(self, verb: str, unit: str, timeout: float) -> Result:
        result = self.run(["systemctl", verb, "--", unit], timeout)
        if result.timed_out:
            raise Expired(
                f"`systemctl {verb} {unit}` did not end within {timeout:.0f} s.",
                f"Read `systemctl status {unit}` on the node. A process that is stuck in the driver needs a reboot.",
            )
        return result
