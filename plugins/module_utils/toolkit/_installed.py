# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The toolkit's folder and CDI files: which are its own, and whether they can go."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping

from ..gpu import _owner
from ..host._host import Host
from . import _engines
from ._config_file import TOOLKIT_BINARY
from ._edits import Change
from ._runtime import Runtime

_OWN_ENTRY = re.compile(r"nvidia-(container|ctk|cdi|toolkit)[\w.-]*|libnvidia-container[\w.-]*|\.config|toolkit\.pid")
_CDI_SPECS = ("management.nvidia.com-gpu.*", "k8s.device-plugin.nvidia.com-*.json")
_CDI_HOOK = re.compile(r"/[\w./-]*/nvidia-(?:ctk|cdi-hook)\b")


def running_installer(host: Host) -> int | None:
    """The PID of the toolkit pod's process, while it runs."""
    pid = host.read("/run/nvidia/toolkit/toolkit.pid").strip()
    command = host.process_name(pid) if pid.isdecimal() else ""
    return int(pid) if command.startswith(("nvidia-ctk-inst", "nvidia-toolkit")) else None


def cdi_specs(host: Host) -> list[str]:
    """Those that the toolkit and the operator's device plugin wrote. A host's plugin names the host's hook."""
    patterns = [f"{folder}/{name}" for folder in ("/run/cdi", "/var/run/cdi") for name in _CDI_SPECS]
    paths = {host.path(path): path for pattern in patterns for path in host.glob(pattern)}
    return [
        path
        for path in paths.values()
        if all(TOOLKIT_BINARY.fullmatch(hook) for hook in _CDI_HOOK.findall(host.read(path)))
    ]


def present(host: Host, folders: Iterable[str]) -> list[str]:
    """The folders that hold something of the toolkit's."""
    return [folder for folder in dict.fromkeys(folders) if _own_entries(host, folder)]


def reason_to_keep(host: Host, folder: str, runtime: Runtime, changes: Mapping[str, Change]) -> str | None:
    """Why a folder must stay even after `changes`, if it must."""
    real = host.path(folder)
    if host.readlink(folder) is not None:
        return "it is a link"
    if _is_within(real, host.path(_owner.DRIVER_ROOT, follow=False)):
        return f"it lies under {_owner.DRIVER_ROOT}"
    if any(_is_within(mount, real) for mount in _mounts(host)) or any(
        os.path.ismount(path) for path, _folders, _files in os.walk(real)
    ):
        return "something is mounted in it"
    if any(f"{folder}/" in text for text in _runtimes_in_use(host, runtime)):
        return "running containers were started by its runtime, and need it to stop; run this again once they are gone"
    return next(_doubts(host, folder, runtime, changes), None)


def _doubts(host: Host, folder: str, runtime: Runtime, changes: Mapping[str, Change]) -> Iterator[str]:
    """Ways in which a runtime may still call the folder's programs."""
    for config in runtime.configs:
        engine, daemon = config.engine, config.engine.daemon
        if daemon and any(f"{folder}/" in argument for argument in daemon.arguments):
            yield f"the command line of {daemon.program} names it"
        if daemon and daemon.config and not host.exists(daemon.config):
            yield f"{daemon.program} runs with the config {daemon.config}, which was not found and may name it"
        if daemon and engine.is_embedded and not config.files:
            yield f"the config of {engine.name} was not found, and may name it"
        for file in config.files:
            text = (changes[file.path].after or "") if file.path in changes else file.text
            lines = (line for line in text.splitlines() if not line.lstrip().startswith("#"))
            if file.path != engine.generated and any(f"{folder}/" in line for line in lines):
                yield f"{file.path} still names it, in a form that is not understood"


def remove(host: Host, folder: str) -> None:
    """Remove the toolkit's entries, and the folder if that empties it."""
    for name in _own_entries(host, folder):
        path = host.path(f"{folder}/{name}", follow=False)
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)
    if not host.listdir(folder):
        os.rmdir(host.path(folder))


def _own_entries(host: Host, folder: str) -> list[str]:
    return [name for name in host.listdir(folder) if _OWN_ENTRY.fullmatch(name)]


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _mounts(host: Host) -> Iterator[str]:
    """Mount points as the node and as this process see them. A bind mount shows nowhere else."""
    for root, pid in ((host, "1"), (Host("/"), "self")):
        for point in root.mount_points(pid):
            yield os.path.join(root.root, point.lstrip("/"))


def _runtimes_in_use(host: Host, runtime: Runtime) -> Iterator[str]:
    """A container is signalled, entered and deleted through the binary that started it."""
    usual = {engine.state for engine in _engines.ENGINES if engine.state}
    for folder in usual.union(*(config.state_folders for config in runtime.configs)):
        for name in ("runtime", "options.json"):
            for path in host.glob(f"{folder}/io.containerd.runtime.v2.task/*/*/{name}"):
                yield host.read(path)
    for pid in host.pids():
        if host.process_name(pid).startswith("conmon"):
            yield host.read(f"/proc/{pid}/cmdline")
