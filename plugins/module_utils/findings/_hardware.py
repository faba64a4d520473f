# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The few figures and versions by which a node is compared with others of its type."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ._facts import Facts


@dataclass(frozen=True)
class Hardware:
    """A figure is None where it is not known, or does not apply."""

    model: str | None = None
    gpus: int | None = None
    nvlinks: int | None = None
    pcie_width: int | None = None
    rdma_ports: int | None = None
    driver: str | None = None
    kernel: str | None = None
    # With commas between, where its GPUs differ.
    vbios: str | None = None

    @classmethod
    def of(cls, facts: Facts, driver: str, kernel: str) -> Hardware:
        """The figures of the node's most common model. GPUs that are passed through still count as present."""
        if not facts.gpus:
            return cls(driver=driver or None, kernel=kernel or None)
        model = Counter(gpu.name for gpu in facts.gpus).most_common(1)[0][0]
        gpus = [gpu for gpu in facts.gpus if gpu.name == model]
        links = [facts.links[gpu.pci_address] for gpu in gpus if gpu.pci_address in facts.links]
        return cls(
            model=model,
            gpus=len(gpus) + len(facts.passed_through),
            nvlinks=min((each.active for each in links if each), default=None) if all(links) else None,
            pcie_width=min((gpu.health.pcie_width for gpu in gpus if gpu.health.pcie_width), default=None),
            rdma_ports=None if facts.rdma.problem else sum(port.active for port in facts.rdma.ports),
            driver=driver or None,
            kernel=kernel or None,
            vbios=", ".join(sorted({gpu.vbios for gpu in gpus} - {""})) or None,
        )
