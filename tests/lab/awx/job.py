"""One job, through the real ansible-runner, in a folder that is deleted when the job ends."""

from __future__ import annotations

import contextlib
import json
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import yaml

from ..tools import CHECKOUT

_EVENT_LIMIT = 1024
_NOT_IN_GIT = (".*", "__pycache__", "gpufleet-reports", "*.tar.gz")


def as_extra_vars(variables: dict, from_template: dict | None = None) -> str:
    """AWX tags every string but the template's own, so that none is Jinja. From ansible-core 2.19, YAML retypes it."""

    class Tagging(yaml.SafeDumper):
        pass

    Tagging.add_representer(str, lambda dumper, text: dumper.represent_scalar("!unsafe", text))
    trusted = (from_template or {}).items()
    return "".join(
        yaml.dump({name: value}, Dumper=yaml.SafeDumper if (name, value) in trusted else Tagging)
        for name, value in variables.items()
    )


class Job:
    """`files` are written into the job's folder, by their path in it."""

    def __init__(self, lab, template: dict, files: dict[str, str], options: list[str], env: dict):
        self.template, self.ignored_fields = template, {}
        self.folder = Path(tempfile.mkdtemp(prefix="awx-", dir=lab.folder))
        self.token = env["K8S_AUTH_API_KEY"]
        self._status, self._events = "", []
        ignore = shutil.ignore_patterns(*_NOT_IN_GIT, "tests", "docs")
        shutil.copytree(CHECKOUT, self.folder / "project", symlinks=True, ignore=ignore)
        for name, text in {**files, "env/cmdline": " ".join(["-u", "root", *options])}.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        (self.folder / "inventory" / "hosts").chmod(0o700)
        env = {
            **env,
            "AWX_PRIVATE_DATA_DIR": str(self.folder),
            "ANSIBLE_COLLECTIONS_PATH": str(self.folder / "requirements_collections"),
        }
        command = ["ansible-runner", "run", self.folder, "--ident=1"]
        command += [f"--playbook={template['playbook']}", f"--inventory={self.folder}/inventory/hosts"]
        with open(lab.folder / "logs" / f"play-{self.folder.name}.log", "w") as log:
            self.process = lab.processes.start(command, env=env, stdout=log, stderr=subprocess.STDOUT)

    def wait(self, timeout=300) -> str:
        """successful, failed or canceled. Afterwards only the events are left."""
        if not self._status:
            self.process.wait(timeout)
            self._events = self.events()
            self._status = (self.folder / "artifacts" / "1" / "status").read_text()
            shutil.rmtree(self.folder)
        return self._status

    def cancel(self):
        """ansible-runner answers with SIGKILL to ansible-playbook's process group."""
        self.process.send_signal(signal.SIGTERM)

    def events(self) -> list[dict]:
        files = (self.folder / "artifacts" / "1" / "job_events").glob("*.json")
        found = [json.loads(file.read_text()) for file in files if "partial" not in file.name]
        return self._events or sorted(found, key=lambda event: event["counter"])

    @property
    def output(self) -> str:
        """As the event list has it, which is what the UI shows."""
        return "\n".join(map(_cut, self.events()))

    @property
    def download(self) -> str:
        return "\n".join(event.get("stdout", "") for event in self.events())

    @property
    def artifacts(self) -> dict:
        stats = [event for event in self.events() if event["event"] == "playbook_on_stats"]
        return stats[0]["event_data"].get("artifact_data", {}) if stats else {}

    def pids(self) -> list[int]:
        found = []
        for file in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if f"AWX_ISOLATED_DATA_DIR={self.folder}/".encode() in file.read_bytes():
                    found.append(int(file.parent.name))
        return found


def _cut(event: dict) -> str:
    text = event.get("stdout", "")
    is_whole = len(text) <= _EVENT_LIMIT or event["event"].startswith("playbook_on")
    return text if is_whole else text[: _EVENT_LIMIT - 1] + "…"
