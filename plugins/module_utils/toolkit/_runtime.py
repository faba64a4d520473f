# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the config of a node's container runtimes, and its OCI hooks, say about NVIDIA's container toolkit."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._errors import FleetError
from ..gpu import _owner
from ..host._host import Host
from . import _config_file, _engines
from ._config_file import TOOLKIT_BINARY, ConfigFile
from ._engines import Engine

TOOLKIT_FOLDERS = ("/usr/local/nvidia/toolkit", f"{_owner.GKE_ROOT}/toolkit", "/run/nvidia/toolkit")
# The name that the toolkit gives its main runtime, and that machine images give theirs.
NVIDIA = "nvidia"
SAVED = "/var/lib/gpufleet/host-runtimes.json"
_HOOK_DIRS = ("/usr/share/containers/oci/hooks.d", "/etc/containers/oci/hooks.d", "/run/containers/oci/hooks.d")
_DROP_IN = re.compile(r"(99-)?nvidia\.(toml|conf)")


@dataclass(frozen=True)
class Config:
    """One runtime's files. Its default and its runtimes are those of the files that it loads."""

    engine: Engine
    files: tuple[ConfigFile, ...]
    # The NVIDIA runtime that a package or the machine image installed, if there is one.
    host_program: str = ""

    @property
    def loaded(self) -> list[ConfigFile]:
        return [file for file in self.files if file.loaded]

    @property
    def default(self) -> str:
        names = [name for file in self.loaded for name in file.default_names]
        return names[-1] if names else self.engine.builtin[0]

    @property
    def runtimes(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for file in self.loaded:
            found.update({name: binary or found.get(name, "") for name, binary in file.runtimes.items()})
        return found

    @property
    def default_is_undefined(self) -> bool:
        """Whether the default is an NVIDIA runtime that no file defines, as a half-done removal leaves it."""
        return self.default.startswith("nvidia") and self.default not in self.runtimes

    @property
    def default_is_toolkit(self) -> bool:
        return self.default_is_undefined or bool(TOOLKIT_BINARY.fullmatch(self.runtimes.get(self.default, "")))

    @property
    def toolkit_files(self) -> list[str]:
        paths = [
            file.path
            for file in self.files
            if file.toolkit_binaries or (self.default in file.default_names and self.default_is_toolkit)
        ]
        # k3s and RKE2 offer any NVIDIA runtime that they find on disk, and stop when it is gone.
        return [] if paths == [self.engine.generated] and not self.default_is_toolkit else paths

    @property
    def state_folders(self) -> list[str]:
        """Where containerd may keep its running containers."""
        named = [each.value for file in self.files for each in file.statements if each.path == ("state",)]
        given = self.engine.daemon.path("--state") if self.engine.daemon else ""
        return [folder for folder in (given, *named) if folder.startswith("/")]

    def vital_settings(self, name: str) -> set[str]:
        """The settings of a runtime that must agree with the kubelet and the image, and that built-in ones lack."""
        values = {
            each.path[-1]: bool(each.value) or each.source.startswith("true")
            for file in self.loaded
            for each in file.statements
            if each.path[-1] in ("SystemdCgroup", "base_runtime_spec") and _config_file.runtime_of(each) == name
        }
        return {key for key, is_set in values.items() if is_set}

    @property
    def default_has_no_equal(self) -> bool:
        """Whether the default is the toolkit's, and no other runtime of the host could take its place."""
        needed = self.vital_settings(self.default) if self.default_is_toolkit else set()
        others = [name for name, binary in self.runtimes.items() if not TOOLKIT_BINARY.fullmatch(binary)]
        return bool(needed) and not any(needed <= self.vital_settings(name) for name in others)

    def was_overwritten(self, file: ConfigFile) -> bool:
        """Whether the toolkit's `nvidia` in this file stands where the host's own would."""
        is_own_file = not is_drop_in(file) and file.path != self.engine.generated
        return bool(self.host_program) and is_own_file and NVIDIA in file.toolkit_runtimes

    def at_risk(self, file: ConfigFile) -> set[str]:
        """The host's runtimes in this file that the toolkit's pod deletes as it ends: it goes by name alone."""
        if is_drop_in(file) or file.path == self.engine.generated:
            return set()
        names = {name for other in self.files for name in other.toolkit_runtimes} - set(self.engine.builtin)
        hosts = {name for name in names - file.toolkit_runtimes if file.runtimes.get(name)}
        return hosts | ({NVIDIA} if self.was_overwritten(file) else set())


@dataclass(frozen=True)
class Hook:
    path: str
    binary: str


@dataclass(frozen=True)
class Runtime:
    configs: tuple[Config, ...]
    # Only the toolkit's.
    hooks: tuple[Hook, ...]
    # By path, why a config or hook cannot be read. Any of them may name the toolkit.
    unreadable: dict[str, FleetError]
    # Whether a runtime of the host's was saved from the toolkit's shutdown, and is still to be put back.
    has_saved: bool

    @property
    def files(self) -> list[str]:
        paths = [path for config in self.configs for path in config.toolkit_files] + [hook.path for hook in self.hooks]
        return list(dict.fromkeys([*paths, *self.unreadable]))

    @property
    def in_use(self) -> list[Config]:
        """The configs of the runtimes that are running; all of them when none is seen to."""
        return [config for config in self.configs if config.engine.daemon] or list(self.configs)

    @property
    def ignored_files(self) -> list[str]:
        """The toolkit's files that no runtime in use loads."""
        loaded = {file.path for config in self.in_use for file in config.loaded}
        return list(dict.fromkeys(p for config in self.configs for p in config.toolkit_files if p not in loaded))

    @property
    def needs_nvidia(self) -> bool:
        return bool(self.hooks) or any(config.default_is_toolkit for config in self.configs)

    @property
    def host_runtime_at_risk(self) -> bool:
        """Whether the toolkit's shutdown would leave a runtime worse than the host had it, or may have."""
        return self.has_saved or any(
            config.default_has_no_equal or any(map(config.at_risk, config.files)) for config in self.configs
        )

    def containerd_paths(self) -> dict[str, str]:
        """The paths on the running containerd's command line. Docker starts one of its own, which is not the node's."""
        daemons = [config.engine.daemon for config in self.configs if config.engine.daemon]
        own = [each for each in daemons if each.program == "containerd" and each.unit != "docker.service"]
        # A distribution's containerd may run beside the host's, and only the former is given its config.
        given = next((each for each in own if each.config), None)
        paths = {"config": given.config, "socket": given.path("--address", "-a")} if given else {}
        return {name: path for name, path in paths.items() if path}

    def as_dict(self) -> dict[str, Any]:
        rare = {
            "host_runtime_at_risk": self.host_runtime_at_risk,
            "unreadable": [error.cause for error in self.unreadable.values()],
        }
        usual = {"needs_nvidia": self.needs_nvidia, "configured": bool(self.files), "files": self.files}
        return {**usual, **{key: value for key, value in rare.items() if value}}


def is_drop_in(file: ConfigFile) -> bool:
    """Whether a file has a name that the toolkit gives its drop-in."""
    return bool(_DROP_IN.fullmatch(os.path.basename(file.path)))


def read(host: Host) -> Runtime:
    unreadable: dict[str, FleetError] = {}
    program = host.which("nvidia-container-runtime") or ""
    if program and os.path.dirname(host.path(program)).endswith("/toolkit"):
        program = ""
    configs = [Config(engine, tuple(_files(host, engine, unreadable)), program) for engine in _engines.find(host)]
    hooks = [hook for folder in _HOOK_DIRS for hook in _hooks(host, folder, unreadable)]
    if not any(map(host.listdir, TOOLKIT_FOLDERS)):
        # Hardened systems hide their config even from root. That matters only where the toolkit has been.
        unreadable = {path: error for path, error in unreadable.items() if host.read_bytes(path, 1) is not None}
    present = tuple(config for config in configs if config.files or config.engine.daemon)
    return Runtime(present, tuple(hooks), unreadable, host.exists(SAVED))


def _files(host: Host, engine: Engine, unreadable: dict[str, FleetError]) -> Iterator[ConfigFile]:
    seen = set()
    for pattern in (*engine.files, *engine.drop_ins):
        todo = host.glob(pattern)
        while todo:
            path = todo.pop(0)
            if host.path(path) in seen:
                continue
            seen.add(host.path(path))
            try:
                file = _config_file.load(host, path, loaded=pattern in engine.files)
            except FleetError as error:
                unreadable[path] = error
                continue
            todo += [found for _span, entry in file.imports for found in host.glob(entry)]
            yield file


def _hooks(host: Host, folder: str, unreadable: dict[str, FleetError]) -> Iterator[Hook]:
    for path in host.glob(f"{folder}/*.json"):
        try:
            hook = json.loads(_config_file.read_config(host, path))["hook"]
            binary = hook if isinstance(hook, str) else hook["path"]
            if TOOLKIT_BINARY.fullmatch(binary):
                yield Hook(path, binary)
        except FleetError as error:
            unreadable[path] = error
        except (ValueError, KeyError, TypeError):
            continue
