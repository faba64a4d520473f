"""By default no job cuts work short, whenever that work came."""

import pytest
from lab.proxy import Proxy
from lab.rolls import AT_ONCE, DRAIN_REBOOT, fleet, record, reports, statuses
from lab.scenario import Workload

pytestmark = pytest.mark.edges


def test_work_is_refused_in_the_plan_at_the_turn_and_during_the_drain(start_lab):
    names = ("a-plan", "b-memory", "c-drain", "d-turn", "e-idle")
    workloads = [
        Workload("train", "a-plan", kind="Job", gpus=1),
        Workload("notebook", "b-memory", empty_dirs={"work": {"medium": "Memory", "sizeLimit": "64Gi"}}),
        Workload("web", "c-drain", stop_seconds=20),
        Workload("serve", "e-idle", gpus=1, empty_dirs={"shm": {"medium": "Memory"}}),
    ]
    lab = start_lab(fleet(dict.fromkeys(names, "plain"), workloads))
    late = [Workload(f"on-{name}", kind="Job", gpus=1, spec={"nodeName": name}) for name in ("d-turn", "c-drain")]

    def start_work_once_the_drain_has_begun(request):
        while late and request.is_eviction and "c-drain" in lab.cordoned():
            lab.add_workloads(late.pop(0))

    with Proxy(lab) as proxy:
        proxy.before = start_work_once_the_drain_has_begun
        one_at_a_time = {**AT_ONCE, "gpufleet_max_unavailable": 1, "gpufleet_max_failures": 0}
        result = lab.play(DRAIN_REBOOT, vars=one_at_a_time, env={"KUBECONFIG": proxy.kubeconfig()})

    assert (result.rc, statuses(result)) == (2, {**dict.fromkeys(names, "blocked"), "e-idle": "done"}), result.output
    assert {event.app for event in lab.log.find("pod_deleting", role=("workload", "gpu-workload"))} <= {"web", "serve"}
    assert {event.node for event in lab.log.find("cordon")} == {"c-drain", "e-idle"}
    assert (lab.log.reboots(), lab.cordoned(), bool(record(lab, "c-drain"))) == ({"e-idle": 1}, set(), False)
    nodes = reports(result)
    assert "emptyDir work (in memory, at /work, size limit 64Gi)" in nodes["b-memory"]["summary"]
    for name in ("a-plan", "c-drain", "d-turn"):
        assert nodes[name]["next_step"].endswith("add -e gpufleet_when_busy=evict")
