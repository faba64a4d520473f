"""The collection as users get it: built or cloned, and installed far from the checkout."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from lab import ansibles
from lab.tools import CHECKOUT

LITTER = (
    ".venv/bin/python",
    ".tools/etcd",
    ".lab/up/env",
    ".mypy_cache/entry",
    "gpufleet-reports/run.json",
    "gpufleet-ops-0.0.1.tar.gz",
    "plugins/action/__pycache__/_job.cpython-311.pyc",
)


@dataclass
class User:
    """Someone with a home of their own, one version of Ansible, and no cluster."""

    version: str
    home: Path

    @property
    def programs(self) -> Path:
        return ansibles.galaxy_programs() if self.version == "galaxy" else ansibles.programs(self.version)

    @property
    def collection(self) -> Path:
        return self.home / ".ansible" / "collections" / "ansible_collections" / "gpufleet" / "ops"

    def run(self, *command, cwd=None, **env) -> str:
        env = {"PATH": f"{self.programs}:/usr/bin:/bin", "HOME": self.home, "LANG": "C.UTF-8", **env}
        done = subprocess.run(
            command, env=env, cwd=cwd or self.home, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(self, source):
        self.run("ansible-galaxy", "collection", "install", source)


def pytest_itemcollected(item):
    item.add_marker("packaging")


@pytest.fixture(scope="session")
def new_user(tmp_path_factory):
    return lambda version: User(version, tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def repository(tmp_path_factory, new_user) -> Path:
    """The checkout as it is now, committed, with what working in it leaves behind."""
    folder, user = tmp_path_factory.mktemp("repository"), new_user("galaxy")
    listed = user.run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in filter(None, listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (CHECKOUT / name).exists():
            shutil.copy(CHECKOUT / name, folder / name, follow_symlinks=False)
    user.run("git", "init", cwd=folder)
    user.run("git", "add", ".", cwd=folder)
    user.run("git", "-c", "user.name=lab", "-c", "user.email=lab@example.invalid", "commit", "-m", "Copy", cwd=folder)
    for name in LITTER:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.fixture(scope="session")
def tarball(repository, new_user) -> Path:
    user = new_user("newest")
    user.run("ansible-galaxy", "collection", "build", "--output-path", user.home, cwd=repository)
    return next(user.home.glob("*.tar.gz"))
