"""The README's commands, as they are written there."""

import re
import shutil
import subprocess

from lab.scenarios import healthy
from lab.tools import CHECKOUT

BLOCKS = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "README.md").read_text(), re.S)
COMMANDS = [line.partition("  #")[0].strip() for block in BLOCKS for line in block.splitlines()]


def copy_of_the_checkout(folder):
    shutil.copytree(CHECKOUT, folder, symlinks=True, ignore=shutil.ignore_patterns(".*", "gpufleet-reports"))
    return folder


def run(command, cwd, env):
    done = subprocess.run(
        command, shell=True, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def test_every_command_but_makes_works_on_a_cluster(start_lab, tmp_path):
    lab = start_lab(healthy(1), admin=True)
    clone = copy_of_the_checkout(tmp_path / "clone")
    # The libraries are there already, and pip is kept from changing that.
    env = {**lab.play_env, "PIP_NO_INDEX": "1", "PIP_DRY_RUN": "1"}

    for command in COMMANDS:
        if command.startswith("export "):
            env.update(word.split("=") for word in command.split()[1:])
        elif not command.startswith("make "):
            run(command.replace("CONTEXT", "lab"), clone, env)

    assert not lab.helm("list", "--all-namespaces", "--short").stdout.strip()
    assert list((clone / "gpufleet-reports").glob("*-cleanup-*.html"))
    output = run("ansible-playbook gpufleet.ops.diagnose", tmp_path, env)
    assert "SUMMARY: diagnose" in output
    assert "ok: [" not in output


def test_the_demo_cures_the_wedged_node_and_brings_all_back_as_it_was():
    """CI runs the other target, `make test`."""
    assert [command for command in COMMANDS if command.startswith("make ")] == ["make demo", "make test"]

    output = run("make demo", CHECKOUT, None)

    cleaned, _, reinstalled = output.partition("== After ==")[2].partition("== Reinstalled ==")
    assert re.search(r"gpu-wedged +no +0 +0 +1 +off +none", cleaned), output
    assert re.search(r"gpu-mig +no +0 +0 +0 +off +none", cleaned) and "Helm releases: none" in cleaned, output
    assert re.search(r"SUMMARY: verify .*: 5 healthy", cleaned), output
    assert re.search(r"gpu-mig +no +3 +\d+ +0 +3 x 2g.20gb", reinstalled), output
    assert "As before: the ClusterPolicy, with its edits" in reinstalled and "NOT AS BEFORE" not in reinstalled
    assert [line.split()[1] for line in output.splitlines() if line.startswith("$ ")] == [
        "ansible-playbook",
        "kubectl",
        "ansible-playbook",
    ]
