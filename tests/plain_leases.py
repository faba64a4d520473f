"""A cluster of Leases and Nodes in memory, for tables of what is stored in them."""

import json

from ansible_collections.gpufleet.ops.plugins.module_utils._errors import FleetError
from lab import stored
from plain_objects import merged

NOW = 1_800_000_000


class Leases:
    """As much of a client as the ledger and the stamps use. A write to the object named in `refused` fails."""

    # What the API server allows for the values of an object's annotations, less room for a key.
    MOST = 256 * 1024 - len(stored.BUDGET)

    def __init__(self, nodes=(), ledger=None):
        self.nodes, self.leases = {node["metadata"]["name"]: node for node in nodes}, {}
        self.time, self.refused = NOW, ""
        if ledger:
            self.leases[stored.LEASE[1]] = {"metadata": {"annotations": {stored.BUDGET: json.dumps(ledger)}}}

    def now(self):
        return self.time

    def get(self, path):
        if path.endswith("/namespaces/gpufleet"):
            return {"metadata": {}}
        return self._kind(path).get(path.rpartition("/")[2])

    def items(self, path, metadata_only=False):
        return list(self._kind(path).values())

    def create(self, path, body):
        return self._kind(path).setdefault(body["metadata"]["name"], body)

    def patch(self, path, body):
        name, current = path.rpartition("/")[2], self.get(path)
        if current is None:
            return None
        after = merged({**current, "metadata": {"annotations": {}, **current["metadata"]}}, body)
        if name == self.refused or sum(map(len, stored.annotations_of(after).values())) > self.MOST:
            raise FleetError(f"The write to {name} was refused.")
        self._kind(path)[name] = after
        return after

    def update(self, path, change):
        current = self.get(path)
        patch = current and change(current)
        return self.patch(path, patch) if patch else current

    def _kind(self, path):
        return self.leases if "/leases" in path else self.nodes if "/nodes" in path else {}
