# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Read, make and destroy MIG instances. Every decision comes from the instances read back."""

from __future__ import annotations

import re
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from .._errors import FleetError
from ..host._host import Host
from . import _mig_profiles, _quiesce, _smi
from ._smi import Smi
from ._smi_xml import Gpu, excerpt

# By PCI address: how many instances of each profile. A GPU instance that is split, or only partly used, counts as its
# compute instances, such as 1c.7g.80gb.
Instances = dict[str, dict[str, int]]
# A GPU instance can still count as in use just after its compute instances were destroyed.
DESTROY_TRIES = 3
_ROW = re.compile(r"^\|\s+(\d+)\s+MIG (\S+)\s+\d+\s+(\d+)\s+\d+:\d+", re.MULTILINE)
_COMPUTE_ROW = re.compile(r"^\|\s+(\d+)\s+(\d+)\s+MIG (\S+)", re.MULTILINE)
_PART = re.compile(r"(\d)c\.(?!\1g)")
_NOTHING = re.compile("No (GPU instances|compute instances|MIG-enabled devices) found")


def read(smi: Smi, gpus: Sequence[Gpu]) -> Instances:
    """The instances of each GPU that has MIG on."""
    enabled = [gpu for gpu in gpus if gpu.mig_current == "enabled"]
    if not enabled:
        return {}
    instances = _rows(smi, "-lgi", _ROW)
    computing = _rows(smi, "-lci", _COMPUTE_ROW) if instances else []
    names: dict[int, list[str]] = defaultdict(list)
    for index, profile, number in instances:
        parts = [name for *where, name in computing if where == [index, number] and _PART.match(name)]
        names[int(index)] += parts or [profile]
    return {gpu.pci_address: dict(Counter(names[gpu.index])) for gpu in enabled}


def _rows(smi: Smi, option: str, row: re.Pattern[str]) -> list[tuple[str, str, str]]:
    result = smi.run("mig", option)
    rows = row.findall(result.stdout)
    if not (rows or _NOTHING.search(result.output)):
        raise FleetError(f"The MIG instances cannot be listed: {excerpt(result.output)}", "Run the diagnose playbook.")
    return rows


def has(gpu: Gpu, instances: Instances, counts: Mapping[str, int]) -> bool:
    """Whether the GPU has just these instances, each with the one compute instance without which CUDA has no device."""
    return instances.get(gpu.pci_address, {}) == counts and gpu.mig_devices == sum(counts.values())


def destroy(smi: Smi, gpu: Gpu, tries: int) -> str:
    """Returns nvidia-smi's refusal, if any. Its exit code is also a failure when there is nothing to destroy."""
    refusal = ""
    for number in range(tries):
        time.sleep(0.5 * number)
        outputs = [smi.run("mig", kind, "-i", gpu.pci_address).output for kind in ("-dci", "-dgi")]
        refusal = next((output for output in outputs if "Unable to destroy" in output), "")
        if not refusal:
            break
    return refusal


def set_layout(
    host: Host, smi: Smi, profiles: Mapping[str, Any], names: Sequence[str] | None, check_mode: bool
) -> dict[str, Any]:
    """The result of mig_layout."""
    counts = _counts(profiles)
    with _quiesce.turn(host, smi, check_mode) as resumed:
        before, todo = _survey(host, smi, counts, names)
        if check_mode:
            return _result(before, {**before, **{gpu.pci_address: counts for gpu in todo}}, bool(todo) or resumed)
        if not todo:
            return _result(before, before, resumed)
        said: dict[str, str] = {}
        left = _attempt(smi, todo, counts, said, tries=1)
        for pause in filter(None, _quiesce.plan(host, left)):
            if left:
                with _quiesce.paused(host, smi, pause):
                    left = _attempt(smi, left, counts, said, DESTROY_TRIES)
        after = read(smi, smi.gpus())
    if left:
        holders = _quiesce.workloads(_quiesce.holders_of(host, left))
        states = " ".join(
            f"GPU {gpu.pci_address} has {_mig_profiles.describe(after.get(gpu.pci_address, {}))}"
            f" (nvidia-smi: {said[gpu.pci_address]})."
            for gpu in left
        )
        cause = f"The MIG layout could not be made. {states}"
        raise _quiesce.failure(cause, holders, changed=after != before, instances=after)
    return _result(before, after, True)


def _counts(profiles: Mapping[str, Any]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for given, number in profiles.items():
        name = _mig_profiles.spelled(str(given))
        if not (_mig_profiles.PROFILE.fullmatch(name) and str(number).strip().isdecimal()):
            raise FleetError(f"profiles has {given}: {number}.", "Give a count for each name, such as 1g.10gb: 7.")
        counts[name] += int(number)
    return dict(+counts)


def _survey(host: Host, smi: Smi, counts: dict[str, int], names: Sequence[str] | None) -> tuple[Instances, list[Gpu]]:
    """All instances, and the GPUs to change. Nothing is destroyed for a layout that cannot be made."""
    gpus, chosen = _smi.choose_for_mig(host, smi, names)
    chosen = [gpu for gpu in chosen if names or gpu.mig_current != "unsupported"]
    if counts and not chosen:
        raise FleetError("No GPU of this node has MIG.", "Leave the node out.")
    for gpu in chosen if counts else ():
        if gpu.mig_current != "enabled":
            raise FleetError(f"MIG is {gpu.mig_current} on GPU {gpu.pci_address}.", "Turn it on with mig_mode first.")
        why = _mig_profiles.misfit(gpu, counts) if gpu.memory_mib else ""
        if why:
            raise FleetError(f"{why}.", f"Choose from: {_mig_profiles.those_that_fit(gpu)}.")
    instances = read(smi, gpus)
    return instances, [gpu for gpu in chosen if not has(gpu, instances, counts)]


def _attempt(smi: Smi, todo: Sequence[Gpu], counts: dict[str, int], said: dict[str, str], tries: int) -> list[Gpu]:
    """Returns the GPUs that are not done. Those keep no part of the new layout."""
    emptied = []
    for gpu in todo:
        output = destroy(smi, gpu, tries)
        if counts and not output:
            emptied.append(gpu.pci_address)
            names = ",".join(_mig_profiles.largest_first(counts))
            output = smi.run("mig", "-cgi", names, "-C", "-i", gpu.pci_address).output
        said[gpu.pci_address] = excerpt(" ".join(line for line in output.splitlines() if "Successfully" not in line))
    gpus = smi.gpus()
    instances = read(smi, gpus)
    done = {gpu.pci_address for gpu in gpus if has(gpu, instances, counts)}
    left = [gpu for gpu in todo if gpu.pci_address not in done]
    for gpu in left:
        if gpu.pci_address in emptied:
            destroy(smi, gpu, DESTROY_TRIES)
    return left


def _result(before: Instances, after: Instances, changed: bool) -> dict[str, Any]:
    return {"changed": changed, "instances": after, "diff": {"before": before, "after": after}}
