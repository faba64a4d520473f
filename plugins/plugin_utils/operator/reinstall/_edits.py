# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What was changed in a chart's object since Helm made it, and how a reinstall repeats that."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...kube._objects import Json
from .._helm import Release

Field = tuple[str, ...]

# The chart's values from which it also makes an NVIDIADriver.
_OF_DRIVERS = ("driver", "daemonsets", "gds", "gdrcopy")


def between(rendered: Json, live: Json, schema: Json) -> Json:
    """The merge patch that turns `rendered` into `live`, without what the API server did by the CRD's `schema`."""
    known, patch = schema.get("properties", {}), {}
    for key in {**rendered, **live}:
        before, now, rules = rendered.get(key), live.get(key), known.get(key, {})
        is_default = before is None and now == rules.get("default")
        was_pruned = now is None and bool(known) and key not in known
        if before == now or is_default or was_pruned:
            continue
        if not isinstance(now, dict):
            patch[key] = now
        elif inner := between(before if isinstance(before, dict) else {}, now, rules):
            patch[key] = inner
    return patch


def fields(patch: Json, above: Field = ()) -> Iterator[tuple[Field, Any]]:
    """Each field that a patch sets, with its value."""
    for key, value in patch.items():
        if isinstance(value, dict):
            yield from fields(value, (*above, key))
        else:
            yield (*above, key), value


def split(patch: Json, rendered: Json, release: Release, makes_drivers: bool) -> tuple[Json, Json]:
    """A ClusterPolicy's edits as values for Helm, and the patch for those that the chart has no value for.

    Values are better: the operator never sees the policy without them, and the user's own --set still wins. The chart
    is taken to have a value for a field when the value of that name is what it rendered there.
    """
    values: Json = {}
    rest: Json = {}
    for field, value in fields(patch):
        name, was = field[1:], _at(rendered, field)
        given = _value(release, name)
        # Where the chart makes a ConfigMap or an NVIDIADriver from the same value, that would change too.
        has_other_uses = _value(release, (*name[:-1], "create")) or (makes_drivers and name[0] in _OF_DRIVERS)
        may_be_a_value = field[0] == "spec" and None not in (value, given) and not has_other_uses
        # A chart leaves a field out while its value is empty. That proves nothing, so it gets the value and the patch.
        if may_be_a_value and (was == given or not (was or given)):
            _put(values, name, value)
        if not (may_be_a_value and was == given):
            _put(rest, field, value)
    return values, rest


def _value(release: Release, name: Field) -> Any:
    given = _at(release.values, name)
    return _at(release.defaults, name) if given is None else given


def _at(tree: Any, field: Field) -> Any:
    for key in field:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def _put(tree: Json, field: Field, value: Any) -> None:
    for key in field[:-1]:
        tree = tree.setdefault(key, {})
    tree[field[-1]] = value
