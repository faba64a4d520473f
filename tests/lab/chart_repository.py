"""NVIDIA's chart repository: the lab's charts, served on loopback and known to the lab's Helm as `nvidia`."""

from __future__ import annotations

import functools
import http.server
import threading
from contextlib import contextmanager

from .lab import CHART
from .nvidia import dra


class _Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def chart_repository(lab):
    """It also has a later version of the operator's chart, which a reinstall must not take."""
    folder = lab.folder / "chart-repository"
    for arguments in ([CHART], [CHART, "--version", "v99.0.0"], [dra.CHART]):
        lab.helm("package", *arguments, "--destination", folder)
    lab.helm("repo", "index", folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            lab.helm("repo", "add", "nvidia", f"http://127.0.0.1:{server.server_port}")
            yield
        finally:
            server.shutdown()
