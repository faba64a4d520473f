"""No token, key or password at -vvvv, in a report, in a process list or in the cluster."""

import base64
import contextlib
import json
import os
import sys
from pathlib import Path

import pytest
from lab import identities
from lab.nvidia.operands import Driver
from lab.pods import crashing
from lab.power import redfish
from lab.proxy import Proxy
from lab.rolls import fleet, reports
from lab.scenario import Node, Scenario
from lab.scenarios import gpu_node

VARS = {"gpufleet_confirm": "lab", "gpufleet_nodes": "all", "gpufleet_max_unavailable": "100%"}
SECRET = "never-show-this"


def log_arguments(lab, *programs) -> tuple[dict, Path]:
    """These programs are too brief to be caught in a process list, so a script in front notes their arguments."""
    folder, log = lab.folder / "wrappers", lab.folder / "arguments"
    folder.mkdir()
    for program in programs:
        script = f'#!/bin/sh\necho {program} "$@" >> "{log}"\nPATH="${{PATH#*:}}" exec {program} "$@"\n'
        (folder / program).write_text(script)
        (folder / program).chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{lab.env['PATH']}"}, log


def watched_play(lab, playbook, *args, **options):
    """The result, and every command line that was seen among the run's processes."""
    play, seen = lab.start_play(playbook, "-vvvv", *args, **options), set()

    def ended():
        for pid in play.pids():
            with contextlib.suppress(OSError):
                seen.add(Path(f"/proc/{pid}/cmdline").read_text(errors="replace"))
        return play.process.poll() is not None

    lab.wait_until(ended, "the play to end", 400)
    assert any("ansible-playbook" in line for line in seen)
    return play.wait(), "\n".join(seen)


def assert_hidden(secrets, result, **places):
    files = [file for file in result.report_dir.rglob("*") if file.is_file()]
    places.update({"output": result.output, **{file.name: file.read_text() for file in files}})
    assert [(name, place) for name, secret in secrets.items() for place in places if secret in places[place]] == []


def test_jobs_that_use_every_kind_of_credential_show_none(start_lab):
    """IPMI needs system packages, so its password is looked for in test_platforms.py."""
    platforms = ("eks", "gke", "metal-redfish")
    nodes = [gpu_node(f"gpu-{platform}", platform, driver="host") for platform in platforms]
    lab = start_lab(Scenario([*nodes, Node("cpu-1")]))
    token = identities.token_of(lab, "gpufleet-cleanup")
    google_key = json.loads(Path(lab.env["GOOGLE_APPLICATION_CREDENTIALS"]).read_text())["private_key"]
    login = base64.b64encode(f"{redfish.USERNAME}:{redfish.PASSWORD}".encode()).decode()
    secrets = {
        "token": token[-40:],
        "AWS key": lab.env["AWS_SECRET_ACCESS_KEY"],
        "AWS session": SECRET,
        "Google key": google_key.splitlines()[2],
        "Redfish password": redfish.PASSWORD,
        "Redfish login": login,
    }
    path, arguments = log_arguments(lab, "helm")
    url = lab.control_plane.url
    env = {**path, "KUBECONFIG": None, "AWS_SESSION_TOKEN": SECRET, "K8S_AUTH_HOST": url, "K8S_AUTH_API_KEY": token}
    env["K8S_AUTH_SSL_CA_CERT"] = lab.control_plane.authority.certificate
    variables = {**VARS, "gpufleet_confirm": url, "gpufleet_reboot": "always"}

    result, processes = watched_play(lab, "cleanup.yml", "-i", lab.inventory(), vars=variables, env=env)

    assert result.rc == 0, result.output[-4000:]
    assert {event.via for event in lab.log.find("reboot")} == {"ec2", "gce", "redfish"}
    assert "helm uninstall" in arguments.read_text()
    cluster = json.dumps([lab.api.list(kind) for kind in ("Node", "Pod", "Lease", "Event", "ConfigMap")])
    assert_hidden(secrets, result, processes=processes, arguments=arguments.read_text(), cluster=cluster)


@pytest.mark.edges
def test_credentials_that_are_wrong_or_malformed_are_not_quoted(start_lab):
    """One host for each mistake, in a playbook of a user's own."""
    lab = start_lab(Scenario([gpu_node("gpu-1", "metal-redfish", driver="host")], operator=None))
    plane, bmc = lab.control_plane, lab.node("gpu-1").machine.hostvars["gpufleet_bmc"]
    certificate, key = plane.authority.issue("stranger")

    def kubeconfig(name, user):
        return {"kubeconfig": str(plane.write_kubeconfig(lab.folder / f"{name}.kubeconfig", user))}

    def plugin(name, program):
        command = {"command": sys.executable, "args": ["-c", program], "env": [{"name": "T", "value": SECRET}]}
        return kubeconfig(name, {"exec": {"apiVersion": "client.authentication.k8s.io/v1", **command}})

    def encoded(file):
        return base64.b64encode(file.read_bytes()).decode()

    broken = lab.folder / "broken.kubeconfig"
    broken.write_text(f'users:\n- user: {{token: "{SECRET}" oops\n')
    pair = {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}
    mistakes = {
        "wrong-token": {"api_key": SECRET},
        "token-on-two-lines": {"api_key": f"{SECRET}\n{SECRET}"},
        "token-with-a-smart-quote": {"api_key": f"\u201c{SECRET}\u201d"},
        "token-as-a-list": {"api_key": [SECRET]},
        "broken-yaml": {"kubeconfig": str(broken)},
        "kubeconfig-text-for-a-path": {"kubeconfig": f"apiVersion: v1\nusers:\n- user:\n    token: {SECRET}\n"},
        "key-without-rights": kubeconfig("stranger", pair),
        "key-that-is-no-key": kubeconfig("no-key", {**pair, "client-key-data": base64.b64encode(b"x").decode()}),
        "plugin-prints-a-bare-token": plugin("bare", "import os; print(os.environ['T'])"),
        "login-in-the-address": {"host": plane.url.replace("//", f"//me:{SECRET}@"), "api_key": "x"},
        "proxy-without-a-scheme": {"proxy": f"me:{SECRET}@127.0.0.1:9"},
        "proxy-with-a-bad-port": {"proxy": f"http://me:{SECRET}@127.0.0.1:port"},
        "wrong-bmc-password": {"bmc": {**bmc, "password": SECRET}},
        "bmc-as-text": {"bmc": f"operator:{SECRET}@{bmc['address']}"},
        "misspelt-bmc-key": {"bmc": {**bmc, "pasword": SECRET}},
    }
    hosts = {name: {"options": {"node": "gpu-1", **options}} for name, options in mistakes.items()}
    inventory, playbook = lab.folder / "mistakes.json", lab.folder / "mistakes.yml"
    inventory.write_text(json.dumps({"all": {"hosts": hosts}}))
    names = ("node", "api_key", "kubeconfig", "host", "proxy", "bmc")
    task = {"gpufleet.ops.node_reboot": {name: f"{{{{ options.{name} | default(omit) }}}}" for name in names}}
    task.update(register="answer", ignore_errors=True)
    check = {"ansible.builtin.assert": {"that": ["answer is failed", "'Next: ' in answer.msg"]}}
    playbook.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": [task, check]}]))

    result = lab.play(playbook, "-vvvv", "--check", "-i", inventory, vars={"gpufleet_reboot_method": "redfish"})

    leaks = [line for line in result.output.splitlines() if SECRET in line]
    assert leaks == []
    assert_hidden({"key": key.read_text().splitlines()[1], "encoded key": encoded(key)[60:100]}, result)
    assert result.rc == 0, result.output[-4000:]


def in_the_cluster(lab) -> str:
    return json.dumps([lab.api.list(kind) for kind in ("Node", "Lease", "Event")])


FAILING_TASK = """
- name: Upgrade
  ansible.builtin.shell: |
    echo disk full
    i=0; while test $i -lt 60; do echo W: a warning about a repository >&2; i=$((i+1)); done
    echo E: {{ complaint }} >&2
    exit 100
  environment: {https_proxy: "http://me:{{ word }}@proxy.example"}
"""
ONE_PLAY_WITH_NO_LOG = """
- {hosts: gpu-quiet, gather_facts: false, no_log: true, roles: [gpufleet.ops.maintain]}
"""


@pytest.mark.edges
def test_a_failed_tasks_output_is_shown_redacted_and_never_stored_in_the_cluster(start_lab):
    lab = start_lab(fleet({"gpu-1": "eks", "gpu-quiet": "eks"}))
    (lab.folder / "tasks.yml").write_text(FAILING_TASK)
    (lab.folder / "quiet.yml").write_text(ONE_PLAY_WITH_NO_LOG)
    secrets = {"in a URL": SECRET, "named like a secret": "plain-as-day"}
    variables = {**VARS, "gpufleet_tasks": str(lab.folder / "tasks.yml"), "word": SECRET, "repo_token": "plain-as-day"}
    loud = {"gpufleet_nodes": "gpu-1", "complaint": f"https://bot:{SECRET}@repo.example refuses plain-as-day"}

    with Proxy(lab) as proxy:
        result = lab.play("playbooks/maintain.yml", vars={**variables, **loud}, env={"KUBECONFIG": proxy.kubeconfig()})

    assert "refuses" not in in_the_cluster(lab) and "disk full" not in in_the_cluster(lab)
    assert "'Upgrade' of tasks.yml failed with exit code 100" in in_the_cluster(lab)
    urls = [str(request.query) for request in proxy.requests if request.is_exec]
    assert urls
    assert_hidden(secrets, result, cluster=in_the_cluster(lab), audit_log=" ".join(urls))
    node, last_line = reports(result)["gpu-1"], "E: https://[redacted]@repo.example refuses [redacted]"
    (task,) = node["tasks"]
    assert (task["rc"], task["stdout"], task["stderr"].splitlines()[-1]) == (100, "disk full", last_line)
    html = Path(result.report["files"]["html"]).read_text()
    for text in (result.output, node["summary"], html):
        assert "exit code 100" in text and "disk full" in text and last_line in text

    quiet = lab.play(lab.folder / "quiet.yml", vars={**variables, "complaint": SECRET})

    assert reports(quiet)["gpu-quiet"]["status"] == "failed"
    assert_hidden({**secrets, "any output": "disk full"}, quiet, cluster=in_the_cluster(lab))


@pytest.mark.edges
def test_a_login_in_an_operands_log_is_redacted_and_only_the_metrics_are_public(start_lab):
    lab = start_lab(Scenario([gpu_node("gpu-1"), Node("cpu-1")]))
    line = f"E: Failed to fetch http://svc:{SECRET}@proxy.example:3128/ubuntu 407"
    lab.node("gpu-1").running(Driver)[0].step = lambda: crashing(line)
    lab.label("gpu-1", {"wake": "up"})
    lab.wait_until(lambda: "CrashLoopBackOff" in str(lab.statuses("gpu-1", role="driver")), "the crash")
    metrics, ordinary = lab.folder / "gpufleet.prom", lab.folder / "ordinary"
    ordinary.touch()

    result = lab.play("playbooks/diagnose.yml", vars={"gpufleet_metrics_file": str(metrics)})

    assert_hidden({"login": SECRET}, result, metrics=metrics.read_text())
    assert "http://[redacted]@proxy.example:3128/ubuntu 407" in json.dumps(result.report)
    assert {Path(result.report["files"][kind]).stat().st_mode & 0o777 for kind in ("json", "html")} == {0o600}
    assert metrics.stat().st_mode == ordinary.stat().st_mode
