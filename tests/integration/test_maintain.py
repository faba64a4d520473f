"""A user's own tasks inside the roll, and its pacing."""

from dataclasses import replace
from pathlib import Path

import pytest
from lab import stored
from lab.rolls import fleet, reports, requests, statuses
from lab.scenario import Workload

MAINTAIN = "playbooks/maintain.yml"
RACK = "nvidia.com/gpu.clique"

PATCH = """
- name: Count the visit
  ansible.builtin.shell: echo {{ inventory_hostname }} >> {{ folder | quote }}/visits
  delegate_to: localhost
- name: Tune
  ansible.builtin.import_role: {name: tune}
- name: Take long
  ansible.builtin.wait_for: {path: "{{ folder }}/go", timeout: 200}
  delegate_to: localhost
  when: inventory_hostname == slow
- name: Ask for the reboot
  ansible.builtin.set_fact: {gpufleet_reboot_required: "{{ inventory_hostname in reboot }}"}
"""
CHECK = """
- name: Check
  ansible.builtin.assert:
    that: inventory_hostname != broken | default('')
    fail_msg: The <b>burn-in</b> failed
"""
ROLE = {
    "tasks": "- {name: Change, ansible.builtin.debug: {msg: tuned}, changed_when: true, notify: Restart}",
    "handlers": "- {name: Restart, ansible.builtin.debug: {msg: restarted}}",
}


def project(lab) -> Path:
    folder = lab.folder / "my project"
    files = {"patch.yml": PATCH, "check.yml": CHECK, **{f"roles/tune/{part}/main.yml": ROLE[part] for part in ROLE}}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def start(lab, mine, **variables):
    folder = project(lab)
    files = {"tasks": str(folder / "patch.yml"), "checks": str(folder / "check.yml")}
    ours = {f"gpufleet_{key}": value for key, value in {"confirm": "lab", "nodes": "all", **files, **variables}.items()}
    return lab.start_play(MAINTAIN, vars={"folder": str(folder), "slow": "", "reboot": [], **mine, **ours})


def visits(lab) -> list[str]:
    file = project(lab) / "visits"
    return file.read_text().split() if file.exists() else []


def test_patch_night_with_a_canary_racks_a_colleagues_cordon_and_a_busy_node(start_lab):
    racks = {"gpu-1": "a", "gpu-2": "b", "gpu-3": "a", "gpu-4": "a", "gpu-busy": "b", "gpu-held": "b"}
    protected = Workload("notebook", "gpu-busy", "ml", labels={"keep": "me"})
    scenario = fleet(dict.fromkeys(racks, "eks"), [protected, Workload("web", "gpu-1", "shop")])
    for name, rack in racks.items():
        scenario.node(name).labels[RACK] = rack
    lab = start_lab(scenario)
    lab.cordon("gpu-held")
    lab.log.clear()
    (lab.host("gpu-3").root / "run/reboot-required").write_text("*** System restart required ***\n")

    pacing = {"canary": 1, "group_by": RACK, "max_unavailable": 3, "start_until": "2h", "protect_pods": "keep=me"}
    play = start(lab, {"slow": "gpu-1", "reboot": ["gpu-1"]}, **pacing)
    lab.wait_until(lambda: "tuned" in play.output or play.process.poll() is not None, "the long task", 240)
    beat = stored.ledger(lab)["slots"]["gpu-1"]["heartbeat"]
    lab.api.patch("Node", "gpu-1", {"spec": {"unschedulable": None}})
    lab.wait_until(lambda: len(lab.log.find("cordon", node="gpu-1")) == 2, "the cordon to be put back")
    lab.wait_until(lambda: stored.ledger(lab)["slots"]["gpu-1"]["heartbeat"] > beat, "a heartbeat")
    lab.wait_until(lambda: not lab.pods("gpu-1", "web"), "the eviction of what slipped in")
    assert visits(lab) == ["gpu-1"]
    (project(lab) / "go").touch()
    result = play.wait()

    assert result.rc == 0, result.output
    assert statuses(result) == {**dict.fromkeys(racks, "done"), "gpu-busy": "left", "gpu-held": "left"}
    turns = [(event.what, racks[event.node], event.node) for event in lab.log.find(("cordon", "uncordon"))]
    assert {node for _what, _rack, node in turns[:4]} == {"gpu-1"}
    assert [rack for _what, rack, _node in turns[4:]] == ["a"] * 4 + ["b"] * 2
    assert lab.log.most_cordoned() == 2 and lab.cordoned() == {"gpu-held"}
    assert requests(lab).keys() == {"gpu-1", "gpu-3"} and lab.statuses("gpu-busy", "notebook") == ["Running"]
    assert [(task["name"], task["status"]) for task in reports(result)["gpu-2"]["tasks"]] == [
        ("Count the visit", "changed"),
        ("tune : Change", "changed"),
        ("Take long", "skipped"),
        ("Ask for the reboot", "ok"),
        ("tune : Restart", "ok"),
        ("Check", "ok"),
    ]
    for line in (
        "GPU nodes that serve: 5 of 6 now, 3 at the worst moment",
        "Order: gpu-1, gpu-3, gpu-4, gpu-2, gpu-busy",
        "  a: gpu-1, gpu-3, gpu-4",
        "No node starts after",
        "4 done, 2 left",
    ):
        assert line in result.output


ON_THE_NODE = """
- name: Restart the runtime
  gpufleet.ops.node_command: {cmd: systemctl restart containerd}
- name: Write
  ansible.builtin.copy: {content: "{{ greeting }}", dest: /etc/motd}
  become: true
  notify: Look
"""
OWN_PLAY = """
- hosts: gpu_nodes
  gather_facts: false
  vars: {greeting: "hello {{ inventory_hostname }}"}
  roles: [{role: gpufleet.ops.maintain, gpufleet_tasks: on_the_node.yml}]
  handlers: [{name: Look, ansible.builtin.stat: {path: /etc/motd}}]
"""


@pytest.mark.edges
def test_tasks_act_on_the_node_itself_and_a_pause_holds_the_next_one(start_lab):
    scenario = fleet({"gpu-1": "eks", "gpu-cos": "eks"})
    scenario.node("gpu-cos").host = replace(scenario.node("gpu-cos").host, python=False)
    lab = start_lab(scenario)
    (lab.folder / "on_the_node.yml").write_text(ON_THE_NODE)
    (lab.folder / "own.yml").write_text(OWN_PLAY)
    lab.node("gpu-1").spec.never_returns = True
    variables = {"confirm": "lab", "nodes": "gpu-1,gpu-cos", "reason": "CHG-7 <patch>", "reboot": "always"}
    variables = {f"gpufleet_{key}": value for key, value in variables.items()}

    play = lab.start_play(lab.folder / "own.yml", vars={**variables, "ansible_node_pod_target": "container"})
    lab.wait_until(lambda: lab.log.reboots() or play.process.poll() is not None, "gpu-1 to go down", 240)
    assert (lab.host("gpu-1").root / "etc/motd").read_text() == "hello gpu-1"
    assert lab.play("playbooks/pause.yml", vars={"gpufleet_reason": "incident", "awx_job_id": 12}).rc == 0
    helpers = len(lab.log.find("pod_started", role="helper"))
    status = lab.play("playbooks/status.yml")

    assert status.rc == 0 and len(lab.log.find("pod_started", role="helper")) == helpers
    for words in ("on AWX job 12 set (incident)", "maintain (CHG-7 <patch>) by ", "0 done, 2 left", "step: reboot"):
        assert words in status.output

    lab.node("gpu-1").power_on()
    lab.wait_until(lambda: "waiting for the end of the pause" in play.output, "gpu-cos to be held", 240)
    assert not lab.cordoned() and not lab.log.find("cordon", node="gpu-cos")
    assert lab.play("playbooks/unpause.yml").rc == 0
    result = play.wait()

    assert statuses(result) == {"gpu-1": "done", "gpu-cos": "failed"} and lab.cordoned() == {"gpu-cos"}
    assert [task["name"] for task in reports(result)["gpu-1"]["tasks"]] == ["Restart the runtime", "Write", "Look"]
    assert "use gpufleet.ops.node_command" in reports(result)["gpu-cos"]["summary"]
    assert [event.node for event in lab.log.find("host", kind="service_restart")] == ["gpu-1", "gpu-cos"]
    assert "Reason: CHG-7 &lt;patch&gt;" in Path(result.report["files"]["html"]).read_text()
    assert stored.ledger(lab).keys() == stored.ledger_in(None).keys()


@pytest.mark.edges
def test_a_cancel_a_failed_check_and_a_closed_window_each_carry_on_where_they_ended(start_lab):
    lab = start_lab(fleet({"gpu-1": "eks", "gpu-2": "eks", "gpu-3": "eks"}))
    night = {"nodes": "gpu-3,gpu-1,gpu-2", "change": "CHG-7"}
    # In files, since other variables would make another change of it.
    everyone = {name: f"{{{{ lookup('pipe', 'cat ' ~ (folder ~ '/{name}') | quote) }}}}" for name in ("slow", "broken")}
    everyone["reboot"] = ["gpu-1", "gpu-2", "gpu-3"]
    (lab.folder / "typo.yml").write_text("- ansible.builtin.atp: {name: linux}\n")

    typo = start(lab, {}, tasks=str(lab.folder / "typo.yml")).wait()
    assert typo.rc == 2 and "ansible.builtin.atp" in typo.report["errors"][0]["cause"] and "PLAN" not in typo.output

    (project(lab) / "slow").write_text("gpu-1")
    (project(lab) / "broken").write_text("none")
    cancelled = start(lab, everyone, **night)
    lab.wait_until(lambda: "waiting for the task Take long" in cancelled.output, "the long task", 240)
    cancelled.process.kill()
    lab.wait_until(lambda: not cancelled.pids(), "the user's task to end with the run", 20)

    (project(lab) / "slow").write_text("none")
    (project(lab) / "broken").write_text("gpu-1")
    failed = start(lab, everyone, **night).wait()
    assert statuses(failed) == {"gpu-1": "failed", "gpu-2": "skipped", "gpu-3": "unchanged"}
    assert failed.rc == 2 and lab.cordoned() == {"gpu-1"} and "burn-in" in reports(failed)["gpu-1"]["summary"]
    assert "<b>burn-in" not in Path(failed.report["files"]["html"]).read_text()

    (project(lab) / "broken").write_text("none")
    late = start(lab, everyone, **night, start_until="2020-01-01T05:00Z").wait()
    assert late.rc == 0 and "1 done, 1 left" in late.output and not lab.cordoned()

    last = start(lab, everyone, **night).wait()
    assert last.rc == 0, last.output
    assert visits(lab) == ["gpu-3", "gpu-1", "gpu-1", "gpu-2"], "only the file that was cut off runs again"
    assert lab.log.reboots() == {"gpu-1": 1, "gpu-2": 1, "gpu-3": 1} and not lab.cordoned()
    assert stored.ledger(lab) == stored.ledger_in(None)
