"""Redfish: one sushy-tools emulator, shown to each node's users as that node's own BMC, over TLS."""

from __future__ import annotations

import base64
import datetime
import functools
import http.client
import ipaddress
import json
import socket
import ssl
import sys
import tempfile
import threading
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

from ..processes import free_port
from ._common import HttpFront, Machine, Request, Response, await_start, end, spawn, spend

USERNAME = "operator"
PASSWORD = "lab-redfish-secret"
SYSTEMS = "/redfish/v1/Systems"

# A power change lands after 1 to 11 s, at random. The lab fixes the delay, so that runs are repeatable.
_LAUNCH = """
import types
from sushy_tools.emulator import main
main.fakedriver.random = types.SimpleNamespace(randint=lambda low, high: {delay})
main.main()
"""


def _write_certificate(folder):
    """A self-signed certificate for 127.0.0.1, as bmc.pem and bmc.key."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=lab BMC")
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + 30 * day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    (folder / "bmc.pem").write_bytes(certificate.public_bytes(forms.Encoding.PEM))
    (folder / "bmc.key").write_bytes(
        key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    )


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Redfish:
    """`add` works before and after entering. Each BMC lists a GPU baseboard first, then its host.

    A restart calls `reboot` at once; off and then on calls it with power_cycle when the power returns. A reset of
    the baseboard calls nothing. `off` holds the names of hosts without power, and `resets` lists every
    (system's name, ResetType) received. Switches: the counts `throttle` and `lose_answer`, each spent by one reset,
    and `firmware(request, forward) -> Response`, which stands between the client and sushy-tools to play a vendor.
    """

    def __init__(self, workdir, reboot, delay=1):
        Path(workdir).mkdir(parents=True, exist_ok=True)
        self._folder = Path(tempfile.mkdtemp(prefix="redfish-", dir=workdir))
        self._reboot = reboot
        self._delay = delay
        self._baseboard = str(uuid.uuid4())
        self._names = {self._baseboard: "HGX_Baseboard_0"}
        self._listener = HttpFront(self._notified)
        self._fronts = [self._listener]
        self._lock = threading.Lock()
        self._entered = False
        self._process = self._port = None
        _write_certificate(self._folder)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self._folder / "bmc.pem", self._folder / "bmc.key")
        self.env = {}
        self.off = set()
        self.resets = []
        self.throttle = self.lose_answer = 0
        self.firmware = lambda request, forward: forward(request)

    def add(self, name, system_uuid, host=None):
        with self._lock:
            self._names[system_uuid] = name
            self._port = None
        front = HttpFront(functools.partial(self._answer, system_uuid), self._tls)
        self._fronts.append(front)
        if self._entered:
            front.start()
        bmc = {"address": f"127.0.0.1:{front.port}", "username": USERNAME, "password": PASSWORD}
        return Machine(hostvars={"gpufleet_bmc": {**bmc, "ca_cert": str(self._folder / "bmc.pem")}})

    def __enter__(self):
        self._entered = True
        for front in self._fronts:
            front.start()
        return self

    def __exit__(self, *exc):
        for front in self._fronts:
            front.stop()
        with self._lock:
            self._entered = False
            if self._process:
                end(self._process)

    def _sushy_port(self):
        """sushy-tools reads its systems once, so it starts on first use, and again after an `add`. Its state lasts."""
        with self._lock:
            if not self._entered:
                raise ConnectionRefusedError("the emulator has ended")
            if self._port is None:
                if self._process:
                    end(self._process)
                port, log = free_port(), self._folder / "sushy.log"
                launch = [sys.executable, "-c", _LAUNCH.format(delay=self._delay), "--fake", "-i", "127.0.0.1"]
                with log.open("a") as output:
                    options = ["-p", port, "--config", self._configure()]
                    self._process = spawn([*launch, *options], stdout=output, stderr=output, env={})
                await_start(self._process, lambda: _listens(port), log)
                self._port = port
            return self._port

    def power_off(self, name):
        """Cut a host's power, as a run that was killed halfway through a power cycle leaves it."""
        system = next(system for system, known in reversed(self._names.items()) if known == name)
        self._as_operator("POST", f"{SYSTEMS}/{system}/Actions/ComputerSystem.Reset", b'{"ResetType": "ForceOff"}')
        time.sleep(self._delay)
        self._as_operator("GET", f"{SYSTEMS}/{system}")

    def _configure(self):
        import bcrypt

        users = self._folder / "users"
        users.write_text(f"{USERNAME}:{bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()}\n")
        settings = {
            "SUSHY_EMULATOR_AUTH_FILE": str(users),
            "SUSHY_EMULATOR_STATE_DIR": str(self._folder / "state"),
            "EXTERNAL_NOTIFICATION_URL": self._listener.url,
            "SUSHY_EMULATOR_FAKE_SYSTEMS": [
                {"uuid": system, "name": name, "power_state": "On", "nics": []}
                | {"external_notifier": system != self._baseboard}
                for system, name in self._names.items()
            ],
        }
        config = self._folder / "sushy.conf"
        config.write_text("".join(f"{key} = {value!r}\n" for key, value in settings.items()))
        return config

    def _answer(self, system, request):
        if request.method == "POST" and spend(self, "throttle"):
            return Response(503, headers={"Retry-After": "1"})
        response = self.firmware(request, functools.partial(self._forward, system))
        return None if request.method == "POST" and spend(self, "lose_answer") else response

    def _forward(self, system, request):
        own = (self._baseboard, system)
        asked = request.path.removeprefix(SYSTEMS).strip("/").partition("/")[0]
        if asked in self._names and asked not in own:
            return Response(404)
        response = self._ask_sushy(request)
        if request.method == "POST" and response.status == 204:
            self.resets.append((self._names[asked], json.loads(request.body)["ResetType"]))
        if request.path.rstrip("/") == SYSTEMS and response.status == 200:
            members = {"Members": [{"@odata.id": f"{SYSTEMS}/{each}"} for each in own], "Members@odata.count": 2}
            return Response.json(200, json.loads(response.body) | members)
        return response

    def _ask_sushy(self, request):
        with closing(http.client.HTTPConnection("127.0.0.1", self._sushy_port(), timeout=30)) as connection:
            connection.request(request.method, request.path, request.body, request.headers)
            answer = connection.getresponse()
            return Response(answer.status, answer.read(), {"Content-Type": answer.getheader("Content-Type", "")})

    def _as_operator(self, verb, path, body=b""):
        login = base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
        self._ask_sushy(
            Request(verb, path, {"Authorization": f"Basic {login}", "Content-Type": "application/json"}, body)
        )

    def _notified(self, request):
        system = json.loads(request.body)
        name, pending = system["name"], system.get("pending_power")
        if pending:
            if "Restart" in pending["power_state"]:
                self._reboot(name, "redfish", "graceful" if "Graceful" in pending["power_state"] else "reset")
            # A change lands only when the system is next read.
            timer = threading.Timer(self._delay, self._read, [system["uuid"]])
            timer.daemon = True
            timer.start()
        elif system["power_state"] == "Off":
            self.off.add(name)
        elif name in self.off:
            self.off.remove(name)
            self._reboot(name, "redfish", "power_cycle")
        return Response(204)

    def _read(self, system):
        with suppress(OSError, http.client.HTTPException):
            self._as_operator("GET", f"{SYSTEMS}/{system}")
