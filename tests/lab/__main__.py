"""`python -m lab up|down|demo`, with tests/ on the Python path. The Makefile wraps these."""

from __future__ import annotations

import argparse
import fcntl
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

from . import demo, install_scenarios, scenarios, tools
from .lab import Lab
from .scenarios import healthy
from .waiting import wait_until

SCENARIOS = {**scenarios.SCENARIOS, **install_scenarios.SCENARIOS}
STATE = tools.CHECKOUT / ".lab"
RUNNING = STATE / "up"
# Locked by the process that serves the lab, and holds its ID. An unlocked file's ID is never trusted.
LOCK = STATE / "up.pid"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m lab", description=__doc__)
    parser.add_argument("command", choices=["up", "down", "demo", "serve"], help="`serve` is `up` in the foreground")
    parser.add_argument("--scenario", choices=SCENARIOS, default="wedged-uvm")
    parser.add_argument(
        "--nodes", type=int, help="how many GPU nodes `healthy` has; others gain that many healthy ones"
    )
    arguments = parser.parse_args()
    STATE.mkdir(exist_ok=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        return {"up": up, "down": down, "demo": run_demo, "serve": serve}[arguments.command](arguments)
    except KeyboardInterrupt:
        return 130


def run_demo(_) -> int:
    tools.install_all()
    shutil.rmtree(STATE / "demo", ignore_errors=True)
    print("Starting the lab...", flush=True)
    with Lab(SCENARIOS["edited-by-hand"](), STATE / "demo") as lab:
        return demo.run(lab)


def up(_) -> int:
    if _server():
        sys.exit("A lab is already running. End it with `make lab-down`.")
    tools.install_all()
    shutil.rmtree(RUNNING, ignore_errors=True)
    command = [sys.executable, "-m", "lab", *("serve" if each == "up" else each for each in sys.argv[1:])]
    with open(STATE / "up.log", "w") as log:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    try:
        wait_until(lambda: (RUNNING / "env").exists() or server.poll() is not None, "the lab to start", 1800)
    except BaseException:
        server.terminate()
        raise
    if server.poll() is not None:
        sys.exit(f"The lab did not start:\n{(STATE / 'up.log').read_text()}")
    print((RUNNING / "env").read_text())
    print(f"# To use the lab from this shell: . {shlex.quote(str(RUNNING / 'env'))}")
    print(f"# The nodes' SSH and BMC settings are in {RUNNING / 'inventory.json'}")
    return 0


def down(_) -> int:
    if pid := _server():
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: not _server(), "the lab to stop")
    print("The lab has stopped." if pid else "No lab is running.")
    return 0


def serve(arguments) -> int:
    scenario = SCENARIOS[arguments.scenario]()
    if arguments.nodes is not None:
        more = healthy(arguments.nodes)
        names = {node.name for node in scenario.nodes}
        extra = [node for node in more.nodes if node.name not in names]
        scenario = more if arguments.scenario == "healthy" else scenario.but(nodes=[*scenario.nodes, *extra])
    with open(LOCK, "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        LOCK.write_text(str(os.getpid()))
        shutil.rmtree(RUNNING, ignore_errors=True)
        with Lab(scenario, RUNNING) as lab:
            lab.inventory()
            (RUNNING / "env.new").write_text(_shell(lab.variables))
            (RUNNING / "env.new").rename(RUNNING / "env")
            while True:
                time.sleep(3600)


def _shell(variables: dict) -> str:
    """Settings for a real cluster or cloud in the user's shell would win over the lab's, so they are unset."""
    lines = [r"unset $(env | grep -E -o '^(K8S_AUTH_|AWS_|HELM_KUBE)[A-Z0-9_]*')"]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in variables.items() if name != "PATH"]
    lines += [f'export PATH={shlex.quote(variables["PATH"])}:"$PATH"']
    lines += ['export no_proxy="127.0.0.1,localhost,$no_proxy" NO_PROXY="127.0.0.1,localhost,$NO_PROXY"']
    return "\n".join(lines) + "\n"


def _server() -> int | None:
    with open(LOCK, "a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(wait_until(LOCK.read_text, "the lab's process ID", 5))
    return None


if __name__ == "__main__":
    sys.exit(main())
