"""Ansible reads the inventory before it runs status, so the rights for status have to cover the inventory plugin."""

from types import SimpleNamespace

import yaml
from ansible_collections.gpufleet.ops.plugins.plugin_utils.node import _discovery, _nodes
from lab.tools import CHECKOUT


def test_the_rights_for_status_cover_what_the_inventory_lists(monkeypatch):
    asked = {"nodes"}

    def note(path, answer):
        asked.add(path.rpartition("/")[2])
        return answer

    client = SimpleNamespace(request=lambda _, path, **query: note(path, {}), listing=lambda path, _: note(path, [[]]))
    monkeypatch.setattr(_nodes, "list_all", lambda *_: [{"metadata": {"name": "unlabelled"}, "spec": {}, "status": {}}])
    documents = yaml.safe_load_all((CHECKOUT / "examples/rbac-status.yml").read_text())
    rules = next(each["rules"] for each in documents if each["kind"] == "ClusterRole")

    assert _discovery.find(client, None) == []
    assert {(kind, *rule["verbs"]) for rule in rules for kind in rule["resources"]} == {
        (kind, "list") for kind in asked
    }
