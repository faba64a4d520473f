"""From a CronJob's diagnosis, through a Pushgateway, Prometheus and Alertmanager, to the rulebook and a repair."""

import json
import re
import subprocess
import urllib.error
import urllib.request

import pytest
import yaml
from lab import ansibles, monitoring, tools
from lab.processes import free_port
from lab.rolls import fleet

EXAMPLES = tools.CHECKOUT / "examples" / "monitoring"


def promtool(*args, **options):
    done = subprocess.run(["promtool", *args], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def firing(folder, series, expected, at="40m"):
    """Have promtool compare the alerts that fire on these constant series."""
    texts = (f'{{alertname="{name}", node="{node}"}}'.replace(', node=""', "") for name, node in expected)
    labels = [{"labels": text, "value": 1} for text in texts]
    query = {"expr": 'count by (alertname, node) (ALERTS{alertstate="firing"})', "eval_time": at, "exp_samples": labels}
    inputs = [{"series": name, "values": f"{value}x100"} for name, value in series]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [query]}
    (folder / "test.yml").write_text(json.dumps({"rule_files": [str(EXAMPLES / "rules.yml")], "tests": [test]}))
    promtool("test", "rules", folder / "test.yml")


@pytest.fixture
def user(new_user, tarball):
    user = new_user("newest")
    user.install(tarball)
    return user


def env_of(lab, user):
    """The installed collection, and none of the clone's settings."""
    env = {name: value for name, value in lab.play_env.items() if not name.startswith("ANSIBLE_C")}
    path = f"{ansibles.rulebook_programs()}:{tools.path('java').parent}:/usr/bin:/bin"
    return {**env, "PATH": path, "HOME": str(user.home), "KUBECONFIG": str(lab.kubeconfig("gpufleet"))}


def test_the_rules_are_valid_and_notice_a_diagnosis_that_has_stopped(tmp_path):
    promtool("check", "rules", EXAMPLES / "rules.yml")
    firing(tmp_path, [("gpufleet_diagnose_timestamp_seconds", 0)], [("GpuDiagnosisIsStale", "")], at="90m")


def cron_job(lab, env, folder, pushgateway, *more) -> int:
    """Run the CronJob's containers as the kubelet would, and return the exit code of the last that ran."""
    pod = yaml.safe_load((EXAMPLES / "cronjob.yml").read_text())["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    folder.mkdir()
    for container in [*pod["initContainers"], *pod["containers"]]:
        text = json.dumps(container["command"]).replace("/work", str(folder))
        text = text.replace("http://pushgateway.monitoring:9091", pushgateway)
        command = json.loads(text.replace("gpufleet.ops.diagnose", " ".join(["gpufleet.ops.diagnose", *more])))
        with open(lab.folder / "logs" / f"play-{folder.name}-{container['name']}.log", "w") as log:
            if code := lab.processes.start(command, env=env, cwd=folder, stdout=log, stderr=log).wait(300):
                return code
    return 0


def start_rulebook(lab, env, folder) -> str:
    """Returns its webhook's URL, once that answers."""
    port = free_port()
    variables = {"cluster": "lab", "report_dir": str(folder / "repairs"), "token": "right", "port": port}
    (folder / "vars.yml").write_text(json.dumps(variables))
    settings = {"gpufleet_compute_test": "cuda", "gpufleet_max_quarantined": 2}
    hosts = {name: {} for name in lab.nodes if name != "cpu-1"} | {"incurable": {"gpufleet_reboot_timeout": 10}}
    (folder / "inventory.yml").write_text(json.dumps({"all": {"vars": settings}, "gpu_nodes": {"hosts": hosts}}))
    command = ["ansible-rulebook", "-r", "gpufleet.ops.repair", "-i", "inventory.yml", "-e", "vars.yml"]
    with open(lab.folder / "logs" / "play-rulebook.log", "w") as log:
        rulebook = lab.processes.start(command, env=env, cwd=folder, stdout=log, stderr=log)
    url = f"http://127.0.0.1:{port}/alerts"

    def answer():
        assert rulebook.poll() is None
        return post(url, "wrong", ("firing", {"node": "by-hand"}))

    assert lab.wait_until(answer, "the webhook", 180) == 401
    return url


def post(url, token, *alerts):
    body = [{"status": status, "labels": {"gpufleet": "repair", **labels}} for status, labels in alerts]
    request = urllib.request.Request(url, json.dumps({"alerts": body}).encode(), {"Authorization": f"Bearer {token}"})
    try:
        return monitoring.DIRECT.open(request).status
    except urllib.error.URLError as error:
        return getattr(error, "code", None)


def test_a_fault_becomes_an_alert_then_a_repair_and_an_incurable_node_holds_up_no_other(start_lab, user, tmp_path):
    sick = ("incurable", "by-node", "by-hostname", "by-capital")
    lab = start_lab(fleet(dict.fromkeys((*sick, "by-hand", "sound"), "eks")))
    lab.host("incurable").set_gpu(0, lost="reboot")
    lab.node("incurable").spec.never_returns = True
    lab.host("by-hand").set_gpu(0, inforom_corrupt=True)
    env = env_of(lab, user)
    lab.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", EXAMPLES / "cronjob.yml")
    webhook = start_rulebook(lab, env, tmp_path)
    stack = monitoring.Stack(lab, tmp_path, webhook, "right")

    assert cron_job(lab, env, tmp_path / "first", stack.pushgateway) == 0

    metrics = (tmp_path / "first" / "gpufleet.prom").read_text()
    promtool("check", "metrics", input=metrics)
    assert re.search(r'{node="sound",.*model="NVIDIA A100-SXM4-40GB",driver="580.126.20",vbios="92.00.45.00', metrics)
    expected = [("GpuNodeNeedsAPerson", "by-hand"), ("GpuNodeNeedsRepair", "incurable")]
    firing(tmp_path, [line.rsplit(" ", 1) for line in metrics.splitlines() if not line.startswith("#")], expected)
    lab.wait_until(lambda: set(expected) <= stack.alerts("people"), "the alerts to reach Alertmanager")
    lab.wait_until(lab.log.reboots, "the repair that Alertmanager asks for", 240)

    for name in sick[1:]:
        lab.host(name).set_gpu(0, lost="reboot")
    ignored = [("firing", {"node": name}) for name in ("all", "", "sound,all", "{{ 'all' }}")]
    ignored += [("resolved", {"node": "sound"}), ("firing", {"node": "sound", "gpufleet": "no"})]
    wanted = [("firing", {label: name}) for label, name in zip(("node", "hostname", "Hostname"), sick[1:])]
    assert post(webhook, "right", *ignored, *wanted, wanted[-1]) == 200

    def outcomes():
        reports = [json.loads(file.read_text()) for file in (tmp_path / "repairs").glob("*.json")]
        return sorted(
            (node["name"], node["status"]) for each in reports if not each["errors"] for node in each["nodes"]
        )

    lab.wait_until(lambda: len(outcomes()) >= 4, "four repairs", 400)
    assert outcomes() == [*((name, "done") for name in sorted(sick[1:])), ("incurable", "quarantined")]
    assert len(list((tmp_path / "repairs").glob("*.json"))) == 4
    assert {name: lab.log.reboots()[name] for name in sick[1:]} == dict.fromkeys(sick[1:], 1)
    assert lab.cordoned() == {"incurable"}


def test_a_diagnosis_that_fails_is_pushed_and_raises_an_alert(start_lab, user, tmp_path):
    lab = start_lab(fleet({"gpu-1": "plain"}))
    lab.node("gpu-1").spec.pulls_fail = True
    env = env_of(lab, user)
    stack = monitoring.Stack(lab, tmp_path, f"http://127.0.0.1:{free_port()}/", "unused")

    for name, options in {
        "no-node-probed": "-e gpufleet_helper_timeout=3",
        "refused": "-e gpufleet_nodes=gpu-7",
        "crashed": "--no-such-option",
    }.items():
        stack.push("gpufleet_diagnose_success 1")
        assert cron_job(lab, env, tmp_path / name, stack.pushgateway, options) != 0
        assert re.search(r"^gpufleet_diagnose_success{.*} 0$", stack.pushed(), re.MULTILINE), name
        is_from_diagnose = "# HELP" in (tmp_path / name / "gpufleet.prom").read_text()
        assert is_from_diagnose == (name != "crashed")

    lab.wait_until(lambda: stack.alerts("people") == {("GpuDiagnosisIsStale", "")}, "the alert")
    [report] = [json.loads(file.read_text()) for file in (tmp_path / "no-node-probed" / "reports").glob("*.json")]
    assert not report["ok"] and "No node could be probed" in report["errors"][0]["cause"]
    assert "SUMMARY: " in (lab.folder / "logs" / "play-no-node-probed-diagnose.log").read_text()
