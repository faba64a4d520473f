"""An AWX inventory's hosts: how a sync changes them, and what a job gets of them."""

from __future__ import annotations

import json
import subprocess
from dataclasses import dataclass, field

from ..tools import CHECKOUT


@dataclass
class Host:
    variables: dict = field(default_factory=dict)
    groups: tuple[str, ...] = ("gpu_nodes",)
    enabled: bool = True
    is_from_source: bool = False


def sync(env: dict, source: str = "awx-inventory.yml") -> subprocess.CompletedProcess:
    """An inventory update from the project. AWX's own collection path replaces the one in ansible.cfg."""
    file = CHECKOUT / source
    command = ["ansible-inventory", "--list", "--export", "-i", file, "--playbook-dir", file.parent]
    env = {**env, "ANSIBLE_COLLECTIONS_PATH": "~/.ansible/collections", "ANSIBLE_INVENTORY_UNPARSED_FAILED": "True"}
    return subprocess.run(command, env=env, cwd=CHECKOUT, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def update(hosts: dict[str, Host], source: dict, env: dict) -> None:
    """Sync that source into the hosts."""
    done = sync(env, source["source_path"])
    assert done.returncode == 0, done.stderr
    listed = json.loads(done.stdout)
    found = listed.pop("_meta")["hostvars"]
    for name in [name for name, host in hosts.items() if host.is_from_source and source["overwrite"]]:
        if name not in found:
            del hosts[name]
    for name, variables in found.items():
        host = hosts.setdefault(name, Host())
        host.variables = variables if source["overwrite_vars"] else {**host.variables, **variables}
        host.groups = tuple(group for group, members in listed.items() if name in members.get("hosts", ()))
        host.is_from_source = True


def script_data(hosts: dict[str, Host], variables: dict, number=1, slices=1) -> dict:
    """What the job's inventory script prints. It leaves out disabled hosts, but still names their groups."""
    names = sorted(name for name, host in hosts.items() if host.enabled)[number - 1 :: slices]
    groups = sorted({group for host in hosts.values() for group in host.groups})
    everything = {"hosts": [name for name in names if not hosts[name].groups], "children": groups, "vars": variables}
    members = {group: [name for name in names if group in hosts[name].groups] for group in groups}
    hostvars = {name: {**hosts[name].variables, "remote_host_enabled": "true"} for name in names}
    return {
        "all": {key: value for key, value in everything.items() if value or key == "hosts"},
        **{group: {"hosts": listed} for group, listed in members.items() if listed},
        "_meta": {"hostvars": hostvars},
    }
