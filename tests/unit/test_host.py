"""Reading below a root, and running programs with a deadline."""

import os
import time

import pytest
from ansible_collections.gpufleet.ops.plugins.module_utils._errors import FleetError
from ansible_collections.gpufleet.ops.plugins.module_utils.host._host import Host
from ansible_collections.gpufleet.ops.plugins.module_utils.host._program import Result, run_program
from hypothesis import given, seed
from hypothesis import strategies as st


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    (root / "etc").mkdir()
    (root / "etc/passwd").write_text("the node's")
    for name, target in {"absolute": "/etc", "up": "../../../..", "loop": "loop"}.items():
        (root / name).symlink_to(target)
    return Host(root)


def test_links_resolve_as_on_the_node(linked):
    assert linked.read("/absolute/passwd") == linked.read("/up/etc/passwd") == "the node's"
    assert linked.readlink("/up/absolute") == "/etc"
    assert (linked.read_bytes("/loop"), linked.exists("/loop"), linked.listdir("/loop")) == (None, False, [])
    assert linked.read("/loop") == ""


@seed(5)
@given(st.lists(st.sampled_from(["..", ".", "", "etc", "absolute", "up", "missing"]), max_size=12))
def test_no_path_leaves_the_root(linked, parts):
    found = linked.path("/".join(parts))
    assert found.startswith(linked.root)
    assert os.path.realpath(found) == found


def test_programs_come_from_the_root_only(linked):
    assert linked.which("sh") is None
    assert not linked.is_running_system()
    with pytest.raises(FleetError, match="no program sh"):
        linked.command(["sh"])


def test_run_program_reports_code_and_streams():
    assert run_program(["sh", "-c", "echo $A; echo err >&2; exit 3"], 30, {"A": "out"}) == Result(3, "out\n", "err\n")
    assert run_program(["/no/such/program"], 30).code == 127


def test_run_program_keeps_its_deadline_and_what_was_printed():
    started = time.monotonic()
    assert run_program(["sh", "-c", "echo so far; sleep 60"], 1) == Result(None, "so far\n", "")
    assert time.monotonic() - started < 10


def test_a_real_sysctl_can_be_read():
    """The kernel refuses one large read of these, which no folder of plain files can imitate."""
    assert Host("/").read("/proc/sys/kernel/osrelease") == f"{os.uname().release}\n"


@pytest.mark.parametrize("limit", [0, 5, 70_000, 200_000, 300_000])
def test_a_read_ends_at_its_limit_or_with_the_file(tmp_path, limit):
    content = os.urandom(200_000)
    (tmp_path / "file").write_bytes(content)
    assert Host(tmp_path).read_bytes("/file", limit) == content[:limit]
