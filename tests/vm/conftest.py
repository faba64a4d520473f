"""All tests share one guest. Each finds it Ready and uncordoned, with no pod and no driver."""

import contextlib
import subprocess

import pytest
from lab.vm.guest import PATIENCE
from lab.vm.lab import NODE, VmLab

_LAB = pytest.StashKey[VmLab]()
_TAILS = {"console.log": 40, "qemu.log": 10, "lab.log": 20}
_UNDO = """
systemctl stop 'test-*.service'
while mountpoint -q /run/nvidia/driver; do umount -l /run/nvidia/driver; done
rm -rf /run/nvidia
for name in nvidia_uvm nvidia; do [ ! -d /sys/module/$name ] || rmmod $name; done
"""


@pytest.fixture(scope="session")
def shared_lab(request, tmp_path_factory):
    lab = request.config.stash[_LAB] = VmLab(tmp_path_factory.mktemp("lab"))
    with lab:
        yield lab
    assert not lab.cluster.errors, f"a stand-in failed:\n{lab.cluster.errors[0]}"


@pytest.fixture
def lab(shared_lab):
    _restore(shared_lab)
    shared_lab.log.clear()
    return shared_lab


@pytest.fixture
def guest(lab):
    return lab.guest


def _restore(lab):
    """Helper pods stay, as they do between the tasks of a play."""
    guest = lab.guest
    lab.wait_for_node(len(guest.boots()))
    if "Unloading" in guest.modules().values():
        boot = len(guest.boots()) + 1
        guest.run("sync; systemd-run --no-block sh -c 'sleep 1; echo b >/proc/sysrq-trigger'")
        lab.wait_for_node(boot)
    guest.run("for file in /sys/module/nvidia*/parameters/*; do [ ! -e $file ] || echo 0 >$file; done")
    lab.stop_driver()
    for pod in lab.pods(NODE, namespace="ml"):
        lab.api.delete("Pod", pod["metadata"]["name"], "ml")
    lab.wait_until(lambda: lab.pods(NODE) == lab.pods(NODE, role="helper"), "earlier pods to end", PATIENCE)
    guest.run(_UNDO)
    lab.api.patch("Node", NODE, {"metadata": {"annotations": {"gpufleet.ops/maintenance": None}}})
    lab.cordon(NODE, False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    lab = item.config.stash.get(_LAB, None)
    if report.failed and lab:
        for name, lines in _TAILS.items():
            with contextlib.suppress(OSError):
                tail = (lab.folder / "logs" / name).read_text(errors="replace").splitlines()[-lines:]
                report.sections.append((name, "\n".join(line[:400] for line in tail)))
        with contextlib.suppress(AttributeError, RuntimeError, subprocess.TimeoutExpired):
            report.sections.append(("journal", lab.guest.output("journalctl -n 20 | cut -c -300")))
    return report
