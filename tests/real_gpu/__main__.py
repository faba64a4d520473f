"""Run the probe and the compute test on this machine's GPUs, compare them with nvidia-smi, and save what was seen.

It needs no cluster, no Ansible and no network. It reads, and runs one small kernel on each idle GPU.
"""

from __future__ import annotations

import argparse
import os
import platform
import socket
import sys
import time
from pathlib import Path

from plugins.module_utils._errors import FleetError
from plugins.module_utils.findings import _probe
from plugins.module_utils.gpu import _compute, _smi
from plugins.module_utils.host._host import Host

from . import capture, checks

SMI_SECONDS, KERNEL_SECONDS = 30, 120
FAILED, CANNOT_RUN = 1, 2
# What the probe itself reads, and then what it is compared with.
CALLS = {
    "nvidia-smi.xml": ("-q", "-x"),
    "nvlink.txt": ("nvlink", "-s"),
    "mig-gpu-instances.txt": ("mig", "-lgi"),
    "mig-compute-instances.txt": ("mig", "-lci"),
    "list.txt": ("-L",),
    "query.csv": (f"--query-gpu={','.join(checks.QUERY)}", "--format=csv,noheader,nounits"),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="make test-gpu", description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpufleet-reports"), help="the folder for what it saw")
    folder = parser.parse_args().output / time.strftime("test-gpu-%Y%m%d-%H%M%S")
    try:
        return run(Host(), folder)
    except FleetError as error:
        print(f"Cannot test: {error}", file=sys.stderr)
    except OSError as error:
        print(
            f"Cannot test: {error}. Next: run it as root, or choose a folder with ARGS=--output=FOLDER.",
            file=sys.stderr,
        )
    return CANNOT_RUN


def run(host: Host, folder: Path) -> int:
    print("Reading the GPUs. That can take a few minutes where persistence mode is off.", flush=True)
    probe = _probe.inspect(host, ("gpus", "findings", "mig"), None, SMI_SECONDS)
    if not (probe["gpus"] or probe["pci_gpus"] or probe["passed_through"]):
        raise FleetError("This machine has no NVIDIA GPU on its PCI bus.", "run this on a GPU node.")
    results, outputs, compute = checks.of_findings(probe), {}, None
    smi = _smi.find(host, None, SMI_SECONDS)
    try:
        if not (smi and probe["gpus"]):
            raise FleetError(probe["smi"]["message"] or _smi.NO_GPU)
        for name, arguments in CALLS.items():
            outputs[name] = smi.run(*arguments).output
        results += checks.of_probe(probe, outputs["query.csv"], outputs["list.txt"])
        print("Running a small kernel on each idle GPU.", flush=True)
        compute = _compute.run(host, smi, _compute.Request("cuda", KERNEL_SECONDS, 1, drained=False, gpu_pods=()))
        results += checks.of_compute(compute, outputs["list.txt"])
    except FleetError as error:
        results.append(checks.Check(checks.FAIL, f"The test could not go on. {error.cause}"))
    print(*results, sep="\n")
    failures = sum(each.status == checks.FAIL for each in results)
    if os.geteuid() != 0 and any(each.status != checks.PASS for each in results):
        print("It did not run as root. Try again with: sudo make test-gpu")
    seen = {"python": platform.python_version(), "checks": list(map(str, results)), "probe": probe, "compute": compute}
    capture.save(folder, seen, outputs, [socket.gethostname(), host.read("/etc/hostname").strip()])
    print(f"What it saw is in {folder}, with serial numbers, UUIDs and host names replaced.")
    print(f"FAILED: {failures} of {len(results)} checks." if failures else "PASSED.")
    return FAILED if failures else 0


if __name__ == "__main__":
    sys.exit(main())
