"""Writes docs/known-failures.md from the catalogue in plugins/plugin_utils/diagnosis/known."""

import re
from itertools import groupby
from pathlib import Path

from ansible_collections.gpufleet.ops.plugins.plugin_utils.diagnosis import _known, _node_facts

PAGE = Path(__file__).resolve().parents[2] / "docs" / "known-failures.md"
HEAD = """\
<!-- `make reference` writes this page from plugins/plugin_utils/diagnosis/known. -->

# Known failures

Search this page for a few words of your error. In a message, `...` stands for any text.

`diagnose.yml` looks for these {count} failures in the state, Events and log of the GPU stack's pods. It prints the
cause, and the fix with the node's own names, paths and versions in place of the capitals below. A message that is not
listed here is quoted, and no cause is claimed for it. `repair.yml` restarts a pod for one of these only where the entry
says that a restart can help. Helm values are those of NVIDIA's gpu-operator chart, unless the entry names another.

The entries come from NVIDIA's source and manuals, and from public bug reports. The fixes have not been tried on real
GPUs. Faults of the host itself, such as Xid errors, are under [findings](findings.md).
"""


class Names(dict):
    def __missing__(self, name):
        return name.upper()


def filled(text):
    return text.format_map(Names(_node_facts.MEANINGS))


def prose(text):
    """Outside code spans, a star would turn the rest of the line into italics."""
    parts = re.split("(`[^`]*`)", filled(text))
    return "".join(part if part.startswith("`") else part.replace("*", r"\*") for part in parts)


def link(source):
    repository, mark, rest = re.split("([#:])", source, maxsplit=1)
    if mark == "#":
        return f"[a report in {repository}](https://github.com/{repository}/issues/{rest})"
    return f"[{Path(rest).name} in {repository}](https://github.com/{repository}/blob/HEAD/{rest})"


def restart(failure):
    if failure.restart == _known.ITSELF:
        return "can help if the pod is still running"
    return f"of the {failure.restart} pod can help" if failure.restart else "does not help"


def entry(failure):
    messages = "\n".join(filled(message).strip() for message in failure.messages)
    return (
        f"### {failure.name}\n\n```text\n{messages}\n```\n\n{prose(failure.cause)} A restart {restart(failure)}.\n\n"
        f"**Fix:** {prose(failure.fix)}\n\nFrom {', '.join(map(link, failure.sources))}.\n"
    )


def files():
    parts = [HEAD.format(count=len(_known.catalog()))]
    for component, failures in groupby(_known.catalog(), lambda failure: failure.component):
        parts += [f"## {component}\n", *map(entry, failures)]
    return {PAGE: "\n".join(parts)}
