# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The folder that reinstalls: a shell script, and the files that it hands to helm and kubectl."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator
from typing import Any

from ...controller._text import some
from .._helm import OPERATOR_CHART
from . import _edits
from ._saved import APPLIED, BY_CHART, FIRST, LAST, Saved, SavedObject, SavedRelease

SCRIPT = "install.sh"
POLICIES, POLICIES_OF_THE_CHART = "policies.json", "policies-of-the-chart.json"

# Helm does not record where a chart came from. These are in NVIDIA's repository.
_CHARTS = (OPERATOR_CHART, "nvidia-dra-driver-gpu")
_OPENING = """\
#!/bin/sh
# Puts back what gpufleet.ops removed. Its arguments go to the operator's `helm install`.
# If it stops, fix the cause and run it again.
set -e
here=$(dirname "$0")
"""
_FUNCTIONS = """
fail() { echo "$*" >&2; exit 1; }

require_chart() {
  helm show chart "$1" --version "$2" >/dev/null ||
    fail "Helm cannot get $1 $2. Add NVIDIA's chart repository, or your mirror, as nvidia, and run: helm repo update"
}

create_if_missing() {
  kubectl get -f "$1" >/dev/null 2>&1 || kubectl create -f "$1"
}

# A release that anything but this script has installed makes Helm fail, as it should.
install_once() {
  name=$1 namespace=$2
  shift 2
  if helm history "$name" --namespace "$namespace" --max 1 2>/dev/null | grep -q "deployed.*$mark"; then
    echo "This script has installed $name already. To change its values, use helm upgrade."
  else
    helm install "$name" "$@" --namespace "$namespace" --create-namespace --description "$mark"
  fi
}
"""
_MIG_FUNCTIONS = """
# Cleanup turned MIG off, and mig-manager fails if a workload takes a whole GPU before it has turned MIG on again.
# So a node that asks for a layout gets its device plugin only once it has the layout.
plugin=nvidia.com/gpu.deploy.device-plugin held=gpufleet.ops/awaits-mig layout=nvidia.com/mig.config

nodes() { kubectl get nodes --selector "$1" --output 'jsonpath={.items[*].metadata.name}'; }

label_nodes() {
  names=$(nodes "$1")
  shift
  [ -z "$names" ] || kubectl label nodes $names --overwrite "$@" >/dev/null
}

hold_mig_nodes() {
  trap 'label_nodes "$held" "$plugin-" "$held-"' EXIT
  trap 'exit 1' HUP INT TERM
  managed="nvidia.com/gpu.deploy.mig-manager!=false,nvidia.com/gpu.deploy.operands!=false"
  label_nodes "$layout,$layout!=all-disabled,!$layout.state,!$plugin,$managed" "$plugin=false" "$held=true"
}

wait_for_mig_nodes() {
  last= deadline=$(($(date +%s) + 1800))
  while :; do
    waiting=$(nodes "$held,$layout.state notin (success,failed)")
    label_nodes "$held,$layout.state=success" "$plugin=true" "$held-"
    [ -n "$waiting" ] && [ "$(date +%s)" -lt "$deadline" ] || break
    [ "$waiting" = "$last" ] || echo "Waiting up to 30 minutes for mig-manager to apply the MIG layout on: $waiting"
    last=$waiting
    sleep 2
  done
}

fail_for_mig_nodes() {
  left=$(nodes "$held")
  [ -z "$left" ] || fail "All is installed, but mig-manager has not applied the layout on: $left. Run diagnose there."
}
"""
_DOMAIN_FUNCTIONS = """
# A ComputeDomain's pods have waited for its claim template, and by now Kubernetes may try them only every 17 minutes.
# It tries a pod at once when that changes, so each gets an annotation.
wake_waiting_pods() {
  deadline=$(($(date +%s) + 600))
  until kubectl get resourceclaimtemplate "$2" --namespace "$1" >/dev/null 2>&1; do
    [ "$(date +%s)" -lt "$deadline" ] || fail "The DRA driver has not made the claim template $1/$2 in 10 minutes."
    sleep 2
  done
  kubectl annotate pods --namespace "$1" --field-selector status.phase=Pending --overwrite \\
    "gpufleet.ops/reinstalled=$(date +%s)" >/dev/null
}
"""


def files(saved: Saved, name: str, cluster_lines: list[str]) -> dict[str, str]:
    """By file name, with the script last. `cluster_lines` keep the script from acting on another cluster."""
    folder = _Folder()
    installed = _installable(saved)
    folder.lines += [shlex.join(["require_chart", f"nvidia/{each.chart}", each.version]) for each in installed]
    folder.lines += [f"echo {shlex.quote(line)}" for line in _left_to_the_user(saved)]
    for each in _objects(saved, FIRST):
        folder.create_if_missing(each)
    for release in saved.releases.values():
        folder.add(values_file(release), release.values)
    holds_mig = _has_mig_manager(saved)
    folder.lines += ["hold_mig_nodes"] * holds_mig
    for release in (each for each in installed if each.chart == OPERATOR_CHART):
        folder.install(release, _objects(saved, BY_CHART))
    # An operator that came inside another chart is installed by the user, before this script runs.
    for each in _objects(saved, BY_CHART):
        if saved.releases[each.release] not in installed:
            folder.patch(each)
    if policies := [each for each in _objects(saved, BY_CHART) if "spec" in each.manifest]:
        folder.add(POLICIES_OF_THE_CHART, _list(policies))
    if applied := _objects(saved, APPLIED):
        folder.lines.append(f"kubectl apply -f {folder.add(POLICIES, _list(applied))}")
    # Before the DRA driver, whose plugin would hold the GPUs as a workload does.
    folder.lines += ["wait_for_mig_nodes"] * holds_mig
    for release in (each for each in installed if each.chart != OPERATOR_CHART):
        folder.install(release, [])
    domains = _objects(saved, LAST)
    for each in domains:
        folder.create_if_missing(each)
    folder.lines += [shlex.join(["wake_waiting_pods", *template]) for template in _claim_templates(domains)]
    folder.lines += ["fail_for_mig_nodes"] * holds_mig
    functions = _FUNCTIONS + _MIG_FUNCTIONS * holds_mig + _DOMAIN_FUNCTIONS * bool(domains)
    opening = f"{_OPENING}mark={shlex.quote(f'Installed by {name}')}\n{functions}"
    return {**folder.texts, SCRIPT: "\n".join([opening, *cluster_lines, *folder.lines, ""])}


def notes(saved: Saved) -> list[str]:
    """What the script does beside installing the operator, and what it cannot do. No value is shown."""
    edits = [f"{key} ({some(_edited(each), 5)})" for key, each in saved.objects.items() if each.values or each.patch]
    charts = [f"{each.namespace}/{each.name}" for each in _installable(saved) if each.chart != OPERATOR_CHART]
    others = [
        key
        for key, each in saved.objects.items()
        if each.comes_back != BY_CHART and each.manifest["kind"] != "Namespace"
    ]
    back = [*(f"release {key}" for key in charts), *others]
    return [
        *([f"It repeats the edits that were made outside Helm to {some(edits, 4)}."] if edits else []),
        *([f"It also puts back {some(back, 6)}."] if back else []),
        *_left_to_the_user(saved),
    ]


def values_file(release: SavedRelease) -> str:
    return f"{release.namespace}.{release.name}.values.json"


class _Folder:
    def __init__(self) -> None:
        self.texts: dict[str, str] = {}
        self.lines: list[str] = []

    def add(self, name: str, content: Any) -> str:
        """Add a file, and return its path as the script writes it."""
        # JSON, since Helm reads as a number or a boolean some YAML that Python writes as text.
        self.texts[name] = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
        return f'"$here"/{shlex.quote(name)}'

    def create_if_missing(self, each: SavedObject) -> None:
        self.lines.append(f"create_if_missing {self.add(f'{_stem(each)}.json', each.manifest)}")

    def install(self, release: SavedRelease, of_charts: list[SavedObject]) -> None:
        own = [each for each in of_charts if each.release == f"{release.namespace}/{release.name}"]
        paths = [self.add(values_file(release), release.values)]
        paths += [self.add(f"{_stem(each)}.edits.values.json", each.values) for each in own if each.values]
        words = ["install_once", release.name, release.namespace, f"nvidia/{release.chart}"]
        words = [shlex.join([*words, "--version", release.version]), *(f"--values {path}" for path in paths)]
        self.lines.append(" ".join(words + ['"$@"'] * (release.chart == OPERATOR_CHART)))
        for each in own:
            self.patch(each)

    def patch(self, each: SavedObject) -> None:
        if each.patch:
            metadata, path = each.manifest["metadata"], self.add(f"{_stem(each)}.edits.patch.json", each.patch)
            place = ["--namespace", metadata["namespace"]] if "namespace" in metadata else []
            target = shlex.join(["kubectl", "patch", each.resource, metadata["name"], *place])
            self.lines.append(f"{target} --type merge --patch-file {path}")


def _installable(saved: Saved) -> list[SavedRelease]:
    return [release for release in saved.releases.values() if release.chart in _CHARTS]


def _claim_templates(domains: list[SavedObject]) -> Iterator[tuple[str, str]]:
    """The namespace and name of the template from which each ComputeDomain's pods claim their channel."""
    for manifest in (each.manifest for each in domains):
        name = manifest.get("spec", {}).get("channel", {}).get("resourceClaimTemplate", {}).get("name")
        if name:
            yield manifest["metadata"]["namespace"], name


def _has_mig_manager(saved: Saved) -> bool:
    specs = [
        each.manifest.get("spec", {}) for each in saved.objects.values() if each.manifest["kind"] == "ClusterPolicy"
    ]
    return any(spec.get("migManager", {}).get("enabled", True) for spec in specs)


def _left_to_the_user(saved: Saved) -> Iterator[str]:
    has_policy = any(
        each.resource.endswith(".nvidia.com") and each.comes_back != LAST for each in saved.objects.values()
    )
    if has_policy and not any(release.chart == OPERATOR_CHART for release in saved.releases.values()):
        yield "Helm did not install the operator from its own chart, so first install it as you did before."
    for key, release in saved.releases.items():
        if release.chart not in _CHARTS:
            chart = f"{release.chart} {release.version}"
            yield f"Install {key} yourself: its chart was {chart}, and {values_file(release)} has its values."
    if saved.rest_in:
        yield f"An earlier cleanup removed a part, which is saved only in {saved.rest_in}, on the machine that ran it."


def _objects(saved: Saved, comes_back: str) -> list[SavedObject]:
    """Namespaces first, since the others may be inside them."""
    found = [each for _key, each in sorted(saved.objects.items()) if each.comes_back == comes_back]
    return sorted(found, key=lambda each: each.manifest["kind"] != "Namespace")


def _edited(each: SavedObject) -> list[str]:
    fields = (field for part in (each.values, each.patch) for field, _value in _edits.fields(part))
    return sorted({".".join(field).removeprefix("spec.") for field in fields})


def _stem(each: SavedObject) -> str:
    metadata = each.manifest["metadata"]
    return ".".join(filter(None, (each.manifest["kind"].lower(), metadata.get("namespace"), metadata["name"])))


def _list(objects: list[SavedObject]) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": "List", "items": [each.manifest for each in objects]}
