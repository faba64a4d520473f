"""Pods that lose their GPUs on a sound host: which they are, the setting behind it, and when nothing is said."""

import os

import pytest
from lab.host import Gpu, containers
from lab.host.containers import Container
from probing import look, told, verdicts, write

TRAIN = ("ml", "train-0", "11111111-2222-3333-4444-555555555555")
SERVE = ("ml", "serve-0", "66666666-2222-3333-4444-555555555555")
ERROR = "Failed to initialize NVML: Unknown Error"
LOST, DOUBT = {("container_lost_gpu", "manual")}, {("container_lost_gpu", "none")}


@pytest.fixture
def kernel(monkeypatch):
    """Plays cgroup v2's filter for the containers that it is given: access(2) fails once the caller has joined."""

    def play(*running):
        real, probe = os.access, os.getpid()

        def access(path, mode):
            mine = [each for each in running if f"/proc/{each.pid}/root/dev/nvidia" in str(path)]
            if mine and os.getpid() != probe and mine[0].was_entered:
                return "195:0" in mine[0].allowed
            return real(path, mode)

        monkeypatch.setattr(os, "access", access)

    return play


@pytest.mark.parametrize("cgroups", ["v1", "v2"])
@pytest.mark.parametrize(("driver", "cause"), [("systemd", "daemon-reload"), ("cgroupfs", "static CPU manager")])
def test_the_pod_that_lost_its_gpu_is_named_with_the_cause(running_host, kernel, cgroups, driver, cause):
    host = running_host(cgroups=cgroups, cgroup_driver=driver)
    containers.set_cpu_policy(host, "none" if driver == "systemd" else "static")
    containers.start_plugin(host)
    train, serve = Container(host, TRAIN), Container(host, SERVE, by_hook=False)
    kernel(train, serve)
    assert look(host)["findings"] == []

    train.update_cgroup()
    serve.update_cgroup()

    assert verdicts(result := look(host)) == LOST
    assert "ml/train-0" in told(result) and "serve-0" not in told(result)
    assert [words for words in ("daemon-reload", "static CPU manager") if words in told(result)] == [cause]


def test_a_container_that_systemd_knows_is_not_entered(running_host):
    host = running_host()
    container = Container(host, TRAIN, by_hook=False)
    assert (look(host)["findings"], container.was_entered) == ([], False)


def test_a_cgroup_is_found_from_inside_another_cgroup_namespace(running_host, kernel):
    host = running_host()
    kernel(container := Container(host, TRAIN))
    container.update_cgroup()
    memberships = host.root / f"proc/{container.pid}/cgroup"
    memberships.write_text(memberships.read_text().replace("/kubepods.slice/kubepods-burstable.slice", "/../.."))
    assert verdicts(look(host)) == LOST


@pytest.mark.parametrize("devices", [("kmsg", "nvidiactl", "nvidia0"), ("nvidiactl",), ()])
def test_a_container_that_was_given_no_gpu_has_lost_none(running_host, devices):
    host = running_host(cgroups="v1")
    Container(host, TRAIN, devices=devices).update_cgroup()
    assert look(host)["findings"] == []


@pytest.mark.parametrize(
    ("env", "linked", "fix"),
    [
        ({}, True, "Set PASS_DEVICE_SPECS=true on the device plugin (its Helm value compatWithCPUManager=true)"),
        ({"PASS_DEVICE_SPECS": "true"}, False, "create-dev-char-symlinks"),
        ({"PASS_DEVICE_SPECS": "true"}, True, "not set NVIDIA_VISIBLE_DEVICES"),
    ],
)
def test_the_fix_is_for_the_setting_that_the_node_has(running_host, run_module, env, linked, fix):
    host = running_host(cgroups="v1")
    containers.start_plugin(host, **env)
    if linked:
        containers.link_devices(host)
    Container(host, TRAIN).update_cgroup()

    (finding,) = run_module(host, "gpu_driver_info")["findings"]

    assert fix in finding["summary"] and ("dev-char" in finding["summary"]) != linked


@pytest.mark.parametrize(
    ("policy", "arguments", "settings", "expected"),
    [
        ("static", [], {}, LOST),
        ("static", [], {"PASS_DEVICE_SPECS": "false", "DEVICE_LIST_STRATEGY": "envvar"}, LOST),
        ("static", [], {"config": "flags:\n  plugin:\n    passDeviceSpecs: false\n"}, LOST),
        ("none", [], {}, DOUBT),
        ("static", [], {"PASS_DEVICE_SPECS": "true"}, set()),
        ("static", ["--pass-device-specs"], {}, set()),
        ("static", [], {"DEVICE_LIST_STRATEGY": "envvar,cdi-annotations"}, set()),
        ("static", [], {"config": "flags:\n  plugin:\n    passDeviceSpecs: true\n"}, set()),
    ],
)
def test_a_pod_that_has_failed_already_is_found_by_its_log(running_host, policy, arguments, settings, expected):
    host = running_host()
    containers.set_cpu_policy(host, policy)
    containers.start_plugin(host, *arguments, **settings)
    containers.log(host, SERVE, "listening")
    assert look(host)["findings"] == []

    containers.log(host, TRAIN, f"token=hunter2 {ERROR}")

    assert verdicts(result := look(host)) == expected
    assert ("ml/train-0" in told(result)) == bool(expected) and "hunter2" not in str(result)


def test_the_error_of_an_earlier_boot_or_of_a_sick_host_is_not_blamed_on_a_setting(running_host):
    host = running_host(gpus=[Gpu(recovery_action="Reset")])
    containers.set_cpu_policy(host, "static")
    containers.start_plugin(host)
    containers.log(host, TRAIN, ERROR)
    assert verdicts(look(host)) == {("recovery_required", "reset_gpu")}
    host.set_gpu(0, recovery_action="None")
    write(host, "proc/stat", f"btime {2**33}\n")
    assert look(host)["findings"] == []
