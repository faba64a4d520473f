"""The cleanup playbook against a driver pod that loads and unloads real kernel modules."""

from lab.vm.lab import NODE


def test_a_clean_unload_needs_no_reboot_and_leaves_nothing(lab, guest):
    lab.deploy_driver()
    lab.run_pod("train", "sh", "-c", "exec sleep 1d </dev/nvidia-uvm")
    guest.wait_for("grep -qvx 0 /sys/module/nvidia_uvm/refcnt")
    boot_id = guest.boot_id
    assert {"pod ml/train", "process sleep", "mount /run/nvidia/driver"} <= lab.leftovers()

    result = lab.job("cleanup.yml", "pod", allow_unmanaged_pods="ml/train")

    assert result.rc == 0, result.output
    assert (guest.modules(), guest.boot_id) == ({}, boot_id)
    assert not lab.cordoned()
    assert not lab.helm("list", "--all-namespaces", "--short").stdout.split()
    lab.wait_for_no_leftovers()


def test_a_driver_pod_that_wedges_nvidia_uvm_is_diagnosed_and_cured(lab, guest):
    lab.deploy_driver()
    guest.switch_on("hang_on_exit")
    boot, boot_id = len(guest.boots()), guest.boot_id
    (pod,) = lab.pods(NODE, role="driver")
    lab.api.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"], gracePeriodSeconds=5)
    guest.wait_for("grep -q '^nvidia_uvm .* Unloading' /proc/modules")
    # The kubelet has given up on SIGTERM, and its SIGKILL has ended all that can end.
    guest.wait_for("! grep -sqx nvidia-driver /proc/[0-9]*/comm")
    assert guest.run("insmod /opt/driver/nvidia-uvm.ko", check=False).returncode

    diagnosis = lab.job("playbooks/diagnose.yml", "pod")

    assert diagnosis.rc == 0, diagnosis.output
    (node,) = diagnosis.report["nodes"]
    assert (node["cause"]["code"], node["remedy"]) == ("module_wedged", "reboot")
    assert "nvidia_uvm is stuck" in " ".join(diagnosis.output.split())
    assert lab.statuses(NODE, role="driver") == ["Terminating"]
    assert guest.modules() == {"nvidia": "Live", "nvidia_uvm": "Unloading"}

    result = lab.job("cleanup.yml", "pod", shutdown_timeout=15)

    assert result.rc == 0, result.output
    assert len(guest.boots()) == boot + 1
    (proof,) = result.report["nodes"][0]["reboots"]
    assert (proof["boot_id_before"], proof["boot_id_after"]) == (boot_id, guest.boot_id)
    assert guest.modules() == {}
    assert not lab.cordoned()
    lab.wait_for_no_leftovers()

    lab.deploy_driver()

    assert guest.modules() == {"nvidia": "Live", "nvidia_uvm": "Live"}
