"""Which folders outlive a job of AWX."""

from pathlib import Path

import pytest
from ansible_collections.gpufleet.ops.plugins.plugin_utils.controller import _awx, _commands, _lasting

MOUNTS = r"""700 600 0:50 / / rw - overlay overlay rw
701 700 0:52 / /dev/shm rw - tmpfs shm rw
702 700 259:1 /tmp/awx_7_x /runner rw - xfs /dev/nvme0n1p1 rw
703 700 259:1 /var/lib/kubelet/pods/1/volumes/kubernetes.io~empty-dir/work /work rw - xfs /dev/nvme0n1p1 rw
704 700 0:60 / /var/lib/gpu\040fleet rw shared:1 - nfs4 files:/reports rw
705 702 259:2 / /runner/kept rw - ext4 /dev/nvme1n1 rw"""


@pytest.mark.parametrize(
    ("folder", "lasts"),
    [
        ("/runner/project/gpufleet-reports", False),
        ("/tmp/reports", False),
        ("/dev/shm/reports", False),
        ("/work/reports", False),
        ("/var/lib/gpu", False),
        ("/var/lib/gpu fleet/lab", True),
        ("/runner/kept/lab", True),
    ],
)
def test_in_a_container_only_a_volume_lasts(folder, lasts):
    assert _lasting.lasts(Path(folder), Path("/runner"), MOUNTS) is lasts


def test_the_jobs_own_folder_goes_only_under_awx(tmp_path, monkeypatch):
    monkeypatch.setenv("AWX_ISOLATED_DATA_DIR", str(tmp_path / "job/artifacts/7"))
    inside, beside = str(tmp_path / "job/project/reports"), str(tmp_path / "reports")
    monkeypatch.setattr(_commands, "_current", _commands.Invocation())
    assert _lasting.outlives_job(inside)

    monkeypatch.setattr(_commands, "_current", _commands.Invocation(awx=_awx.Launch("gpufleet repair")))
    assert (_lasting.outlives_job(inside), _lasting.outlives_job(beside)) == (False, True)
