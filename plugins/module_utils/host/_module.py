# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What every node-side module shares. Nothing else in module_utils imports Ansible, so the rest runs without it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from ansible.module_utils.basic import AnsibleModule, env_fallback

from .._errors import FleetError
from .._redact import redact_data
from ._host import RUN_VARIABLE, Host

NODE_OPTIONS: dict[str, dict[str, Any]] = {
    "host_root": {"type": "path", "default": "/", "fallback": (env_fallback, ["GPUFLEET_HOST_ROOT"])},
    "nvidia_smi": {"type": "list", "elements": "str"},
    "smi_timeout": {"type": "int", "default": 30},
}


def run_module(module: AnsibleModule, work: Callable[[Host], Mapping[str, Any]], verbatim: bool = False) -> None:
    """The failure boundary of a node-side module: exit with what `work` returns, or fail with what it raises.

    The result quotes the node's logs, programs and config files, so it is redacted unless it is wanted `verbatim`.
    """
    root = module.params["host_root"]
    # A later run waits for this module, which always ends. It must not wait for an rmmod that the module gave up on.
    os.environ.pop(RUN_VARIABLE, None)
    try:
        if not os.path.isdir(root):
            raise FleetError(f"host_root {root} is not a folder.", "Set it to where the node's root is mounted.")
        result = work(Host(root))
    except FleetError as error:
        module.fail_json(msg=str(error), cause=error.cause, next_step=error.next_step, **redact_data(error.details))
    except OSError as error:
        module.fail_json(msg=f"{error}. Next: check that the task runs as root, and that host_root is the node's root.")
    else:
        module.exit_json(**(result if verbatim else redact_data(dict(result))))
