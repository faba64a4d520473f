# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Carrying on a removal that version 0.2.0 began. It saved the install only in a folder, which the Lease names."""

from __future__ import annotations

import json
import re
from pathlib import Path

from .._catalog import Item, Kind
from .._helm import OPERATOR_CHART, Release
from .._install import Install
from . import _saved, _script
from ._saved import Saved, SavedRelease

_INSTALL = re.compile(rf" install (\S+) nvidia/{OPERATOR_CHART} --version (\S+) --namespace (\S+) ")
_COMMENT = re.compile(r'# Install (\S+)/(\S+) yourself: its chart was "(\S+) (\S*)"')
_PLURALS = {"ClusterPolicy": "clusterpolicies", "NVIDIADriver": "nvidiadrivers", "GPUCluster": "gpuclusters"}


def read(install: Install, live: dict[str, Release]) -> Saved | None:
    """What that folder has, if the removal has taken a part of it already. `live` are the releases that are left."""
    memory = install.remembered
    sources = sorted(source.partition("/")[0] for source in memory.saved_from)
    left = {*_saved.sources_of(install), *(release.record_uid for release in live.values())}
    if not memory.saved_in or set(sources) <= left:
        return None
    try:
        return _from_files(Path(memory.saved_in), install, live, sources)
    except (KeyError, OSError, TypeError, ValueError):
        return Saved(sources=sources, rest_in=memory.saved_in)


def _from_files(folder: Path, install: Install, live: dict[str, Release], sources: list[str]) -> Saved:
    script = (folder / _script.SCRIPT).read_text(encoding="utf-8")
    found = [(namespace, name, OPERATOR_CHART, version) for name, version, namespace in _INSTALL.findall(script)]
    releases = {}
    for namespace, name, chart, version in [*found, *_COMMENT.findall(script)]:
        values = json.loads((folder / f"{namespace}.{name}.values.json").read_bytes())
        releases[f"{namespace}/{name}"] = SavedRelease(namespace, name, chart, version, values)
    objects = {str(policy): _saved.of_policy(policy, None, install) for policy in _policies(folder / _script.POLICIES)}
    for policy in _policies(folder / _script.POLICIES_OF_THE_CHART):
        key, saved = next(iter(releases.items()))
        # Without the release's record nothing shows what was edited, so the whole policy counts as an edit.
        release = live.get(key) or Release(saved.namespace, saved.name, "uninstalled", saved.chart)
        objects[str(policy)] = _saved.of_policy(policy, release, install)
    return Saved(releases, objects, sources)


def _policies(file: Path) -> list[Item]:
    items = json.loads(file.read_bytes())["items"] if file.exists() else []
    return [Item(Kind(each["kind"], f"/apis/{each['apiVersion']}", _PLURALS[each["kind"]]), each) for each in items]
