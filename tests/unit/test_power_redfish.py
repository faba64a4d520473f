"""The redfish method against sushy-tools."""

import json
import time
import uuid
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.ops.plugins.module_utils._errors import FleetError
from ansible_collections.gpufleet.ops.plugins.plugin_utils.power import _redfish
from ansible_collections.gpufleet.ops.plugins.plugin_utils.power._choose import choose
from ansible_collections.gpufleet.ops.plugins.plugin_utils.power._method import Refused, Target
from lab.power import Redfish
from lab.power._common import HttpFront, Response
from lab.power.redfish import PASSWORD, SYSTEMS

UUID = "4c4c4544-0042-3510-8052-b4c04f565433"
HOST = f"{SYSTEMS}/{UUID}"
TYPES = "ResetType@Redfish.AllowableValues"


@pytest.fixture
def reboots():
    return []


@pytest.fixture
def lab(tmp_path, reboots, monkeypatch):
    monkeypatch.setattr(_redfish, "_POLL_INTERVAL", 0.1)
    emulator = Redfish(tmp_path, lambda *event: reboots.append(event))
    emulator.add("bystander", str(uuid.uuid4()))
    machine = emulator.add("gpu-1", UUID)
    with emulator:
        yield emulator, Target("gpu-1", system_uuid=UUID, bmc=machine.hostvars["gpufleet_bmc"])


@pytest.fixture
def bmc(lab):
    return lab[0]


@pytest.fixture
def target(lab):
    return lab[1]


def method(target, **settings):
    return choose("auto", replace(target, bmc={**target.bmc, **settings}))


def editing(change, pages=None):
    """Firmware that serves extra pages, and passes every system through `change(system, reset action)`."""

    def firmware(request, forward):
        if request.path in (pages or {}):
            return pages[request.path]
        response = forward(request)
        if b"#ComputerSystem.Reset" not in response.body:
            return response
        system = json.loads(response.body)
        change(system, system["Actions"]["#ComputerSystem.Reset"])
        return Response.json(200, system)

    return firmware


def answering_resets(response):
    return lambda request, forward: response if request.method == "POST" else forward(request)


@pytest.mark.parametrize(
    ("mode", "resets", "syncs"),
    [("graceful", ["GracefulRestart"], 0), ("reset", ["ForceRestart"], 1), ("power_cycle", ["ForceOff", "On"], 1)],
)
def test_each_mode_reboots_the_host_and_not_the_baseboard(bmc, target, reboots, mode, resets, syncs):
    target = replace(target, run_on_host=lambda module, arguments, check: reboots.append(arguments["mode"]))
    assert method(target).check() == []
    assert method(target).modes() == ("graceful", "reset", "power_cycle")
    assert (bmc.resets, reboots) == ([], [])
    method(target).request(mode, "id")
    assert bmc.resets == [("gpu-1", each) for each in resets]
    assert reboots == ["sync"] * syncs + [("gpu-1", "redfish", mode)]


def test_a_host_left_off_is_powered_on(bmc, target, reboots):
    bmc.power_off("gpu-1")
    assert "powered off" in method(target).check()[0]
    method(target).request("graceful", "id")
    deadline = time.monotonic() + 20
    while not reboots and time.monotonic() < deadline:
        time.sleep(0.1)
    assert (bmc.resets, reboots) == ([("gpu-1", "On")], [("gpu-1", "redfish", "power_cycle")])


def test_a_power_cycle_outlasts_a_busy_bmc(bmc, target, reboots):
    def firmware(request, forward):
        bmc.throttle = 2 if b"ForceOff" in request.body else bmc.throttle
        return forward(request)

    bmc.firmware = firmware
    method(target).request("power_cycle", "id")
    assert reboots == [("gpu-1", "redfish", "power_cycle")]


def test_a_request_for_power_that_was_lost_is_repeated(bmc, target, reboots):
    lost = []

    def firmware(request, forward):
        return lost.append(request) if b'"On"' in request.body and not lost else forward(request)

    bmc.firmware = firmware
    method(target).check()
    method(target, timeout=2).request("power_cycle", "id")
    assert (len(lost), reboots) == (1, [("gpu-1", "redfish", "power_cycle")])


def test_a_machine_added_while_the_emulator_runs(bmc, target, reboots):
    method(target).check()
    late = str(uuid.uuid4())
    method(Target("gpu-2", system_uuid=late, bmc=bmc.add("gpu-2", late).hostvars["gpufleet_bmc"])).request(
        "reset", "id"
    )
    assert reboots == [("gpu-2", "redfish", "reset")]


def test_a_host_that_stays_off_is_a_failure_but_no_refusal(bmc, target):
    bmc.firmware = lambda request, forward: Response(400) if b'"On"' in request.body else forward(request)
    method(target).check()
    with pytest.raises(FleetError, match=r"may be off.*refused On") as failure:
        method(target, timeout=1).request("power_cycle", "id")
    assert not isinstance(failure.value, Refused)


def test_the_uuid_may_differ_in_case_and_byte_order(target):
    for node_uuid in (UUID.upper(), "44454c4c-4200-1035-8052-b4c04f565433"):
        assert method(replace(target, system_uuid=node_uuid)).check() == []


def test_the_bmc_of_another_machine(bmc, target):
    stranger = replace(target, system_uuid=str(uuid.uuid4()))
    for settings in ({}, {"system_id": UUID}):
        with pytest.raises(Refused, match=f"gpu-1: .*belongs to another machine: it reports {UUID}"):
            method(stranger, **settings).check()
    with pytest.raises(Refused, match="another machine"):
        method(stranger).request("reset", "id")
    assert bmc.resets == []


def test_without_a_uuid_the_user_must_vouch_for_the_bmc(bmc, target):
    bmc.firmware = editing(lambda system, action: system.pop("UUID"))
    with pytest.raises(Refused, match="BMC reports no usable UUID"):
        method(target).check()
    assert "verify_identity is off" in method(target, verify_identity="no").check()[0]
    method(target, verify_identity="no").request("reset", "id")
    assert bmc.resets == [("gpu-1", "ForceRestart")]


def test_systems_that_cannot_be_told_apart_need_an_id(bmc, target):
    bmc.firmware = editing(lambda system, action: system.update(Name="System", UUID=UUID))
    with pytest.raises(Refused, match=f"several systems.*system_id to one of .*{UUID}"):
        method(target).check()
    with pytest.raises(Refused, match="has no system System_9"):
        method(target, system_id="System_9").check()
    method(target, address=f"https://{target.bmc['address']}{HOST}/").request("reset", "id")
    assert bmc.resets == [("gpu-1", "ForceRestart")]


def test_a_baseboard_that_cannot_be_read_is_passed_over(bmc, target):
    bmc.firmware = lambda request, forward: forward(request) if request.path in (SYSTEMS, HOST) else Response(500)
    assert method(target).check() == []


def test_a_paged_list_of_systems(bmc, target):
    first = Response.json(200, {"Members": [], "Members@odata.nextLink": f"{SYSTEMS}/"})
    bmc.firmware = editing(lambda system, action: None, {SYSTEMS: first})
    assert method(target).check() == []


def test_reset_types_behind_action_info(bmc, target):
    def change(system, action):
        del action[TYPES]
        action["@Redfish.ActionInfo"] = "/info"

    info = Response.json(200, {"Parameters": [{"Name": "ResetType", "AllowableValues": ["PowerCycle"]}]})
    posted = []

    def firmware(request, forward):
        if request.method == "POST":
            posted.append(json.loads(request.body))
            return Response(202)
        return editing(change, {"/info": info})(request, forward)

    bmc.firmware = firmware
    assert method(target).modes() == ("power_cycle",)
    with pytest.raises(Refused, match="cannot do a reboot of mode graceful"):
        method(target).request("graceful", "id")
    method(target).request("power_cycle", "id")
    assert posted == [{"ResetType": "PowerCycle"}]


def test_reset_types_that_are_unlisted_or_useless(bmc, target):
    bmc.firmware = editing(lambda system, action: action.pop(TYPES))
    assert method(target).modes() == ("graceful", "reset", "power_cycle")
    bmc.firmware = editing(lambda system, action: action.update({TYPES: ["ForceOff", "Nmi"]}))
    with pytest.raises(Refused, match="no way to restart"):
        method(target).check()


def test_tls_is_verified_unless_turned_off(target):
    with pytest.raises(Refused, match="certificate that is not trusted"):
        method(target, ca_cert=None).check()
    with pytest.raises(Refused, match="CA certificate cannot be loaded"):
        method(target, ca_cert="/no/such/file")
    assert method(target, ca_cert=None, validate_certs="false").check() == []


def test_credentials_stay_with_the_bmc(bmc, target):
    seen = []
    elsewhere = HttpFront(lambda request: seen.append(request) or Response(204))
    elsewhere.start()
    away = Response(307, headers={"Location": f"{elsewhere.url}/x"})
    try:
        for bmc.firmware in (
            lambda request, forward: away,
            answering_resets(away),
            editing(lambda system, action: action.update(target=f"{elsewhere.url}/x")),
            editing(lambda system, action: action.update(target=f"//127.0.0.1:{elsewhere.port}/x")),
        ):
            with pytest.raises(Refused, match="another host or port"):
                method(target).request("reset", "id")
    finally:
        elsewhere.stop()
    assert seen == []


def test_a_redirect_within_the_bmc_is_followed(bmc, target):
    bmc.firmware = editing(lambda system, action: None, {SYSTEMS: Response(308, headers={"Location": f"{SYSTEMS}/"})})
    assert method(target).check() == []


def test_a_wrong_password_is_tried_once(bmc, target):
    requests = []
    bmc.firmware = lambda request, forward: requests.append(request) or forward(request)
    with pytest.raises(Refused, match="rejected the user name or password") as refusal:
        method(target, password="hunter2").check()
    assert "hunter2" not in str(refusal.value)
    assert len(requests) == 1


def test_refusals(bmc, target, reboots):
    bmc.throttle = 1
    with pytest.raises(Refused, match="busy") as refusal:
        method(target).request("reset", "id")
    assert refusal.value.retryable
    echo = Response.json(400, {"error": {"@Message.ExtendedInfo": [{"Message": f"Locked for {PASSWORD}"}]}})
    for response, words in ((Response(403), "Operator role"), (echo, r"Locked for \*+ Next")):
        bmc.firmware = answering_resets(response)
        with pytest.raises(Refused, match=words) as refusal:
            method(target).request("reset", "id")
        assert not refusal.value.retryable
    assert reboots == []


def test_a_lost_answer_counts_as_sent(bmc, target, reboots):
    bmc.lose_answer = 1
    method(target).request("reset", "id")
    assert reboots == [("gpu-1", "redfish", "reset")]


def test_a_bmc_that_hangs_and_one_that_is_down(bmc, target):
    bmc.firmware = lambda request, forward: time.sleep(1.5)
    with pytest.raises(Refused, match="did not answer"):
        method(target, timeout=1).check()
    bmc.__exit__()
    with pytest.raises(Refused, match="cannot be reached"):
        method(target).request("reset", "id")


def test_the_caller_has_the_last_word(target, reboots):
    def call_off():
        raise KeyError

    with pytest.raises(KeyError):
        method(target).request("reset", "id", call_off)
    assert not reboots
