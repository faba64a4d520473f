"""The node-side modules on a real kernel and systemd, through the helper pod and over SSH."""

from lab.vm.guest import PATIENCE
from lab.vm.lab import NODE

LOADED = {"nvidia": "Live", "nvidia_uvm": "Live"}
OPEN = "import signal; device = open('/dev/nvidia-uvm'); signal.pause()"
# Python's own mmap would keep a descriptor open.
MAP = """
import ctypes, os, signal
device = os.open("/dev/nvidia-uvm", os.O_RDONLY)
ctypes.CDLL(None).mmap(None, ctypes.c_size_t(4096), 1, 1, device, ctypes.c_long(0))
os.close(device)
signal.pause()
"""


def users_of_uvm(count):
    """Each open device counts twice."""
    return f"grep -qx {2 * count} /sys/module/nvidia_uvm/refcnt"


def test_holders_are_named_from_real_cgroups(lab, guest):
    guest.load_driver()
    uid = lab.run_pod("train", "python3", "-c", OPEN)
    guest.run(f'systemd-run --unit=test-opens python3 -c "{OPEN}"')
    guest.run(f"systemd-run --unit=test-maps python3 -c '{MAP}'")
    guest.wait_for(users_of_uvm(3))

    for via in ("pod", "ssh"):
        result = lab.module("gpu_driver_state", via, state="unloaded", timeout=1)

        assert {(each["kind"], each["name"], each["pod_uid"], *each["devices"]) for each in result["holders"]} == {
            ("pod", "ml/train", uid, "/dev/nvidia-uvm"),
            ("unit", "test-opens.service", None, "/dev/nvidia-uvm"),
            ("unit", "test-maps.service", None, "/dev/nvidia-uvm"),
        }
        assert (result["changed"], result["reboot_required"]) == (False, True)
        assert guest.modules() == LOADED


def test_a_driver_pod_that_could_not_unload_is_cleared_up_after(lab, guest):
    lab.deploy_driver()
    info = lab.module("gpu_driver_info", "pod")
    assert (info["boot_id"], info["driver"]["owner"], info["findings"]) == (guest.boot_id, "operator", [])
    assert [gpu["pci_address"] for gpu in info["gpus"]] == info["pci_gpus"] == ["0000:00:08.0"]

    guest.run(f'systemd-run --unit=test-opens python3 -c "{OPEN}"')
    guest.wait_for(users_of_uvm(1))
    lab.stop_driver()
    lab.wait_until(lambda: not lab.pods(NODE, role="driver"), "the driver pod to end", PATIENCE)
    guest.run("systemctl stop test-opens")
    # Only a lazy unmount gets past this process.
    guest.run("systemd-run --unit=test-inside --service-type=exec -p WorkingDirectory=/run/nvidia/driver sleep 1d")
    guest.run("touch /run/nvidia/driver/run/nvidia/of-the-node")
    assert guest.modules() == LOADED
    assert "mount /run/nvidia/driver" in guest.contents()

    result = lab.module("gpu_driver_state", "pod", state="unloaded")

    assert (result["changed"], result["reboot_required"]) == (True, False)
    assert guest.modules() == {}
    assert not [each for each in guest.contents() if each.startswith("mount /run/nvidia")]
    guest.run("test -e /run/nvidia/of-the-node")


def test_the_nodes_programs_run_in_its_own_mount_namespace(lab, guest, request):
    guest.load_driver()
    request.addfinalizer(lambda: guest.run("rm -f /usr/local/sbin/rmmod /run/rmmod-ran-in"))
    guest.run(
        """printf '#!/bin/sh\\nreadlink /proc/self/ns/mnt >/run/rmmod-ran-in\\nexec /sbin/rmmod "$@"' >/run/new
        install /run/new /usr/local/sbin/rmmod; rm /run/new"""
    )

    lab.module("gpu_driver_state", "pod", state="unloaded")

    assert guest.modules() == {}
    assert guest.output("cat /run/rmmod-ran-in") == guest.output("readlink /proc/1/ns/mnt")


def test_a_node_without_rmmod_is_unloaded_by_system_call(lab, guest, request):
    guest.load_driver()
    request.addfinalizer(lambda: guest.run("ln -sf /bin/kmod /usr/sbin/rmmod"))
    guest.run("rm /usr/sbin/rmmod; ! command -v rmmod")

    result = lab.module("gpu_driver_state", "pod", state="unloaded")

    assert (result["changed"], result["reboot_required"]) == (True, False)
    assert guest.modules() == {}


def test_a_driver_that_the_node_owns_is_loaded(lab, guest, request):
    folder = "/lib/modules/$(uname -r)"
    request.addfinalizer(lambda: guest.run(f"cd {folder}; rm -r updates; mv /run/modules.* ."))
    guest.run(f"cd {folder}; cp modules.* /run; mkdir updates; cp /opt/driver/*.ko updates")
    guest.run(f"depmod $(uname -r) {folder}/updates/*")

    assert lab.module("gpu_driver_state", "pod", state="loaded")["changed"]

    assert guest.modules() == LOADED
