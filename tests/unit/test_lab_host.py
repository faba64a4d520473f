"""The stand-in node is as awkward as a real one, and its sandbox keeps commands off this machine."""

import os
import subprocess

import pytest
from lab.host import Gpu


def shell(host, script, view="pod"):
    done = subprocess.run(host.sandbox(["sh", "-c", script], view=view), capture_output=True, text=True, timeout=30)
    return done.returncode, done.stdout.strip()


@pytest.mark.parametrize("view", ["pod", "ssh"])
def test_the_sandbox_is_cut_off(make_host, view):
    host = make_host()
    for kind in ("pid", "mnt", "net", "user"):
        code, namespace = shell(host, f"readlink /.lab/proc/self/ns/{kind}", view)
        assert code == 0
        assert namespace != os.readlink(f"/proc/self/ns/{kind}")
    assert shell(host, "grep CapEff /.lab/proc/self/status", view)[1].endswith("0" * 16)
    assert shell(host, "test -f /.lab/proc/sysrq-trigger", view)[0] == 1
    assert shell(host, "for each in reboot shutdown nsenter nvidia-smi; do command -v $each; done", view)[1] == ""


def test_the_pod_has_no_way_to_restart_but_the_stand_ins(make_host):
    script = "for each in systemctl rmmod modprobe; do command -v $each; done; test -f /proc/sysrq-trigger"
    assert shell(make_host(), script) == (1, "")


def test_a_boot_ends_running_commands(make_host):
    host = make_host()
    with subprocess.Popen(host.sandbox(["sh", "-c", "echo up; sleep 60"]), stdout=subprocess.PIPE) as command:
        command.stdout.readline()
        host.boot()
        assert command.wait(10) != 0


def test_a_hung_shutdown_kills_an_ordinary_fallback(make_host):
    host = make_host(shutdown_hangs=True)
    shell(host, "(sleep 5; echo b > /proc/sysrq-trigger) & systemctl reboot", "ssh")
    assert [event["kind"] for event in host.take_events()] == ["shutdown"]
    assert host.take_reboot_request() is None


def test_a_wedge_survives_a_reinstall_but_not_a_boot(make_host):
    host = make_host(wedge_on_unload=True)
    host.start_driver_container()
    assert host.stop_driver_container() == "wedged"
    assert "nvidia_uvm 2166784 -1 - Unloading" in (host.root / "proc/modules").read_text()
    assert host.start_driver_container()
    assert "failed to determine major" in host.validate_driver()
    host.boot()
    assert (host.modules(), (host.root / "run/nvidia").exists()) == ({}, False)
    assert host.start_driver_container()
    assert host.validate_driver() is None


def test_nvidia_smi_needs_its_owners_libraries(make_host):
    gke, program = make_host(driver="gke"), "chroot /host /home/kubernetes/bin/nvidia/bin/nvidia-smi -L"
    assert shell(gke, program)[0] == 12
    assert shell(gke, f"LD_LIBRARY_PATH=/home/kubernetes/bin/nvidia/lib64 {program}")[0] == 0
    operator, program = make_host(), "chroot /host/run/nvidia/driver nvidia-smi -L"
    operator.start_driver_container()
    assert shell(operator, program)[0] == 0
    operator.stop_driver_container()
    assert shell(operator, program)[0] == 127


def test_ampere_in_a_vm_changes_mig_only_at_boot(make_host):
    host = make_host(driver="host", gpus=[Gpu(mig="enabled", mig_instances=2)])
    assert host.smi("-mig", "0")[0] != 0
    assert [host.smi("mig", flag)[0] for flag in ("-dgi", "-dci", "-dci", "-dgi")] == [19, 0, 6, 0]
    code, output = host.smi("-i", "0", "-mig", "0")
    assert (code, output.endswith("All done.\n"), host.smi("-r")[0]) == (0, True, 3)
    assert (host.gpus()[0].mig, host.usable_gpus()) == ("enabled", [])
    host.boot()
    assert host.gpus()[0].mig == "disabled"


def test_only_ampere_keeps_mig_across_a_boot(make_host):
    host = make_host(gpus=[Gpu(mig="enabled", mig_instances=7), Gpu(architecture="Hopper", mig="enabled")])
    host.boot()
    assert [(gpu.mig, gpu.mig_instances) for gpu in host.gpus()] == [("enabled", 0), ("disabled", 0)]


def test_persistenced_blocks_a_reset(make_host):
    host = make_host(driver="host", virtual=False)
    assert host.smi("-r")[0] == 255
    assert shell(host, "systemctl stop nvidia-persistenced", "ssh")[0] == 0
    assert host.smi("-r")[0] == 0


def test_each_lost_gpu_needs_its_own_cure(make_host):
    host = make_host(driver="host", gpus=[Gpu(), *(Gpu(lost=cure) for cure in ("reboot", "power_cycle", "never"))])
    assert host.smi("-L")[0] == 0
    assert "Unable to determine the device handle" in host.validate_driver()
    counts = [len(host.usable_gpus())]
    for power_cycle in (False, True):
        host.boot(power_cycle)
        counts.append(len(host.usable_gpus()))
    assert counts == [1, 2, 3]
