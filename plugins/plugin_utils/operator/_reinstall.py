# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Saving what a reinstall needs: the releases' values, the policies, and a script with the commands."""

from __future__ import annotations

import json
import shlex
from dataclasses import replace
from pathlib import Path

from ...module_utils._errors import FleetError
from ..controller._commands import helm, kubectl
from ..controller._files import write_whole
from ..kube._objects import Json
from ._catalog import Item
from ._helm import OPERATOR_CHART, Release, release_key
from ._install import Install, Memory
from ._outcome import Reinstall

_SCRIPT = "install.sh"
_OPENING = ["#!/bin/sh", "set -e"]
_MORE_ARGUMENTS = ' "$@"'


def save(install: Install, listed: list[Release], folder: Path) -> Memory:
    """Write the folder, and return the memory that names it.

    Once a removal has taken a part, the folder of the run that began it is the complete one, and stays in force.
    """
    memory = install.memory()
    releases = list({release.key: release for release in [*install.releases, *listed]}.values())
    sources = {release.record_uid for release in releases} | set(map(_source, install.policies))
    known = {source.partition("/")[0] for source in memory.saved_from}
    # Deleting an object that has a finalizer raises its generation.
    ending = {_source(item) for item in install.policies if item.is_terminating and item.uid in known}
    is_a_part = sources - ending < set(memory.saved_from)
    if not sources or (is_a_part and Path(memory.saved_in, _SCRIPT).is_file()):
        return memory
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, text in _files(install, releases, folder).items():
            write_whole(folder / name, text)
    except OSError as error:
        raise FleetError(
            f"What a reinstall needs cannot be saved in {folder}: {error.strerror}.",
            "make room in gpufleet_report_dir, then run this again.",
        ) from None
    return replace(memory, saved_in=str(folder), saved_from=sorted(sources))


def describe(memory: Memory) -> Reinstall | None:
    """The commands come from the script on this machine, never from the cluster."""
    if not memory.saved_in:
        return None
    script = Path(memory.saved_in, _SCRIPT)
    try:
        lines = script.read_text(encoding="utf-8").splitlines()[len(_OPENING) :]
    except OSError:
        lines = []
    return Reinstall(str(script), [line.removesuffix(_MORE_ARGUMENTS) for line in lines])


def _source(policy: Item) -> str:
    return f"{policy.uid}/{policy.object['metadata'].get('generation', 1)}"


def _files(install: Install, releases: list[Release], folder: Path) -> dict[str, str]:
    """By name, with the script last: a folder that has one is complete."""
    data: dict[str, Json] = {}
    commands = []
    for release in releases:
        name = f"{release.namespace}.{release.name}.values.json"
        data[name] = release.values
        if release.chart == OPERATOR_CHART:
            place = ["--version", release.version, "--namespace", release.namespace, "--create-namespace"]
            words = ["install", release.name, f"nvidia/{OPERATOR_CHART}", *place, "--values", str(folder / name)]
            commands.append(helm(words) + _MORE_ARGUMENTS)
        else:  # Helm does not record where a chart came from.
            chart = json.dumps(f"{release.chart} {release.version}")
            commands.append(f"# Install {release.key} yourself: its chart was {chart}, and {name} has its values.")
    keys = [release.key for release in releases]
    charts = [item for item in install.policies if release_key(item) in keys]
    others = [item for item in install.policies if item not in charts]
    if charts:  # For what was changed with kubectl, which the values do not show.
        data["policies-of-the-chart.json"] = _manifest(charts)
    if others:
        data["policies.json"] = _manifest(others)
        if not install.releases:
            commands.append("# Install the operator as before, and then:")
        commands.append(kubectl(f"apply -f {shlex.quote(str(folder / 'policies.json'))}"))
    # JSON, since Helm reads as a number or a boolean some YAML that Python writes as text.
    texts = {name: json.dumps(content, indent=2, ensure_ascii=False) + "\n" for name, content in data.items()}
    return {**texts, _SCRIPT: "\n".join([*_OPENING, *commands, ""])}


def _manifest(policies: list[Item]) -> Json:
    items = [
        {
            "apiVersion": item.kind.prefix.removeprefix("/apis/"),
            "kind": item.kind.name,
            "metadata": {"name": item.name, "labels": item.labels},
            "spec": item.object.get("spec", {}),
        }
        for item in policies
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}
