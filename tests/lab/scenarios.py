"""The named scenarios. Each function returns a fresh Scenario, which a test may change before it starts the lab."""

from __future__ import annotations

import json

from .host import Gpu, HostSpec
from .manifests import thing
from .nvidia import dra
from .nvidia.compute_domains import ComputeDomains, compute_domain
from .scenario import Node, Scenario, Workload

_TOOLKIT = "nvidia-container-toolkit-daemonset"
_PLUGIN = "nvidia-device-plugin-daemonset"
_VALIDATOR = "nvidia-operator-validator"
_INSTANCE_TYPES = {"eks": "p4d.24xlarge", "gke": "a2-highgpu-1g"}


def gpu_node(name, platform="plain", gpus=1, **host) -> Node:
    """`gpus` is a count of A100s or a list of Gpu; the other arguments are those of HostSpec."""
    labels = {"node.kubernetes.io/instance-type": _INSTANCE_TYPES[platform]} if platform in _INSTANCE_TYPES else {}
    if platform == "gke":
        labels["cloud.google.com/gke-accelerator"] = "nvidia-tesla-a100"
    host.setdefault("virtual", not platform.startswith("metal"))
    return Node(name, HostSpec(gpus=[Gpu()] * gpus if isinstance(gpus, int) else gpus, **host), platform, labels)


def healthy(nodes=2, platform="eks") -> Scenario:
    """gpu-1 to gpu-N, each with a GPU workload and another, and cpu-1."""
    names = [f"gpu-{number}" for number in range(1, nodes + 1)]
    workloads = [Workload(f"train-{name}", name, "ml", gpus=1) for name in names]
    workloads += [Workload(f"web-{name}", name, "shop") for name in names]
    return Scenario([*(gpu_node(name, platform) for name in names), Node("cpu-1")], workloads=workloads)


def wedged_uvm() -> Scenario:
    """A working cluster, on which gpu-wedged hangs in `nvidia_uvm` as soon as its driver is unloaded."""
    gb200 = Gpu(name="NVIDIA GB200", architecture="Blackwell")
    nodes = [
        gpu_node("gpu-wedged", "eks", [gb200] * 4, wedge_on_unload=True),
        gpu_node("gpu-clean", "eks", [gb200] * 4),
        gpu_node("gpu-held", "eks", [gb200] * 4, units={"gpu-telemetry.service": False}),
        gpu_node("gpu-host", "eks", [gb200] * 4, driver="host"),
    ]
    for node in nodes:
        node.labels["node.kubernetes.io/instance-type"] = "p6e-gb200.36xlarge"
    # None on gpu-wedged: it would keep the driver busy, and a plain uninstall would then not get as far as the hang.
    workloads = [Workload(f"train-{node.name}", node.name, "ml", gpus=1) for node in nodes[1:]]
    workloads += [Workload(f"web-{node.name}", node.name, "shop") for node in nodes]
    cpu = Node("cpu-1", platform="eks", labels={"node.kubernetes.io/instance-type": "m7i.large"})
    return Scenario([*nodes, cpu], workloads=workloads)


def wedged_uvm_dra() -> Scenario:
    """The same with the rest of a GB200 stack: the DRA driver's own release, and training in a ComputeDomain."""
    scenario = wedged_uvm()
    channel = {"resourceClaims": [{"name": "imex", "resourceClaimTemplateName": "nvl72-channel"}]}
    training = [Workload(f"train-{node.name}", node.name, "ml", gpus=1, spec=channel) for node in scenario.nodes[:2]]
    others = [each for each in scenario.workloads if each.name not in [workload.name for workload in training]]
    return scenario.but(
        workloads=[*training, *others], setup=[ComputeDomains, install_dra_driver], faults=[wait_for_domain]
    )


def install_dra_driver(lab):
    """For ComputeDomains only, as on many GB200 clusters, and with one."""
    dra.install_release(lab, gpus=False)
    lab.add_namespace("ml")
    lab.api.create(compute_domain("nvl72", "ml"))


def edited_by_hand() -> Scenario:
    """The same with gpu-mig, whose MIG layout is in a ConfigMap that only an edit of the ClusterPolicy names."""
    scenario = wedged_uvm_dra()
    h100 = Gpu(
        name="NVIDIA H100 80GB HBM3", architecture="Hopper", mig="enabled", mig_instances=3, mig_profile="2g.20gb"
    )
    node = gpu_node("gpu-mig", "eks", [h100])
    node.labels["nvidia.com/mig.config"] = "inference"
    layouts = {
        "all-disabled": [{"devices": "all", "mig-enabled": False}],
        "inference": [{"devices": "all", "mig-enabled": True, "mig-devices": {"2g.20gb": 3}}],
    }
    edits = {"migManager": {"config": {"name": "custom-mig-config"}}, "cdi": {"enabled": False}}
    edits["devicePlugin"] = {"env": [{"name": "PASS_DEVICE_SPECS", "value": "true"}]}

    def edit(lab):
        config = json.dumps({"version": "v1", "mig-configs": layouts})
        lab.api.create(thing("ConfigMap", "custom-mig-config", scenario.namespace, data={"config.yaml": config}))
        lab.kubectl("patch", "clusterpolicy", "cluster-policy", "--type=merge", "--patch", json.dumps({"spec": edits}))
        lab.wait_green()
        lab.add_deployment("serve-gpu-mig", node.name, namespace="ml", gpus=1)

    # Until the edit, mig-manager does not know that layout.
    return scenario.but(nodes=[*scenario.nodes, node], broken=[node.name], faults=[*scenario.faults, edit])


def wait_for_domain(lab):
    """Until the DRA driver's controller, its plugin on each GPU node and the domain's daemon on two are running."""
    pods = 3 + sum(bool(node.spec.host.gpus) for node in lab.nodes.values())
    lab.wait_until(
        lambda: lab.statuses(namespace=dra.RELEASE) == ["Running"] * pods, "the ComputeDomain's daemons", 120
    )


def mig_stuck() -> Scenario:
    """On gpu-mig, turning MIG off is pending, mig-manager has failed and the device plugin crash-loops."""
    node = gpu_node("gpu-mig", "gke", [Gpu(mig="enabled", mig_instances=7)])
    node.labels.update({"nvidia.com/mig.config": "all-1g.5gb", "gke-no-default-nvidia-gpu-device-plugin": "true"})

    def turn_mig_off(lab):
        lab.label(node.name, {"nvidia.com/mig.config": "all-disabled"})
        lab.wait_until(lambda: lab.labels(node.name)["nvidia.com/mig.config.state"] == "failed", "mig-manager to fail")
        _wait_for_status(lab, node.name, _PLUGIN, "CrashLoopBackOff")

    return Scenario(
        [node, Node("cpu-1")], workloads=[Workload("web-gpu-mig", node.name, "shop")], faults=[turn_mig_off]
    )


def mig_no_manager() -> Scenario:
    """On gpu-bare, MIG is on with no instances, and without GFD's labels no mig-manager comes."""
    node = gpu_node("gpu-bare", gpus=[Gpu(name="NVIDIA A100-PCIE-40GB", mig="enabled")], driver="host", virtual=False)
    node.gfd_labels_dropped = True

    def settle(lab):
        _wait_for_status(lab, node.name, _PLUGIN, "CrashLoopBackOff")
        _wait_for_status(lab, node.name, _VALIDATOR, "Init:2/4")

    return Scenario(
        [node, Node("cpu-1")],
        operator={"driver": {"enabled": False}, "nfd": {"enabled": False}},
        separate_nfd=True,
        workloads=[Workload("web-gpu-bare", node.name, "shop")],
        broken=[node.name],
        faults=[settle],
    )


def orphan_workloads() -> Scenario:
    """On gpu-orphan the operands were switched off under a running GPU workload. gpu-busy is as it was before that."""
    nodes = [gpu_node("gpu-orphan"), gpu_node("gpu-busy")]
    workloads = [Workload(f"train-{node.name}", node.name, "ml", gpus=1) for node in nodes]
    workloads += [Workload(f"web-{node.name}", node.name, "shop") for node in nodes]

    def switch_operands_off(lab):
        lab.label("gpu-orphan", {"nvidia.com/gpu.deploy.operands": "false"})
        lab.wait_until(
            lambda: (
                {*lab.statuses("gpu-orphan", role="operand"), *lab.statuses("gpu-orphan", role="driver")}
                <= {"Completed"}
            ),
            "the operands to go",
        )

    return Scenario([*nodes, Node("cpu-1")], workloads=workloads, faults=[switch_operands_off])


def lost_gpu() -> Scenario:
    """On gpu-lost, GPU 0000:ca:00.0 is off the bus and GFD's labels are gone, yet four GPUs are advertised."""
    name = "gpu-lost"
    workloads = [
        Workload("notebook", name, "alice", gpus=1, empty_dirs={"scratch": {"sizeLimit": "20Gi"}}),
        Workload("training", name, "bob", gpus=1, empty_dirs={"checkpoints": {}, "shm": {"medium": "Memory"}}),
        Workload("web-gpu-lost", name, "shop"),
    ]

    def lose_a_gpu(lab):
        lab.host(name).set_gpu(2, lost="reboot")
        lab.restart_pods(name, _VALIDATOR, _TOOLKIT)
        lab.restart_pods(name, "gpu-feature-discovery")
        lab.api.delete("NodeFeature", f"nvidia-features-for-{name}", lab.scenario.namespace)
        lab.wait_until(lambda: "nvidia.com/gpu.product" not in lab.labels(name), "GFD's labels to go")
        _wait_for_status(lab, name, _VALIDATOR, "Init:CrashLoopBackOff")

    return Scenario(
        [gpu_node(name, "metal-redfish", 4, messages="old"), Node("cpu-1")], workloads=workloads, faults=[lose_a_gpu]
    )


def all_incidents() -> Scenario:
    """One node from each incident, with gpu-wedged as it is after a reinstall, and the healthy gpu-1 and gpu-2."""
    parts = {
        "gpu-wedged": wedged_uvm(),
        "gpu-mig": mig_stuck(),
        "gpu-bare": mig_no_manager(),
        "gpu-orphan": orphan_workloads(),
        "gpu-lost": lost_gpu(),
    }
    base = healthy()
    return Scenario(
        [*(part.node(name) for name, part in parts.items()), *base.nodes],
        workloads=[
            *(each for name, part in parts.items() for each in part.workloads if each.node == name),
            *base.workloads,
        ],
        broken=["gpu-bare"],
        faults=[_wedge, *(fault for part in parts.values() for fault in part.faults)],
    )


def _wedge(lab):
    """Take gpu-wedged's operands away and bring them back, forcing out the driver pod that never ends."""
    name = "gpu-wedged"
    lab.label(name, {"nvidia.com/gpu.deploy.operands": "false"})
    stuck = lab.wait_until(lambda: lab.log.find("pod_stuck", node=name), "the driver to wedge")[0]
    lab.api.delete("Pod", stuck.name, stuck.namespace, gracePeriodSeconds=0)
    lab.label(name, {"nvidia.com/gpu.deploy.operands": None})
    _wait_for_status(lab, name, _TOOLKIT, "Init:CrashLoopBackOff")


def _wait_for_status(lab, node, app, status):
    lab.wait_until(lambda: lab.statuses(node, app) == [status], f"{app} on {node} to be {status}")


SCENARIOS = {
    function.__name__.replace("_", "-"): function
    for function in (
        healthy,
        wedged_uvm,
        wedged_uvm_dra,
        edited_by_hand,
        mig_stuck,
        mig_no_manager,
        orphan_workloads,
        lost_gpu,
        all_incidents,
    )
}
