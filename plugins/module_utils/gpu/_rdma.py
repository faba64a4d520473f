# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The node's InfiniBand, RoCE and EFA ports, from sysfs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..host._background import Background
from ..host._host import Host

SECONDS = 20
_CLASS = "/sys/class/infiniband"


@dataclass(frozen=True)
class Port:
    name: str
    # The PCI slot, which the ports of one card share.
    card: str
    # The PCI device ID and the link layer. Only ports of one kind are compared.
    kind: str
    state: str
    gigabits: float
    # How often it has lost its link since the counters were cleared, usually at boot.
    downed: int

    @property
    def active(self) -> bool:
        return self.state == "ACTIVE"


@dataclass(frozen=True)
class Rdma:
    ports: tuple[Port, ...] = ()
    # Devices that are no network card, but the way to the NVSwitches of a B200 board.
    switch_bridges: tuple[str, ...] = ()
    problem: str = ""


def read(host: Host) -> Rdma:
    """These files are answered by each card's firmware, which can hang."""
    late = Rdma(problem=f"{_CLASS} was not read within {SECONDS} s")
    return Background(lambda: _read(host)).result(SECONDS) or late


def _read(host: Host) -> Rdma:
    # A virtual function of one of the node's own cards is down whenever no pod uses it.
    names = [name for name in host.listdir(_CLASS) if not host.exists(f"{_CLASS}/{name}/device/physfn")]
    bridges = [name for name in names if b"SW_MNG" in (host.read_bytes(f"{_CLASS}/{name}/device/vpd", 4096) or b"")]
    return Rdma(tuple(port for name in names if name not in bridges for port in _ports(host, name)), tuple(bridges))


def _ports(host: Host, name: str) -> Iterator[Port]:
    def text(path: str) -> str:
        return host.read(f"{_CLASS}/{name}/{path}").strip()

    def target(path: str) -> str:
        return os.path.basename(host.readlink(f"{_CLASS}/{name}/{path}") or "")

    def number(path: str) -> float:
        digits = re.match(r"[0-9]+(\.[0-9]+)?", text(path))
        return float(digits.group()) if digits else 0

    for port in host.listdir(f"{_CLASS}/{name}/ports"):
        state = text(f"ports/{port}/state").rpartition(" ")[2]
        layer, downed = text(f"ports/{port}/link_layer"), number(f"ports/{port}/counters/link_downed")
        # For RoCE and EFA the network interface tells more. One that is switched off has no `carrier` to read.
        interfaces = host.listdir(f"{_CLASS}/{name}/device/net") if layer != "InfiniBand" else []
        for interface in interfaces:
            if text(f"device/net/{interface}/carrier") == "0":
                downed = max(downed, number(f"device/net/{interface}/carrier_up_count"))
                # EFA always says ACTIVE.
                state = "DOWN" if target("device/driver") == "efa" else state
        yield Port(
            name=f"{name} port {port}",
            card=target("device").rpartition(".")[0] or name,
            kind=f"{text('device/device')} {layer}",
            state=state,
            gigabits=number(f"ports/{port}/rate"),
            downed=int(downed),
        )
