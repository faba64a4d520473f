# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the cluster tells of one pod that does not work: its Events and its log."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...module_utils._errors import FleetError
from ..controller._text import one_line
from ..kube import _events
from ..kube._client import Client
from ..kube._events import Event
from ..node._pods import Pod
from ._node_facts import container_of

# A driver container prints well over a hundred lines after its error, as it cleans up.
_LOG_LINES = 400
# The kubelet cuts the end off, so this only guards against a log that has gone wild.
_LOG_BYTES = 1 << 20
# The kubelet's whole answer, with status 200, when a container's log has been removed.
_LOG_IS_GONE = "unable to retrieve container logs for "


@dataclass(frozen=True)
class Account:
    # Its warnings, oldest first.
    events: list[Event] = field(default_factory=list)
    # The end of the log of the container that fails.
    log: list[str] = field(default_factory=list)
    # What could not be read, and why.
    unread: list[str] = field(default_factory=list)
    # The log of that container's run before. It is read when the present one is empty or has not ended yet.
    previous_log: list[str] = field(default_factory=list)


def read(client: Client, pod: Pod) -> Account:
    """A refusal costs only that part, since a diagnosis with less evidence is better than none."""
    account, stall = Account(), pod.stall
    try:
        account.events.extend(_events.warnings_about(client, pod.namespace, pod.uid))
    except FleetError as error:
        account.unread.append(f"its Events could not be read: {one_line(error.cause, 200)}")
    try:
        if pod.ready or (stall and stall.has_run):
            account.log.extend(_log(client, pod))
        if stall and stall.has_run and stall.restarts and (stall.started or not account.log):
            account.previous_log.extend(_log(client, pod, previous="true"))
    except FleetError as error:
        account.unread.append(f"its log could not be read: {one_line(error.cause, 200)}")
    return account


def _log(client: Client, pod: Pod, **query: str) -> list[str]:
    container = container_of(pod) or None
    text = client.text(f"{pod.path}/log", container=container, tailLines=_LOG_LINES, limitBytes=_LOG_BYTES, **query)
    return [] if text.startswith(_LOG_IS_GONE) else [line for line in text.splitlines() if line.strip()]
