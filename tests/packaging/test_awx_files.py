"""AWX deletes a job's folder. What a reinstall needs outlives it, and no job says that it saved a file there."""

import base64
import json
import random
import re
import subprocess

from lab.awx import Awx
from lab.chart_repository import chart_repository
from lab.manifests import thing
from lab.scenario import Node, Scenario
from lab.scenarios import gpu_node

VALUES = {"driver": {"licence": "hunter2"}}


def shell(lab, command, folder):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = lab.processes.start(["sh", "-c", command], env=lab.env, cwd=folder, text=True, **pipes)
    output, _ = process.communicate(timeout=200)
    assert process.returncode == 0, output
    return output


def test_jobs_whose_folder_vanishes(start_lab, tmp_path):
    lab = start_lab(Scenario([gpu_node("gpu-1", "eks", gpus=2, switches="pci"), Node("cpu-1")], VALUES))
    awx = Awx(lab, "cleanup", "repair", "support_bundle")
    answers = {"gpufleet_nodes": "all", "gpufleet_confirm": lab.control_plane.url}
    lab.host("gpu-1").kill("nv-fabricmanager")

    refused, repair = (
        awx.launch("gpufleet support_bundle", {"gpufleet_nodes": "gpu-1"}),
        awx.launch("gpufleet repair", answers),
    )
    awx.set_variables("gpufleet support_bundle", {"gpufleet_report_dir": str(tmp_path / "volume")})

    assert (refused.wait(), repair.wait()) == ("failed", "successful"), refused.download + repair.download
    assert "mount a volume" in refused.download and "no evidence file" in repair.download
    bundle = awx.launch("gpufleet support_bundle", {"gpufleet_nodes": "gpu-1"})
    assert bundle.wait() == "successful", bundle.download
    (archive,) = tmp_path.glob("volume/evidence/*.tar.gz")
    assert f"Saved {archive}" in bundle.download and bundle.artifacts["gpufleet_report"]["files_are_kept"]

    # More than one Secret holds, in a namespace that goes.
    data = {"ca.pem": base64.b64encode(random.Random(1).randbytes(600_000)).decode()}
    lab.api.create(thing("ConfigMap", "certificates", "gpu-operator", data=data))
    lab.kubectl("label", "namespace", "gpu-operator", "pod-security.kubernetes.io/enforce=privileged")
    edit = {"driver": {"certConfig": {"name": "certificates"}}, "gfd": None}
    spec = lab.api.patch("ClusterPolicy", "cluster-policy", {"spec": edit})["spec"]

    cleanup = awx.launch("gpufleet cleanup", {**answers, "gpufleet_remove_namespaces": "gpu-operator"})

    assert cleanup.wait() == "successful", cleanup.download
    assert not lab.api.get("Namespace", "gpu-operator") and len(lab.api.list("Secret", "gpufleet")) == 2
    for job in (refused, repair, cleanup):
        assert "gpufleet-reports" not in job.download
        assert job.artifacts["gpufleet_report"]["files_are_kept"] is False
    assert "hunter2" not in cleanup.download + json.dumps(cleanup.artifacts)
    (command,) = re.findall(r"kubectl .* && sh \S+install\.sh", cleanup.output)
    assert cleanup.artifacts["gpufleet_report"]["operator"]["reinstall"]["commands"] == [command]

    with chart_repository(lab):
        shell(lab, command, tmp_path)
        assert "has installed gpu-operator already" in shell(lab, command, tmp_path)

    assert [policy["spec"] for policy in lab.api.list("ClusterPolicy")] == [spec]
    assert lab.api.get("ConfigMap", "certificates", "gpu-operator")["data"] == data
    assert "privileged" in lab.api.get("Namespace", "gpu-operator")["metadata"]["labels"].values()
