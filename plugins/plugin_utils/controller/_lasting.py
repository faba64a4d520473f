# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Whether a file will still be there when the job has ended. AWX deletes a job's folder, and its whole container."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ._commands import is_awx

GIVE_A_FOLDER = "mount a volume into the job, and set gpufleet_report_dir to it in the template, as docs/awx.md shows."

# Where ansible-runner puts the job's folder when it runs the job in a container.
_IN_A_CONTAINER = Path("/runner")


def outlives_job(folder: str) -> bool:
    if not is_awx():
        return True
    # ansible-runner sets this to artifacts/ID in the job's folder.
    job_folder = Path(os.environ.get("AWX_ISOLATED_DATA_DIR", "/runner/artifacts/0")).resolve().parent.parent
    mounts = Path("/proc/self/mountinfo").read_text(errors="replace") if job_folder == _IN_A_CONTAINER else ""
    return lasts(Path(folder).resolve(), job_folder, mounts)


def lasts(folder: Path, job_folder: Path, mountinfo: str) -> bool:
    """In a container, for which `mountinfo` is given, only a volume lasts. Elsewhere all but the job's folder does."""
    if not mountinfo:
        return not folder.is_relative_to(job_folder)
    point, root, filesystem = max(
        (mount for mount in map(_mount, mountinfo.splitlines()[::-1]) if folder.is_relative_to(mount[0])),
        key=lambda mount: len(mount[0].parts),
        default=(Path("/"), "", ""),
    )
    is_the_jobs = job_folder.is_relative_to(point)
    return not (is_the_jobs or filesystem == "tmpfs" or "kubernetes.io~empty-dir" in root)


def _mount(line: str) -> tuple[Path, str, str]:
    """Where it is mounted, which folder of its file system that is, and the file system's type."""
    fields, _dash, rest = line.partition(" - ")
    root, point = fields.split(" ")[3:5]
    return Path(re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), point)), root, rest.split(" ")[0]
