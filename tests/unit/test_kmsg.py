"""The reader of the kernel log."""

import os
import resource

import pytest
from ansible_collections.gpufleet.ops.plugins.module_utils.findings import _xids
from ansible_collections.gpufleet.ops.plugins.module_utils.gpu import _kmsg
from ansible_collections.gpufleet.ops.plugins.module_utils.gpu._signs import Sign
from ansible_collections.gpufleet.ops.plugins.module_utils.host._host import Host
from hypothesis import given, settings
from hypothesis import strategies as st

OFF_THE_BUS = "NVRM: Xid (PCI:0000:a1:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."
GPU = "0000:a1:00.0"


def xids(*lines):
    return [(xid.address, xid.number, xid.remedy) for xid in _kmsg.parse(lines).xids.values()]


@pytest.fixture
def kmsg(tmp_path):
    (tmp_path / "dev").mkdir()
    return tmp_path / "dev/kmsg"


@pytest.mark.parametrize(
    "line",
    [
        f"4,812,5001,-;{OFF_THE_BUS}",
        f"[ 5001.000000] {OFF_THE_BUS}",
        "4,812,5001,-,caller=T1;NVRM: Xid (PCI:0000:A1:00 GPU-I:05): 79, x",
        "NVRM: Xid (0000:a1:00): 79, x",
    ],
)
def test_the_forms_of_an_xid(line):
    assert xids(line) == [(GPU, 79, "reboot")]


@pytest.mark.parametrize(
    "line", ["nvidia-nvswitch0: SXid (PCI:0000:a1:00.0): 79, Non-fatal", f"14,812,5001,-;{OFF_THE_BUS}"]
)
def test_switches_and_programs_report_no_xid(line):
    assert xids(line) == []


def test_a_withdrawn_request_cures_only_that_gpu():
    withdrawn = (
        "NVRM: Xid (PCI:0000:0b:00): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"
    )
    assert xids("NVRM: Xid (PCI:0000:0b:00): 95, x", OFF_THE_BUS, withdrawn) == [(GPU, 79, "reboot")]


@pytest.mark.parametrize("separator", ["\n4,2,2,-;", "\\x0a"])
def test_a_message_over_several_lines(separator):
    lines = [
        f"NVRM: The NVIDIA GPU {GPU}",
        "NVRM: (PCI ID: 10de:20b0) installed in this system has",
        "NVRM: fallen off the bus and",
    ]
    assert list(_kmsg.parse(f"4,1,1,-;{separator.join(lines)}".split("\n")).signs_of(GPU)) == [Sign.OFF_THE_BUS]


def test_a_log_with_no_more_to_give_does_not_block(kmsg):
    os.mkfifo(kmsg)
    with open(kmsg, "r+b", buffering=0) as writer:
        writer.write(f"4,1,1,-;{OFF_THE_BUS}\n".encode())
        assert list(_kmsg.read(Host(str(kmsg.parents[1]))).tail) == [OFF_THE_BUS]


def test_reading_ends_at_its_time_limit(kmsg, monkeypatch):
    kmsg.write_text(f"4,1,1,-;{OFF_THE_BUS}\n")
    monkeypatch.setattr(_kmsg, "SECONDS", -1)
    assert "not read to its end" in _kmsg.read(Host(str(kmsg.parents[1]))).problem


def test_100_megabytes_in_bounded_memory(kmsg, monkeypatch):
    monkeypatch.setattr(_kmsg, "SECONDS", 600)
    flood = "".join(
        f"4,1,1,-;NVRM: Xid (PCI:0000:{n % 256:02x}:{n // 256:02x}): 13, {'x' * 450}\n" for n in range(2000)
    )
    with open(kmsg, "w") as log:
        for part in [flood] * 40 + ["y" * 1_000_000] * 62:
            log.write(part)
        log.write(f"\n4,2,2,-;{OFF_THE_BUS}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    result = _kmsg.read(Host(str(kmsg.parents[1])))
    assert kmsg.stat().st_size > 100_000_000
    kmsg.unlink()
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak < 30_000
    findings = _xids.of_gpus(result, [])
    assert (findings[0].remedy, len(findings), len(result.tail)) == ("reboot", 32, 100)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.lists(
        st.lists(st.sampled_from(["NVRM: ", "Xid (PCI:", "0000:0b:00", "): 13", "4,1,1,-;"]) | st.text()).map("".join)
    )
)
def test_noise_never_hides_a_later_xid(noise):
    assert (GPU, 79, "reboot") in xids(*noise, OFF_THE_BUS)
