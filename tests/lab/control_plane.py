"""A real etcd, API server, controller manager and scheduler. It knows nothing of the stand-in nodes."""

from __future__ import annotations

import base64
import json
import secrets
from pathlib import Path

from . import tools
from .api import UNREACHABLE, Api, ApiError
from .certificates import Authority
from .processes import Processes, free_port, kill
from .waiting import wait_until

CONTEXT = "lab"
USERS = {"admin": "system:masters", "nobody": "nobody"}
CONTROLLERS = (
    "clusterrole-aggregation,daemonset,deployment,disruption,garbagecollector,job,namespace,nodelifecycle,podgc,"
    "replicaset,resourceclaim-controller,root-ca-cert-publisher,serviceaccount,statefulset,taint-eviction-controller,"
    "ttl-after-finished"
)
# Collecting garbage less often halves the cost of starting.
GO_ENVIRONMENT = {"GOGC": "400", "GOMEMLIMIT": "3GiB"}


class ControlPlane:
    """
    `address` is advertised and put in kubeconfigs; `bind_address` is listened on, when it differs.
    `translate_exec` makes the API server speak SPDY to kubelets, which real ones expect and stand-ins cannot.
    `node_grace` is how many seconds a silent node stays Ready.
    """

    def __init__(self, folder: Path, address="127.0.0.1", bind_address=None, translate_exec=False, node_grace=30):
        self.folder = folder
        self.address = address
        self.port = free_port(bind_address or address)
        self.url = f"https://{address}:{self.port}"
        self.tokens = {user: secrets.token_hex(16) for user in USERS}
        self.processes = Processes()
        self._bind_address = bind_address or address
        self._translate_exec = translate_exec
        self._node_grace = node_grace
        self._running = {}
        (folder / "logs").mkdir(parents=True, exist_ok=True)
        (folder / "pki").mkdir(mode=0o700)
        self.authority = Authority(folder / "pki")
        self.api = Api(address, self.port, self.authority.certificate, self.tokens["admin"])
        for user, token in self.tokens.items():
            self.write_kubeconfig(self.kubeconfig(user), {"token": token})

    def __enter__(self):
        try:
            self.start_storage()
            self.start_api_server()
            self.start_controllers()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.processes.stop()
        self.api.close()

    def kubeconfig(self, user="admin") -> Path:
        return self.folder / f"{user}.kubeconfig"

    def write_kubeconfig(self, file: Path, user: dict, server=None) -> Path:
        authority = base64.b64encode(self.authority.certificate.read_bytes()).decode()
        cluster = {"server": server or self.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": CONTEXT,
            "clusters": [{"name": CONTEXT, "cluster": cluster}],
            "users": [{"name": CONTEXT, "user": user}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
        }
        file.touch(0o600)
        file.write_text(json.dumps(config, indent=2))
        return file

    def start_storage(self):
        self._etcd = f"http://127.0.0.1:{free_port()}"
        peer = f"http://127.0.0.1:{free_port()}"
        self._run(
            "etcd",
            f"--data-dir={self.processes.ram_folder()}/etcd",
            f"--listen-client-urls={self._etcd}",
            f"--advertise-client-urls={self._etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--heartbeat-interval=20",
            "--election-timeout=100",
        )

    def start_api_server(self):
        tokens = self.folder / "pki" / "tokens.csv"
        tokens.write_text("".join(f"{self.tokens[user]},{user},{user},{group}\n" for user, group in USERS.items()))
        certificate, key = self.authority.issue("apiserver", self.address, "127.0.0.1")
        self._run(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            f"--bind-address={self._bind_address}",
            f"--advertise-address={self.address}",
            f"--secure-port={self.port}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--client-ca-file={self.authority.certificate}",
            f"--kubelet-client-certificate={certificate}",
            f"--kubelet-client-key={key}",
            "--kubelet-preferred-address-types=InternalIP",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._signing_key()}",
            f"--service-account-signing-key-file={self._signing_key()}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--endpoint-reconciler-type=none",
            "--allow-privileged",
            "--profiling=false",
            f"--feature-gates=TranslateStreamCloseWebsocketRequests={str(self._translate_exec).lower()}",
        )
        wait_until(self._ready, "the API server to be ready", timeout=120)

    def stop_api_server(self):
        kill(self._running.pop("kube-apiserver"))

    def restart_api_server(self):
        self.stop_api_server()
        self.start_api_server()

    def start_controllers(self):
        """The garbage collector looks for new kinds every 30 s, so CRDs made before this call save that wait."""
        shared = [f"--kubeconfig={self.kubeconfig()}", "--leader-elect=false", "--secure-port=0"]
        shared += ["--kube-api-qps=500", "--kube-api-burst=1000"]
        self._run(
            "kube-controller-manager",
            *shared,
            f"--controllers={CONTROLLERS}",
            f"--root-ca-file={self.authority.certificate}",
            f"--node-monitor-grace-period={self._node_grace}s",
            "--node-monitor-period=1s",
        )
        self._run("kube-scheduler", *shared)

    def _signing_key(self) -> Path:
        key = self.folder / "pki" / "service-accounts.key"
        return key if key.exists() else self.authority.issue("service-accounts")[1]

    def _run(self, program, *arguments):
        with open(self.folder / "logs" / f"{program}.log", "a") as log:
            self._running[program] = self.processes.start(
                [tools.path(program), *arguments], stdout=log, stderr=log, env=GO_ENVIRONMENT, cwd=self.folder
            )

    def _ready(self) -> bool:
        for program, process in self._running.items():
            if process.poll() is not None:
                log = (self.folder / "logs" / f"{program}.log").read_text()
                raise RuntimeError(f"{program} exited with {process.returncode}:\n{log[-2000:]}")
        try:
            return self.api.request("GET", "/readyz") == "ok"
        except (ApiError, *UNREACHABLE):
            return False
