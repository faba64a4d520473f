"""A model of AWX 24.6.1. The real awx.awx modules set it up, and the real ansible-runner runs its jobs."""

from .inventory import sync
from .job import as_extra_vars
from .launch import Awx
from .objects import Refused

__all__ = ["Awx", "Refused", "as_extra_vars", "sync"]
