"""The environment for programs that are run against a lab. Next to nothing is inherited."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from . import tools

# Nothing listens on the discard port. An emulator's own settings replace these.
_NOWHERE = "http://127.0.0.1:9"


def lab_variables(folder: Path, kubeconfig: Path, helm: str) -> dict[str, str]:
    """Those that point programs at the lab, and away from any real cluster or cloud."""
    return {
        "KUBECONFIG": str(kubeconfig),
        "PATH": os.pathsep.join(
            str(each) for each in (tools.path(helm).parent, tools.path("kubectl").parent, Path(sys.executable).parent)
        ),
        **{f"HELM_{kind.upper()}_HOME": str(folder / "helm" / kind) for kind in ("cache", "config", "data")},
        "AWS_ACCESS_KEY_ID": "lab",
        "AWS_SECRET_ACCESS_KEY": "lab-secret-key",
        "AWS_ENDPOINT_URL": _NOWHERE,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "no-google-key.json"),
        "NO_GCE_CHECK": "true",
    }


def complete(variables: dict[str, str], folder: Path) -> dict[str, str]:
    (folder / "home").mkdir(exist_ok=True)
    return {
        **variables,
        "PATH": os.pathsep.join([variables["PATH"], "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"]),
        "HOME": str(folder / "home"),
        "LANG": "C.UTF-8",
        "PYTHONUNBUFFERED": "1",
    }
