# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Busy work under an approved plan: only the work that the plan showed may be evicted."""

from __future__ import annotations

from ..node._pods import Pod
from . import _work

NEW_PLAN = "launch the workflow again, and have its new plan approved."


def key_of(pod: Pod) -> str:
    """The work that a pod belongs to. It stays the same when the pod's controller starts it again on another node."""
    return _work.job_of(pod) or (pod.family if pod.owner else pod.key)
