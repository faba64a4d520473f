"""Parts that the emulators share."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The kernel sends the parent-death signal when the starting thread ends, so one lasting thread starts everything.
_starter = ThreadPoolExecutor(1, "lab-power-starter")


@dataclass(frozen=True)
class Machine:
    """What a Node on this platform carries, and what an inventory would say about it."""

    provider_id: str = ""
    labels: dict = field(default_factory=dict)
    annotations: dict = field(default_factory=dict)
    hostvars: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict
    body: bytes


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)

    @classmethod
    def json(cls, status, document):
        return cls(status, json.dumps(document).encode(), {"Content-Type": "application/json"})


class HttpFront:
    """Serves `answer(Request)`, one request at a time. When that returns None, the connection drops unanswered.

    The port is bound from the start, so that `url` is known before `start`.
    """

    def __init__(self, answer, tls=None):
        lock = threading.Lock()

        class Handler(BaseHTTPRequestHandler):
            timeout = 30

            def serve(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name.title(): value for name, value in self.headers.items()}
                with lock:
                    response = answer(Request(self.command, self.path, headers, body))
                if response is None:
                    return
                self.send_response(response.status)
                for name, value in {**response.headers, "Content-Length": len(response.body)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(response.body)

            do_GET = do_POST = do_PUT = serve

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def start(self):
        self._thread.start()

    def stop(self):
        if self._thread.is_alive():
            self._server.shutdown()
        self._server.server_close()


def spend(owner, switch):
    """Whether a counting switch is still on; using it counts it down."""
    left = getattr(owner, switch)
    setattr(owner, switch, max(0, left - 1))
    return left > 0


def find_program(name):
    return shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))


def spawn(argv, **options):
    """Start a process that dies with this one."""
    argv = ["setpriv", "--pdeathsig", "KILL", *map(str, argv)]
    return _starter.submit(subprocess.Popen, argv, **{"stdin": subprocess.DEVNULL, **options}).result()


def end(process):
    process.kill()
    process.wait()


def await_start(process, ready, log):
    deadline = time.monotonic() + 60
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"{process.args} did not start:\n{log.read_text()}")
        time.sleep(0.05)
