"""SSH: OpenSSH's sshd for each node, with every session inside that node's sandbox."""

from __future__ import annotations

import os
import pwd
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from .. import tools
from ..host import sessions
from ._common import Machine, end, find_program, spawn

_CONFIG = """HostKey "{folder}/host_key"
AuthorizedKeysFile "{keys}"
ForceCommand exec /bin/sh {session}
Subsystem sftp /usr/lib/openssh/sftp-server
AuthenticationMethods publickey
PermitRootLogin prohibit-password
DisableForwarding yes
PermitUserRC no
StrictModes no
UsePAM no
PrintMotd no
PrintLastLog no
KexAlgorithms curve25519-sha256
"""
_COMMAND = "@COMMAND@"


def _new_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


class _Server:
    """Starts an sshd for each connection, as inetd does, so that every connection can be cut."""

    def __init__(self, folder, host, authorized_keys):
        (folder / "tmp").mkdir()
        self.host_key = _new_key(folder / "host_key")
        session = shlex.quote(str(folder / "session"))
        (folder / "config").write_text(_CONFIG.format(folder=folder, keys=authorized_keys, session=session))
        self._folder = folder
        self._host = host
        self._lock = threading.Lock()
        self._is_up = True
        self._connections = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def set_up(self, is_up):
        with self._lock:
            self._is_up = is_up
            while self._connections and not is_up:
                connection, process = self._connections.pop()
                with connection, suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
                end(process)

    def close(self):
        self.set_up(False)
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError:
                return
            with self._lock:
                if self._is_up:
                    self._connections.append((connection, self._serve(connection)))
                else:
                    connection.close()

    def _serve(self, connection):
        folder = self._folder
        argv = self._host.sandbox(
            ["/bin/sh", "-c", _COMMAND], view="ssh", bwrap=tools.path("bwrap"), scratch=folder / "tmp"
        )
        words = ['"${SSH_ORIGINAL_COMMAND:-sh}"' if word == _COMMAND else shlex.quote(str(word)) for word in argv]
        show = shlex.join([sys.executable, "-IS", sessions.__file__, str(self._host.root)])
        (folder / "session.new").write_text(f"{show} </dev/null\nexec {' '.join(words)}\n")
        (folder / "session.new").replace(folder / "session")
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [find_program("sshd"), "-i", "-f", folder / "config", "-E", folder / "log"]
        return spawn(command, stdin=connection, stdout=connection, stderr=subprocess.DEVNULL)


class Sshd:
    """`add` works before and after entering, and needs the node's `host`.

    This never calls `reboot`: a reboot from inside shows in `host.take_reboot_request()`. Call `down(name)` when the
    node goes down, which cuts its connections and drops new ones, and `up(name)` when it has booted. The sandbox has
    no sftp-server, so files travel by Ansible's piped method.
    """

    def __init__(self, workdir, reboot):
        Path(workdir).mkdir(parents=True, exist_ok=True)
        self._folder = Path(tempfile.mkdtemp(prefix="ssh-", dir=workdir)).resolve()
        self._servers = {}
        self.env = {}
        _new_key(self._folder / "id")
        if os.geteuid() == 0:
            # As root, sshd confines its unauthenticated half to this empty folder, which its service would make.
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)

    @staticmethod
    def missing():
        return [program for program in ("sshd", "ssh", "ssh-keygen") if not find_program(program)]

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        for server in self._servers.values():
            server.close()

    def add(self, name, system_uuid, host=None):
        assert host is not None, "without a stand-in host, sessions would have nowhere safe to run"
        if name in self._servers:
            self._servers[name].close()
        folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self._folder))
        server = self._servers[name] = _Server(folder, host, self._folder / "id.pub")
        known_hosts = self._folder / "known_hosts"
        with known_hosts.open("a") as file:
            file.write(f"[127.0.0.1]:{server.port} {server.host_key}")
        options = (f"UserKnownHostsFile={known_hosts}", "StrictHostKeyChecking=yes", "IdentitiesOnly=yes")
        return Machine(
            hostvars={
                "ansible_connection": "ssh",
                "ansible_host": "127.0.0.1",
                "ansible_port": server.port,
                # Whoever logs in is root inside the sandbox, which has no sudo.
                "ansible_user": pwd.getpwuid(os.geteuid()).pw_name,
                "ansible_become": False,
                "ansible_ssh_private_key_file": str(self._folder / "id"),
                "ansible_ssh_common_args": shlex.join(["-F", os.devnull, *(f"-o{each}" for each in options)]),
                "ansible_ssh_transfer_method": "piped",
                "ansible_remote_tmp": "/tmp/.ansible",
                "ansible_python_interpreter": "/usr/local/bin/python3",
            }
        )

    def down(self, name):
        self._servers[name].set_up(False)

    def up(self, name):
        self._servers[name].set_up(True)
