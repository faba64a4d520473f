# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Helm releases: read from their Secrets, removed by the real program."""

from __future__ import annotations

import base64
import gzip
import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass

from ...module_utils._errors import Expired, FleetError
from .. import _process
from .._text import duration, one_line
from ..cluster._client import Client
from ._catalog import SECRET, Catalog, Item, entry

OPERATOR_CHART = "gpu-operator"


@dataclass(frozen=True)
class Release:
    namespace: str
    name: str
    status: str
    chart: str
    hooks: tuple[str, ...]

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def entry(self, reason: str) -> dict[str, str]:
        return entry("HelmRelease", self.name, f"{reason} (chart {self.chart}, {self.status})", self.namespace)


def latest_revisions(catalog: Catalog) -> dict[str, Item]:
    """Each release's newest Secret, by namespace/name."""
    secrets = catalog.find(SECRET, labelSelector="owner=helm,status!=superseded")
    secrets.sort(key=lambda item: int(item.labels.get("version", 0)))
    return {f"{item.namespace}/{item.labels.get('name')}": item for item in secrets}


def read(client: Client, secret: Item) -> Release:
    try:
        packed = base64.b64decode(base64.b64decode((client.get(secret.path) or {})["data"]["release"]))
        stored = json.loads(gzip.decompress(packed) if packed.startswith(b"\x1f\x8b") else packed)
        chart = stored["chart"]["metadata"]["name"]
        hooks = [hook["name"] for hook in stored.get("hooks") or [] if any("delete" in e for e in hook["events"])]
    except (EOFError, KeyError, OSError, TypeError, ValueError):
        chart, hooks = "unreadable", []
    return Release(
        secret.namespace, secret.labels.get("name", ""), secret.labels.get("status", ""), chart, tuple(hooks)
    )


def require(program: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise FleetError(
            f"The program {program!r} was not found, and a Helm release has to be removed.",
            "install Helm 3 or 4 on the machine that runs Ansible, or set gpufleet_helm to its path.",
        )
    return path


def uninstall(client: Client, program: str, release: Release, timeout: int, hooks: bool) -> None:
    """Helm is given this run's own cluster and identity, in a private file, and no other."""
    env = {key: value for key, value in os.environ.items() if not key.startswith(("HELM_KUBE", "HELM_DRIVER"))}
    argv = [require(program), "uninstall", release.name, "--namespace", release.namespace, "--timeout", f"{timeout}s"]
    with tempfile.NamedTemporaryFile("w", dir=_process.scratch_dir(), suffix=".kubeconfig") as kubeconfig:
        json.dump(client.access.as_kubeconfig(), kubeconfig, default=str)
        kubeconfig.flush()
        limit = timeout * (len(release.hooks) + 1) + 30
        try:
            done = _process.run(
                [*argv, *([] if hooks else ["--no-hooks"])], {**env, "KUBECONFIG": kubeconfig.name}, limit
            )
        except subprocess.TimeoutExpired:
            raise Expired(
                f"helm uninstall {release.key} did not end in {duration(limit)}.", "run this again."
            ) from None
        except OSError as error:
            raise FleetError(f"helm cannot be run: {error.strerror}.", "check gpufleet_helm.") from None
    if done.returncode and "release: not found" not in done.stderr:
        raise FleetError(f"helm uninstall {release.key} failed: {one_line(done.stderr)}", "run this again.")
