---
# Written by `make reference`. The jobs apply these defaults themselves. They are comments here, since a real default
# would win over the one in a role of yours that calls this role, and would stay set for the rest of the play.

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

## Draining

# How long the GPUs and their labels get to come back.
# gpufleet_gpu_timeout: 1200

## Verifying

# How a node's GPUs are proved to compute (docs/verify.md): `auto`, `cuda`, `dcgm` or `off`. `auto` is `cuda`, but a
# job returns a node on which the test could not run before the job either.
# gpufleet_compute_test: auto

# How many GPUs each node must have and offer. It may differ from host to host. Default: as many as before the job.
# gpufleet_expect_gpus: 0

# The version of the loaded driver, or its beginning, such as `580`. Of several, any will do. Quote it in YAML.
# gpufleet_expect_driver:

# The same for the running kernel. `6.8.0-6` does not match `6.8.0-60`.
# gpufleet_expect_kernel:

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
