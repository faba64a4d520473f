"""The reboot method `host`, judged by what the guest's kernel writes to its console."""

import re

import pytest

# The shutdown must get as far as the driver before it is forced, also on a busy machine.
FORCE_AFTER = 40


@pytest.mark.parametrize("via", ["pod", "ssh"])
def test_a_shutdown_that_hangs_in_the_driver_is_forced(lab, guest, via):
    """By then systemd has stopped every unit, pod and login, and has killed all processes that it does not spare."""
    guest.load_driver()
    guest.switch_on("hang_on_shutdown")
    boot = len(guest.boots())

    lab.module("_host_restart", via, mode="graceful", boot_id=guest.boot_id, force_after=FORCE_AFTER)

    lab.wait_for_node(boot + 1)
    assert len(guest.boots()) == boot + 1
    steps = ("Sending SIGKILL to remaining processes", "nvidia: hanging", "sysrq: Resetting")
    assert re.findall("|".join(steps), guest.boots()[-2]) == list(steps)
