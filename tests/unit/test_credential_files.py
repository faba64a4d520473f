"""Tokens and keys that a run has to keep in files do not outlast it, not even after SIGKILL."""

import os
import subprocess
import sys

from ansible_collections.gpufleet.ops.plugins.plugin_utils.controller import _process
from ansible_collections.gpufleet.ops.plugins.plugin_utils.kube import _renewal
from lab.tools import CHECKOUT

# Prints once its token is in a file, and ends with its input. The worker, if any, watches it as a task's worker does.
RUN = """
import multiprocessing, sys, time
from ansible_collections.gpufleet.ops.plugins.plugin_utils.controller import _process
from ansible_collections.gpufleet.ops.plugins.plugin_utils.kube import _renewal

def work():
    _process.end_with_controller()
    print(flush=True)
    time.sleep(60)

_renewal.current("cluster", lambda previous: _renewal.Issued({"token": sys.argv[1]}, 0))
if sys.argv[1] == "with-a-worker":
    multiprocessing.get_context("fork").Process(target=work).start()
else:
    print(flush=True)
sys.stdin.read()
"""


def start(folder, token):
    env = {**os.environ, "ANSIBLE_LOCAL_TEMP": str(folder), "PYTHONPATH": str(CHECKOUT / "collections")}
    run = subprocess.Popen([sys.executable, "-c", RUN, token], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert run.stdout.readline()
    return run


def on_disk(folder) -> str:
    return " ".join(file.read_text() for file in folder.rglob("*") if file.is_file())


def test_a_killed_runs_worker_removes_them(tmp_path):
    with start(tmp_path, "with-a-worker") as run:
        assert "with-a-worker" in on_disk(tmp_path)
        run.kill()
        run.communicate()  # The worker has the same stdout.

    assert "with-a-worker" not in on_disk(tmp_path)


def test_the_next_run_removes_those_of_a_killed_run_only(tmp_path, monkeypatch):
    (tmp_path / "ansible-local-next").mkdir()
    monkeypatch.setattr(_process, "scratch_dir", lambda: tmp_path / "ansible-local-next")
    with start(tmp_path, "still-in-use"), start(tmp_path, "was-killed") as killed:
        killed.kill()
        killed.wait()

        _renewal.current("cluster", lambda previous: _renewal.Issued({"token": "new"}, 0))

        assert "still-in-use" in on_disk(tmp_path) and "was-killed" not in on_disk(tmp_path)
