"""The lab's own record of what was done to it. Tests believe this, not the product's report."""

from __future__ import annotations

import threading
import time
from collections import Counter
from pathlib import Path

from .pods import role_of


class Event(dict):
    """Fields read as attributes, and are None when absent. All have `index`, `time`, `what` and `node`."""

    __getattr__ = dict.get


class Log:
    """
    | what | other fields |
    |---|---|
    | cordon, uncordon | |
    | pod_started, pod_deleting, pod_ended, pod_stuck, pod_rejected | namespace, name, uid, role, app |
    | reboot | via, mode, pods (the workloads that were running) |
    | reboot_ignored, booted, replaced | |
    | exec | namespace, name |
    | driver_stopped | outcome: unloaded, busy or wedged |
    | driver_manager | action: uncordon or evict |
    | host | whatever the stand-in host recorded |
    """

    def __init__(self, file: Path):
        self.events = []
        self._file = file
        self._lock = threading.Lock()
        self._start = time.monotonic()
        self._cordoned = set()
        self._cordoned_earlier = set()

    def add(self, what: str, node: str, /, **fields):
        with self._lock:
            elapsed = round(time.monotonic() - self._start, 3)
            event = Event(index=len(self.events), time=elapsed, what=what, node=node)
            event.update({key: value for key, value in fields.items() if key not in event})
            self.events.append(event)
            with open(self._file, "a") as file:
                details = (f"{key}={value}" for key, value in list(event.items())[4:] if key not in ("uid", "app"))
                print(f"{elapsed:8.3f}", node, what, *details, file=file)

    def add_pod(self, what: str, pod: dict, **fields):
        metadata = pod["metadata"]
        fields.update({key: metadata[key] for key in ("namespace", "name", "uid")})
        app = metadata.get("labels", {}).get("app")
        self.add(what, pod["spec"].get("nodeName"), role=role_of(pod), app=app, **fields)

    def clear(self):
        """Forget what has happened so far. Nodes that are cordoned now are left out of `most_cordoned`."""
        with self._lock:
            self.events = []
            self._cordoned_earlier = set(self._cordoned)

    def find(self, what=None, **fields) -> list[Event]:
        """Events in order. A tuple stands for any of its values."""
        wanted = {**fields, **({"what": what} if what else {})}
        wanted = {key: value if isinstance(value, tuple) else (value,) for key, value in wanted.items()}
        return [event for event in list(self.events) if all(event.get(key) in wanted[key] for key in wanted)]

    def reboots(self) -> dict[str, int]:
        return dict(Counter(event.node for event in self.find("reboot")))

    def most_cordoned(self) -> int:
        cordoned, most = set(), 0
        for event in self.find(("cordon", "uncordon")):
            (cordoned.add if event.what == "cordon" else cordoned.discard)(event.node)
            most = max(most, len(cordoned - self._cordoned_earlier))
        return most

    def node_changed(self, old, new):
        name = (new or old)["metadata"]["name"]
        cordoned = bool(new and new["spec"].get("unschedulable"))
        if cordoned != (name in self._cordoned):
            (self._cordoned.add if cordoned else self._cordoned.discard)(name)
            self.add("cordon" if cordoned else "uncordon", name)

    def pod_changed(self, old, new):
        was_going = old and "deletionTimestamp" in old["metadata"]
        if not was_going and (not new or "deletionTimestamp" in new["metadata"]):
            self.add_pod("pod_deleting", new or old)
