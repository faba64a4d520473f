"""The files that a state shows: procfs, sysfs, and what the driver's owner installed."""

from types import SimpleNamespace as Record

from . import cuda, kernel

RELEASE = "6.8.0-1021-generic"
DRIVER_ROOT = "run/nvidia/driver"
GKE_ROOT = "home/kubernetes/bin/nvidia"
SWITCHES = [f"0000:{bus:02x}:00.0" for bus in range(5, 11)]
FABRIC_CONFIG = "usr/share/nvidia/nvswitch/fabricmanager.cfg"
FOLDER = None


class Link(str):
    pass


class Copy(str):
    """Of the file of that name in the node's .lab folder."""


class Program(str):
    pass


CHROOT = Program("""#!/bin/sh
# Stands in for chroot: runs the program found below the new root, and tells it which root that is.
root=${LAB_CHROOT:-}${1%/}
[ -d "$root/" ] || { echo "chroot: cannot change root directory to '$1': No such file or directory" >&2; exit 125; }
name=$2
shift 2
case $name in /*) folders=/ ;; *) folders=$PATH ;; esac
IFS=:
# The kernel answers in the same way for a program that is there, and whose loader is not.
case $root in */run/nvidia/driver) [ -e "$root/usr/lib/x86_64-linux-gnu/libc.so.6" ] || folders= ;; esac
for folder in $folders; do
    if [ -f "$root$folder/$name" ]; then LAB_CHROOT=$root exec "$root$folder/$name" "$@"; fi
done
echo "chroot: failed to run command '$name': No such file or directory" >&2
exit 127
""")


def program(name):
    """Works only in the sandbox. It skips the package's __init__, to start fast."""
    return Program(f"""#!/usr/local/bin/python3 -IS
import sys
sys.modules["host"] = type(sys)("host")
sys.modules["host"].__path__ = ["/.lab/code"]
from host.programs import main
sys.exit(main({name!r}, sys.argv[1:]))
""")


def files(state):
    """Content by path."""
    parts = (_system, _modules, _driver_procfs, _pci, _rdma, _processes, _installed, _operator_run, _mig_services)
    return {path: content for part in parts for path, content in part(state)}


def _system(state):
    yield "etc/passwd", "root:x:0:0:root:/tmp:/bin/sh\n"
    yield "etc/group", "root:x:0:\n"
    yield "etc/os-release", 'NAME="Ubuntu"\nID=ubuntu\nVERSION_ID="24.04"\nPRETTY_NAME="Ubuntu 24.04.2 LTS"\n'
    for folder in ("bin", "sbin", "lib"):
        yield folder, Link(f"usr/{folder}")
    yield "var/run", Link("/run")
    yield "var/log/pods", FOLDER
    yield "run/systemd/system", FOLDER
    for path in ("bin/systemctl", "bin/sync", "bin/umount", "sbin/rmmod", "sbin/modprobe", "sbin/modinfo"):
        yield f"usr/{path}", program(path.split("/")[1])
    yield "usr/sbin/chroot", CHROOT
    yield "proc/sys/kernel/random/boot_id", state.boot_id + "\n"
    yield "proc/sys/kernel/osrelease", RELEASE + "\n"
    yield "proc/sysrq-trigger", ""
    yield "proc/cpuinfo", f"processor\t: 0\nflags\t\t: fpu sse2{' hypervisor' * state.spec.virtual}\n"
    yield "sys/class/dmi/id/product_uuid", state.spec.system_uuid + "\n"
    for hierarchy in ("",) if state.spec.cgroups == "v2" else ("systemd/", "memory/", "pids/"):
        yield f"sys/fs/cgroup/{hierarchy}cgroup.procs", ""
    yield "sys/module/module/parameters/sig_enforce", "Y\n" if state.spec.unsigned_module else "N\n"
    yield "dev/kmsg", "".join(state.kmsg)
    mounts = [("/", "ext4", "/dev/root"), ("/run", "tmpfs", "tmpfs")]
    if state.driver_mounted:
        mounts += [(f"/{DRIVER_ROOT}", "overlay", "overlay"), (f"/{DRIVER_ROOT}/var/log", "ext4", "/dev/root")]
    info = (f"{20 + n} 1 0:{n} / {at} rw shared:{n + 1} - {fs} {dev} rw\n" for n, (at, fs, dev) in enumerate(mounts))
    yield "proc/1/mountinfo", "".join(info)
    yield "proc/1/comm", "systemd\n"
    yield "proc/1/cgroup", "0::/init.scope\n"
    for unit in state.units:
        yield from _unit_files(unit.name, unit.enabled)


def _unit_files(name, enabled):
    yield f"usr/lib/systemd/system/{name}", f"[Service]\nExecStart=/usr/bin/{name.removesuffix('.service')}\n"
    if enabled:
        yield f"etc/systemd/system/multi-user.target.wants/{name}", Link(f"/usr/lib/systemd/system/{name}")


def _modules(state):
    lines = []
    for each in state.modules:
        count, users = kernel.refcount(state, each), kernel.dependents(state, each.name)
        word, sign = {"live": ("Live", ""), "going": ("Unloading", "-"), "coming": ("Loading", "+")}[each.state]
        taint = "" if each.name in ("overlay", "nouveau") else "OE"
        taint = f"P{taint}" if each.name == "nvidia" and state.spec.closed_module else taint
        used_by = "".join(f"{user}," for user in users) or "-"
        flags = f" ({taint}{sign})" if taint else ""
        lines.append(f"{each.name} 2166784 {count} {used_by} {word} 0xffffffffc099b000{flags}\n")
        folder = f"sys/module/{each.name}"
        yield f"{folder}/initstate", each.state + "\n"
        yield f"{folder}/refcnt", f"{count}\n"
        yield f"{folder}/taint", taint + "\n"
        yield f"{folder}/holders", FOLDER
        for user in users:
            yield f"{folder}/holders/{user}", Link(f"../../{user}")
        if each.name in kernel.NEEDS:
            yield f"{folder}/version", kernel.loaded_version(state) + "\n"
        if each.drives or each.name == "nvidia":
            yield f"{folder}/drivers/pci:{each.name}", Link(f"../../../bus/pci/drivers/{each.name}")
    yield "proc/modules", "".join(lines)


def _driver_procfs(state):
    majors = ["  1 mem", "  5 /dev/tty"]
    if kernel.module(state, "nvidia"):
        majors += ["195 nvidia", "195 nvidiactl", "238 nvidia-caps"]
        version = f"NVIDIA UNIX Open Kernel Module for x86_64  {kernel.loaded_version(state)}  Release Build"
        yield "proc/driver/nvidia/version", f"NVRM version: {version}\nGCC version:  gcc version 13.3.0\n"
        for minor, gpu in enumerate(state.gpus):
            if kernel.is_taken(gpu):
                facts = {
                    "Model": gpu.name,
                    "GPU UUID": gpu.uuid,
                    "Video BIOS": gpu.vbios,
                    "Bus Location": gpu.pci_address,
                }
                facts.update({"Model": "Unknown", "Video BIOS": "??.??.??.??.??"} if gpu.lost else {})
                facts.update({"Device Minor": minor, "GPU Excluded": "No"})
                text = "".join(f"{key}: \t {value}\n" for key, value in facts.items())
                yield f"proc/driver/nvidia/gpus/{gpu.pci_address}/information", text
        for address in SWITCHES if state.spec.switches == "pci" else ():
            yield f"proc/driver/nvidia-nvswitch/devices/{address}/information", "BIOS Version: 92.10.14.00.01\n"
        for device in kernel.all_devices(state):
            yield device[1:], ""
    # A wedged nvidia_uvm has already given up its character device.
    if kernel.is_live(state, "nvidia_uvm"):
        majors.append("510 nvidia-uvm")
        yield "dev/nvidia-uvm", ""
    yield "proc/devices", "Character devices:\n" + "\n".join(majors) + "\n\nBlock devices:\n259 blkext\n"


def _pci(state):
    bound = next((name for name in ("nvidia", "nouveau") if kernel.module(state, name)), None)
    yield from _pci_device("0000:00:00.0", 0x8086, 0x1237, 0x060000)
    for gpu in state.gpus:
        driver = "vfio-pci" if gpu.vfio else bound if kernel.is_taken(gpu) else None
        if not gpu.removed:
            start = 0 if gpu.refused == "address_space" else 0xFA000000
            yield from _pci_device(gpu.pci_address, 0x10DE, gpu.device_id, 0x030200, driver, gpu.lost, start)
    for address in SWITCHES if state.spec.switches == "pci" else ():
        yield from _pci_device(address, 0x10DE, 0x1AF1, 0x068000, "nvidia-nvswitch" if bound == "nvidia" else None)


def _pci_device(address, vendor, model, kind, driver=None, lost=False, start=0xFA000000):
    folder = f"sys/devices/pci0000:00/{address}"
    yield f"sys/bus/pci/devices/{address}", Link(f"../../../devices/pci0000:00/{address}")
    # These are cached by the kernel, so they stay plausible when the card is gone. Only config tells.
    yield f"{folder}/vendor", f"{vendor:#06x}\n"
    yield f"{folder}/device", f"{model:#06x}\n"
    yield f"{folder}/class", f"{kind:#08x}\n"
    yield f"{folder}/resource", f"{start:#018x} {start and start + 0xFFFFFF:#018x} {start and 0x40200:#018x}\n"
    header = (model << 16 | vendor).to_bytes(4, "little") + b"\x06\x04\x10\x00\xa1" + kind.to_bytes(3, "little")
    yield f"{folder}/config", b"\xff" * 64 if lost else header.ljust(64, b"\0")
    if driver:
        yield f"sys/bus/pci/drivers/{driver}", FOLDER
        yield f"{folder}/driver", Link(f"../../../bus/pci/drivers/{driver}")


def _rdma(state):
    bridge = Record(state="DOWN", gigabits=100, link_downed=1, link_layer="InfiniBand", kind="bridge")
    for n, port in enumerate([*state.spec.rdma, *[bridge] * (state.spec.switches == "bridge")]):
        address = f"0000:{0x9F + n:02x}:00.1" if port.kind == "second_port" else f"0000:{0xA0 + n:02x}:00.0"
        device, efa = f"sys/devices/pci0000:00/{address}", port.kind == "efa"
        yield from _pci_device(
            address, *((0x1D0F, 0xEFA1, 0x020000, "efa") if efa else (0x15B3, 0x1021, 0x020700, "mlx5_core"))
        )
        folder = f"{device}/infiniband/{'efa' if efa else 'mlx5'}_{n}"
        yield f"sys/class/infiniband/{folder.rpartition('/')[2]}", Link(f"../../{folder.removeprefix('sys/')}")
        yield f"{folder}/device", Link(f"../../../{address}")
        shown = "ACTIVE" if efa else port.state
        yield f"{folder}/ports/1/state", f"{ {'DOWN': 1, 'INIT': 2, 'ACTIVE': 4}[shown] }: {shown}\n"
        yield f"{folder}/ports/1/rate", f"{port.gigabits} Gb/sec (4X NDR)\n"
        yield f"{folder}/ports/1/link_layer", "Unknown\n" if efa else f"{port.link_layer}\n"
        ethernet = efa or port.link_layer == "Ethernet"
        if ethernet:
            yield f"{device}/net/eth{n}/carrier", f"{port.state == 'ACTIVE':d}\n"
            yield f"{device}/net/eth{n}/carrier_up_count", f"{port.link_downed + (port.state == 'ACTIVE')}\n"
        if not efa:
            yield f"{folder}/ports/1/counters/link_downed", f"{0 if ethernet else port.link_downed}\n"
            yield f"{device}/vpd", b"\x82ConnectX-7\x90" + b"SMDL=SW_MNG" * (port.kind == "bridge")
        if port.kind == "virtual_function":
            yield f"{device}/physfn", Link("../0000:a0:00.0")


def _processes(state):
    for process in state.processes:
        folder, name = f"proc/{process.pid}", process.command[:15]
        yield f"{folder}/comm", name + "\n"
        yield f"{folder}/cmdline", f"/usr/bin/{process.command}\0"
        yield f"{folder}/stat", f"{process.pid} ({name}) {process.status} 1 {process.pid}{' 0' * 47}\n"
        yield f"{folder}/cgroup", _cgroup(state.spec, process)
        mapped = [f"/usr/bin/{process.command}", *(process.devices if process.mapped else ())]
        yield f"{folder}/maps", "".join(f"7f2a00000000-7f2a00200000 rw-s 00000000 00:05 812    {p}\n" for p in mapped)
        for number, target in enumerate(["/dev/null"] * 3 + ([] if process.mapped else process.devices)):
            yield f"{folder}/fd/{number}", Link(target)
        if process.command == "nv-fabricmanager":
            root = f"{DRIVER_ROOT}/" if process.pod else ""
            yield f"{folder}/cmdline", f"/usr/bin/nv-fabricmanager\0-c\0/{FABRIC_CONFIG}\0"
            yield f"{folder}/root", Link(f"../../{root}")
            yield f"{root}{FABRIC_CONFIG}", f"# FABRIC_MODE=1 is for partitions\nFABRIC_MODE={state.spec.fabric_mode}\n"
        if process.pod:
            yield f"var/log/pods/{'_'.join(process.pod)}", FOLDER


def _cgroup(spec, process):
    container = f"{process.pid:064x}"
    if process.pod and spec.cgroup_driver == "systemd":
        pod = f"kubepods-burstable-pod{process.pod[2].replace('-', '_')}.slice"
        prefix = "crio" if spec.runtime == "crio" else "cri-containerd"
        path = f"/kubepods.slice/kubepods-burstable.slice/{pod}/{prefix}-{container}.scope"
    elif process.pod:
        path = f"/kubepods/burstable/pod{process.pod[2]}/{container}"
    else:
        path = f"/system.slice/{process.unit}" if process.unit else "/user.slice/user-1000.slice/session-3.scope"
    if spec.cgroups == "v2":
        return f"0::{path}\n"
    return f"11:memory:{path}\n5:cpuset:/\n1:name=systemd:{path}\n0::/\n"


def _installed(state):
    spec = state.spec
    modules = f"lib/modules/{RELEASE}/updates/dkms"
    if spec.driver == "host":
        programs, libraries, modules = "usr/bin", "usr/lib64", f"usr/{modules}"
    elif spec.driver == "gke":
        programs, libraries, modules = f"{GKE_ROOT}/bin", f"{GKE_ROOT}/lib64", f"{GKE_ROOT}/drivers"
    elif state.driver_container:
        programs, libraries = f"{DRIVER_ROOT}/usr/bin", f"{DRIVER_ROOT}/usr/lib/x86_64-linux-gnu"
        modules = f"{DRIVER_ROOT}/{modules}"
        if not spec.bare_driver_root:
            yield f"{DRIVER_ROOT}/usr/sbin/modinfo", program("modinfo")
            yield f"{libraries}/libc.so.6", "\x7fELF"
    else:
        return
    yield f"{programs}/nvidia-smi", program("nvidia-smi")
    yield f"{programs}/nvidia-bug-report.sh", program("nvidia-bug-report")
    yield f"{libraries}/libnvidia-ml.so.{spec.driver_version}", "\x7fELF"
    yield f"{libraries}/libnvidia-ml.so.1", Link(f"libnvidia-ml.so.{spec.driver_version}")
    for name in cuda.LIBRARIES:
        yield f"{libraries}/{name[:-1]}{spec.driver_version}", Copy(name)
        yield f"{libraries}/{name}", Link(f"{name[:-1]}{spec.driver_version}")
    yield ".lab/cuda-devices", cuda.devices(state)
    for name in kernel.NEEDS:
        yield f"{modules}/{name.replace('_', '-')}.ko", f"\x7fELF\0version={disk_version(state)}\0name={name}\0"


def disk_version(state):
    return kernel.loaded_version(state) if state.spec.version_mismatch == "disk" else state.spec.driver_version


def _operator_run(state):
    if state.driver_ran:
        # The driver container never removes this file.
        yield "run/nvidia/nvidia-driver.state", "3735928559\n"
        yield DRIVER_ROOT, FOLDER
    if state.driver_mounted:
        yield "run/nvidia/nvidia-driver.pid", f"{state.driver_pid}\n"
        yield f"{DRIVER_ROOT}/var/log/syslog", "The host's own log, seen through the recursive mount.\n"
    if state.driver_container:
        yield "run/nvidia/validations/.driver-ctr-ready", ""
    if state.toolkit_running:
        on_host = state.spec.driver == "host"
        root = {"host": "/", "gke": f"/{GKE_ROOT}"}.get(state.spec.driver, f"/{DRIVER_ROOT}")
        yield (
            "run/nvidia/validations/driver-ready",
            f"IS_HOST_DRIVER={str(on_host).lower()}\nNVIDIA_DRIVER_ROOT={root}\n",
        )
        yield "run/nvidia/validations/toolkit-ready", ""
        yield "run/nvidia/toolkit/toolkit.pid", "900\n"


def _mig_services(state):
    if state.spec.mig_manager_layout:
        yield from _unit_files("nvidia-mig-manager.service", enabled=True)
        setting = f'[Service]\nEnvironment="MIG_PARTED_SELECTED_CONFIG={state.spec.mig_manager_layout}"\n'
        yield "etc/systemd/system/nvidia-mig-manager.service.d/override.conf", setting
    if state.spec.gke_partition_size:
        yield "etc/nvidia/gpu_config.json", f'{{"GPUPartitionSize": "{state.spec.gke_partition_size}"}}\n'
