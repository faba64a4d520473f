"""The redeploy runbook's own commands."""

import json
import re
import shutil
import subprocess

import pytest
from lab.bytecode import startup_folder
from lab.chart_repository import chart_repository
from lab.scenario import Scenario, Workload
from lab.scenarios import gpu_node
from lab.tools import CHECKOUT

pytestmark = pytest.mark.installs

DRIVER = "580.82.07"
VALUES = {"dcgmExporter": {"enabled": False}, "driver": {"version": "580.126.20", "licence": "hunter2"}}


@pytest.fixture
def lab(start_lab):
    node = gpu_node("only", "eks", wedge_on_unload=True)
    scenario = Scenario([node], VALUES, workloads=[Workload("web", "only")], release="gpus", namespace="nv")
    lab = start_lab(scenario, admin=True)
    with chart_repository(lab):
        yield lab


def test_teardown_reinstall_with_another_driver_and_verify(lab, tmp_path):
    """From a clone with spaces in its path, as an admin with no RBAC applied, on one node that runs everything."""
    edits = {"driver": {"version": "580.95.05"}, "gfd": {"imagePullPolicy": "Always"}}
    lab.api.patch("ClusterPolicy", "cluster-policy", {"spec": edits})
    clone = tmp_path / "my gpu tools"
    shutil.copytree(CHECKOUT, clone, symlinks=True, ignore=shutil.ignore_patterns(".*", "tests", "gpufleet-reports"))
    (pipeline,) = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/runbooks/redeploy.md").read_text(), re.DOTALL)
    env = {**lab.env, "PYTHONPATH": str(startup_folder()), "CONTEXT": "lab", "DRIVER": DRIVER}

    with open(lab.folder / "logs" / "play-1.log", "w+") as log:
        shell = lab.processes.start(["sh", "-c", pipeline], env=env, cwd=clone, stdout=log, stderr=subprocess.STDOUT)
        code = shell.wait(500)
        log.seek(0)
        output = log.read()

    assert code == 0, output
    (release,) = json.loads(lab.helm("list", "--all-namespaces", "--output", "json").stdout)
    assert (release["name"], release["namespace"], release["chart"]) == ("gpus", "nv", "gpu-operator-v26.3.3")
    values = json.loads(lab.helm("get", "values", "gpus", "-n", "nv", "--output", "json").stdout)
    assert values == {**VALUES, "driver": {**VALUES["driver"], "version": DRIVER}}
    assert (lab.log.reboots(), lab.cordoned()) == ({"only": 1}, set())
    assert lab.allocatable("only") == 1 and lab.labels("only")["nvidia.com/cuda.driver-version.full"] == DRIVER
    lab.wait_until(lambda: lab.statuses(app="web") == ["Running"], "the workload to return")
    (policy,) = lab.api.list("ClusterPolicy")
    assert (policy["spec"]["driver"]["version"], policy["spec"]["gfd"]["imagePullPolicy"]) == (DRIVER, "Always")
    reports = "".join(file.read_text() for file in clone.glob("gpufleet-reports/lab/*") if file.is_file())
    assert "install.sh" in reports and "hunter2" not in reports + output
