"""What is taken out of text, and what must stay."""

import time
from types import SimpleNamespace

import pytest
from ansible import template
from ansible.parsing.dataloader import DataLoader
from ansible_collections.gpufleet.ops.plugins.module_utils._errors import FleetError
from ansible_collections.gpufleet.ops.plugins.module_utils._redact import redact, redact_data
from ansible_collections.gpufleet.ops.plugins.plugin_utils.controller._text import one_line, printable
from ansible_collections.gpufleet.ops.plugins.plugin_utils.tasks import _known_secrets, _outcomes

# Since ansible-core 2.19, only a marked text is a template.
TRUST = getattr(template, "trust_as_template", str)
WITH_A_SECRET = [
    "HTTPS_PROXY=http://user:S3CR3T@proxy:3128",
    "https://user:p@S3CR3T@proxy:3128",
    "https://user:a/S3CR3T@repo.example/x.deb",
    "git clone https://S3CR3T@git.example/repo",
    "E: Failed to fetch http://svc:S3CR3T",
    "https_proxy=me:S3CR3T@proxy.example:3128",
    "container &Container{Name:driver,Env:[]EnvVar{EnvVar{Name:PRO,Value:S3CR3T,ValueFrom:nil,},},} start failed",
    "EnvVar{Name:DB_PASSWORD,Value:S3CR3T,ValueFrom:nil,}",
    '{"name":"NGC_API_KEY","value":"S3CR3T"}',
    "- name: HF_TOKEN\n  value: S3CR3T",
    "PASSWORD: S3CR3T",
    "  db_password: correct horse S3CR3T",
    '  password = "S3CR3T"',
    '  auth = "dXNlcjpwYXNzS3CR3T=="',
    '{"auths":{"nvcr.io":{"auth":"JG9hdXRodG9rS3CR3T"}}}',
    "client-key-data: S3CR3T",
    '{"api_key": "with S3CR3T in it"}',
    '{"api_key": "a \\" and S3CR3T"}',
    '{"api_key": "cut off, S3CR3T',
    "{'bmc_pass': 'S3CR3T'}",
    '{\\"clientSecret\\":\\"S3CR3T\\"}',
    "Authorization: Basic S3CR3T",
    'map[Authorization:[Bearer S3CR3T] Accept:["*/*"]]',
    "X-Auth-Token: S3CR3T",
    "Cookie: a=b; session=S3CR3T",
    "+ curl -H 'X: Bearer S3CR3T'",
    "BOOT_IMAGE=/vmlinuz talos.token=S3CR3T quiet",
    "AWS_SECRET_ACCESS_KEY=/S3CR3T",
    "mount -t cifs -o username=me,password=S3CR3T //files/share /mnt",
    "subscription-manager register --password S3CR3T",
    "subscription-manager register --activationkey=S3CR3T",
    "kubeadm join --token S3CR3T",
    "+ pro attach S3CR3T",
    "machine repo.example login bot password S3CR3T",
    "Invalid token hunter2S3CR3T",
    "login failed with token: S3CR3T",
    "ipmitool -I lanplus -H 10.0.0.9 -U admin -P S3CR3T power status",
    "ipmitool -PS3CR3T sel list",
    "['ipmitool', '-U', 'admin', '-P', 'S3CR3T']",
    "ipmitool user set password 2 S3CR3T",
    "racadm -r bmc -u root -p S3CR3T getsel",
    "sshpass -p 'a S3CR3T' ssh node",
    "+ curl -u admin:S3CR3T https://bmc/redfish/v1",
    "curl -sku 'admin:S3CR3T' https://bmc",
    "curl -s \\\n  --user admin:S3CR3T https://bmc",
    "curl --proxy-user=me:S3CR3T https://repo",
    "wget --http-password=S3CR3T https://repo",
    "docker login -u '$oauthtoken' -p S3CR3T nvcr.io",
    "helm registry login nvcr.io -u me -p S3CR3T",
    "ctr images pull --user me:S3CR3T nvcr.io/nvidia/driver",
    "crictl pull --creds me:S3CR3T nvcr.io/nvidia/driver",
    "mysql -u root -pS3CR3T",
    "echo 'root:S3CR3T' | chpasswd",
    "GET /driver.run?X-Amz-Signature=S3CR3T",
    "POST https://hooks.slack.com/services/T0/B0/S3CR3T",
    "-----BEGIN RSA PRIVATE KEY-----\nS3CR3T\n-----END RSA PRIVATE KEY-----",
    "using eyJhbGciOiJSUzI1NiJ9.S3CR3T.c2ln",
    "key nvapi-S3CR3T0123456789abc",
    "cloning with glpat-S3CR3T0123456789abc",
    "SSHPASS=S3CR3T sshpass -e ssh",
    "PASS=S3CR3T",
    "//srv/x cifs user=a,pass=S3CR3T,vers=3",
    '{"user": "a", "pass": "S3CR3T"}',
    "NGC_KEY=S3CR3T",
    "ngc_key: S3CR3T",
    "export WANDB_KEY='S3CR3T'",
    "VAULT_SECRET_ID=S3CR3T",
    "kubeadm join --certificate-key S3CR3T",
    "tls.key: LS0tLS1CRUdJTiS3CR3T",
    "vault login hvs.S3CR3T0123456789abcdefgh",
    "using sk-proj-S3CR3T0123456789abc",
    "<password>a S3CR3T</password>",
    '<ns:ApiKey type="plain">S3CR3T</ns:ApiKey>',
    "https_proxy=bob:S3CR3T@squid",
    "cannot reach bob:S3CR3T@proxy",
    "https_proxy=http://bob:12/S3CR3T@proxy:3128",
    "GET https://repo.example/x?key=S3CR3T",
    "X-JFrog-Art-Api: S3CR3T",
    "aws configure set aws_secret_access_key S3CR3T",
    "  password: |\n    S3CR3T\n    and S3CR3T",
    "useradd -p S3CR3T bob",
    "smbclient -U bob%S3CR3T",
]
HARMLESS = [
    # What the collection prints for pasting.
    "ansible-playbook playbooks/repair.yml -e @secrets.yml -e gpufleet_nodes=token-gpu-1 -i inventory/gpu_nodes.yml",
    "ansible-playbook gpufleet.ops.release --vault-password-file ~/.vault_pass --private-key /home/me/.ssh/id -u me -K",
    "ansible-playbook gpufleet.ops.release --vault-id prod@prompt -e gpufleet_helper_pull_secrets=regcred",
    "ansible-playbook cleanup.yml -e gpufleet_confirm=https://10.0.0.1:6443",
    "ansible-playbook cleanup.yml -e gpufleet_context=arn:aws:eks:us-east-1:123456789012:cluster/prod",
    "ansible-playbook cleanup.yml -e gpufleet_context=admin@prod -e gpufleet_proxy=socks5://localhost:1080",
    "ansible-playbook cleanup.yml -e gpufleet_allow_emptydir_loss=external-secrets/token-cache,ml",
    "ansible-playbook cleanup.yml -e gpufleet_helper_image=registry.example:5000/python:3.12@sha256:0a1b2c",
    "kubectl --context=default/api-prod:6443/kube:admin -n gpu-operator get secret ngc-secret -o yaml",
    "helm --kube-context=prod upgrade --install gpu-operator nvidia/gpu-operator -f values.yaml",
    "give it as http://USER:PASSWORD@proxy:3128, percent-encoded.",
    "give a URL such as https://host:port.",
    # What tells the cause of a fault.
    "vault/vault-token: its emptyDir would be lost",
    "ml/tokenizer-0: main: CrashLoopBackOff",
    "failed to authorize: failed to fetch anonymous token: unexpected status: 401 Unauthorized",
    "error getting credentials: exec: executable aws not found",
    'MountVolume.SetUp failed for volume "licensing" : secret "licensing-config" not found',
    "Unable to retrieve some image pull secrets (ngc-secret); attempting to pull the image may not succeed.",
    "The token expired at 2026-01-01T00:00:00Z.",
    "invalid bearer token, token has expired",
    "automountServiceAccountToken: false",
    "sudo: a password is required",
    "cat: /etc/passwd: Permission denied",
    "curl: (22) The requested URL returned error: 403",
    "curl -fsSL https://repo.example/key | sort -u",
    "ipmitool -I lanplus -H 10.0.0.9 -p 623 -U admin -E power status",
    "mkdir -p /run/nvidia && journalctl -u kubelet",
    "docker-pullable://ubuntu@sha256:0a1b2c",
    "ssh://git@git.example/repo",
    "GET https://registry.example:5000/v2/@scope/name",
    "PWD=/root",
    "pass=12 fail=0 bypass=on SSH_ASKPASS=/bin/false",
    "GPG_KEY=7FA2AF80 TLS_KEY=/etc/tls/node.key TAINT_KEY=nvidia.com/gpu",
    "kubectl --context=kube:admin@proxy-lab get nodes",
    "registry.example/kube-proxy:v1.31@sha256:0a1b2c kube-proxy:v1.31@sha256:0a1b2c",
    "bus info: pci@0000:3b:00.0",
    # What a vendor needs.
    "NVRM: GPU at PCI:0000:ca:00: GPU-f1906b9b-557a-e961-045c-9fe4be3ce012",
    "NVRM: Xid (PCI:0000:3b:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.",
    "Serial Number : 1653923026510",
    "Virtualization Mode : Pass-Through",
    "Get:1 https://developer.download.nvidia.com/compute InRelease",
]


@pytest.mark.parametrize("line", WITH_A_SECRET)
def test_a_secret_goes_and_the_lines_around_it_stay(line):
    redacted = redact(f"before\n{line}\nafter")

    assert "S3CR3T" not in redacted
    assert redacted.startswith("before\n") and redacted.endswith("\nafter")


@pytest.mark.parametrize("line", WITH_A_SECRET)
def test_a_message_that_quotes_a_redacted_line_keeps_its_next_step(line):
    message = f"Its log says: {one_line(line)} Next: {HARMLESS[0]}"
    assert redact(message) == message


@pytest.mark.parametrize("line", HARMLESS)
def test_a_harmless_line_stays(line):
    assert redact(line) == line


def test_a_line_is_redacted_before_it_is_cut():
    line = "git clone https://S3CR3T0123456789@git.example/repo"
    assert [limit for limit in range(4, len(line)) if "S3" in one_line(line, limit)] == []


def test_a_log_that_begins_inside_a_key():
    assert "S3CR3T" not in redact("10:00 AAAAS3CR3T\n10:00 S3CR3TBB==\n10:00 -----END PRIVATE KEY-----\nstarted")


def test_errors_the_screen_and_data_are_redacted():
    line, clean = "fetch http://svc:S3CR3T@proxy", "fetch http://[redacted]@proxy"
    error = FleetError(line, "try again.")

    assert (error.cause, str(error), printable(line)) == (clean, f"{clean} Next: try again.", clean)
    assert redact_data({"log": (line, 1, None)}) == {"log": [clean, 1, None]}


def test_a_known_secret_goes_whatever_it_looks_like():
    assert redact("cannot log in with swordfish2", known=["swordfish", "swordfish2"]) == "cannot log in with [redacted]"


@pytest.mark.parametrize(
    "given, set_by_a_task",
    [
        ({"registries": [{"user": "bot", "password": "swordfish2"}]}, {}),
        ({"ngc_token": TRUST("{{ 'sword' ~ 'fish2' }}")}, {}),
        ({"ngc_token": TRUST("{{ login.stdout }}")}, {"login": {"stdout": "swordfish2"}}),
        ({}, {"join_token": "swordfish2"}),
        ({}, {"login": {"json": {"access_token": "swordfish2"}}}),
    ],
    ids=["in a list", "a template", "a template of a result", "a fact", "a registered answer"],
)
def test_a_tasks_output_loses_the_value_of_a_variable_that_is_named_like_a_secret(given, set_by_a_task):
    now = {"inventory_hostname": "gpu-1", **given}
    manager = SimpleNamespace(get_vars=lambda host: now, _inventory=SimpleNamespace(get_host=str))
    action = SimpleNamespace(variables=dict(now), _task=SimpleNamespace(get_variable_manager=lambda: manager))
    action._templar, said = template.Templar(DataLoader()), []
    host, node, report = SimpleNamespace(action=action), SimpleNamespace(say=said.append), SimpleNamespace(tasks=[])
    log = _outcomes.Log(SimpleNamespace(host=host, node=node, report=report, save=list), "tasks", {"ngc_token"})

    log.end("ok", "logged in")
    now.update(set_by_a_task)
    log.end("failed", stderr="rejected swordfish2")

    assert (said[-1], report.tasks[-1].stderr) == ("stderr: rejected [redacted]", "rejected [redacted]")


def templated_secrets(variables, mentioned):
    given = {name: TRUST(value) for name, value in variables.items()}
    return _known_secrets.behind_templates(given, mentioned, template.Templar(DataLoader()))


@pytest.mark.parametrize(
    "value",
    [
        "{{ lookup('env', 'FROM_CI') }}",
        "{{ lookup('file', folder ~ '/saved') }}",
        "{{ vaulted }}",
        "{{ indirect }}",
        "{{ 'c3dvcmRmaXNoMg==' | b64decode }}",
    ],
)
def test_a_secret_behind_a_template_is_known(value, monkeypatch, tmp_path):
    monkeypatch.setenv("FROM_CI", "swordfish2")
    (tmp_path / "saved").write_text("swordfish2\n")
    variables = {"ngc_token": value, "vaulted": "swordfish2", "indirect": "{{ vaulted }}", "folder": str(tmp_path)}

    assert templated_secrets(variables, {"ngc_token"}) == {"swordfish2"}
    assert templated_secrets(variables, {"folder"}) == set()


@pytest.mark.parametrize(
    "value",
    [
        "{{ lookup('pipe', touch) }}",
        "{{ q(kind, touch) }}",
        "{{ fetched }}",
        "{{ vars['fet' ~ 'ched'] }}",
        "{{ lookup('env', fetched) }}",
        "{{ unset }}",
        "{{ ngc_token }}",
    ],
)
def test_no_other_lookup_is_run_to_learn_a_secret(value, tmp_path):
    variables = {"touch": f"touch {tmp_path}/ran", "kind": "pipe", "fetched": "{{ lookup('pipe', touch) }}"}

    assert templated_secrets({**variables, "ngc_token": value}, {"ngc_token"}) == set()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("piece", ["a", "://a:", "token", "curl -", "a:b", "@ ", "-", " ", "password ", "/a"])
def test_a_long_line_takes_no_long_time(piece):
    text = "token password curl :// @ value private key " + piece * (100_000 // len(piece))
    started = time.process_time()
    redact(text)
    assert time.process_time() - started < 3
