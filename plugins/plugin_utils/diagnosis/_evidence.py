# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the diagnosis reads from the cluster besides a node and its pods: why operands fail, and DRA's devices."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...module_utils._errors import FleetError
from ..controller._text import one_line
from ..gpu import _offer, _slices
from ..gpu._deployed import Deployed
from ..gpu._operands import TOOLKIT
from ..gpu._readiness import GFD, MIG_MANAGER
from ..gpu._slices import Device
from ..kube import _events
from ..kube._client import Client
from ..kube._events import Event
from ..kube._objects import Json, labels_of, name_of
from ..maintenance import _faults, _history
from ..maintenance._faults import ProvedFault
from ..maintenance._history import Entry
from ..node import _nodes
from ..node._pods import OPERATOR_KINDS, Pod
from ..options._settings import Settings

# Each waits for those before it, so the first that fails is the likeliest cause.
_ESSENTIAL = ("driver", TOOLKIT, "operator-validator", "device-plugin", GFD)
_MOST_PODS = 3
_LOG_LINES = 40


@dataclass(frozen=True)
class Account:
    """What the cluster tells of one pod that does not work."""

    # Its warnings, oldest first.
    events: list[Event] = field(default_factory=list)
    # The end of the log of the container that fails.
    log: list[str] = field(default_factory=list)
    # What could not be read, and why.
    unread: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Evidence:
    # By the pod's namespace/name.
    accounts: dict[str, Account] = field(default_factory=dict)
    # What the node's ResourceSlices hold; None when they were not read.
    devices: list[Device] | None = None
    # The faults that a restart has lately failed to cure.
    uncured: list[Entry] = field(default_factory=list)
    now: float = 0
    # What the node is meant to be: the cluster's GPU stack, and gpufleet_expect_gpus.
    deployed: Deployed = field(default_factory=Deployed)
    expect_gpus: int = 0
    # The faults that a test has proved, as noted on the Node.
    proved: list[ProvedFault] = field(default_factory=list)

    def about(self, pod: Pod) -> Account:
        return self.accounts.get(pod.key, Account())


def read(client: Client, node: Json, pods: list[Pod], settings: Settings, deployed: Deployed) -> Evidence:
    """The evidence on one node. A sound node with no DRA driver costs no request."""
    stalled = [pod for pod in essential(pods) if pod.stall]
    asked = sorted(stalled, key=lambda pod: not pod.failing)[:_MOST_PODS]
    accounts = {pod.key: _account(client, pod) for pod in asked}
    if labels_of(node).get(_nodes.MIG_STATE) == "failed":
        accounts.update({pod.key: _account(client, pod) for pod in pods if pod.operand == MIG_MANAGER})
    by_dra = _offer.of(node, pods).source is _offer.Source.DRA_DRIVER
    devices = _slices.read(client, name_of(node)) if by_dra else None
    uncured = _history.uncured(node, client.now(), settings.repair_window)
    return Evidence(accounts, devices, uncured, client.now(), deployed, settings.expect_gpus, _faults.read(node))


def essential(pods: list[Pod]) -> list[Pod]:
    """The live pods without which GPUs are not offered, labelled or validated, the most basic first."""
    needed = [
        pod
        for pod in pods
        if (pod.operand in _ESSENTIAL or pod.device_plugin or pod.dra_drivers or pod.owner_kind in OPERATOR_KINDS)
        and not (pod.deadline or pod.finished)
    ]
    order = {operand: place for place, operand in enumerate(_ESSENTIAL)}
    return sorted(needed, key=lambda pod: order.get(pod.operand, len(order)))


def _account(client: Client, pod: Pod) -> Account:
    """A refusal costs only that part, since a diagnosis with less evidence is better than none."""
    events, log, unread = [], [], []
    try:
        events = _events.warnings_about(client, pod.namespace, pod.uid)
    except FleetError as error:
        unread.append(f"its Events could not be read: {one_line(error.cause, 200)}")
    if pod.ready or (pod.stall and pod.stall.crashes):
        container = pod.stall.container if pod.stall else None
        try:
            text = client.text(f"{pod.path}/log", container=container, tailLines=_LOG_LINES, limitBytes=65536)
            log = [one_line(line, 300) for line in text.splitlines() if line.strip()]
        except FleetError as error:
            unread.append(f"its log could not be read: {one_line(error.cause, 200)}")
    return Account(events, log, unread)
