# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Running a user's task file on one node, from inside the task that takes its turn.

Ansible's own executor runs it, with this run's inventory, variables and vault. The turn so stays one task, which keeps
its slot alive and its cordon in place however long the user's tasks take.
"""

from __future__ import annotations

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ansible.errors import AnsibleError
from ansible.executor.task_queue_manager import AnsibleEndPlay, TaskQueueManager

from ...module_utils._errors import FleetError
from ..controller._action import IN_TURN
from ..controller._text import one_line
from ..drain import _drain
from ..kube._kubeconfig import CONNECTION_VARIABLES
from ..kube._objects import Json
from ..maintenance import _leftover
from ..maintenance._step import StepContext
from ..node import _runner
from ..node._discovery import POD_CONNECTION
from ..node._live import Replaced, TakenOver
from . import _inputs, _outcomes
from ._file import TaskFile

_CALLBACK = "gpufleet.ops._outcomes"


def run(work: StepContext, file: TaskFile, part: str) -> Json:
    """Note each task's outcome in the report, and return the facts that are set. Raises when a task fails."""
    action = work.host.action
    log = _outcomes.begin(work, part, _inputs.words_in(action, file))
    variables, name = action._task.get_variable_manager(), action.variables["inventory_hostname"]
    _aim_at(work, variables, name)
    passwords = {"conn_pass": action._play_context.password, "become_pass": action._play_context.become_pass}
    try:
        play = file.as_play(action, work.settings.task_timeout)
        if not work.host.uses_pod:  # The pod's connection marks every command itself. The outer play has handlers.
            _runner.mark(play)
            _runner.mark(action._task.get_play())
        with _leftover.noted(work):
            with _executor(variables, action._loader, passwords) as executor, _cordon_kept(work, executor, log):
                code = _run_play(executor, play)
            if code or not log.outcomes:
                raise log.failure(file.path.name)
    except AnsibleError as error:
        said = one_line(log.redact(str(error)), 600)
        raise FleetError(f"{file} cannot be run.", "fix it, then run this again.", task_output=said) from None
    return dict(variables.get_vars(host=variables._inventory.get_host(name)))


def _aim_at(work: StepContext, variables: Any, name: str) -> None:
    """Narrow this worker's copy of the inventory to the host, and have its tasks reach the node itself."""
    inventory = variables._inventory
    inventory.restrict_to_hosts([inventory.get_host(name)])
    variables.set_nonpersistent_facts(name, {IN_TURN: work.node.name})
    if work.host.uses_pod:
        # Options that came from module_defaults would not reach the connection, which would take another cluster.
        options = work.host.action.connection_options()
        cluster = {CONNECTION_VARIABLES[key]: value for key, value in options.items() if value is not None}
        pod = {
            "ansible_connection": POD_CONNECTION,
            "ansible_node_pod_target": "host",
            "ansible_node_pod_command_timeout": work.settings.task_timeout,
            "gpufleet_node_name": work.node.name,
        }
        # Nothing may outrank these: with -e ansible_connection=local, the tasks would change the controller.
        variables.set_nonpersistent_facts(name, {**pod, **cluster})
        for key in pod:
            variables.extra_vars.pop(key, None)


@contextmanager
def _executor(variables: Any, loader: Any, passwords: Json) -> Iterator[Any]:
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    executor = TaskQueueManager(variables._inventory, variables, loader, passwords, _CALLBACK, False, forks=1)
    try:
        yield executor
    finally:
        executor.cleanup()
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _run_play(executor: Any, play: Any) -> int:
    try:
        return int(executor.run(play))
    except AnsibleEndPlay as end:
        return int(end.result)


@contextmanager
def _cordon_kept(work: StepContext, executor: Any, log: _outcomes.Log) -> Iterator[None]:
    """Guard the node from another thread. The tasks stop once it is no longer this run's, but not for an outage.

    Pods are evicted only after a lifted cordon, since the tasks may start some of their own.
    """
    node, ended = work.node, threading.Event()
    lost: list[FleetError] = []

    lifts = node.recordoned

    def pending() -> str | None:
        has_intruders = node.recordoned > lifts and _drain.occupants(node)
        return None if ended.is_set() or has_intruders else f"the task {log.current}"

    def guard() -> None:
        while not ended.is_set():
            try:
                node.wait(pending, math.inf)
                if not ended.is_set():
                    work.drain(work.settings.rules("all").at_once())
            except (Replaced, TakenOver) as error:
                lost.append(error)
                executor.terminate()
                return
            except FleetError as error:
                node.say(error.cause)
                ended.wait(1)

    thread = threading.Thread(target=guard, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        node.wake.set()
        thread.join()
    if lost:
        raise lost[0]
