# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The jobs, by name."""

from __future__ import annotations

from . import _cleanup, _diagnose, _drain_reboot, _mig_disable, _operand_jobs, _release, _repair

JOBS = {
    job.name: job
    for job in (
        _cleanup.JOB,
        _diagnose.JOB,
        _drain_reboot.JOB,
        _mig_disable.JOB,
        _operand_jobs.START_JOB,
        _operand_jobs.STOP_JOB,
        _release.JOB,
        _repair.JOB,
    )
}
