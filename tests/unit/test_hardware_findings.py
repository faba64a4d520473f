"""Memory, clocks, licences, links and ports: each fault, the false alarms beside it, and what clears it."""

import itertools
import os

import pytest
from ansible_collections.gpufleet.ops.plugins.module_utils.findings import _links
from ansible_collections.gpufleet.ops.plugins.module_utils.findings._catalog import CATALOG
from ansible_collections.gpufleet.ops.plugins.module_utils.findings._hardware import Hardware
from ansible_collections.gpufleet.ops.plugins.module_utils.findings._kind import REMEDIES, Trait
from ansible_collections.gpufleet.ops.plugins.module_utils.gpu import _rdma
from ansible_collections.gpufleet.ops.plugins.module_utils.host._program import Result
from ansible_collections.gpufleet.ops.plugins.plugin_utils.diagnosis._peers import below_peers, machine_type
from lab.host import Gpu, RdmaPort
from plain_objects import node
from probing import BLACKWELL, HOPPER, SECOND, look, told, verdicts

# The second of two GPUs on a board with switches: its finding, and the weakest thing that clears it.
FAULTS = {
    "ECC": ({"ecc_uncorrectable": 2}, "ecc_uncorrectable", "reset_gpu", "reset"),
    "channel": ({"repair_pending": "channel"}, "repair_pending", "reset_gpu", "reset"),
    "TPC": ({"repair_pending": "tpc"}, "repair_pending", "reset_gpu", "reset"),
    "retired pages": ({"retired_pages": 63}, "memory_worn_out", "replace_hardware", None),
    "unrepairable": ({"unrepairable_memory": True}, "memory_worn_out", "replace_hardware", None),
    "infoROM": ({"inforom_corrupt": True}, "inforom_corrupt", "manual", None),
    "hot for long": ({"slowdown": "thermal", "slowed_seconds": 600}, "hardware_slowdown", "manual", None),
    "braked for long": ({"slowdown": "power_brake", "slowed_seconds": 60}, "hardware_slowdown", "manual", None),
    "a spike": ({"slowdown": "thermal"}, "hardware_slowdown", "none", None),
    "hot earlier": ({"slowed_seconds": 600}, "hardware_slowdown", "none", "reset"),
    "held back for heat": ({"slowdown": "sw_thermal", "idle": False}, "hardware_slowdown", "none", None),
    "held back for long": (
        {"slowdown": "sw_thermal", "idle": False, "slowed_seconds": 3600},
        "hardware_slowdown",
        "manual",
        None,
    ),
    "throttled vGPU": ({"licence": "Unlicensed (Restricted)"}, "vgpu_unlicensed", "manual", None),
    "new vGPU": ({"licence": "Unlicensed (Unrestricted)"}, "vgpu_unlicensed", "none", None),
    "narrow PCIe": ({"pcie_width": 8}, "pcie_narrow", "none", None),
    "some NVLinks": ({"nvlinks_down": 2}, "nvlink_down", "reboot", "reboot"),
    "all NVLinks": ({"nvlinks_down": 12}, "nvlink_down", "reboot", "reboot"),
    "unhealthy rack": ({"fabric_health": "Unhealthy"}, "fabric_degraded", "manual", None),
    "degraded rack": ({"fabric_health": "Limited Capacity"}, "fabric_degraded", "none", None),
}


@pytest.mark.parametrize(("fault", "code", "remedy", "cleared_by"), FAULTS.values(), ids=FAULTS)
def test_a_fault_of_one_gpu(running_host, fault, code, remedy, cleared_by):
    host = running_host(driver="host", virtual=False, persistenced=False, switches="pci", gpus=[Gpu(), Gpu(**fault)])
    (finding,) = look(host)["findings"]
    assert (finding["code"], finding["remedy"], finding["pci_address"]) == (code, remedy, SECOND)
    assert finding["evidence"] and remedy in CATALOG[code].remedies
    assert remedy != "none" or CATALOG[code].has(Trait.WARNS)
    host.kill("nv-fabricmanager")
    assert host.smi("-r")[0] == 0
    host.hold(command="nv-fabricmanager")
    assert (not look(host)["findings"]) == (cleared_by == "reset")
    host.boot()
    assert (not look(host)["findings"]) == (cleared_by is not None)


CARD = {"name": "NVIDIA A100 80GB PCIe"}
PARTITIONS = {"fabric_mode": 1}
SOUND = {
    "some retired pages": {"gpus": [Gpu(retired_pages=62)]},
    "a licensed vGPU": {"gpus": [Gpu(licence="Licensed (Expiry: 2027-1-1 0:0:0 GMT)")]},
    "a cloud that wires 8 lanes": {"gpus": [Gpu(pcie_width=8)] * 2},
    "a narrower card of another model": {"gpus": [Gpu(), Gpu(name="Tesla T4", pcie_width=8, nvlinks=0)]},
    "cards with no bridge": {"gpus": [Gpu(nvlinks_down=12, **CARD)] * 2},
    "two bridged cards and a third": {"gpus": [Gpu(**CARD), Gpu(**CARD), Gpu(nvlinks_down=12, **CARD)]},
    "a bridge with 12 of 18 links": {"gpus": [Gpu(nvlinks_down=6, **HOPPER)] * 2},
    "one GPU of a switched board": {"gpus": [Gpu(nvlinks_down=18, **HOPPER)], "fabric": "ready"},
    "MIG turns links off": {"gpus": [Gpu(), Gpu(mig="enabled", mig_instances=7)], "switches": "pci"},
    "an idle GPU that says it is hot": {"gpus": [Gpu(slowdown="sw_thermal", slowed_seconds=3600)]},
    "H100 with no active partition": {"gpus": [Gpu(**HOPPER)] * 2, "switches": "pci", "fabric": "ready", **PARTITIONS},
    "A100 with no active partition": {"gpus": [Gpu()] * 2, "switches": "pci", "driver": "host", **PARTITIONS},
    "HGX A100": {"gpus": [Gpu()] * 2, "switches": "pci"},
    "HGX B200": {"gpus": [Gpu(**BLACKWELL)] * 2, "switches": "bridge", "fabric": "ready"},
    "GB200, which runs no Fabric Manager": {"gpus": [Gpu(fabric_health="Healthy", **BLACKWELL)] * 2},
}


@pytest.mark.parametrize("spec", SOUND.values(), ids=SOUND)
def test_what_is_no_fault(running_host, spec):
    assert look(running_host(**spec))["findings"] == []


@pytest.mark.parametrize(
    ("slowdown", "remedy"), [("power_brake", "manual"), ("thermal", "manual"), ("sw_thermal", "none")]
)
def test_a_slowdown_under_a_driver_that_keeps_no_totals(running_host, slowdown, remedy):
    host = running_host(messages="old", gpus=[Gpu(slowdown=slowdown, idle=False)])
    assert verdicts(look(host)) == {("hardware_slowdown", remedy)}


def test_memory_counters_that_cannot_be_read_are_not_zero(running_host):
    (finding,) = look(running_host(gpus=[Gpu(), Gpu(failing_queries=("ecc",))]))["findings"]
    assert (finding["code"], finding["remedy"], finding["pci_address"]) == ("state_unreadable", "manual", SECOND)
    assert finding["evidence"] == ["ecc_errors/volatile/dram_uncorrectable: Unknown Error"]


@pytest.mark.parametrize(("switches", "others"), [("pci", ()), (None, ()), ("pci", ("nvlink",))])
def test_a_gpu_that_the_list_of_links_leaves_out_has_unknown_links(running_host, switches, others):
    gpus = [Gpu(failing_queries=others), Gpu(failing_queries=("nvlink",))]
    result = look(running_host(switches=switches, gpus=gpus))
    assert (verdicts(result), result["hardware"]["nvlinks"]) == ({("state_unreadable", "manual")}, None)
    assert SECOND in told(result)


def test_mig_instances_that_cannot_be_listed_do_not_hide_the_other_findings(running_host):
    host = running_host(gpus=[Gpu(mig="enabled", mig_instances=2, recovery_action="Reset")])
    result = look(host, answers={"mig -lci": Result(255, "Unknown Error", "")}, gather=("findings", "mig"))
    assert verdicts(result) == {("recovery_required", "reset_gpu"), ("state_unreadable", "none")}


def test_mig_devices_that_the_xml_leaves_out_are_still_there(running_host):
    host = running_host(gpus=[Gpu(mig="enabled", mig_instances=2, failing_queries=("mig_devices",))])
    result = look(host)
    assert (result["findings"], result["gpus"][0]["mig_devices"]) == ([], 2)
    assert verdicts(look(host, answers={"-L": Result(255, "Unknown Error", "")})) == {("state_unreadable", "manual")}


def test_a_fault_for_a_person_does_not_hold_up_the_cure_of_a_lost_gpu(running_host):
    host = running_host(gpus=[Gpu(slowdown="thermal", slowed_seconds=600), Gpu(init_failed=True)])
    assert verdicts(look(host)) == {("gpu_lost", "reboot"), ("hardware_slowdown", "none")}


@pytest.mark.parametrize(
    "spec", [{"gpus": [Gpu(), Gpu(nvlinks_down=4)]}, {"gpus": [Gpu(nvlinks_down=12)] * 2, "switches": "pci"}]
)
def test_links_that_may_be_down_on_purpose_are_a_warning(running_host, spec):
    assert verdicts(look(running_host(**spec))) == {("nvlink_down", "none")}


def test_links_are_not_blamed_for_a_gpu_that_awaits_its_reset(running_host):
    host = running_host(switches="pci", gpus=[Gpu(), Gpu(nvlinks_down=12, recovery_action="Reset")])
    assert verdicts(look(host)) == {("recovery_required", "reset_gpu")}


@pytest.mark.parametrize(
    "answers",
    [{"nvlink -s": Result(None, "", "")}, {"nvlink -s": Result(255, "Unknown Error", "")}, {"": Result(None, "", "")}],
)
def test_a_check_that_does_not_finish_is_not_health(running_host, answers):
    result = look(running_host(switches="pci", gpus=[Gpu()] * 2), answers=answers)
    assert verdicts(result) == {("state_unreadable", "manual")}


STOPPED = ("fabric_manager_stopped", "none")


@pytest.mark.parametrize(
    ("spec", "process", "expected"),
    [
        ({}, "nv-fabricmanager", ("fabric_not_ready", "restart_operands")),
        ({"driver": "host"}, "nv-fabricmanager", ("fabric_not_ready", "manual")),
        ({"gpus": [Gpu(mig="enabled", mig_instances=7)]}, "nv-fabricmanager", STOPPED),
        ({"gpus": [Gpu(**HOPPER)], "fabric": "ready"}, "nv-fabricmanager", STOPPED),
        ({"gpus": [Gpu(**BLACKWELL)], "fabric": "ready", "switches": "bridge"}, "nvlsm", STOPPED),
        ({"gpus": [Gpu(**BLACKWELL)], "switches": "bridge"}, "nvlsm", ("fabric_not_ready", "restart_operands")),
    ],
)
def test_a_stopped_fabric_manager(running_host, spec, process, expected):
    host = running_host(**{"switches": "pci", **spec})
    assert verdicts(look(host)) == set()
    host.kill(process)
    assert verdicts(result := look(host)) == {expected}
    assert f"no {process} process" in told(result)


def test_partitions_still_need_fabric_manager(running_host):
    host = running_host(gpus=[Gpu(**HOPPER)] * 2, switches="pci", fabric="ready", **PARTITIONS)
    assert look(host)["hardware"]["nvlinks"] is None
    host.kill("nv-fabricmanager")
    assert verdicts(look(host)) == {("fabric_not_ready", "restart_operands")}


def test_a_fabric_manager_that_was_never_installed_is_told_from_one_that_stopped(running_host):
    host = running_host(driver="host", gpus=[Gpu(**HOPPER)], switches="pci", fabric="not_ready")
    assert "Check nvidia-fabricmanager.service" in told(look(host))
    (host.root / "usr/lib/systemd/system/nvidia-fabricmanager.service").unlink()
    assert "not installed. Install version 580.126.20" in told(look(host))


UP, UNCABLED, FAILED = RdmaPort(), RdmaPort("DOWN"), RdmaPort("DOWN", link_downed=1)
SPARE = RdmaPort("DOWN", kind="second_port")
ROCE_UP, ROCE_FAILED = RdmaPort(link_layer="Ethernet"), RdmaPort("DOWN", link_downed=1, link_layer="Ethernet")
# A DGX has a card for each GPU, and two more of the same model with two ports each, for storage and management.
MANAGEMENT = RdmaPort(link_layer="Ethernet", gigabits=100, kind="second_port")
PORTS = {
    "a DGX with slower storage ports": ([UP] * 8 + [RdmaPort(gigabits=200), MANAGEMENT] * 2, []),
    "a DGX with unused storage ports": ([UP] * 8 + [UNCABLED, MANAGEMENT] * 2, []),
    "a DGX with an unplugged storage port": ([UP] * 8 + [FAILED, MANAGEMENT, UP, MANAGEMENT], ["none"]),
    "a DGX that lost all eight": ([FAILED] * 8 + [UP, MANAGEMENT] * 2, ["manual"] * 8),
    "RoCE lost its link": ([ROCE_UP, ROCE_UP, ROCE_FAILED], ["manual"]),
    "half lost their link": ([UP, FAILED] * 4, ["manual"] * 4),
    "no subnet manager on any": ([RdmaPort("INIT")] * 4, ["manual"] * 4),
    "all up": ([UP] * 4, []),
    "none cabled": ([UNCABLED] * 4, ["none"]),
    "half cabled": ([UP, UNCABLED] * 2, ["none"]),
    "every second port is spare": ([UP, SPARE] * 3, []),
    "a storage card with a spare port": ([UP, UP, UP, UP, SPARE], []),
    "a management card": ([UP, UP, UP, RdmaPort("DOWN", link_layer="Ethernet")], []),
    "an idle virtual function": ([UP, UP, UP, RdmaPort("DOWN", link_downed=1, kind="virtual_function")], []),
    "it came back": ([UP, UP, RdmaPort(link_downed=1)], []),
    "one lost its link": ([UP, UP, FAILED], ["manual"]),
    "one of two did": ([UP, FAILED], ["none"]),
    "all did, so the switch is down": ([FAILED] * 2, ["manual", "manual"]),
    "one never had a link": ([UP, UP, UNCABLED], ["none"]),
    "no subnet manager": ([RdmaPort("INIT")], ["none"]),
    "one is slow": ([UP, UP, RdmaPort(gigabits=100)], ["none"]),
    "EFA with no carrier": ([RdmaPort(kind="efa")] * 3 + [RdmaPort("DOWN", kind="efa")], ["none"]),
}


@pytest.mark.parametrize(("ports", "remedies"), PORTS.values(), ids=PORTS)
def test_rdma_ports_are_compared_with_their_siblings(running_host, ports, remedies):
    found = look(running_host(rdma=ports))["findings"]
    assert [(each["code"], each["remedy"]) for each in found] == [("rdma_port_down", remedy) for remedy in remedies]


@pytest.mark.parametrize("cards", [1, 2, 3, 5])
def test_one_more_port_down_is_never_milder(cards):
    def severity(states):
        ports = [
            _rdma.Port(f"port {n}", f"card {n}", "kind", state, 400, lost) for n, (state, lost) in enumerate(states)
        ]
        return max((REMEDIES.index(finding.remedy) for finding in _links.rdma(ports)), default=-1)

    up, down = ("ACTIVE", 0), [("DOWN", 1), ("DOWN", 0), ("INIT", 0)]
    for states in itertools.product([up, *down], repeat=cards - 1):
        assert all(severity([*states, each]) >= severity([*states, up]) for each in down), states


def test_a_network_card_that_does_not_answer_does_not_stop_the_probe(running_host, monkeypatch):
    monkeypatch.setattr(_rdma, "SECONDS", 0.1)
    host = running_host(rdma=[UP])
    state = host.root / "sys/class/infiniband/mlx5_0/ports/1/state"
    state.unlink()
    os.mkfifo(state)
    result = look(host)
    state.write_text("")
    assert (verdicts(result), result["hardware"]["rdma_ports"]) == ({("state_unreadable", "manual")}, None)


def test_the_figures_for_the_fleet(running_host):
    gpus = [Gpu(), Gpu(nvlinks_down=2, pcie_width=8), Gpu(vfio=True), Gpu(name="T400", pcie_width=4, nvlinks=0)]
    figures = look(running_host(gpus=gpus, rdma=[UP, UP, UNCABLED]))["hardware"]
    versions = {"driver": "580.126.20", "kernel": "6.8.0-1021-generic", "vbios": "92.00.45.00.03"}
    expected = Hardware("NVIDIA A100-SXM4-40GB", gpus=3, nvlinks=10, pcie_width=8, rdma_ports=2, **versions)
    assert Hardware(**figures) == expected


def p4d(machine_type="p4d", **changes):
    return machine_type, Hardware(
        **{"model": "A100", "gpus": 8, "nvlinks": 12, "pcie_width": 16, "rdma_ports": 4, **changes}
    )


FLEETS = {
    "all alike": ([p4d()] * 3, {}),
    "a GPU short": ([p4d(gpus=7), p4d(), p4d()], {0: "7 GPUs, not 8"}),
    "links": ([p4d(), p4d(nvlinks=0), p4d()], {1: "0 active NVLinks on its worst GPU, not 12"}),
    "two things": ([p4d(pcie_width=8, rdma_ports=3), p4d(), p4d()], {0: "GPU, not 16; 3 active RDMA ports, not 4"}),
    "two nodes prove nothing": ([p4d(gpus=7), p4d()], {}),
    "nor does a tie": ([p4d(rdma_ports=0), p4d()] * 2, {}),
    "one that has more": ([p4d(rdma_ports=8), p4d(), p4d()], {}),
    "another type": ([p4d("small", gpus=1), p4d(), p4d(), p4d()], {}),
    "another model": ([p4d(model="T4", gpus=1), p4d(), p4d(), p4d()], {}),
    "no known type": ([p4d("", gpus=1), p4d(""), p4d("")], {}),
    "an unknown figure": ([p4d(nvlinks=None), ("p4d", Hardware()), p4d(), p4d(), p4d()], {}),
}


@pytest.mark.parametrize(
    ("instance_type", "product", "expected"),
    [
        ("p4d.24xlarge", "anything", "p4d.24xlarge"),
        ("k3s", "DGXH100", "DGXH100"),
        ("rke2", "unknown", ""),
        ("rke2", "Standard-PC-Q35-ICH9-2009", ""),
        ("", "VMware71", ""),
    ],
)
def test_a_type_that_all_kinds_of_machine_share_is_no_type(instance_type, product, expected):
    labels = {"node.kubernetes.io/instance-type": instance_type, "nvidia.com/gpu.machine": product}
    assert machine_type(node(labels)) == expected


@pytest.mark.parametrize(("nodes", "expected"), FLEETS.values(), ids=FLEETS)
def test_nodes_are_compared_with_most_of_their_type(nodes, expected):
    found = below_peers(dict(enumerate(nodes)))
    assert found.keys() == expected.keys()
    for name, finding in found.items():
        assert (finding.code, finding.remedy) == ("below_peers", "none") and expected[name] in finding.summary
