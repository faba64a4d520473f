# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Output for a person in AWX, who launches templates and reads a list of events, and has no command line."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# AWX sets this variable in every job.
TEMPLATE = "awx_job_template_name"
# The jobs for which examples/awx/configure.yml makes no workflow with an approval.
WITHOUT_APPROVAL = ("diagnose", "verify", "support_bundle", "status", "pause", "unpause")

# AWX cuts an event's output at 1,024 characters, line ends and colours included.
_LONGEST_EVENT = 1000
_PLAYBOOKS = Path(__file__).resolve().parents[3] / "playbooks"
_REWORDINGS = (
    (r"(gpufleet_\w+=\S+) -e (?=gpufleet_)", r"\1 and "),
    # No survey asks for these.
    (r"(?<!\S)-e (?=gpufleet_(transport|context)=)", "the template variable "),
    (r"(?<!\S)-e (?=gpufleet_)", "the answer "),
    (r"\brun the same (\w+) command again", r"launch \1 again with the same answers"),
    (r"\brun the same command again", "launch this again"),
    (r"\bthe same command\b", "the same launch"),
    (r"(?<!\S)--limit\b", "Limit"),
)


@dataclass(frozen=True)
class Launch:
    """The job template that is running."""

    template: str

    def of(self, job: str, answers: Mapping[str, object]) -> str:
        """The words that tell a person to launch a job with these answers to its survey."""
        prefix, _space, running = self.template.rpartition(" ")
        if not (prefix and (_PLAYBOOKS / f"{running}.yml").is_file()):  # Someone has named the templates by hand.
            name = f"your template for {job}"
        else:
            name = f"'{prefix} {job}'" if job in WITHOUT_APPROVAL else f"'{prefix} {job} with approval'"
        given = " and ".join(f"{variable}={value}" for variable, value in answers.items())
        return f"launch {name} with {given}" if given else f"launch {name}"


def launch_of(variables: Mapping[str, Any]) -> Launch | None:
    return Launch(str(variables[TEMPLATE])) if TEMPLATE in variables else None


def reworded(text: str) -> str:
    """The text with a survey's answers in place of command-line options."""
    for pattern, replacement in _REWORDINGS:
        text = re.sub(pattern, replacement, text)
    return text


def is_under_runner() -> bool:
    """Whether ansible-runner started Ansible, as it does for AWX."""
    return "AWX_ISOLATED_DATA_DIR" in os.environ


def events(text: str) -> list[str]:
    """The text in pieces that AWX shows whole: one for each line, and several for a very long line."""
    wrapper = textwrap.TextWrapper(_LONGEST_EVENT, subsequent_indent="    ", break_on_hyphens=False)
    return [piece for line in text.split("\n") for piece in wrapper.wrap(line) or [""]]
