"""Debian's Pushgateway, Prometheus and Alertmanager on loopback, with the files of examples/monitoring/."""

from __future__ import annotations

import json
import urllib.error
import urllib.request
from pathlib import Path

import yaml

from .processes import free_port
from .tools import CHECKOUT

EXAMPLES = CHECKOUT / "examples" / "monitoring"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Stack:
    """Only the examples' addresses and waits are changed. Alertmanager sends repairs to `webhook`, with `token`."""

    def __init__(self, lab, folder: Path, webhook: str, token: str):
        self._lab, self._folder = lab, folder / "monitoring"
        self._folder.mkdir()
        self.pushgateway = self._start("prometheus-pushgateway", "--persistence.file=")
        self.alertmanager = self._start(
            "prometheus-alertmanager",
            f"--config.file={self._routes(webhook, token)}",
            f"--storage.path={self._folder}/alerts",
            "--cluster.listen-address=",
        )
        self._start("prometheus", f"--config.file={self._scrapes()}", f"--storage.tsdb.path={self._folder}/series")

    def push(self, line: str) -> None:
        DIRECT.open(
            urllib.request.Request(f"{self.pushgateway}/metrics/job/gpufleet", f"{line}\n".encode(), method="PUT")
        )

    def pushed(self) -> str:
        return DIRECT.open(f"{self.pushgateway}/metrics").read().decode()

    def alerts(self, receiver: str) -> set[tuple[str, str]]:
        """The name and node of each alert that Alertmanager routes to that receiver, of the scraped metrics."""
        alerts = json.load(DIRECT.open(f"{self.alertmanager}/api/v2/alerts?receiver={receiver}"))
        labels = [alert["labels"] for alert in alerts if alert["labels"].get("job") == "gpufleet"]
        return {(each["alertname"], each.get("node", "")) for each in labels}

    def _routes(self, webhook: str, token: str) -> Path:
        config = yaml.safe_load((EXAMPLES / "alertmanager.yml").read_text())
        config["route"]["routes"][0]["group_wait"] = "1s"
        [hook] = config["receivers"][-1]["webhook_configs"]
        (self._folder / "token").write_text(token)
        hook["url"], hook["http_config"]["authorization"]["credentials_file"] = webhook, str(self._folder / "token")
        return self._write("alertmanager.yml", config)

    def _scrapes(self) -> Path:
        def at(url):
            return {"static_configs": [{"targets": [url.removeprefix("http://")]}]}

        rules = yaml.safe_load((EXAMPLES / "rules.yml").read_text())
        for rule in rules["groups"][0]["rules"]:
            rule.pop("for", None)
        config = {
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": [str(self._write("rules.yml", rules))],
            "alerting": {"alertmanagers": [at(self.alertmanager)]},
            "scrape_configs": [{"job_name": "pushgateway", "honor_labels": True, **at(self.pushgateway)}],
        }
        return self._write("prometheus.yml", config)

    def _write(self, name: str, content: dict) -> Path:
        (self._folder / name).write_text(json.dumps(content))
        return self._folder / name

    def _start(self, program: str, *options: str) -> str:
        address = f"127.0.0.1:{free_port()}"
        with open(self._lab.folder / "logs" / f"{program}.log", "w") as log:
            command = [program, f"--web.listen-address={address}", *options]
            process = self._lab.processes.start(command, env={"PATH": "/usr/bin"}, stdout=log, stderr=log)

        def is_ready():
            assert process.poll() is None, f"{program} has ended. `make system-packages` installs it."
            try:
                return DIRECT.open(f"http://{address}/-/ready").status == 200
            except urllib.error.URLError:
                return False

        self._lab.wait_until(is_ready, program)
        return f"http://{address}"
