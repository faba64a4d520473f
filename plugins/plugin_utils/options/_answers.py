# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""An AWX survey's answers as they were typed.

AWX hands a job its variables in a YAML file, where it tags each text as !unsafe. From ansible-core 2.19, such a text
is then read as if it had no quotes: 22:30 becomes 1350, 6.10 becomes 6.1 and 007 becomes 7.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ._coerce import is_spelling_of

# A variable with a text of one line, as AWX writes it. The file is not parsed as a whole, because each node's task
# reads it, and in a workflow it also holds the reports of earlier steps.
_ANSWER = re.compile(r"^!unsafe '(\w+)': !unsafe '([^'\n]*)'$", re.MULTILINE)


def as_typed(extra_vars: Mapping[str, Any], options: Iterable[str]) -> dict[str, str]:
    """The text of those extra variables that YAML has retyped. `options` are the values of the -e options."""
    files = [Path(option[1:]) for option in options if option.startswith("@")]
    return {
        name: text
        for file in files
        if file.is_file()  # A pipe can be read only once.
        for name, text in _ANSWER.findall(file.read_text(errors="replace"))
        if not isinstance(extra_vars.get(name, ""), str) and is_spelling_of(extra_vars[name], text)
    }
