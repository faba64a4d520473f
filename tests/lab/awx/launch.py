"""Launching the templates and workflows that configure.yml has made, against a lab's cluster."""

from __future__ import annotations

import hashlib
import itertools
import json
import shlex

from .. import identities
from . import inventory, survey
from .job import Job, as_extra_vars
from .objects import APPROVALS, Refused
from .server import Server


class Awx(Server):
    """A server on which configure.yml has made the templates of these jobs. `settings` are that playbook's."""

    def __init__(self, lab, *jobs: str, **settings):
        super().__init__(lab.folder)
        self.lab = lab
        # What other credentials than the cluster's put into each job's environment.
        self.env: dict[str, str] = {}
        # By path, what the user has added to the project.
        self.project_files: dict[str, str] = {}
        self._ids = itertools.count(1)
        done = self.configure(awx_jobs=jobs, **settings)
        assert done.returncode == 0, done.stdout
        self.inventory = self.objects.one("inventories")

    @property
    def hosts(self) -> dict[str, inventory.Host]:
        """They are there after the first sync."""
        return self.objects.hosts[self.inventory["id"]]

    def sync(self, **only) -> None:
        for source in self.objects.all("inventory_sources", inventory=self.inventory["id"], **only):
            inventory.update(self.hosts, source, self._environment([source["credential"]]))

    def remove_source(self) -> None:
        """With it go its hosts, which leaves the inventory empty."""
        del self.objects.by_id[self.objects.one("inventory_sources")["id"]]
        self.hosts.clear()

    def launch(self, name: str, answers: dict | None = None, *, user="admin", **prompts) -> Job | Workflow:
        """`prompts` are `limit` and `job_type`. Raises `Refused` where AWX answers with an error."""
        template = self.template(name)
        self._require(user, "execute", template)
        answers, prompts, ignored = survey.accept(template, self.questions(template), answers or {}, prompts)
        if template["table"] == "job_templates":
            job = self.start(template, answers, prompts, user)
            job.ignored_fields = ignored
            return job
        if ignored:  # Unlike a job template, a workflow refuses what it does not ask for.
            raise Refused(400, ignored)
        return Workflow(self, template, survey.extra_vars(template, self.questions(template), answers), prompts, user)

    def launch_slice(self, name: str, answers: dict, number: int, slices: int) -> Job:
        """One job of a sliced launch, which AWX runs as a workflow with the template's name."""
        template = self.template(name)
        answers, _prompts, _ignored = survey.accept(template, self.questions(template), answers, {})
        return self.start(template, answers, {}, "admin", (0, name), (number, slices))

    def read(self, job: Job, user: str) -> str:
        """The job's output, if that user may see it."""
        self._require(user, "read", job.template)
        return job.output

    def start(self, template, given, prompts, user, workflow=None, part=(1, 1)) -> Job:
        """Start a job from what AWX has accepted. `workflow` is an id and a name."""
        self.sync(update_on_launch=True)
        about = {"job_id": next(self._ids), "job_template_name": template["name"], "user_name": user}
        about["job_launch_type"] = "workflow" if workflow else "manual"
        about["project_revision"] = hashlib.sha1(json.dumps(self.project_files).encode()).hexdigest()
        about.update(zip(("workflow_job_id", "workflow_job_name"), workflow or ()))
        variables = survey.extra_vars(template, self.questions(template), given)
        variables.update({f"{prefix}_{name}": value for prefix in ("awx", "tower") for name, value in about.items()})
        printed = json.dumps(inventory.script_data(self.hosts, json.loads(self.inventory["variables"] or "{}"), *part))
        files = {
            "inventory/hosts": f"#!/usr/bin/env python3\nprint({printed!r})\n",
            "env/extravars": as_extra_vars(variables, json.loads(template["extra_vars"] or "{}")),
            **{f"project/{path}": text for path, text in self.project_files.items()},
        }
        launched = {**template, **prompts}
        options = ["--check"] * (launched["job_type"] == "check")
        options += ["-l", shlex.quote(launched["limit"])] if launched["limit"] else []
        env = self._environment(self.objects.attached[template["id"], "credentials"])
        return Job(self.lab, template, files, options, {**env, "JOB_ID": str(about["job_id"]), **self.env})

    def _environment(self, credentials: list[int]) -> dict:
        """There is no kubeconfig. A Kubernetes credential has the token of the service account of its name."""
        found = [self.objects.by_id[each] for each in credentials]
        [account] = [each["name"] for each in found if each["credential_type__kind"] == "kubernetes"]
        return {
            **{name: str(value) for name, value in self.lab.play_env.items() if name != "KUBECONFIG"},
            "K8S_AUTH_HOST": self.lab.control_plane.url,
            "K8S_AUTH_API_KEY": identities.token_of(self.lab, account),
            "K8S_AUTH_VERIFY_SSL": "True",
            "K8S_AUTH_SSL_CA_CERT": str(self.lab.control_plane.authority.certificate),
        }

    def _require(self, user, role, template):
        if not self.may(user, role, template):
            raise Refused(403, {"detail": f"{user} lacks the role {role} on {template['name']}."})


class Workflow:
    """A launched workflow. `jobs` has those that have started, by their node's identifier."""

    def __init__(self, awx: Awx, template: dict, variables: dict, prompts: dict, user: str):
        self.awx, self.template, self.jobs = awx, template, {}
        self._variables, self._prompts, self._user, self._id = variables, prompts, user, next(awx._ids)
        # Nodes that have started, each with the artifacts of those before it.
        self._running: list[tuple[dict, dict]] = []
        self._approvals: list[tuple[dict, dict]] = []
        self._start(awx.first_nodes(template), {})

    def wait(self) -> bool:
        """Wait until no job runs. Returns whether an approval is pending."""
        while self._running:
            node, artifacts = self._running.pop(0)
            job = self.jobs[node["identifier"]]
            link = "success_nodes" if job.wait() == "successful" else "failure_nodes"
            self._start(self.awx.next_nodes(node, link, "always_nodes"), {**artifacts, **job.artifacts})
        return bool(self._approvals)

    def approve(self, user="admin") -> Job:
        """Returns the job that this starts."""
        self.awx._require(user, "approval", self.template)
        assert self.wait(), "\n".join(["No approval is pending.", *(job.download for job in self.jobs.values())])
        node, artifacts = self._approvals.pop()
        [following] = self.awx.next_nodes(node, "success_nodes", "always_nodes")
        self._start([following], artifacts)
        return self.jobs[following["identifier"]]

    def _start(self, nodes, artifacts):
        for node in nodes:
            template = self.awx.objects.by_id[node["unified_job_template"]]
            if template["table"] == APPROVALS:
                self._approvals.append((node, artifacts))
                continue
            wanted = {"job_type": node["job_type"], "limit": node["limit"], **self._prompts}
            prompts, _ignored = survey.split_prompts(template, wanted)
            # Artifacts and the workflow's variables do not pass through the job template's survey.
            given = {**node["extra_data"], **artifacts, **self._variables}
            workflow = (self._id, self.template["name"])
            self.jobs[node["identifier"]] = self.awx.start(template, given, prompts, self._user, workflow)
            self._running.append((node, artifacts))
