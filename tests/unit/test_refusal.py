"""A run that is refused before it has begun still has a report, whichever variable is at fault."""

import json
from pathlib import Path

import jsonschema
import pytest
from ansible_collections.gpufleet.ops.plugins.module_utils._errors import FleetError
from ansible_collections.gpufleet.ops.plugins.plugin_utils.run import _refusal
from lab.tools import CHECKOUT

SCHEMA = json.loads((CHECKOUT / "docs" / "report.schema.json").read_text())


@pytest.mark.parametrize(
    ("job", "variables", "named"),
    [
        (None, {"gpufleet_operation": "Drain-Reboot"}, "drain_reboot"),
        (None, {"gpufleet_operation": "rebot"}, "unknown"),
        ("pause", {}, "pause"),
        ("repair", {"gpufleet_report_dir": ["a", "b"]}, "repair"),
        ("repair", {"gpufleet_report_dir": "a-file/reports"}, "repair"),
    ],
)
def test_a_refusal_has_a_report(job, variables, named, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a-file").touch()

    result = _refusal.report(job, FleetError("It is wrong.", "correct it."), variables, variables.get, False)

    report = json.loads(Path(result["report_file"]).read_text())
    jsonschema.validate(report, SCHEMA)
    assert (report["job"], report["ok"], report["errors"][0]["cause"]) == (named, False, "It is wrong.")
