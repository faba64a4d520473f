"""`make test-gpu`, as the Makefile runs it, inside a stand-in node's sandbox."""

import json
import shutil
import subprocess

import pytest
from ansible_collections.gpufleet.ops.plugins.module_utils.gpu import _smi_xml
from lab import tools
from lab.host import Gpu, kernel
from probing import write

HOST_NAME = "dgx-17.rack4.example.com"


@pytest.fixture
def make_test_gpu(tmp_path):
    """Returns the exit code, the output and the saved files. The node has the clone's files, and no Ansible."""
    clone = tmp_path / "scratch" / "a clone"
    for folder in ("plugins/module_utils", "tests/real_gpu"):
        shutil.copytree(tools.CHECKOUT / folder, clone / folder, ignore=shutil.ignore_patterns("__pycache__"))

    def run(host, python=None):
        make = ["make", "--dry-run", "--no-print-directory", "test-gpu", f"PYTHON={python or 'python3'}", "ARGS="]
        recipe = subprocess.run(make, cwd=tools.CHECKOUT, capture_output=True, text=True, check=True).stdout
        script = f"cd '/tmp/a clone'; {recipe.strip()} 2>&1"
        argv = host.sandbox(["sh", "-c", script], view="ssh", scratch=clone.parent)
        if python:
            at = argv.index("--clearenv")
            argv[at:at] = ["--ro-bind", *[str(python.parents[1])] * 2]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=120)
        saved = {path.name: path.read_text() for path in clone.glob("gpufleet-reports/test-gpu-*/*")}
        return done.returncode, done.stdout, saved

    return run


def test_it_passes_on_a_sound_node_changes_nothing_and_saves_no_identifier(running_host, make_test_gpu):
    host = running_host(gpus=[Gpu(), Gpu(mig="enabled", mig_instances=2), Gpu(mig=None, name="Tesla T4", nvlinks=0)])
    host.hold(device="/dev/nvidia2", command="secret-model", computes=True)
    write(host, "etc/hostname", f"{HOST_NAME}\n")
    host.log(f"NVRM: {HOST_NAME}, known as dgx-17")
    host.take_events()

    code, output, saved = make_test_gpu(host)

    assert (code, output.splitlines()[-1]) == (0, "PASSED."), output
    assert output.count("agree on all 12 fields") == 3 and "compute test skipped. it is in use" in output
    assert (len(host.cuda_calls()), host.take_events()) == (3, [])
    private = ["dgx-17", "rack4", "secret-model", host.boot_id]
    private += [text for gpu in host.gpus() for text in (gpu.uuid[4:-1], kernel.serial(gpu))]
    assert [(name, text) for name, content in saved.items() for text in private if text in content] == []
    result, in_xml = json.loads(saved["result.json"]), _smi_xml.parse(saved["nvidia-smi.xml"])
    assert [gpu.as_dict() for gpu in in_xml] == result["probe"]["gpus"]
    assert len({gpu.uuid for gpu in in_xml}) == len({gpu.serial for gpu in in_xml}) == 3


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"gpus": [Gpu(), Gpu(compute="result=wrong")]}, "FAIL  GPU 0000:65:00.0: compute test failed"),
        ({"gpus": [Gpu(compute="cuModuleLoadData=222")]}, "FAIL  No GPU has run the kernel"),
        ({"gpus": [Gpu(row_remap="pending")]}, "FAIL  row_remap_pending"),
        ({"driver": "operator"}, "FAIL  driver_not_loaded"),
    ],
)
def test_it_fails_and_says_why(make_host, make_test_gpu, spec, said):
    code, output, saved = make_test_gpu(make_host(**{"driver": "host", **spec}))

    assert code == 1 and said in output and "FAILED" in output.splitlines()[-1], output
    assert said in saved["result.json"]


def test_it_fails_when_the_probe_and_nvidia_smi_disagree(make_host, make_test_gpu):
    host = make_host(driver="host")
    write(host, "sys/module/nvidia/version", "570.86.15\n")

    code, output, _saved = make_test_gpu(host)

    assert code == 1 and "driver_version is '570.86.15' for the probe, and '580.126.20' for nvidia-smi" in output


def test_a_machine_with_no_gpu_is_told_so(make_host, make_test_gpu):
    code, output, saved = make_test_gpu(make_host(gpus=[]))

    assert (code, saved) == (2, {})
    assert output.endswith("This machine has no NVIDIA GPU on its PCI bus. Next: run this on a GPU node.\n")


@pytest.mark.edges
def test_python_3_9_is_enough(make_host, make_test_gpu):
    code, output, saved = make_test_gpu(make_host(driver="host"), tools.path("python-node").resolve())

    assert code == 0, output
    assert json.loads(saved["result.json"])["python"].startswith("3.9.")
