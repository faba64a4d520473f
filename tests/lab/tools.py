"""The real programs that the lab runs, installed from conda-forge into the checkout's .tools/ on first use."""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
ROOT = CHECKOUT / ".tools"

KUBERNETES = "1.34.3"
# program: (package, version, the file's name in the package's bin/, or its path in the package)
PROGRAMS = {
    "etcd": ("etcd", "3.4.16", "etcd"),
    "kube-apiserver": ("kubernetes-server", KUBERNETES, "kube-apiserver"),
    "kube-controller-manager": ("kubernetes-server", KUBERNETES, "kube-controller-manager"),
    "kube-scheduler": ("kubernetes-server", KUBERNETES, "kube-scheduler"),
    "kubectl": ("kubernetes-client", KUBERNETES, "kubectl"),
    "kubelet": ("kubernetes-node", KUBERNETES, "kubelet"),
    "helm": ("kubernetes-helm", "4.2.0", "helm"),
    "helm3": ("kubernetes-helm", "3.19.0", "helm"),
    "bwrap": ("bubblewrap", "0.11.1", "bwrap"),
    "java": ("openjdk", "17.0.18", "java"),
    "libcuda": ("cuda-compat", "12.9.1", "cuda-compat/libcuda.so.1"),
    "python-node": ("python", "3.9.23", "python"),
    "python-oldest": ("python", "3.10.22", "python"),
    "python-newest": ("python", "3.15.1", "python"),
}
ON_REQUEST = {"kubelet", "java", "libcuda", "python-node", "python-oldest", "python-newest"}


def path(program: str) -> Path:
    """Return where a program is, installing it first if need be. Safe to call from many processes at once."""
    package, version, file = PROGRAMS[program]
    prefix = ROOT / f"{package}-{version}"
    done = prefix / ".installed"
    if not done.exists():
        ROOT.mkdir(exist_ok=True)
        with open(ROOT / ".lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                print(f"Installing {package} {version} into {ROOT}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                # In a process of its own: rattler's threads and event loop stay out of the caller.
                subprocess.run([sys.executable, "-I", __file__, f"{package}=={version}", str(prefix)], check=True)
                done.touch()
    return prefix / file if "/" in file else prefix / "bin" / file


def install_all() -> None:
    for program in sorted(PROGRAMS.keys() - ON_REQUEST):
        path(program)


def _install(spec: str, prefix: str) -> None:
    import asyncio

    import rattler

    async def run():
        records = await rattler.solve(
            ["conda-forge"],
            [spec],
            gateway=rattler.Gateway(cache_dir=ROOT / "cache" / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=ROOT / "cache" / "packages", show_progress=False)

    asyncio.run(run())
    # rattler's threads can crash an interpreter that is shutting down.
    os._exit(0)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        _install(*sys.argv[1:])
    install_all()
