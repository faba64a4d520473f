"""The readers of nvidia-smi's XML and of PCI addresses."""

import os
from pathlib import Path

import pytest
from ansible_collections.gpufleet.ops.plugins.module_utils._errors import FleetError
from ansible_collections.gpufleet.ops.plugins.module_utils.gpu import _pci, _smi, _smi_xml
from ansible_collections.gpufleet.ops.plugins.module_utils.host._program import Result
from hypothesis import given, settings
from hypothesis import strategies as st
from lab.host import Gpu
from probing import look, verdicts

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
LOST = "Unable to determine the device handle for GPU3: 0000:04:00.0: Unknown Error\n"
DOCUMENT = """<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v13.dtd">
<nvidia_smi_log>
  <gpu id="00000000:CA:00.0">
    <product_name>NVIDIA A30</product_name>
    <mig_mode><current_mig>Enabled</current_mig><pending_mig>Disabled</pending_mig></mig_mode>
    <mig_devices><mig_device><index>0</index></mig_device></mig_devices>
    <uuid>GPU-1</uuid>
    <processes><process_info><process_name>python</process_name></process_info></processes>
  </gpu>
</nvidia_smi_log>"""

# Captures from real GPUs, which are not ours to ship: count, first address, MIG mode, MIG devices, in a VM.
CAPTURES = {
    "a100-sxm4-v12.xml": (1, "0000:01:00.0", "enabled", 4, False),
    "a10g.xml": (1, "0000:00:1e.0", "unsupported", 0, True),
    "gtx-1660-ti.xml": (1, "0000:43:00.0", "unsupported", 0, False),
    "qx-a100.xml": (1, "0000:06:00.0", "disabled", 0, True),
    "qx-gb200.xml": (4, "0000:29:00.0", "disabled", 0, True),
    "qx-gb300.xml": (4, "0008:06:00.0", "disabled", 0, False),
    "mock-gb200-fabric-degraded.xml": (2, "0000:0a:00.0", "disabled", 0, False),
    "qx-h100.xml": (8, "0000:53:00.0", "disabled", 0, True),
    "qx-t4.xml": (1, "0000:00:1e.0", "unsupported", 0, True),
    "rtx-3060-v12.xml": (1, "0000:2d:00.0", "unsupported", 0, False),
}
SAMPLES = os.environ.get("GPUFLEET_SMI_SAMPLES")

if SAMPLES:

    @pytest.mark.parametrize("name", sorted({*CAPTURES, *(path.name for path in Path(SAMPLES).glob("*.xml"))}))
    def test_captures_from_real_gpus(name, running_host):
        gpus = _smi_xml.parse(Path(SAMPLES, name).read_text())
        count, address, mode, devices, virtual = CAPTURES[name]
        assert (len(gpus), gpus[0].pci_address) == (count, address)
        for gpu in gpus:
            assert (gpu.mig_current, gpu.mig_pending, gpu.mig_devices, gpu.virtualized) == (
                mode,
                mode,
                devices,
                virtual,
            )
            assert gpu.name
            assert gpu.uuid.startswith("GPU-")
        host = running_host(gpus=[Gpu(pci_address=gpu.pci_address, uuid=gpu.uuid) for gpu in gpus])
        result = look(host, lambda _output: Path(SAMPLES, name).read_text())
        assert verdicts(result) == ({("fabric_degraded", "manual")} if "degraded" in name else set())


def test_a_document():
    (gpu,) = _smi_xml.parse(DOCUMENT)
    assert (gpu.pci_address, gpu.mig_current, gpu.mig_pending, gpu.mig_devices) == (
        "0000:ca:00.0",
        "enabled",
        "disabled",
        1,
    )


@pytest.mark.parametrize(
    ("word", "mode"),
    [("N/A", "unsupported"), ("Unknown Error", "unknown"), ("GPU requires reset", "unknown"), ("", "unknown")],
)
def test_only_not_applicable_means_no_mig(word, mode):
    assert _smi_xml.parse(DOCUMENT.replace("Enabled", word))[0].mig_current == mode


def test_a_process_name_cannot_break_the_document():
    assert _smi_xml.parse(DOCUMENT.replace("python", "a && b <x \x01")) == _smi_xml.parse(DOCUMENT)


@pytest.mark.parametrize("line", range(DOCUMENT.count("\n") + 2))
def test_a_lost_gpu_anywhere_in_the_output(line):
    lines = (DOCUMENT + "\n").splitlines(keepends=True)
    reading = _smi.interpret(Result(0, "".join([*lines[:line], LOST, *lines[line:]]), ""))
    assert (reading.status, reading.gpus, list(reading.lost)) == ("ok", _smi_xml.parse(DOCUMENT), ["0000:04:00.0"])


@pytest.mark.parametrize("gpu", ["GPU0000:A1:00.0", "GPU 0000:A1:00.0", "GPU12: 0000:A1:00.0", "gpu 00000000:a1:00.0"])
def test_every_wording_of_a_lost_gpu(gpu):
    reading = _smi.interpret(Result(255, f"Unable to determine the device handle for {gpu}: GPU is lost.\n", ""))
    assert (reading.status, list(reading.lost)) == ("failed", ["0000:a1:00.0"])


@seeded
@given(st.integers(0, len(DOCUMENT) - 1))
def test_any_cut_is_an_error(length):
    with pytest.raises(FleetError):
        _smi_xml.parse(DOCUMENT[:length])


@seeded
@given(st.integers(0, len(DOCUMENT)), st.integers(0, 30), st.text(max_size=20))
def test_damage_never_reads_as_disabled(start, length, junk):
    reading = _smi.interpret(Result(0, DOCUMENT[:start] + junk + DOCUMENT[start + length :], ""))
    assert reading.status == "ok" or reading.message
    assert "disabled" not in [gpu.mig_current for gpu in reading.gpus]


@seeded
@given(st.integers(0, 0x1FFFF), st.integers(0, 255), st.integers(0, 31))
def test_every_spelling_of_an_address(domain, bus, device):
    sysfs = f"{domain:04x}:{bus:02x}:{device:02x}.0"
    for spelling in (
        sysfs,
        sysfs.upper(),
        f"{domain:08X}:{bus:02X}:{device:02X}.0",
        f"PCI:{sysfs[:-2]}",
        f"GPU{sysfs}",
    ):
        assert _pci.normalize(spelling) == _pci.find_address(f"about {spelling}: this") == sysfs
    assert _pci.normalize(f"{bus:02x}:{device:02x}.0") == f"0000:{bus:02x}:{device:02x}.0"


@pytest.mark.parametrize("text", ["", "0", "GPU-1", "ca:00.9", "0000:ca:00.0,0000:cb:00.0"])
def test_what_is_no_address(text):
    assert _pci.normalize(text) is None
