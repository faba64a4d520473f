---
# Written by `make reference`. The jobs apply these defaults themselves. They are comments here, since a real default
# would win over the one in a role of yours that calls this role, and would stay set for the rest of the play.

## Cleanup

# The container runtime's default from before the toolkit, where it is unknown. Default: found on the node.
# gpufleet_default_runtime:

## Repair

# Nodes in quarantine at once across all runs, as a count or a percentage of all GPU nodes. Beyond it, a node that may
# need one is reported and not cordoned. Default: `10%`, at least 2.
# gpufleet_max_quarantined:

## Choosing nodes

# Node names, or `all`. Default: all GPU nodes.
# gpufleet_nodes:

# A label selector, as for `kubectl get nodes -l`.
# gpufleet_node_selector:

# For each host, the name of its Node. Default: the host's name.
# gpufleet_node_name:

# Refuse nodes that are not on `eks`, `gke` or `bare_metal`. Those playbooks set it.
# gpufleet_platform:

## The run

# The cluster's name as the plan prints it: the kubeconfig's context, or else the API host.
# gpufleet_confirm:

# Nodes out at once across all runs, as a count or a percentage of all GPU nodes.
# gpufleet_max_unavailable: '1'

# Failures after which nodes still start, as a count or a percentage of this run's nodes.
# gpufleet_max_failures: '0'

# How long a node waits for a slot that a live run holds.
# gpufleet_slot_timeout: 14400

# A note for the Node's record, its Events, the reports and `status`.
# gpufleet_reason:

# Where each run writes its JSON and HTML report.
# gpufleet_report_dir: ./gpufleet-reports

## Approval in AWX

# Change nothing unless an earlier step of the workflow has left its plan (docs/awx-approval.md). Set it on the
# workflow.
# gpufleet_require_plan: false

## Pacing

# So many nodes must be done before any other starts.
# gpufleet_canary: 0

# A node label. Only nodes with one value of it are out at a time.
# gpufleet_group_by:

# No node starts after this: `05:00` (on the controller's clock), `05:00 Europe/Berlin`, `2026-01-31T05:00Z` or `4h`.
# A time of day that passed within the last six hours starts no node. Quote a time in YAML.
# gpufleet_start_until:

# The time from a node's return until this run uses its slot again.
# gpufleet_pause_between: 0

# With `skip`, GPU nodes that others cordoned, or that are not Ready, are left alone and count against the budget.
# With `include`, selected ones go first.
# gpufleet_unavailable_nodes: include

# For a node that fails and stays cordoned. `keep_slot` lets a rerun resume it, and holds up other runs until then.
# `quarantine` frees its slot, as long as `gpufleet_max_quarantined` has room.
# gpufleet_on_failure: keep_slot

## Draining

# Pods whose `emptyDir` data may be lost, as `namespace` or `namespace/pod`, with `*` patterns.
# gpufleet_allow_emptydir_loss:

# Pods with no controller that may be evicted, in the same form.
# gpufleet_allow_unmanaged_pods:

# Disruption budgets that allow nothing until an operator lifts them during a drain, as `namespace` or
# `namespace/budget`. They are waited for, and do not block the node.
# gpufleet_wait_for_budgets:

# How long running Jobs and distributed jobs get to finish. Then they are evicted, also with
# `gpufleet_when_busy=refuse`.
# gpufleet_wait_for_jobs: 0

# A label selector for pods that make a node busy, beside those annotated not to be disrupted.
# gpufleet_protect_pods:

# For a node with a distributed job, a Job on a GPU or a protected pod: `refuse` the node as blocked, `evict` them,
# `skip` the node without failing, or cordon it and `wait` for them to end.
# gpufleet_when_busy: refuse

# How long `wait` lasts. After that the node fails, and nothing is evicted.
# gpufleet_busy_timeout: 10800

# How long pods get to leave.
# gpufleet_drain_timeout: 900

# How long each group of the operator's pods gets to end.
# gpufleet_operand_timeout: 600

# How long the GPUs and their labels get to come back.
# gpufleet_gpu_timeout: 1200

## Rebooting

# `auto` reboots only when nothing cheaper works; `always` also reboots in `cleanup` and `mig_disable` where they
# would not; `never` fails and says that one is due.
# gpufleet_reboot: auto

# `ec2`, `gce`, `redfish`, `ipmi` or `host`. `auto` goes by provider ID and BMC settings.
# gpufleet_reboot_method: auto

# `graceful`, `reset` or `power_cycle`. `auto` leaves `graceful` only after the time limit.
# gpufleet_reboot_mode: auto

# How long a new boot ID may take: 900 on GKE, 2700 on bare metal, 1800 elsewhere. Default: by platform.
# gpufleet_reboot_timeout:

# When method `host` forces a shutdown that hangs.
# gpufleet_shutdown_timeout: 300

# The cloud API's address, where it is not the public one.
# gpufleet_endpoint_url:

# For each host, a mapping with its BMC's address and login (docs/bare-metal.md).
# gpufleet_bmc:

## Verifying

# How a node's GPUs are proved to compute (docs/verify.md): `auto`, `cuda`, `dcgm` or `off`. `auto` is `cuda`, but a
# job returns a node on which the test could not run before the job either.
# gpufleet_compute_test: auto

# How many GPUs each node must have and offer. It may differ from host to host. Default: as many as before the job.
# gpufleet_expect_gpus: 0

## Reaching a node

# `pod` or `inventory`. `auto` uses the inventory's for a host with `ansible_connection`, `ansible_host` or
# `ansible_user`.
# gpufleet_transport: auto

# The helper pod's image. It needs Python 3.9 or later, `sh`, `head` and `sleep`.
# gpufleet_helper_image: docker.io/library/python:3.12-slim

# Secrets in the namespace `gpufleet` for pulling it.
# gpufleet_helper_pull_secrets:

# How long the helper pod gets to start.
# gpufleet_helper_timeout: 180

# The command that runs `nvidia-smi`. Default: found on the node.
# gpufleet_nvidia_smi:

# The limit of `nvidia-smi`'s first try. A second gets twice that.
# gpufleet_smi_timeout: 30

## Reaching the cluster

# A kubeconfig's path or content. Default: `K8S_AUTH_KUBECONFIG`, `KUBECONFIG`, `~/.kube/config`.
# gpufleet_kubeconfig:

# The kubeconfig's context. Default: `K8S_AUTH_CONTEXT`, the current one.
# gpufleet_context:

# The API server's URL. Default: `K8S_AUTH_HOST`.
# gpufleet_api_host:

# A bearer token. Default: `K8S_AUTH_API_KEY`.
# gpufleet_api_key:

# The path of the API server's CA certificate. Default: `K8S_AUTH_SSL_CA_CERT`.
# gpufleet_ca_cert:

# Whether to verify the API server's certificate. Default: `K8S_AUTH_VERIFY_SSL`, true.
# gpufleet_validate_certs:

# The URL of an HTTP proxy. Default: `K8S_AUTH_PROXY`.
# gpufleet_proxy:

# Use the service account of the pod that Ansible runs in. Default: `K8S_AUTH_IN_CLUSTER`, false.
# gpufleet_in_cluster:
