"""Pods beside those that offer the GPUs: an unused plugin, DCGM, NFD's worker, and pods that the kubelet refused."""

from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.ops.plugins.plugin_utils.diagnosis import _diagnosis, _evidence, _verdict
from ansible_collections.gpufleet.ops.plugins.plugin_utils.gpu import _offer
from ansible_collections.gpufleet.ops.plugins.plugin_utils.gpu._deployed import Deployed
from ansible_collections.gpufleet.ops.plugins.plugin_utils.jobs._repair import Repair
from ansible_collections.gpufleet.ops.plugins.plugin_utils.node import _pods
from ansible_collections.gpufleet.ops.plugins.plugin_utils.options._settings import Settings
from diagnosing import GFD, LOST, NO_DRIVER, NO_LABELS, PLUGIN, node, probe
from incidents import Api, judge, operand, other_daemon

LOGS = yaml.safe_load(Path(__file__).with_name("known_failure_logs.yml").read_text())
STACK = ("driver", "container-toolkit", "operator-validator", PLUGIN, GFD)
SERVING = [operand(name, "Ready") for name in STACK]
GKE_WAITS = "GPU driver auto installation is disabled.\nWaiting for GPU driver libraries to be available."


def verdict(items, seen, host=None):
    pods, host = [_pods.parse(item) for item in items], host or probe()
    evidence = _evidence.read(Api(items), seen, pods, Settings(), Deployed())
    return _verdict.of(seen, pods, host, _diagnosis.diagnose(seen, pods, host, evidence=evidence))


def gke_plugin(log=GKE_WAITS, **more):
    item = other_daemon("nvidia-gpu-device-plugin", "Running", init="nvidia-driver-installer", log=log, **more)
    item["spec"]["volumes"] = [{"name": "sockets", "hostPath": {"path": "/var/lib/kubelet/device-plugins"}}]
    return item


@pytest.mark.parametrize("age", [10, 3600])
def test_a_plugin_that_waits_while_another_serves_is_no_fault_and_no_job_waits_for_it(age):
    items = [gke_plugin(age=age), *SERVING]
    assert verdict(items, node()).status == "healthy"
    assert _offer.of(node(), [_pods.parse(item) for item in items]).lacks() is None


def test_a_plugin_that_waits_while_none_serves_is_the_cause():
    assert "GKE is set not to install one" in judge(gke_plugin()).summary


def test_no_known_message_makes_a_serving_node_unhealthy():
    for name, entry in LOGS.items():
        log = entry["log"] if isinstance(entry, dict) else entry
        stack = [operand(each, "Ready", log=log, previous=log, events=[("Failed", log)], restarts=3) for each in STACK]
        others = [gke_plugin(log), other_daemon("dcgm-exporter", log=log), other_daemon("nfd-worker", log=log)]
        assert verdict([*stack, *others], node()).status == "healthy", name


@pytest.mark.parametrize("name", ["nvidia-dcgm-exporter", "nvidia-dcgm"])
def test_a_failing_dcgm_pod_is_a_warning_and_repair_keeps_off(name):
    items = [*SERVING, other_daemon(name, log=LOGS["dcgm-profiling-missing"])]
    (warning,) = verdict(items, node()).warnings
    assert f"{name} keeps failing" in warning and "not currently loaded" in warning and "DCGM_FI_PROF_" in warning
    assert not judge(*items, seen=node(), job=Repair()).steps


def test_a_sound_dcgm_pod_is_not_mentioned():
    assert verdict([*SERVING, other_daemon("dcgm-exporter", "Ready")], node()).warnings == []


WORKER = other_daemon("gpu-operator-node-feature-discovery-worker", log=LOGS["nfd-master-unreachable"])


@pytest.mark.parametrize("host", [probe(owner="host"), probe(NO_DRIVER, owner="none")], ids=["host driver", "none"])
def test_a_failing_nfd_worker_is_the_cause_on_a_node_without_labels(host):
    seen = node(NO_LABELS, 0, 0)
    found = verdict([WORKER], seen, host)
    assert found.status == "unhealthy" and "worker keeps failing" in found.summary and "nfd-master" in found.next_step
    assert not judge(WORKER, seen=seen, host=host, job=Repair()).steps


@pytest.mark.parametrize(
    ("labels", "host"),
    [({"feature.node.kubernetes.io/pci-10de.present": "true"}, probe()), ({}, probe(LOST))],
    ids=["the node has its labels", "a GPU is lost"],
)
def test_a_failing_nfd_worker_is_not_blamed_when(labels, host):
    assert "worker" not in verdict([WORKER], node({**NO_LABELS, **labels}, 0, 0), host).summary


def test_the_kubelets_commonest_reason_for_refusing_pods_is_quoted():
    def refused(name, message):
        return {
            "metadata": {"namespace": "ml", "name": name, "uid": name},
            "spec": {"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": "1"}}}]},
            "status": {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": message},
        }

    items = [refused("a", "rare"), refused("b", "no healthy devices"), refused("c", "no healthy devices")]
    (finding,) = _diagnosis.diagnose(node(), [_pods.parse(item) for item in (*SERVING, *items)], probe()).findings
    assert finding.summary == "3 pods in UnexpectedAdmissionError. The kubelet says: no healthy devices"
