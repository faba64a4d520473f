# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Save a runtime of the host's own from the toolkit pod's shutdown, and put it back afterwards.

That pod deletes its runtimes by name. On EKS's AL2023 image the only runtime has one of those names.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .._errors import FleetError
from ..host import _files
from ..host._host import Host
from . import _config_file, _edits, _toml_lines
from ._config_file import Entries
from ._edits import Change
from ._runtime import SAVED, Config


@dataclass(frozen=True)
class Saved:
    """What one file must have again."""

    engine: str
    names: Sequence[str]
    entries: Entries


def read(host: Host) -> dict[str, Saved]:
    """By the path of each config file."""
    try:
        return {
            path: Saved(each["engine"], each["names"], {tuple(key): value for key, value in each["entries"]})
            for path, each in json.loads(host.read(SAVED) or "{}").items()
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        next_step = "Check that the runtime's config has the host's own runtime, and delete that file."
        raise FleetError(f"{SAVED} is damaged. {_edits.UNCHANGED}", next_step) from None


def write(host: Host, saved: Mapping[str, Saved]) -> None:
    """Not under /run: a reboot does not bring the runtime back on every host."""
    data = {path: {**vars(each), "entries": list(each.entries.items())} for path, each in saved.items()}
    _files.store_json(host.path(SAVED), data)


def to_save(configs: Sequence[Config], changes: Sequence[Change]) -> dict[str, Saved]:
    """The runtimes at risk, as they are to be once the toolkit's changes are undone."""
    planned = {change.path: change.after for change in changes}
    found = {}
    for config in configs:
        for file in config.files:
            names, text = sorted(config.at_risk(file)), planned.get(file.path, file.text)
            if names and text:
                found[file.path] = Saved(config.engine.name, names, _config_file.of(file.path, text).entries(names))
    return found


def restore(host: Host, path: str, saved: Saved, planned: Change | None) -> Change | None:
    """The change to a file that also adds what it has lost. The toolkit deletes a file that it has emptied."""
    before = _config_file.read_config(host, path) if host.exists(path) else ""
    after = _config_file.of(path, (planned.after or "") if planned else before).completed(saved.entries)
    error = _toml_lines.syntax_error(after) if path.endswith(".toml") else None
    if error:
        raise FleetError(
            f"{path} would not be valid TOML with the host's runtime put back ({error}). {_edits.UNCHANGED}",
            f"Put it back by hand, from {SAVED}, and delete that file.",
        )
    return Change(path, before, after) if after != before else None
