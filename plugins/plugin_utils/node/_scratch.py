# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The emptyDir volumes whose data an eviction would lose."""

from __future__ import annotations

import re

from ..kube._objects import Json
from ._nodes import quantity

# Shared memory, and the folders for sockets and generated settings. A new pod fills them again as it starts.
_RUNTIME_FOLDER = re.compile(r"/(dev/shm|run|var/run|etc)(/.*)?")
# Words in the name or path of a volume that a sidecar keeps its sockets, certificates or secrets in.
_SIDECAR_WORD = re.compile(
    r"\b(istio|linkerd|envoy|consul|kuma|dapr|vault|conjur|spiffe|spire|tls|(cert|secret|credential|socket)s?)\b"
)
# A volume that is limited to this many bytes is too small for anyone's work.
_TINY = 16 * 2**20


def volumes(spec: Json, containers: list[Json]) -> list[Json]:
    """Each emptyDir on disk, and each in memory that may hold work."""
    mounts = [mount for container in containers for mount in container.get("volumeMounts") or []]
    found = []
    for volume in spec.get("volumes") or []:
        name, source = volume["name"], volume.get("emptyDir")
        if source is None:
            continue
        paths = sorted({mount["mountPath"] for mount in mounts if mount["name"] == name})
        medium, limit = source.get("medium"), source.get("sizeLimit")
        if not medium or (medium == "Memory" and _may_hold_work(name, paths, limit)):
            found.append({"volume": name, "mount_paths": paths, "size_limit": limit, "in_memory": bool(medium)})
    return found


def _may_hold_work(name: str, paths: list[str], limit: str | None) -> bool:
    if _SIDECAR_WORD.search(name) or (limit and 0 < quantity(limit) <= _TINY):
        return False
    return any(not (_RUNTIME_FOLDER.fullmatch(path) or _SIDECAR_WORD.search(path)) for path in paths)
