"""The REST API over `Objects`, on loopback. Any URL that is not listed here gets 404, as one that AWX lacks does."""

from __future__ import annotations

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

from . import survey
from .objects import APPROVALS, FIELDS, LINKS, NODES, Objects, Refused

TOKEN = "lab-token"
_PATH = re.compile(r"/api/v2/(\w+)/(?:(\d+)/(?:(\w+)/)?)?")
# By kind, the URLs below one object. An approval template has none for links.
_BELOW = {
    "job_templates": ("survey_spec", "credentials"),
    "workflow_job_templates": ("survey_spec",),
    NODES: (*LINKS, "create_approval_template"),
    "projects": ("update",),
    "roles": ("teams",),
}
_LISTS = {*FIELDS, "unified_job_templates"} - {APPROVALS}


class Api:
    def __init__(self, objects: Objects):
        self.objects = objects

    @contextmanager
    def serving(self):
        """Yields the URL."""
        with HTTPServer(("127.0.0.1", 0), _Handler) as server:
            server.api = self
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()

    def answer(self, method: str, path: str, query: dict, body: dict) -> tuple[int, dict | None]:
        match = _PATH.fullmatch(path)
        table, number, below = match.groups() if match else ("", None, None)
        if not number and table in _LISTS:
            if method == "POST":
                return 201, self._shown(self.objects.create(table, body))
            return 200, self._page([each for each in self.objects.all(table) if _matches(each, query)])
        item = self.objects.by_id.get(int(number or 0), {})
        if item.get("table") != table or (below and below not in _BELOW.get(table, ())):
            raise Refused(404, {"detail": "The requested resource could not be found."})
        if below:
            return self._answer_below(method, item, below, body)
        if method == "PATCH":
            self.objects.change(item, body)
        elif method != "GET":
            raise Refused(405, {"detail": f"Method {method} is not allowed."})
        return 200, self._shown(item)

    def _answer_below(self, method, item, below, body):
        objects = self.objects
        if below == "survey_spec":
            if method == "GET":
                return 200, objects.surveys.get(item["id"], {})
            survey.check(body)
            objects.surveys[item["id"]] = body
            return 200, None
        if below == "update":
            return 202, self._shown(objects.sync_project(item))
        if below == "create_approval_template":
            made = objects.create(APPROVALS, body)
            item["unified_job_template"] = made["id"]
            return 201, self._shown(made)
        attached = objects.attached[item["id"], below]
        if method == "GET":
            return 200, self._page([objects.by_id[each] for each in attached])
        if body.get("disassociate"):
            attached.remove(body["id"])
        else:
            objects.attach(item, below, objects.by_id[body["id"]])
        return 204, None

    def _page(self, items):
        return {"count": len(items), "next": None, "previous": None, "results": [self._shown(each) for each in items]}

    def _shown(self, item):
        objects, table, url = self.objects, item["table"], _url(item)
        related = {name: f"{url}{name}/" for name in _BELOW.get(table, ())}
        if item.get("unified_job_template"):
            related["unified_job_template"] = _url(objects.by_id[item["unified_job_template"]])
        roles = {f"{role['name']}_role": {"id": role["id"]} for role in objects.all("roles", resource=item["id"])}
        shown = {field: value for field, value in item.items() if field != "table" and "__" not in field}
        if table == "inventories":
            shown["total_hosts"] = len(objects.hosts[item["id"]])
            shown["total_inventory_sources"] = len(objects.all("inventory_sources", inventory=item["id"]))
        kind = re.sub("ies$", "y", table).removesuffix("s")
        return {**shown, "type": kind, "url": url, "related": related, "summary_fields": {"object_roles": roles}}


def _url(item):
    return f"/api/v2/{item['table']}/{item['id']}/"


def _matches(item, query):
    if unknown := set(query) - set(item):
        raise Refused(400, {"detail": f"There is no field to filter by: {unknown}"})
    return all(str(item[field]) == value for field, value in query.items())


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        url, api = urlsplit(self.path), self.server.api
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        try:
            if self.headers.get("Authorization") != f"Bearer {TOKEN}":
                raise Refused(401, {"detail": "Authentication credentials were not provided."})
            status, answer = api.answer(self.command, url.path, dict(parse_qsl(url.query)), body)
        except Refused as refusal:
            status, answer = refusal.status, refusal.body
        self.send_response(status)
        self.send_header("X-API-Product-Name", "AWX")
        self.send_header("X-API-Product-Version", "24.6.1")
        self.end_headers()
        self.wfile.write(b"" if answer is None else json.dumps(answer).encode())

    do_GET = do_POST = do_PATCH = do_DELETE = _handle

    def log_message(self, *_):
        pass
