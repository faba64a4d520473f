"""The catalogue of known failures: each entry fits its message, and none fits what a sound pod says."""

import re
from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.ops.plugins.plugin_utils.diagnosis import _known, _log_lines, _node_facts

CATALOG = {failure.name: failure for failure in _known.catalog()}
LOGS = yaml.safe_load(Path(__file__).with_name("known_failure_logs.yml").read_text())


def find(log, of=""):
    return _known.find(_log_lines.telling(log.splitlines()), of)


def test_each_entry_has_its_own_name_and_a_log():
    assert [failure.name for failure in _known.catalog()] == list(LOGS)


@pytest.mark.parametrize("name", LOGS)
def test_an_entry_fits_its_message_and_no_other_entry_goes_first(name):
    match = find(**LOGS[name]) if isinstance(LOGS[name], dict) else find(LOGS[name])
    assert match.failure.name == name
    assert match.line[slice(*match.span)].rstrip('"')[:200] in _log_lines.quote(match.line, match.span)


@pytest.mark.parametrize("name", CATALOG)
def test_an_entry_can_be_filled_in_from_each_of_its_messages(name):
    failure = CATALOG[name]
    for message in failure.messages:
        names = {**_node_facts.MEANINGS, **dict.fromkeys(re.findall(r"\{(\w+)\}", message), "x")}
        assert failure.cause.format_map(names).endswith(".") and failure.fix.format_map(names).endswith(".")
    assert all(isinstance(each, str) for each in (*failure.messages, *failure.also, *failure.unless))
    assert failure.restart in ("", _known.ITSELF, "driver", "container-toolkit", "device-plugin", "mig-manager")
    assert failure.sources and all(re.fullmatch(r"[\w-]+/[\w.-]+(#\d+|:[\w./-]+)", each) for each in failure.sources)


SOUND = {
    "driver": r"""
+ trap 'echo "ERROR: Failed to update the NVIDIA driver" >&2; exit 0' ERR
++ echo 'Could not resolve Linux kernel version'
WARNING: Unable to determine the default X library path. The path /tmp/null/lib will be used
W: Failed to fetch http://repo.example/ubuntu/dists/jammy-backports/InRelease  Could not connect to repo.example:80
Proceeding with Linux kernel version 6.8.0-1021-aws
Compiling NVIDIA driver kernel modules...
warning: the compiler differs from the one used to build the kernel
/usr/src/nvidia-570.86.15/kernel/nvidia/nv-mmap.c:324:5: warning: conflicting types [-Werror=enum-int-mismatch]
Skipping BTF generation for /usr/src/nvidia-570.86.15/kernel/nvidia.ko due to unavailability of vmlinux
ERROR: Unable to open 'kernel/dkms.conf' for copying (No such file or directory)
[  91.000001] nvidia: module verification failed: signature and/or required key missing - tainting kernel
No Mellanox devices were found...
waiting for the mlx5_core and ib_umad kernel modules to be loaded
Loading ipmi and i2c_core kernel modules...
Loading NVIDIA driver kernel modules...
Starting NVIDIA persistence daemon...
Starting NVIDIA fabric manager daemon for NVLink5+...
Mounting NVIDIA driver rootfs...
Done, now waiting for signal
""",
    "container-toolkit": r"""
level=info msg="Skipping library candidate '/usr/lib64/libnvidia-ml.so': error resolving link: no such file"
level=warning msg="Could not locate nvidia-persistenced/socket: pattern nvidia-persistenced/socket not found"
level=warning msg="Could not locate /dev/nvidia-modeset: pattern /dev/nvidia-modeset not found"
level=warning msg="Error signaling containerd, attempt 1/6: unable to dial: dial unix /runtime/containerd.sock: refused"
level=info msg="Successfully signaled containerd"
level=info msg="Waiting for signal"
""",
    "operator-validator": r"""
level=info msg="No pre-installed driver detected on the host: failed to find an executable 'nvidia-smi' on the host"
level=info msg="creating symlinks under /dev/char that correspond to NVIDIA character devices"
level=warning msg="Could not create symlink: symlink /dev/nvidiactl /host-dev-char/195:255: file exists"
|  No running processes found                                                             |
all validations are successful
""",
    "device-plugin": r"""
I0102 03:04:05.000001       1 main.go:245] Starting FS watcher for /var/lib/kubelet/device-plugins
    "failOnInitError": true,
I0102 03:04:05.000002       1 factory.go:107] Detected non-Tegra platform: /sys/devices/soc0/family file not found
W0102 03:04:05.000003       1 devices.go:77] Ignoring error getting device memory: Not Supported
I0102 03:04:05.000004       1 server.go:125] Registered device plugin for 'nvidia.com/gpu' with Kubelet
I0102 03:04:05.000005       1 health.go:152] Skipping event {EventType:8 EventData:43}
""",
    "mig-manager": r"""
level=info msg="Updating to MIG config: all-1g.10gb"
level=fatal msg="Assertion failure: selected configuration not currently applied"
level=info msg="Waiting for the device-plugin to shutdown"
level=debug msg="    MIG capable: true\n"
MIG configuration applied successfully
level=info msg="Successfully updated to MIG config: all-1g.10gb"
""",
}


@pytest.mark.parametrize("operand", SOUND)
def test_nothing_fits_the_log_of_a_sound_pod(operand):
    assert find(SOUND[operand], operand) is None


def test_a_log_cannot_put_a_command_into_the_advice():
    assert find('configmap "x$(reboot)" not found') is None
    assert find("unresolvable CDI devices a/gpu=0;reboot").values == {"device": "a/gpu=0"}
