"""A command goes on when its run is killed. Whoever takes the node over waits for it."""

import pytest
from lab.rolls import AT_ONCE, fleet, record, reports, statuses

# A second copy finds nothing to do, as an installer does that sees its own lock. The daemon must hold nobody up.
UPGRADE = """
- name: Upgrade
  ansible.builtin.shell: |
    test -e /etc/visits && echo again >> /etc/visits && exit 0
    sleep 600 > /dev/null 2>&1 &
    echo start >> /etc/visits
    i=0; until test -e /etc/go || test $i -gt 400; do sleep 1; i=$((i+1)); done
    echo end >> /etc/visits
"""


def visits(lab, name) -> list[str]:
    file = lab.host(name).root / "etc/visits"
    return file.read_text().split() if file.exists() else []


def kill_during_the_upgrade(request, lab, *args) -> dict:
    """Returns the variables with which to run it again."""
    request.addfinalizer((lab.host("gpu-1").root / "etc/go").touch)  # The lab waits for commands as it stops.
    (lab.folder / "upgrade.yml").write_text(UPGRADE)
    night = {**AT_ONCE, "gpufleet_tasks": str(lab.folder / "upgrade.yml"), "gpufleet_reboot": "always"}
    killed = lab.start_play("playbooks/maintain.yml", *args, vars=night)
    lab.wait_until(lambda: visits(lab, "gpu-1"), "the upgrade to start", 240)
    killed.kill()
    return night


def rerun_and_let_the_upgrade_end(lab, name, night, *args):
    rerun = lab.start_play("playbooks/maintain.yml", *args, vars={**night, "gpufleet_nodes": name})
    lab.wait_until(lambda: "left running on" in rerun.output or rerun.process.poll() is not None, "its wait", 240)
    assert visits(lab, name) == ["start"] and not lab.log.reboots(), rerun.output
    (lab.host(name).root / "etc/go").touch()
    result = rerun.wait()

    assert statuses(result) == {name: "done"}, result.output
    assert visits(lab, name) == ["start", "end", "again"] and lab.log.reboots() == {name: 1}


@pytest.mark.edges
def test_no_job_takes_a_node_over_under_a_killed_runs_command(start_lab, request):
    lab = start_lab(fleet({"gpu-1": "eks"}))
    night = kill_during_the_upgrade(request, lab)

    for job in ("release", "maintain"):
        hurried = {**night, "gpufleet_nodes": "gpu-1", "gpufleet_task_timeout": 1}
        result = lab.play(f"playbooks/{job}.yml", vars=hurried)
        assert lab.cordoned() == {"gpu-1"} and not lab.log.reboots(), result.output
        assert statuses(result) == {"gpu-1": "failed"} and "sh (PID " in reports(result)["gpu-1"]["summary"]
        assert record(lab, "gpu-1")["job"] == "maintain"

    rerun_and_let_the_upgrade_end(lab, "gpu-1", night)
    assert not lab.cordoned()


@pytest.mark.system
def test_a_rerun_over_ssh_waits_for_the_killed_runs_command(start_lab, request):
    lab = start_lab(fleet({"gpu-1": "ssh"}))
    night = kill_during_the_upgrade(request, lab, "-i", lab.inventory())

    rerun_and_let_the_upgrade_end(lab, "gpu-1", night, "-i", lab.inventory())
