"""What AWX stores, and which changes to it AWX refuses. Only the kinds and fields that we use are here."""

from __future__ import annotations

import copy
import itertools
import re
from collections import defaultdict

from ..tools import CHECKOUT

LINKS = ("success_nodes", "failure_nodes", "always_nodes")
NODES = "workflow_job_template_nodes"
APPROVALS = "workflow_approval_templates"
TEMPLATES = ("job_templates", "workflow_job_templates")

_NAMED = {"name": "", "description": "", "organization": None}
_LAUNCHABLE = {
    **_NAMED,
    "extra_vars": "",
    "allow_simultaneous": False,
    "survey_enabled": False,
    "ask_limit_on_launch": False,
    "ask_variables_on_launch": False,
}
# By kind, each field and its default. AWX ignores any other field in a request.
FIELDS = {
    "organizations": {"name": ""},
    "teams": _NAMED,
    "credentials": {**_NAMED, "credential_type__kind": ""},
    "credential_types": {"name": "", "description": "", "kind": "", "managed": False, "inputs": {}, "injectors": {}},
    "execution_environments": {**_NAMED, "image": "", "pull": "", "credential": None},
    "projects": {
        **_NAMED,
        **dict.fromkeys(("scm_type", "scm_url", "scm_branch", "scm_refspec", "scm_revision"), ""),
        **dict.fromkeys(("scm_clean", "scm_delete_on_update", "scm_track_submodules", "scm_update_on_launch"), False),
        **dict.fromkeys(("scm_update_cache_timeout", "timeout"), 0),
        "credential": None,
    },
    "project_updates": {"status": "successful", "failed": False, "event_processing_finished": True, "scm_revision": ""},
    "inventories": {**_NAMED, "kind": "", "host_filter": None, "variables": ""},
    "inventory_sources": {
        **_NAMED,
        **dict.fromkeys(("source", "source_path"), ""),
        **dict.fromkeys(("inventory", "source_project", "credential", "execution_environment"), None),
        **dict.fromkeys(("overwrite", "overwrite_vars", "update_on_launch"), False),
    },
    "job_templates": {
        **_LAUNCHABLE,
        **dict.fromkeys(("inventory", "project", "execution_environment"), None),
        "playbook": "",
        "limit": "",
        "job_type": "run",
        "job_slice_count": 1,
        "ask_job_type_on_launch": False,
    },
    "workflow_job_templates": {**_LAUNCHABLE, "limit": None},
    NODES: {
        "identifier": "",
        "extra_data": {},
        **dict.fromkeys(("workflow_job_template", "unified_job_template", "job_type", "limit"), None),
    },
    APPROVALS: {"name": "", "description": "", "timeout": 0},
    "roles": {"name": "", "resource": None},
}
ROLES = {
    "job_templates": ("admin", "execute", "read"),
    "workflow_job_templates": ("admin", "execute", "approval", "read"),
}
_JOB_CREDENTIALS = ("ssh", "vault", "cloud", "net", "kubernetes")
_PLAYBOOK_LINE = re.compile(r"^[\s-]*(hosts|(ansible\.builtin\.)?import_playbook):", re.MULTILINE)


class Refused(Exception):
    """An answer of AWX with an error status."""

    def __init__(self, status: int, body):
        super().__init__(f"{status} {body}")
        self.status, self.body = status, body


class Objects:
    """Objects are dictionaries. Their ids are unique across kinds."""

    def __init__(self):
        self.by_id: dict[int, dict] = {}
        # By (id, relation), the ids that are attached.
        self.attached: dict[tuple[int, str], list[int]] = defaultdict(list)
        self.surveys: dict[int, dict] = {}
        # By project, the playbooks that its last sync found.
        self.playbooks: dict[int, set[str]] = {}
        # By inventory and name.
        self.hosts: dict[int, dict] = defaultdict(dict)
        self._ids = itertools.count(1)

    def all(self, table: str, /, **equal) -> list[dict]:
        tables = (*TEMPLATES, "projects", "inventory_sources") if table == "unified_job_templates" else (table,)
        found = [each for each in self.by_id.values() if each["table"] in tables]
        return [each for each in found if all(each.get(field) == value for field, value in equal.items())]

    def one(self, table: str, /, **equal) -> dict:
        found = self.all(table, **equal)
        if len(found) != 1:
            raise Refused(404, {"detail": f"{len(found)} {table} have {equal}."})
        return found[0]

    def create(self, table: str, given: dict) -> dict:
        made = {**copy.deepcopy(FIELDS[table]), "id": next(self._ids), "table": table}
        self.change(made, given)
        self.by_id[made["id"]] = made
        for role in ROLES.get(table, ()):
            self.create("roles", {"name": role, "resource": made["id"]})
        if table == "projects":
            self.sync_project(made)
        return made

    def change(self, item: dict, given: dict) -> None:
        defaults = FIELDS[item["table"]]
        changes = {field: value for field, value in given.items() if field in defaults}
        for field, value in changes.items():
            if type(defaults[field]) is int:
                changes[field] = int(value)
        self._validate({**item, **changes})
        item.update(changes)

    def sync_project(self, project: dict) -> dict:
        files = [file for file in (CHECKOUT / "playbooks").glob("*.yml") if _PLAYBOOK_LINE.search(file.read_text())]
        self.playbooks[project["id"]] = {str(file.relative_to(CHECKOUT)) for file in files}
        project["scm_revision"] = "checkout"
        return self.create("project_updates", {"scm_revision": "checkout"})

    def attach(self, item: dict, relation: str, other: dict) -> None:
        present = self.attached[item["id"], relation]
        if relation == "credentials" and other["credential_type__kind"] not in _JOB_CREDENTIALS:
            raise Refused(400, {"error": "A job template cannot have a credential of that kind."})
        if relation in LINKS:
            if item["workflow_job_template"] != other["workflow_job_template"]:
                raise Refused(400, {"Error": "The nodes are in different workflows."})
            if item["id"] in self._reachable(other["id"]):
                raise Refused(400, {"Error": "Cycle detected."})
            if any(other["id"] in self.attached[item["id"], link] for link in LINKS if link != relation):
                raise Refused(400, {"Error": "Relationship not allowed."})
        if other["id"] not in present:
            present.append(other["id"])

    def _reachable(self, node: int) -> set[int]:
        return {node}.union(*(self._reachable(child) for link in LINKS for child in self.attached[node, link]))

    def _validate(self, item: dict) -> None:
        def require(holds, field, message):
            if not holds:
                raise Refused(400, {field: [message]})

        table = item["table"]
        credential = self.by_id.get(item.get("credential"), {}).get("credential_type__kind")
        if table == "credential_types":
            require(item["kind"] in ("cloud", "net"), "kind", "A custom credential type is cloud or net.")
            used = set(re.findall(r"{{ *(\w+) *}}", str(item["injectors"])))
            require(used <= {field["id"] for field in item["inputs"]["fields"]}, "injectors", "A field is undefined.")
        elif table == "execution_environments":
            require(item["image"], "image", "This field is required.")
            require(credential in (None, "registry"), "credential", "It must be a Container Registry credential.")
        elif table == "projects":
            require(item["scm_url"], "scm_url", "This field is required.")
            require(credential in (None, "scm"), "credential", "It must be a Source Control credential.")
        elif table == "inventory_sources":
            require(item["source"] != "scm" or item["source_project"], "source_project", "This field is required.")
        elif table == "job_templates":
            require(item["inventory"], "inventory", "This field is required.")
            known = self.playbooks.get(item["project"], ())
            require(item["playbook"] in known, "playbook", "Playbook not found for project.")
        elif table == NODES:
            template = self.by_id.get(item["unified_job_template"], {})
            for field in ("job_type", "limit"):
                may_differ = template.get(f"ask_{field}_on_launch")
                is_same = item[field] in (None, template.get(field))
                require(may_differ or is_same, field, "Field is not configured to prompt on launch.")
            asked = {each["variable"] for each in self.surveys.get(template.get("id"), {}).get("spec", ())}
            is_allowed = template.get("ask_variables_on_launch") or set(item["extra_data"]) <= asked
            require(is_allowed, "extra_data", "Those variables are not allowed on launch.")
