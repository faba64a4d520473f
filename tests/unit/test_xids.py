"""Which Xids and SXids need which remedy, and what cures them."""

import pytest
from ansible_collections.gpufleet.ops.plugins.module_utils.gpu import _kmsg
from ansible_collections.gpufleet.ops.plugins.module_utils.host._host import Host
from lab.host import Gpu
from probing import FIRST, look, verdicts

RESET, REBOOT, NOTICE, WARNING = ("xid", "reset_gpu"), ("xid", "reboot"), ("xid", "none"), ("xid_warning", "none")


def changed(before, after):
    return 154, f"GPU recovery action changed from {before:#x} (Some Words) to {after:#x} (Other Words)"


def play(host, steps):
    for step in steps:
        if step == "gpu_reset":
            _kmsg.record_reset(Host(str(host.root)), [FIRST], _kmsg.read(Host(str(host.root))).last_sequence)
        else:
            number, text = step if isinstance(step, tuple) else (step, None)
            host.xid(number, text=text)


@pytest.mark.parametrize(
    ("expected", "numbers"),
    [
        (NOTICE, (13, 31, 94, 162, 171, 172, 174)),
        (RESET, (95, 119, 167, 169, 175)),
        (REBOOT, (151, 173)),
        (WARNING, (163, 164, 165, 166, 168, 170, 176, 999)),
        (("xid", "manual"), (54,)),
    ],
)
def test_xids_follow_the_catalogue(running_host, expected, numbers):
    host = running_host()
    play(host, numbers)
    assert [(each["code"], each["remedy"]) for each in look(host)["findings"]] == [expected] * len(numbers)


@pytest.mark.parametrize("messages", ["new", "old"])
def test_a_context_switch_timeout_needs_a_reset_only_when_the_driver_asks(running_host, messages):
    host = running_host(messages=messages)
    host.xid(109)
    assert verdicts(look(host)) == {WARNING}
    host.set_gpu(0, recovery_action="Reset")
    assert look(host)["remedy"] == "reset_gpu"


def test_an_unknown_xid_does_not_outrank_another_gpus_fault(running_host):
    host = running_host(gpus=[Gpu(), Gpu(row_remap="pending")])
    host.xid(999)
    assert look(host)["remedy"] == "reset_gpu"


@pytest.mark.parametrize(
    ("number", "word", "remedy"),
    [
        (1, "Reset", "reset_gpu"),
        (2, "Reboot", "reboot"),
        (3, "Drain P2P", "reset_gpu"),
        (4, "Drain and Reset", "reset_gpu"),
        (5, "Recover IMEX Domain", "manual"),
        (6, "Bus Reset", "reboot"),
        (7, "System Reboot", "reboot"),
    ],
)
def test_each_recovery_that_the_driver_can_ask_for(running_host, number, word, remedy):
    host = running_host(gpus=[Gpu(recovery_action=word)])
    play(host, [changed(0, number)])
    assert verdicts(look(host)) == {("xid", remedy), ("recovery_required", remedy)}


# By the end, the driver asks for nothing.
HISTORIES = {
    "power smoothing came back": ([163, 162], {NOTICE}),
    "and went again": ([163, 162, 163], {NOTICE, WARNING}),
    "a reset by hand": ([95, changed(0, 1)], set()),
    "a fault after a reset by hand": ([95, changed(0, 1), 74], {RESET}),
    "the same fault again": ([74, changed(0, 1), 74], {RESET}),
    "a reset by hand is no reboot": ([151, changed(0, 1)], {REBOOT}),
    "nor is gpu_reset": ([151, 95, "gpu_reset"], {REBOOT}),
    "a fault after gpu_reset": ([95, "gpu_reset", 119], {RESET}),
    "drained traffic is no reset": ([95, changed(0, 3)], {RESET}),
    "also when the log says so": ([95, changed(0, 3), changed(3, 0)], {RESET}),
    "a mended IMEX domain is no reset": ([95, changed(0, 5), changed(5, 0)], {RESET}),
    "only the last request counts": ([changed(0, 5), 95, changed(5, 1), changed(1, 0)], set()),
}


@pytest.mark.parametrize(("steps", "expected"), HISTORIES.values(), ids=HISTORIES)
def test_order_and_the_kind_of_recovery_decide_what_is_cured(running_host, steps, expected):
    host = running_host()
    play(host, steps)
    assert verdicts(look(host)) == expected


@pytest.mark.parametrize(
    ("number", "text", "gpus", "remedy"),
    [
        (20034, "Fatal, Link 30 LTSSM Fault Up", [Gpu()], "reboot"),
        (23001, "Severity 1 Engine instance 00 Sub-engine instance 00", [Gpu()], "reboot"),
        (12028, "Non-fatal, Link 32 egress non-posted PRIV error (First)", [Gpu()], "none"),
        (20034, "Fatal, Link 30 LTSSM Fault Up", [Gpu(), Gpu(vfio=True)], "none"),
    ],
)
def test_a_switchs_error_lasts_until_the_driver_loads_again(running_host, number, text, gpus, remedy):
    host = running_host(switches="pci", gpus=gpus)
    host.sxid(number, text)
    host.sxid(number, "Data {0x50610002, 0x10100030}")
    assert verdicts(look(host)) == {("sxid", remedy)}
    host.stop_driver_container()
    host.start_driver_container()
    assert verdicts(look(host)) == set()
