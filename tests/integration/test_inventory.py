"""The gpu_nodes inventory plugin and the node_pod connection."""

import json
import os
import shlex
import subprocess
from dataclasses import replace

import pytest
from lab.mig_jobs import standalone_plugin
from lab.scenario import Node, Scenario
from lab.scenarios import gpu_node
from lab.tools import CHECKOUT

pytestmark = pytest.mark.edges


def list_inventory(lab, source):
    command = ["ansible-inventory", "-i", source, "--list"]
    return subprocess.run(
        command, env=lab.play_env, cwd=CHECKOUT, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )


def test_gpu_nodes_are_found_without_the_operators_labels_and_can_be_filtered(start_lab, tmp_path):
    by_resource = gpu_node("by-resource", driver="host")
    by_resource.host_plugin = True
    nodes = [
        gpu_node("by-instance-type", "eks"),
        Node("by-cloud-label", labels={"cloud.google.com/gke-accelerator": "nvidia-l4"}),
        Node("by-record", annotations={"gpufleet.ops/maintenance": '{"version": 1, "state": "parked"}'}),
        by_resource,
        Node("by-pod"),
        Node("amd", labels={"node.kubernetes.io/instance-type": "g4ad.xlarge"}),
        Node("cpu-1"),
    ]
    lab = start_lab(Scenario(nodes, operator=None))
    lab.add_workloads(standalone_plugin("by-pod"), wait=False)
    lab.wait_until(lambda: lab.allocatable("by-resource"), "the host's device plugin")

    groups = json.loads(list_inventory(lab, "inventory/gpu_nodes.yml").stdout)
    assert sorted(groups["gpu_nodes"]["hosts"]) == sorted(node.name for node in nodes if node.name.startswith("by-"))
    assert groups["platform_eks"]["hosts"] == groups["pool_gpu"]["hosts"] == ["by-instance-type"]
    assert groups["product_nvidia_l4"]["hosts"] == ["by-cloud-label"]
    assert groups["driver_unknown"]["hosts"]

    source = tmp_path / "own.yml"
    options = {
        "plugin": "gpufleet.ops.gpu_nodes",
        "where": "ready && platform == 'eks'",
        "compose": {"ansible_host": "gpu_node.internal_ip"},
        "groups": {"big": "gpu_node.instance_type is match('p4')"},
        "keyed_groups": [{"key": "gpu_node.pool", "prefix": "team"}],
    }
    source.write_text(json.dumps(options))
    groups = json.loads(list_inventory(lab, source).stdout)
    assert groups["gpu_nodes"] == groups["big"] == groups["team_gpu"] == {"hosts": ["by-instance-type"]}
    assert "ansible_connection" not in groups["_meta"]["hostvars"]["by-instance-type"]

    source.write_text(json.dumps({**options, "where": "ready &&"}))
    refused = list_inventory(lab, source)
    assert refused.returncode != 0
    assert "JMESPath" in refused.stderr


def test_the_pod_connection_carries_exit_codes_streams_and_files(start_lab, tmp_path):
    lab = start_lab(Scenario([gpu_node("gpu-1", "eks")], operator=None))
    payload = os.urandom(3_000_000)
    (tmp_path / "sent").write_bytes(payload)
    tasks = [
        {"raw": "echo out; echo err >&2; exit 42", "register": "raw", "failed_when": False},
        {"command": "cat /proc/sys/kernel/random/boot_id", "register": "boot"},
        {"copy": {"src": str(tmp_path / "sent"), "dest": "/tmp/a file"}},
        {"fetch": {"src": "/tmp/a file", "dest": str(tmp_path / "back"), "flat": True}},
        {"ping": {}, "vars": {"ansible_pipelining": False}},
        {
            "copy": {"content": "{{ [raw.rc, raw.stdout, raw.stderr, boot.stdout] | to_json }}", "dest": "seen.json"},
            "delegate_to": "localhost",
        },
    ]
    (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "gpu_nodes", "gather_facts": False, "tasks": tasks}]))

    result = lab.play(tmp_path / "play.yml")

    assert result.rc == 0, result.output
    assert json.loads((tmp_path / "seen.json").read_text()) == [42, "out\n", "err\n", lab.host("gpu-1").boot_id]
    assert (tmp_path / "back").read_bytes() == payload
    assert len(lab.log.find("pod_started", namespace="gpufleet")) == 1


def test_a_users_tasks_act_on_the_host_and_our_modules_need_no_python_there(start_lab, tmp_path):
    bare = gpu_node("gpu-cos", "gke", driver="host")
    bare.host = replace(bare.host, python=False)
    lab = start_lab(Scenario([gpu_node("gpu-1", "eks", driver="host"), bare], operator=None))
    motd = "it's \\ $HOME\nand a second line"
    tasks = [
        {"gpufleet.ops.gpu_driver_info": {}, "register": "info"},
        {"gpufleet.ops.mig_mode": {"state": "disabled"}},
        {"assert": {"that": "info.gpus | length > 0"}},
        {"raw": f"printf %s {shlex.quote(motd)} > /etc/issue"},
        {"copy": {"content": "hello", "dest": "/etc/motd"}, "become": True},
    ]
    (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "gpu_nodes", "gather_facts": False, "tasks": tasks}]))

    result = lab.play(tmp_path / "play.yml")

    assert (lab.host("gpu-1").root / "etc/motd").read_text() == "hello", result.output
    assert (lab.host("gpu-cos").root / "etc/issue").read_text() == motd, result.output
    assert result.rc == 2 and "Node gpu-cos has no python3" in result.output
