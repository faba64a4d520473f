# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Findings about a container runtime's config that outlived NVIDIA's toolkit or its driver."""

from __future__ import annotations

from collections.abc import Iterator

from ..host._host import Host
from ..toolkit._runtime import Runtime
from ._facts import Facts
from ._finding import Finding

_CODE = "runtime_config_dangling"
_ADVICE = "Remove it with the cleanup playbook or gpu_toolkit_state"


def find(host: Host, facts: Facts) -> Iterator[Finding]:
    """Config that sends pods to an NVIDIA runtime or hook which cannot work. Only what a runtime loads counts."""
    runtime = facts.runtime
    fatal, minor = _gone(host, runtime)
    files = [f"configured in {path}" for path in runtime.files]
    defaults = [config.runtimes.get(config.default, "") for config in runtime.in_use if config.default_is_toolkit]
    if fatal:
        summary = "The container runtime's config needs NVIDIA's toolkit, which is gone, so pods cannot start."
        yield Finding(_CODE, "manual", f"{summary} {_ADVICE}, over SSH.", (*fatal, *files))
    elif (defaults or runtime.hooks) and _driver_is_gone(facts):
        if not (facts.module_loaded or runtime.hooks) and all(_falls_back(host, binary) for binary in defaults):
            summary = "NVIDIA's toolkit is the default runtime. While no driver is loaded, it hands pods to runc."
            yield Finding(_CODE, "none", summary, tuple(files))
        else:
            # The operands make this folder at every boot. Without it there are none to restart.
            remedy = "restart_operands" if host.exists("/run/nvidia") else "manual"
            summary = "Every pod goes through NVIDIA's toolkit, and its driver is gone."
            yield Finding(_CODE, remedy, f"{summary} {_ADVICE}, or restore the driver.", tuple(files))
    elif minor:
        summary = "The container runtime offers an NVIDIA runtime that is gone. Only pods that ask for it fail."
        yield Finding(_CODE, "none", summary, (*minor, *files))
    elif ignored := [path for path in runtime.ignored_files if path not in runtime.unreadable]:
        summary = "The container runtime does not load the toolkit's config. Only pods that ask for its runtime fail."
        yield Finding(_CODE, "none", summary, tuple(f"{path} is not loaded" for path in ignored))


def _gone(host: Host, runtime: Runtime) -> tuple[list[str], list[str]]:
    """The missing programs that every pod needs, and those that only some ask for."""
    fatal = [f"{hook.path} runs {hook.binary}, which is gone" for hook in runtime.hooks if not host.exists(hook.binary)]
    minor = []
    for config in runtime.in_use:
        if config.default_is_undefined:
            fatal.append(f"{config.engine.name}'s default runtime {config.default} is not defined")
        for name, binary in config.runtimes.items():
            if binary.startswith("/") and "/nvidia-" in binary and not host.exists(binary):
                line = f"{config.engine.name}'s runtime {name} runs {binary}, which is gone"
                if name == config.default:
                    fatal.append(f"{line}, and is the default")
                else:
                    minor.append(line)
    return fatal, minor


def _driver_is_gone(facts: Facts) -> bool:
    return facts.owner.owner in ("operator", "none") and facts.reading.status == "missing" and not facts.all_passed


def _falls_back(host: Host, binary: str) -> bool:
    """Whether a runtime is the toolkit's wrapper script, which runs plain runc while `nvidia` is not loaded."""
    script = host.read(binary, 4096)
    return script.startswith("#!") and "/proc/modules" in script and "exec " in script
