"""IPMI: one of OpenIPMI's ipmi_sim per node."""

from __future__ import annotations

import os
import shlex
import socket
import tempfile
import threading
import uuid
from pathlib import Path

from ..processes import free_port
from ._common import Machine, await_start, end, find_program, spawn

USERNAME = "operator"
PASSWORD = "lab-ipmi-secret"

_LAN = """name "bmc"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 {port}
  priv_limit admin
  allowed_auths_callback md5
  allowed_auths_user md5
  allowed_auths_operator md5
  allowed_auths_admin md5
  guid {guid}
endlan
chassis_control "./control"
user 2 true "{username}" "{password}" operator 10 md5
"""
_COMMANDS = """mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
mc_enable 0x20
"""
# A reset does nothing to a host that is off, and a soft shutdown leaves it off.
_CONTROL = """#!/bin/sh
cd {folder} || exit 1
tell() {{ echo {name} "$1" > ../events; }}
case "$*" in
  "get power") if [ -e off ]; then echo power:0; else echo power:1; fi ;;
  "set power 0" | "set shutdown 1") : > off ;;
  "set power 1") if [ -e off ]; then rm off; tell power_cycle; fi ;;
  "set reset 1") [ -e off ] || tell reset ;;
  *) exit 1 ;;
esac
"""
_PRESENCE_PING = bytes.fromhex("0600ff06000011be80000000")


def _answers(port):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.settimeout(0.2)
        try:
            probe.connect(("127.0.0.1", port))
            probe.send(_PRESENCE_PING)
            return bool(probe.recv(64))
        except OSError:
            return False


class Ipmi:
    """`add` works before and after entering. Off and then on calls `reboot` with power_cycle when the power returns.

    ipmi_sim gives a session whatever privilege it asks for, above its user's limit too. It also ignores ipmitool's
    question about cipher suites, which costs 10 s a call, so the host variables name one.
    """

    def __init__(self, workdir, reboot):
        Path(workdir).mkdir(parents=True, exist_ok=True)
        self._folder = Path(tempfile.mkdtemp(prefix="ipmi-", dir=workdir))
        self._reboot = reboot
        self._bmcs = {}
        self._processes = []
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self.env = {}

    @staticmethod
    def missing():
        return [program for program in ("ipmi_sim", "ipmitool") if not find_program(program)]

    def add(self, name, system_uuid, host=None):
        folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self._folder))
        port = free_port(kind=socket.SOCK_DGRAM)
        self._bmcs[name] = folder, port
        control = folder / "control"
        control.write_text(_CONTROL.format(folder=shlex.quote(str(folder)), name=shlex.quote(name)))
        control.chmod(0o755)
        # Most firmware gives the GUID in SMBIOS's byte order.
        guid = uuid.UUID(system_uuid).bytes_le.hex()
        (folder / "lan.conf").write_text(_LAN.format(port=port, guid=guid, username=USERNAME, password=PASSWORD))
        (folder / "commands").write_text(_COMMANDS)
        if self._listener.is_alive():
            self._start(name)
        bmc = {"protocol": "ipmi", "address": f"127.0.0.1:{port}", "username": USERNAME, "password": PASSWORD}
        return Machine(hostvars={"gpufleet_bmc": {**bmc, "cipher_suite": 3}})

    def __enter__(self):
        os.mkfifo(self._folder / "events")
        self._events = os.open(self._folder / "events", os.O_RDWR)
        self._listener.start()
        try:
            for name in self._bmcs:
                self._start(name)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc):
        for process in self._processes:
            end(process)
        if self._listener.is_alive():
            os.write(self._events, b"\n")
            self._listener.join()

    def power_off(self, name):
        folder, _port = self._bmcs[name]
        (folder / "off").touch()

    def _start(self, name):
        folder, port = self._bmcs[name]
        log = folder / "log"
        with log.open("w") as output:
            command = [find_program("ipmi_sim"), "-c", "lan.conf", "-f", "commands", "-s", ".", "-n"]
            process = spawn(command, cwd=folder, stdout=output, stderr=output)
        self._processes.append(process)
        await_start(process, lambda: _answers(port), log)

    def _listen(self):
        with open(self._events) as events:
            for line in iter(events.readline, "\n"):
                name, mode = line.split()
                self._reboot(name, "ipmi", mode)
