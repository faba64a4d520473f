"""The compute test with NVIDIA's own libcuda, from conda-forge's cuda-compat. With no GPU, it gets as far as cuInit.

The library makes device files and looks for an MPS server, so it is loaded only inside a node's sandbox.
"""

import shutil
import subprocess

import pytest
from ansible_collections.gpufleet.ops.plugins.module_utils.gpu import _cuda
from lab import tools
from lab.host import cuda, tree

pytestmark = pytest.mark.edges

FOLDER = f"{tree.DRIVER_ROOT}/usr/lib/x86_64-linux-gnu"


@pytest.fixture
def node(running_host):
    folders = []

    def make(**spec):
        host = running_host(**spec)
        folders.append(host.root / FOLDER)
        for name in cuda.LIBRARIES:
            stand_in = (host.root / FOLDER / name).resolve()
            stand_in.unlink()
            shutil.copy(tools.path("libcuda").with_name(name), stand_in)
        return host

    yield make
    for folder in folders:
        shutil.rmtree(folder)


def test_it_has_every_function_that_the_compute_test_calls(node):
    script = "import ctypes, sys; print(*(name for name in sys.argv[2:] if hasattr(ctypes.CDLL(sys.argv[1]), name)))"
    argv = ["python3", "-c", script, f"/host/{FOLDER}/libcuda.so.1", *_cuda.PROTOTYPES, "cuNoSuchFunction"]

    done = subprocess.run(node().sandbox(argv), capture_output=True, text=True, timeout=60)

    assert done.stdout.split() == list(_cuda.PROTOTYPES), done.stderr


@pytest.mark.parametrize(
    ("may_chroot", "error"),
    # The stand-in driver container's root has no /proc, which libcuda needs before it looks for a device.
    [(False, _cuda.Error.NO_DEVICE), (True, _cuda.Error.OPERATING_SYSTEM)],
)
def test_it_is_loaded_and_its_refusal_blames_no_gpu(node, run_module, may_chroot, error):
    result = run_module(node(), "gpu_compute_test", may_chroot=may_chroot)

    assert (result["passed"], result["findings"]) == (None, [])
    assert f"cuInit returned {error.value} (CUDA_ERROR_{error.name})" in result["reason"]
