# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The kinds of container runtime, and where the ones that run on a node keep their config and state."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..gpu._holders import parse_cgroup
from ..host._host import Host

_RANCHER_CONFIG = "/agent/etc/containerd/config.toml"
_MICROK8S = "/var/snap/microk8s/current/args"
_CONFIG_FLAGS = {"containerd": ("--config", "-c"), "crio": ("--config", "-c"), "dockerd": ("--config-file",)}
_IN_CONTAINER = re.compile(r"/(docker|libpod|nerdctl)[-/][0-9a-f]+|/lxc[./]|/user@")


@dataclass(frozen=True)
class Daemon:
    """A runtime's process. Its arguments can hold credentials, and are never shown."""

    program: str
    unit: str
    arguments: tuple[str, ...]
    folder: str

    def path(self, *flags: str) -> str:
        """The path that one of these flags was given, or nothing."""
        words = [part for word in self.arguments for part in (word.split("=", 1) if word[:1] == "-" else [word])]
        names = {flag.lstrip("-") for flag in flags}
        given = [value for word, value in zip(words, words[1:]) if word[:1] == "-" and word.lstrip("-") in names]
        return os.path.normpath(os.path.join(self.folder, given[-1])) if given and given[-1] else ""

    @property
    def config(self) -> str:
        return self.path(*_CONFIG_FLAGS[self.program])


@dataclass(frozen=True)
class Engine:
    """Where one runtime keeps its config. Later files override earlier ones."""

    name: str
    units: tuple[str, ...]
    files: tuple[str, ...]
    # Where the toolkit may have written, though the runtime loads it only when it is imported.
    drop_ins: tuple[str, ...] = ()
    builtin: tuple[str, ...] = ("runc",)
    # The file that it writes afresh at every start.
    generated: str = ""
    # Where it keeps its running containers, unless it is told otherwise.
    state: str = ""
    program: str = "containerd"
    # None when it is not running.
    daemon: Daemon | None = None

    @property
    def is_embedded(self) -> bool:
        """Whether a distribution starts the runtime, with a config that it makes."""
        return self.name not in ("containerd", "crio", "docker")


def _rancher(name: str, units: tuple[str, ...], data: str) -> Engine:
    config = data + _RANCHER_CONFIG
    pattern = config.replace("config.toml", "config*.toml")
    files, drop_ins = (config, f"{pattern}.tmpl"), (f"{pattern}.d/*.toml",)
    return Engine(name, units, files, drop_ins, generated=config, state="/run/k3s/containerd")


ENGINES = (
    Engine(
        "containerd",
        ("containerd.service",),
        ("/etc/containerd/config.toml",),
        ("/etc/containerd/conf.d/*.toml",),
        state="/run/containerd",
    ),
    Engine(
        "crio",
        ("crio.service",),
        ("/etc/crio/crio.conf", "/etc/crio/crio.conf.d/*"),
        builtin=("runc", "crun"),
        program="crio",
    ),
    Engine("docker", ("docker.service",), ("/etc/docker/daemon.json",), program="dockerd"),
    _rancher("k3s", ("k3s.service", "k3s-agent.service"), "/var/lib/rancher/k3s"),
    _rancher("rke2", ("rke2-server.service", "rke2-agent.service"), "/var/lib/rancher/rke2"),
    Engine(
        "microk8s",
        ("snap.microk8s.daemon-containerd.service",),
        (f"{_MICROK8S}/containerd.toml", f"{_MICROK8S}/containerd-template.toml"),
        generated=f"{_MICROK8S}/containerd.toml",
        state="/var/snap/microk8s/common/run/containerd",
    ),
    Engine(
        "k0s",
        ("k0sworker.service", "k0scontroller.service"),
        ("/etc/k0s/containerd.d/*.toml",),
        state="/run/k0s/containerd",
    ),
)


def find(host: Host) -> list[Engine]:
    """Each running runtime as its command line has it, and the usual places of the others."""
    running = [_engine_of(host, daemon) for daemon in _daemons(host)]
    names = {engine.name for engine in running}
    return running + [engine for engine in ENGINES if engine.name not in names]


def _daemons(host: Host) -> Iterator[Daemon]:
    """The node's own. One inside a container, as CI jobs run them, has other files."""
    for pid in host.pids():
        program = host.process_name(pid)
        if program in _CONFIG_FLAGS:
            cgroup = host.read(f"/proc/{pid}/cgroup")
            kind, unit = parse_cgroup(cgroup)
            if kind != "pod" and not _IN_CONTAINER.search(cgroup):
                arguments = tuple(host.read(f"/proc/{pid}/cmdline").split("\0")[1:])
                yield Daemon(program, unit, arguments, host.readlink(f"/proc/{pid}/cwd") or "/")


def _engine_of(host: Host, daemon: Daemon) -> Engine:
    kinds = [engine for engine in ENGINES if engine.program == daemon.program]
    config = daemon.config

    def reads(engine: Engine) -> bool:
        return bool(config) and host.path(config) == host.path(engine.files[0])

    engine = next((each for each in kinds if daemon.unit in each.units or reads(each)), kinds[0])
    if config.endswith(_RANCHER_CONFIG):
        name, units = (engine.name, engine.units) if engine.is_embedded else ("k3s", ())
        engine = _rancher(name, units, config.removesuffix(_RANCHER_CONFIG))
    elif config and not reads(engine):
        # Only containerd's main file says which others count.
        alone = daemon.program != "crio" and not engine.is_embedded
        beside = (f"{os.path.dirname(config)}/conf.d/*.toml", *engine.files, *engine.drop_ins)
        rest = engine.files[0 if engine.is_embedded else 1 :]
        engine = replace(engine, files=(config, *rest), drop_ins=beside if alone else engine.drop_ins)
    if daemon.program == "crio" and daemon.path("--config-dir", "-d"):
        engine = replace(engine, files=(engine.files[0], daemon.path("--config-dir", "-d") + "/*"))
    # A unit of any other name, such as cloud-init's, only happened to start it, and must not be restarted.
    is_its_own = any(word in daemon.unit for word in (engine.name, engine.program))
    return replace(engine, units=(daemon.unit,) if is_its_own else engine.units, daemon=daemon)
