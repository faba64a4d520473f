"""Which nodes are GPU nodes before they have offered a GPU, and what a run says when it has none."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.ops.plugins.module_utils._errors import FleetError
from ansible_collections.gpufleet.ops.plugins.plugin_utils.node import _gpu_nodes, _nodes
from ansible_collections.gpufleet.ops.plugins.plugin_utils.options._settings import Settings
from ansible_collections.gpufleet.ops.plugins.plugin_utils.run import _no_nodes
from plain_objects import daemon_set, node

TYPE = "node.kubernetes.io/instance-type"
NVIDIA_TYPES = """
    p3.2xlarge p5en.48xlarge p6-b200.48xlarge p6e-gb200.36xlarge g4dn.metal g5g.xlarge g6f.large gr6.4xlarge
    ml.p5.48xlarge a2-ultragpu-1g a3-megagpu-8g a4x-highgpu-4g g2-standard-4 g4-standard-48
    Standard_NC6s_v3 standard_nc4as_t4_v3 Standard_NCC40ads_H100_v5 Standard_ND96isr_H100_v5 Standard_NV12s_v3
    Standard_NV36ads_A10_v5 BM.GPU4.8 VM.GPU.A10.1 ecs.gn7i-c8g1.2xlarge ecs.ebmgn7e.32xlarge GN7.2XLARGE32
    gx3.16x80.l4 L4-1-24G H100-1-80G t2-le-45 l40s-90 gpu-h100x8-640gb gpu-4000adax1-20gb g2-gpu-rtx4000a1-s
    gd-8xh100ib-i128 a100-80gb-sxm-ib.8x vcg-a16-2c-8g-2vram
"""
OTHER_TYPES = """
    m7i.large t4g.large t2.micro g4ad.xlarge inf2.xlarge trn1.32xlarge dl1.24xlarge n2-standard-8 t2a-standard-4
    ct5lp-hightpu-4t Standard_D4s_v5 Standard_A10 Standard_L8s_v3 Standard_NP10s Standard_NV4as_v4 Standard_NV32as_v4
    Standard_NV8ads_V710_v5 Standard_NG8ads_V620_v1 Standard_ND96isr_MI300X_v5 BM.GPU.MI300X.8 VM.Standard.E4.Flex
    ecs.g6.large gx3d.160x1792.8gaudi3 gx3d.208x1792.8mi300x gpu-mi300x8-1536gb g6-standard-2 g-2vcpu-8gb
    a2-ram4-disk20-perf1 g1.small data100 k3s rke2
"""


@pytest.mark.parametrize("name", [*NVIDIA_TYPES.split(), *OTHER_TYPES.split()])
def test_machine_types(name):
    assert _nodes.is_gpu_node(node({TYPE: name})) == (name in NVIDIA_TYPES.split())


@pytest.mark.parametrize(
    ("label", "is_gpu"),
    [
        ("karpenter.k8s.aws/instance-gpu-manufacturer=nvidia", True),
        ("eks.amazonaws.com/instance-gpu-manufacturer=nvidia", True),
        ("karpenter.azure.com/sku-gpu-manufacturer=nvidia", True),
        ("kubernetes.azure.com/accelerator=nvidia", True),
        ("accelerator=nvidia-tesla-t4", True),
        ("doks.digitalocean.com/gpu-brand=nvidia", True),
        ("aliyun.accelerator/nvidia_name=Tesla-T4", True),
        ("nvidia.com/gpu=true", True),
        ("feature.node.kubernetes.io/pci-0302_10de_2330.present=true", True),
        ("feature.node.kubernetes.io/pci-10de.present=true", True),
        ("feature.node.kubernetes.io/pci-0300_1002.present=true", False),
        ("feature.node.kubernetes.io/pci-15b3.present=true", False),
        ("karpenter.k8s.aws/instance-gpu-manufacturer=amd", False),
        ("karpenter.k8s.aws/instance-gpu-name=radeon-pro-v520", False),
        ("karpenter.azure.com/sku-gpu-name=MI300X", False),
        ("k8s.amazonaws.com/accelerator=inf2", False),
        ("doks.digitalocean.com/gpu-model=mi325x", False),
        ("cloud.google.com/gke-tpu-accelerator=tpu-v5-lite-podslice", False),
        ("nvidia.com/gpu.present=false", False),
    ],
)
def test_labels(label, is_gpu):
    assert _nodes.is_gpu_node(node(dict([label.split("=")]))) == is_gpu


def plugin(**spec):
    return daemon_set("nvidia-device-plugin", "main", mounts="/var/lib/kubelet/device-plugins", **spec)


def affinity(key, operator, *values):
    terms = [{"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def cluster(*daemon_sets, matching=()):
    def listing(path, keep):
        client.lists += 1
        return [keep(each) for each in daemon_sets], "1"

    access = SimpleNamespace(name="prod")
    client = SimpleNamespace(access=access, lists=0, listing=listing, items=lambda *_, **__: matching)
    return client


POOL, LINUX = {"pool": "ml"}, {"kubernetes.io/os": "linux"}
PLAIN = node({**POOL, **LINUX})
EC2 = {"providerID": "aws:///us-west-2a/i-0abc"}
PODS = {
    "a plugin that selects its pool": (PLAIN, plugin(nodeSelector=POOL), True),
    "by affinity": (PLAIN, plugin(affinity=affinity("pool", "In", "ml")), True),
    "a driver installer": (PLAIN, daemon_set("nvidia-driver-installer", "pause", nodeSelector=POOL), True),
    "an exporter": (PLAIN, daemon_set("dcgm-exporter", "exporter", nodeSelector=POOL), True),
    "k3s on EC2": (node({**POOL, TYPE: "k3s"}, **EC2), plugin(nodeSelector=POOL), True),
    "the taint": (node(taints=[{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]), plugin(), True),
    "a plugin on every node": (PLAIN, plugin(), False),
    "on every Linux node": (PLAIN, plugin(nodeSelector=LINUX), False),
    "on all but some": (PLAIN, plugin(affinity=affinity("pool", "NotIn", "system")), False),
    "on another pool": (PLAIN, plugin(nodeSelector={"pool": "gpu"}), False),
    "kept off by a taint": (
        node(POOL, taints=[{"key": "db", "effect": "NoSchedule"}]),
        plugin(nodeSelector=POOL),
        False,
    ),
    "NVIDIA's network driver": (PLAIN, daemon_set("nvidia/mellanox/doca-driver", "mofed", nodeSelector=POOL), False),
    "a machine type with no GPU": (node({**POOL, TYPE: "m7i.large"}, **EC2), plugin(nodeSelector=POOL), False),
    "a TPU": (node({**POOL, TYPE: "ct5lp-hightpu-4t"}), plugin(nodeSelector=POOL), False),
}


@pytest.mark.parametrize(("seen", "item", "is_gpu"), PODS.values(), ids=PODS)
def test_nvidias_pods_count_only_where_they_were_aimed(seen, item, is_gpu):
    assert _gpu_nodes.among(cluster(item), [seen]) == ({"gpu-1"} if is_gpu else set())


@pytest.mark.parametrize(("seen", "lists"), [(PLAIN, 1), (node({TYPE: "p5.48xlarge"}), 0)])
def test_a_thousand_nodes_cost_at_most_one_list(seen, lists):
    client = cluster(plugin())

    _gpu_nodes.among(client, [seen] * 1000)

    assert client.lists == lists


@pytest.mark.parametrize(
    ("client", "settings", "said"),
    [
        (
            cluster(),
            Settings(),
            "among the 1 node of prod. The job looked for nvidia.com resources.*gpufleet_nodes=NAME",
        ),
        (cluster(plugin()), Settings(), "do not show which have GPUs.*diagnose.yml -e gpufleet_nodes=gpu-1"),
        (cluster(), Settings(node_selector="pool=m1"), "No node in prod matches the selector 'pool=m1'"),
        (cluster(matching=[PLAIN]), Settings(node_selector="pool=ml"), "1 node of prod that the selector 'pool=ml'"),
        (cluster(), Settings(nodes=("gpu-1",), node_selector="a=b"), "None of the nodes in gpufleet_nodes matches"),
        (cluster(plugin(nodeSelector=POOL)), Settings(), r"no host for any selected GPU node of prod \(gpu-1\)"),
    ],
)
def test_a_run_with_no_node_says_why(client, settings, said):
    with pytest.raises(FleetError, match=said):
        raise _no_nodes.explain(client, {"gpu-1": PLAIN}, settings)
