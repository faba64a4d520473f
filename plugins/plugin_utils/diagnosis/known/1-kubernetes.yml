---
# The fields are explained in ../_known.py. The first entry that matches wins, in the order of the files' names.
component: Kubernetes, for any pod of the GPU stack
failures:
  - name: driver-image-missing
    messages: ["pull...image ...driver:{tag}...not found", "pull...image ...driver:{tag}...manifest unknown"]
    only: [driver]
    cause: >-
      The registry has no driver image with the tag {tag}. The operator makes that tag from driver.version and the
      node's OS.
    fix: >-
      If NVIDIA builds driver images for {os}, set the Helm value driver.version to a version that it lists for that OS
      (with driver.usePrecompiled, for kernel {kernel}). If it does not, as for Amazon Linux, Bottlerocket, COS, Debian
      and Talos, use a node image that has the driver and set driver.enabled=false.
    sources: [NVIDIA/gpu-operator#686, NVIDIA/gpu-operator#2225, NVIDIA/gpu-operator#1623, NVIDIA/gpu-operator#647]

  - name: image-pull-refused
    messages:
      - pull...image ...401 Unauthorized
      - pull...image ...403 Forbidden
      - pull...image ...pull access denied
      - "pull...image ...unauthorized: "
    cause: The registry refuses to give this node the image.
    fix: >-
      Check the image's name. Then create a pull secret in the namespace {namespace}, and name it in the component's
      imagePullSecrets value. If a secret is named already, its key may have expired.
    sources: [NVIDIA/gpu-operator:deployments/gpu-operator/values.yaml]

  - name: registry-unreachable
    messages:
      - pull...image ...i/o timeout
      - pull...image ...no such host
      - pull...image ...connection refused
      - pull...image ...connection reset
      - pull...image ...network is unreachable
      - pull...image ...TLS handshake timeout
      - "pull...image ...x509: "
    cause: The node's container runtime cannot reach the registry, or does not trust its certificate.
    fix: >-
      Give the container runtime on {node} the proxy and CA certificate that it needs, or copy the images to your own
      registry and set each component's repository value to it.
    sources: [NVIDIA/cloud-native-docs:gpu-operator/install-gpu-operator-air-gapped.rst]

  - name: image-missing
    messages: ["pull...image ...: not found", "pull...image ...manifest unknown", "no match for platform in manifest"]
    cause: The registry does not have this image, or does not have it for this node's CPU.
    fix: Correct the component's repository, image and version values. If you use a mirror, copy the image to it.
    sources: [NVIDIA/gpu-operator#690]

  - name: image-name-invalid
    messages: [couldn't parse image reference, couldn't parse image name]
    cause: The name of the pod's image is not valid.
    fix: >-
      Correct the component's repository, image and version values. If the name is FILLED_BY_THE_OPERATOR, the operator
      has not filled it in, so upgrade the GPU Operator.
    sources: [NVIDIA/gpu-operator#366]

  - name: priority-quota
    messages: [insufficient quota to match these scopes]
    cause: The cluster admits pods of a system priority class only where a ResourceQuota allows them. GKE does this.
    fix: >-
      Create a ResourceQuota in the namespace {namespace} with a scopeSelector for the PriorityClasses
      system-node-critical and system-cluster-critical.
    sources: [modelplaneai/modelplane#203, NVIDIA/cloud-native-docs:gpu-operator/google-gke.rst]

  - name: pod-security
    messages: [violates PodSecurity]
    cause: Pod Security Admission refuses the pod, because NVIDIA's pods need privileges and host paths.
    fix: Set the label pod-security.kubernetes.io/enforce=privileged on the namespace {namespace}.
    sources: [NVIDIA/cloud-native-docs:gpu-operator/getting-started.rst]

  - name: runtime-class-missing
    messages: ['RuntimeClass "{handler}" not found']
    cause: The pod names the RuntimeClass {handler}, which does not exist.
    fix: >-
      Create a RuntimeClass named {handler} with the handler {handler}. The operator does this itself, so with it, read
      the operator's log.
    sources: [NVIDIA/gpu-operator#575]

  - name: subscription-files-missing
    messages:
      - "hostPath type check failed: /etc/pki/entitlement"
      - "hostPath type check failed: /etc/yum.repos.d/redhat.repo"
      - "hostPath type check failed: /etc/rhsm"
    cause: The driver pod mounts the host's Red Hat subscription, and this host has none.
    fix: >-
      Register {node} with subscription-manager, or install the driver on the host and set the Helm value
      driver.enabled=false.
    sources: [NVIDIA/gpu-operator#980]

  - name: no-memory-hotplug
    messages: ["/sys/devices/system/memory/auto_online_blocks...no such file", "mkdir /sys/devices/system/memory"]
    cause: The driver pod mounts a file that only kernels with CONFIG_MEMORY_HOTPLUG have.
    fix: >-
      Upgrade the GPU Operator, whose newer releases do not mount that file, or replace kernel {kernel} with one that
      has the option.
    sources: [NVIDIA/gpu-operator#2463, NVIDIA/gpu-operator#2517]

  - name: config-missing
    messages: ['configmap "{name}" not found', 'secret "{name}" not found']
    cause: The pod needs the ConfigMap or Secret {name}, which does not exist.
    fix: Create {name} in the namespace {namespace}, or correct the Helm value that names it.
    sources: [NVIDIA/gpu-operator:deployments/gpu-operator/values.yaml]

  - name: mount-not-shared
    messages: [but it is not a shared mount, but it is not a shared or slave mount]
    cause: NVIDIA's pods share mounts with the host, and the host's mount does not allow that.
    fix: Run `mount --make-rshared /` on {node}, and have it run at each boot before the container runtime starts.
    sources: [NVIDIA/gpu-operator#315]

  - name: host-path-read-only
    messages: ["mkdir {path}: read-only file system"]
    cause: The pod must write to {path}, which is read-only on this node.
    fix: >-
      For the toolkit, set the Helm value toolkit.installDir to a folder that is writable and allows programs (on GKE,
      /home/kubernetes/bin/nvidia). If {os} brings its own driver and toolkit, set driver.enabled=false and
      toolkit.enabled=false.
    sources: [NVIDIA/gpu-operator#575, NVIDIA/gpu-operator#1679]

  - name: host-path-missing
    messages: ["hostPath type check failed: {path} is not a"]
    cause: The pod mounts {path} from the host, where it is missing or of another type.
    fix: >-
      Create {path} on {node}, or correct the Helm value that names it, such as hostPaths.driverInstallDir or
      nvidiaDriverRoot.
    sources: [NVIDIA/gpu-operator#980]

  - name: pod-network
    messages: [failed to setup network for sandbox, cni plugin not initialized]
    cause: The node's network plugin (CNI) cannot give the pod a network.
    fix: >-
      Check the CNI pod on {node}. If this began when the toolkit started, the toolkit may have dropped the CNI paths
      from the runtime's config. In that case set RUNTIME_CONFIG_SOURCE=file in the Helm value toolkit.env, and restore
      {runtime_config}.
    sources: [NVIDIA/cloud-native-docs:gpu-operator/release-notes.rst, NVIDIA/gpu-operator#1323]

  - name: inotify-limit
    messages: ["watcher...too many open files", "inotify...too many open files", "watcher...no space left on device"]
    cause: The node has used up its inotify instances or watches.
    fix: >-
      On {node}, run `sysctl -w fs.inotify.max_user_instances=8192 fs.inotify.max_user_watches=524288`, and put both
      settings in a file in /etc/sysctl.d.
    sources: [NVIDIA/gpu-operator#441]

  - name: disk-full
    messages: [no space left on device]
    cause: A file system on the node is full.
    fix: Free space on {node}, or give it a larger disk. `df -h` and `df -i` there show which file system is full.
    sources: [NVIDIA/nvidia-docker#1357]

  - name: wrong-architecture
    messages: [exec format error]
    unless: [modprobe, insmod, kernel module]
    cause: The image was built for another CPU architecture than this node's.
    fix: Use a tag of {image} that has this node's architecture. If you use a mirror, copy all architectures to it.
    sources: [NVIDIA/nvidia-docker#1116, NVIDIA/k8s-driver-manager#43]

  - name: cpu-too-old
    messages: [CPU does not support x86-64-v]
    cause: The image needs CPU instructions that this machine does not offer. Virtual machines often hide them.
    fix: Set the CPU type of the virtual machine {node} to that of its host.
    sources: [Finsys/dockhand#119]

  - name: out-of-memory
    messages: [was OOMKilled]
    cause: The container used more memory than it may have, and the kernel killed it.
    fix: >-
      Raise resources.limits.memory for the container {container} in its Helm values. If it has no limit, the node is
      short of memory.
    sources: [NVIDIA/cloud-native-docs:gpu-operator/troubleshooting.rst]

  - name: api-forbidden
    messages: ['is forbidden: User "{account}" cannot']
    general: true
    cause: The pod's service account lacks a permission.
    fix: >-
      Grant {account} the verb and resource in the message. This happens when an image is newer than its chart, so
      install both in the same version.
    sources: [NVIDIA/k8s-driver-manager:internal/kubernetes/client.go]

  - name: api-unreachable
    messages:
      - "/api...dial tcp ...: i/o timeout"
      - "/api...dial tcp ...: connect: "
      - "Unable to connect to the server: "
    general: true
    cause: The pod cannot reach the Kubernetes API.
    fix: >-
      Check the CNI and kube-proxy pods on {node}, and any NetworkPolicy in {namespace}. If the pod has HTTPS_PROXY, add
      the address of the kubernetes Service to NO_PROXY.
    sources: [NVIDIA/gpu-operator#331]
