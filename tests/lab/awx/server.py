"""An AWX server that has only what docs/awx.md tells people to make before they run configure.yml."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

from .. import ansibles, bytecode, environment
from ..tools import CHECKOUT
from .api import TOKEN, Api
from .objects import LINKS, NODES, Objects

# By name, the kind of each one's type.
CREDENTIALS = {
    "gpufleet": "kubernetes",
    "gpufleet-cleanup": "kubernetes",
    "aws": "cloud",
    "registry": "registry",
    "git": "scm",
}
# Each has one member, of the same name. The user `admin` may do anything.
TEAMS = ("launcher", "approver", "bystander")
SETTINGS = {
    "awx_scm_url": "https://git.example.invalid/ops.git",
    "awx_image": "registry.example.invalid/ee",
    "awx_cleanup_credentials": ["gpufleet-cleanup"],
    "awx_launchers": ["launcher"],
    "awx_approvers": ["approver"],
}


class Server:
    def __init__(self, folder: Path):
        self.folder, self.objects = folder, Objects()
        self.api = Api(self.objects)
        organization = self.objects.create("organizations", {"name": "Default"})["id"]
        for name, kind in CREDENTIALS.items():
            self.objects.create("credentials", {"name": name, "credential_type__kind": kind})
        for name in TEAMS:
            self.objects.create("teams", {"name": name, "organization": organization})

    def configure(self, playbook=CHECKOUT / "examples/awx/configure.yml", **settings) -> subprocess.CompletedProcess:
        """Run the set-up playbook as docs/awx.md says to."""
        command = ["ansible-playbook", "-i", "localhost,", "-c", "local", playbook]
        command += ["-e", json.dumps({**SETTINGS, **settings})]
        with self.api.serving() as url:
            env = {
                **environment.complete(environment.lab_variables(self.folder, Path(os.devnull), "helm"), self.folder),
                "CONTROLLER_HOST": url,
                "CONTROLLER_OAUTH_TOKEN": TOKEN,
                "ANSIBLE_COLLECTIONS_PATH": str(ansibles.awx_collection()),
                "ANSIBLE_PYTHON_INTERPRETER": sys.executable,
                "ANSIBLE_PIPELINING": "true",
                "PYTHONPATH": str(bytecode.startup_folder()),
            }
            options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            return subprocess.run(command, env=env, cwd=self.folder, text=True, **options)

    def template(self, name: str) -> dict:
        """A job template or a workflow's."""
        [found] = self.objects.all("job_templates", name=name) + self.objects.all("workflow_job_templates", name=name)
        return found

    def questions(self, template: dict) -> list[dict]:
        return self.objects.surveys.get(template["id"], {}).get("spec", []) if template["survey_enabled"] else []

    def set_variables(self, name: str, variables: dict) -> None:
        """Fill in a template's field Variables."""
        self.template(name)["extra_vars"] = json.dumps(variables)

    def first_nodes(self, workflow: dict) -> list[dict]:
        """Those that start when the workflow is launched."""
        nodes = self.objects.all(NODES, workflow_job_template=workflow["id"])
        later = {child["id"] for node in nodes for child in self.next_nodes(node, *LINKS)}
        return [node for node in nodes if node["id"] not in later]

    def next_nodes(self, node: dict, *links: str) -> list[dict]:
        return [self.objects.by_id[each] for link in links for each in self.objects.attached[node["id"], link]]

    def may(self, user: str, role: str, template: dict) -> bool:
        """Each role includes read. A role on a workflow gives nothing on the templates that it runs."""
        held = {
            each["name"]
            for each in self.objects.all("roles", resource=template["id"])
            for team in self.objects.attached[each["id"], "teams"]
            if self.objects.by_id[team]["name"] == user
        }
        return user == "admin" or bool(held if role == "read" else held & {role, "admin"})
