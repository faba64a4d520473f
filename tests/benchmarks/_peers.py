"""PyPI's `ansible` package, which has kubernetes.core, in an environment of its own."""

from __future__ import annotations

import fcntl
import importlib.metadata
import subprocess
import sys
from pathlib import Path

from lab import tools

from . import _runs

# Whatever both sides use is the same version on both.
_SHARED = ("ansible-core", "kubernetes", "boto3")
_ANSIBLE = "12.3.0" if sys.version_info >= (3, 11) else "9.13.0"


def ansible_playbook() -> Path:
    prefix = tools.ROOT / f"ansible-{_ANSIBLE}"
    pins = [f"ansible=={_ANSIBLE}", *(f"{name}=={importlib.metadata.version(name)}" for name in _SHARED)]
    done = prefix / ".installed"
    tools.ROOT.mkdir(exist_ok=True)
    with open(tools.ROOT / ".ansible.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists() or done.read_text().split() != pins:
            _install(prefix, pins)
            done.write_text("\n".join(pins))
    return prefix / "bin" / "ansible-playbook"


def _install(prefix: Path, pins: list[str]):
    print(f"Installing {' '.join(pins)} into {prefix}", file=sys.stderr)
    subprocess.run([sys.executable, "-m", "venv", "--clear", prefix], check=True)
    python = prefix / "bin" / "python"
    options = ["--quiet", "--disable-pip-version-check", "--no-compile"]
    subprocess.run([python, "-m", "pip", "install", *options, *pins], check=True)
    # The peer must not pay for compiling. Ansible keeps no bytecode for collections, which are most of the package.
    subprocess.run([python, "-m", "compileall", "-qq", "-x", "ansible_collections", prefix / "lib"], check=False)


def play(lab, playbook: str, *args, **variables) -> _runs.Process:
    """Modules run on the controller, with this environment's Python."""
    program = ansible_playbook()
    variables.update(ansible_connection="local", ansible_python_interpreter=str(program.with_name("python")))
    return _runs.play(lab, _runs.PLAYBOOKS / playbook, *args, program=program, **variables)
