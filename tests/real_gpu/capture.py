"""Saving what the test saw in a form that can go into a bug report."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from plugins.module_utils._redact import redact

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# Where the XML, the kernel's log and the probe's result have a number that only one card or rack has.
_SERIAL = re.compile(r"""(?:serial(?:[ _]number)?|<pdi|guid)(?:>|: | is |": ")(\w{6,})""", re.IGNORECASE)
# The name of a user's program, in the XML and in an Xid.
_PROGRAM = re.compile(r"(?<=<process_name>).*(?=</process_name>)|(?<=, name=)[^,]+")


def save(folder: Path, result: Mapping[str, Any], outputs: Mapping[str, str], host_names: Iterable[str]) -> None:
    hide = _hider("\n".join([json.dumps(result), *outputs.values()]), host_names)
    files = {name: hide(text) for name, text in outputs.items()}
    files["result.json"] = json.dumps(_in_values(result, hide), indent=2)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n", encoding="utf-8")


def _hider(everything: str, host_names: Iterable[str]) -> Callable[[str], str]:
    """A function that gives each identifier the same replacement in every file, so that the files still agree."""
    uuids = [each for each in dict.fromkeys(map(str.lower, _UUID.findall(everything))) if each.strip("0-")]
    serials = [each for each in dict.fromkeys(_SERIAL.findall(everything)) if re.search("[1-9]", each)]
    names = {part for name in host_names for part in (name, name.partition(".")[0]) if part}
    rules = [(f"(?i){uuid}", f"00000000-0000-0000-0000-{number:012}") for number, uuid in enumerate(uuids, 1)]
    rules += [(rf"\b{serial}\b", str(number).zfill(len(serial))) for number, serial in enumerate(serials, 1)]
    # A host may be called `gpu`, which is also an element of the XML.
    rules += [
        (rf"(?<![\w<-])(?<!</){re.escape(name)}(?![\w-])", "HOST") for name in sorted(names, key=len, reverse=True)
    ]

    def hide(text: str) -> str:
        for pattern, replacement in rules:
            text = re.sub(pattern, replacement, text)
        return redact(_PROGRAM.sub("PROGRAM", text))

    return hide


def _in_values(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, Mapping):
        return {key: _in_values(value, change) for key, value in data.items()}
    if isinstance(data, (list, tuple)):
        return [_in_values(value, change) for value in data]
    return change(data) if isinstance(data, str) else data
