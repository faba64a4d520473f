# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The secrets that a user's tasks are given, so that they can be taken out of the tasks' output in any form."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ansible.errors import AnsibleError

from ...module_utils._redact import names_a_secret

# A shorter value may be an ordinary word, and replacing that word everywhere would give it away.
_SHORTEST = 8
_OF_OTHER_HOSTS = ("hostvars", "groups", "vars")


def of(variables: Mapping[str, Any]) -> frozenset[str]:
    """The values of the variables, and of the controller's environment variables, that are named like a secret.

    Templates are not worked out, since a lookup can have side effects.
    """
    own = {name: value for name, value in variables.items() if name not in _OF_OTHER_HOSTS}
    return frozenset(text for source in (own, os.environ) for text in _inside(source) if len(text) >= _SHORTEST)


def _inside(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _inside(each, str(key))
    elif isinstance(value, list):
        for each in value:
            yield from _inside(each, name)
    elif names_a_secret(name):
        with suppress(AnsibleError):  # A value from a vault that this run cannot open.
            yield str(value).strip()
