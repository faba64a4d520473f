"""What is wrong with the set-up is said in a few words, before any workload is touched."""

import json

from lab.processes import free_port
from lab.scenarios import healthy


def test_each_mistake_names_its_cause_and_next_step(start_lab, tmp_path):
    lab = start_lab(healthy(1))
    write = lab.control_plane.write_kubeconfig
    (tmp_path / "garbled").write_text("clusters: [")
    (tmp_path / "broken.yml").write_text("all: [")
    closed = write(tmp_path / "closed", {"token": "x"}, f"https://127.0.0.1:{free_port()}")
    cases = [
        ([], {}, {"KUBECONFIG": tmp_path / "missing"}, "missing", "KUBECONFIG"),
        ([], {}, {"KUBECONFIG": tmp_path / "garbled"}, "garbled", "KUBECONFIG"),
        ([], {"gpufleet_context": "staging"}, {}, "staging", "lab"),
        ([], {}, {"KUBECONFIG": write(tmp_path / "expired", {"token": "expired"})}, "401", "renew the credentials"),
        ([], {}, {"KUBECONFIG": closed}, "refused", "check"),
        ([], {}, {"KUBECONFIG": lab.kubeconfig("nobody")}, "nodes", "examples/rbac"),
        ([], {}, {"KUBECONFIG": lab.kubeconfig("gpufleet")}, "secrets", "examples/rbac"),
        ([], {}, {"PATH": lab.env["PATH"].partition(":")[2]}, "'helm' was not found", "install Helm"),
        ([], {"gpufleet_nodes": "gpu-l"}, {}, "no node named 'gpu-l'", "Did you mean gpu-1?"),
        ([], {"gpufleet_max_unavailable": "lots"}, {}, "gpufleet_max_unavailable is 'lots'", "10%"),
        ([], {"gpufleet_max_unavailble": 2}, {}, "no variable", "Did you mean gpufleet_max_unavailable?"),
        ([], {"gpufleet_helper_image": "private/python"}, {}, "cannot be pulled", "gpufleet_helper_pull_secrets"),
        (["--limit", "gpu-1,gpu-7"], {}, {}, "--limit names 'gpu-7'", "correct it"),
        (["-i", tmp_path / "broken.yml"], {}, {"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": 0}, "broken.yml", "mend"),
    ]

    unclear = []
    for args, variables, env, cause, next_step in cases:
        result = lab.play("cleanup.yml", *args, vars={"gpufleet_confirm": "lab", **variables}, env=env)
        message = " ".join(result.output.rpartition("FAILED!")[2].partition("PLAY RECAP")[0].split())
        said = all(text in message.replace("''", "'") for text in (cause, next_step, "Next: "))
        if result.rc != 2 or not said or len(message) > 700 or "Traceback" in result.output:
            unclear.append(f"{cause}: {result.rc} {message or result.output}")

    assert not unclear, "\n".join(unclear)
    assert not lab.log.find("cordon")
    assert not lab.log.find("pod_deleting", role=("workload", "gpu-workload", "operand", "driver"))


def test_one_denied_verb_is_found_by_the_plan(start_lab):
    lab = start_lab(healthy(1))
    rules = lab.api.get("ClusterRole", "gpufleet")["rules"]
    lab.api.patch("ClusterRole", "gpufleet", {"rules": [each for each in rules if "eviction" not in json.dumps(each)]})

    result = lab.play("cleanup.yml", vars={"gpufleet_confirm": "lab"})

    assert result.rc == 2
    assert "may not: create pods/eviction" in result.report["errors"][0]["cause"]
    assert not lab.log.find("cordon")
