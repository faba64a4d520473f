# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Keeping the reinstall's folder in the cluster: a tar archive, in as many Secrets as its size takes."""

from __future__ import annotations

import base64
import gzip
import hashlib
import io
import json
import shlex
import tarfile
import time
import zlib
from dataclasses import dataclass, field

from ....module_utils._errors import FleetError
from ...controller import _serial
from ...controller._commands import kubectl
from ...kube._client import ApiError
from ...kube._objects import NAMESPACE
from ...node import _helper
from .._catalog import SECRET, Catalog, Item
from . import _script
from ._saved import Saved

# The label has the save's name, and the annotation the number of its Secrets.
LABEL, _PARTS = "gpufleet.ops/reinstall", "gpufleet.ops/parts"

_PREFIX = "gpufleet-reinstall-"
_STATE = "saved.json"
# A Secret holds 1 MiB. This is a multiple of 3, so that the parts' base64 texts can be joined as they are.
_PART_BYTES = 900_000
_SAVES_KEPT = 5


@dataclass(frozen=True)
class Stored:
    # Such as gpufleet-reinstall-2-9f31c07a. The number counts the cluster's saves, and the rest is a digest.
    name: str
    secrets: list[str]
    saved: Saved = field(repr=False)

    @property
    def command(self) -> str:
        """It names no kubeconfig or context, which differ by machine. No other cluster has a Secret of this name."""
        path = "{range .items[*]}{.data.archive}{end}" if self.secrets[1:] else "{.data.archive}"
        fetch = shlex.join(["kubectl", "-n", NAMESPACE, "get", "secret", *self.secrets, "-o", f"jsonpath={path}"])
        return f"{fetch} | base64 -d | tar xzf - && sh {self.name}/{_script.SCRIPT}"


def newest(catalog: Catalog) -> Stored | None:
    """The latest save that is whole. A killed run may have left a later one that is not."""
    whole = _whole(_by_save(catalog))
    if not whole:
        return None
    name, items = whole[-1]
    secrets = [item.name for item in items]
    try:
        parts = [catalog.client.get(item.path) or {} for item in items]
        packed = b"".join(base64.b64decode(part["data"]["archive"]) for part in parts)
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            state = json.load(archive.extractfile(f"{name}/{_STATE}") or io.BytesIO())
        if state["version"] == 1:
            return Stored(name, secrets, _serial.load(Saved, state))
    except (EOFError, KeyError, OSError, TypeError, ValueError, tarfile.TarError, zlib.error):
        pass
    delete = kubectl(f"-n {NAMESPACE} delete secret {shlex.join(secrets)}")
    raise FleetError(
        f"The saved reinstall in the Secret {NAMESPACE}/{secrets[0]} is damaged, or is from a newer release.",
        f"use that release, or copy the Secret to a safe place and run: {delete}",
    )


def put(catalog: Catalog, saved: Saved) -> Stored:
    """Add a save. None is ever changed, so a kill at any point leaves the earlier ones as they were."""
    client, earlier = catalog.client, _by_save(catalog)
    whole = _whole(earlier)
    state = json.dumps(_serial.dump(saved), sort_keys=True)
    number = _number(whole[-1][0]) + 1 if whole else 1
    name = f"{_PREFIX}{number}-{hashlib.sha256(state.encode()).hexdigest()[:8]}"
    wrong_cluster = f"This is not the cluster of {name}: it has no such Secret. Switch kubectl's context."
    check = f"kubectl -n {NAMESPACE} get secret {name} >/dev/null || fail {shlex.quote(wrong_cluster)}"
    packed = _pack(name, {_STATE: state, **_script.files(saved, name, [check])})
    parts = [packed[start : start + _PART_BYTES] for start in range(0, len(packed), _PART_BYTES)]
    secrets = [name, *(f"{name}-part{index:03}" for index in range(2, len(parts) + 1))]
    _helper.ensure_namespace(client)
    try:
        for item in earlier.pop(name, []):  # A killed run's parts, which do not fit these.
            client.delete(item.path, item.uid)
        for secret, part in zip(secrets, parts):
            metadata = {"name": secret, "labels": {LABEL: name}, "annotations": {_PARTS: str(len(parts))}}
            data = {"archive": base64.b64encode(part).decode()}
            client.create(SECRET.collection(NAMESPACE), {"metadata": metadata, "immutable": True, "data": data})
    except ApiError as error:
        raise FleetError(
            f"What a reinstall needs cannot be saved in a Secret, so nothing more is removed. {error.cause}",
            f"allow that Secret in the namespace {NAMESPACE}, then run this again.",
        ) from None
    for old in earlier.keys() - dict(whole[-(_SAVES_KEPT - 1) :]).keys():
        for item in earlier[old]:
            client.delete(item.path, item.uid)
    return Stored(name, secrets, saved)


def _by_save(catalog: Catalog) -> dict[str, list[Item]]:
    found: dict[str, list[Item]] = {}
    for item in sorted(catalog.find(SECRET, NAMESPACE, labelSelector=LABEL), key=lambda item: item.name):
        found.setdefault(item.labels[LABEL], []).append(item)
    return found


def _whole(saves: dict[str, list[Item]]) -> list[tuple[str, list[Item]]]:
    """Those that have all their parts, oldest first."""
    whole = [(name, items) for name, items in saves.items() if items[0].annotations.get(_PARTS) == str(len(items))]
    return sorted(whole, key=lambda save: _number(save[0]))


def _number(name: str) -> int:
    digits = name.removeprefix(_PREFIX).partition("-")[0]
    return int(digits) if digits.isdecimal() else 0


def _pack(folder: str, texts: dict[str, str]) -> bytes:
    """Only their owner may read the unpacked files, since values can hold secrets."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, text in texts.items():
            data, entry = text.encode(), tarfile.TarInfo(f"{folder}/{name}")
            # GNU tar warns of a file from 1970.
            entry.size, entry.mode, entry.mtime = len(data), 0o600, int(time.time())
            archive.addfile(entry, io.BytesIO(data))
    return gzip.compress(buffer.getvalue())
