---
component: The device plugin, GPU feature discovery and the DRA driver
failures:
  - name: mig-manager-without-libraries
    messages: [ERROR_LIBRARY_NOT_FOUND]
    only: [mig-manager]
    cause: mig-manager's container has no NVIDIA libraries, as happens when it starts while the driver is not loaded.
    fix: Delete the pod {pod} once the driver is loaded.
    restart: mig-manager
    sources: [NVIDIA/gpu-operator#2874]

  - name: nvml-not-injected
    messages:
      - could not load NVML library
      - Incompatible strategy detected auto
      - Incompatible platform detected
      - invalid device discovery strategy
      - ERROR_LIBRARY_NOT_FOUND
      - error opening libnvidia-ml.so.1
    unless: [Detected Tegra platform]
    cause: >-
      The container has no NVIDIA libraries. Usually it does not run with NVIDIA's runtime, or it started before the
      driver was there.
    fix: >-
      Give the pod runtimeClassName nvidia (a Helm value of the device plugin's chart), or make nvidia the default
      runtime in {runtime_config} and restart the runtime. Both need the driver and nvidia-container-toolkit on {node}.
      If that is so already, the runtime may ignore NVIDIA_VISIBLE_DEVICES in unprivileged containers (see
      accept-nvidia-visible-devices-envvar-when-unprivileged in its config.toml). Then give the container SYS_ADMIN.
    restart: itself
    sources:
      - NVIDIA/k8s-device-plugin#856
      - NVIDIA/k8s-device-plugin#478
      - NVIDIA/k8s-device-plugin#170
      - NVIDIA/gpu-feature-discovery#25
      - awslabs/amazon-eks-ami#1817

  - name: mig-without-instances
    messages:
      - has no MIG devices configured
      - No MIG devices associated with
      - at least one device with migEnabled=true was not configured correctly
    cause: A GPU has MIG on and no instances.
    fix: Give {node} a MIG layout with the playbook mig_configure, or turn MIG off with the playbook mig_disable.
    sources: [NVIDIA/k8s-device-plugin#253, NVIDIA/k8s-device-plugin:internal/rm/device_map.go]

  - name: mig-strategy-single
    messages: [must be configured with the same migEnabled value, more than one MIG device type present on node]
    cause: The MIG strategy is single, which needs the same instances on every GPU. This node's GPUs differ.
    fix: >-
      Set the Helm value mig.strategy=mixed (migStrategy in the device plugin's chart), or give every GPU of {node} the
      same layout.
    sources: [NVIDIA/k8s-device-plugin:internal/rm/device_map.go]

  - name: mig-permissions
    messages: ["memory info: Insufficient Permissions", "MIG...Insufficient Permissions"]
    cause: The container may not read the GPUs while MIG is on.
    fix: >-
      Set NVIDIA_MIG_MONITOR_DEVICES=all on the container {container}, and give it the capability SYS_ADMIN or make it
      privileged.
    sources: [NVIDIA/k8s-device-plugin#399, NVIDIA/k8s-device-plugin#229, NVIDIA/gpu-feature-discovery#6]

  - name: selinux-blocks-nvml
    messages: ["initialize NVML: Insufficient Permissions", "initialize NVML: ERROR_NO_PERMISSION"]
    cause: The container may not open the GPUs' device files. SELinux or the files' modes forbid it.
    fix: >-
      Check `ausearch -m avc` and `ls -lZ /dev/nvidia*` on {node}. Run the container {container} privileged, or with the
      SELinux type spc_t.
    sources: [NVIDIA/cloud-native-docs:container-toolkit/troubleshooting.md]

  - name: memory-not-reported
    messages: ["error getting device memory: Not Supported", "failed to get memory info for device: Not Supported"]
    cause: This GPU shares the host's memory and reports none of its own, which this release treats as an error.
    fix: Upgrade {image}, with the Helm values devicePlugin.version and gfd.version.
    sources: [NVIDIA/k8s-device-plugin:internal/rm/devices.go]

  - name: no-minor-number
    messages: ["GPU device minor number: Not Supported"]
    cause: The driver gives its GPUs no device numbers, as under WSL2, and this release of the plugin needs them.
    fix: Upgrade the device plugin to v0.19.1 or later, which supports WSL2.
    sources: [NVIDIA/k8s-device-plugin#332, NVIDIA/k8s-device-plugin:CHANGELOG.md]

  - name: config-not-selected
    messages:
      - specified config {name} does not exist
      - no config was set, no default was provided
      - no configuration files available
    cause: The device plugin's ConfigMap has no entry for this node.
    fix: >-
      Set the label nvidia.com/device-plugin.config on {node} to a key of that ConfigMap, or set the Helm value
      devicePlugin.config.default to one.
    sources: [NVIDIA/k8s-device-plugin:cmd/config-manager/main.go]

  - name: mps-with-mig
    messages: [MPS is not supported for MIG devices, --mig-strategy=mixed is not supported with MPS]
    cause: The device plugin's config asks for MPS together with MIG, which it does not support.
    fix: Remove sharing.mps from the config of {node}. To share MIG instances, use sharing.timeSlicing.
    sources: [NVIDIA/k8s-device-plugin:cmd/nvidia-device-plugin/main.go]

  - name: mps-daemon
    messages: [error waiting for MPS daemon, using MPS requires --mps-root]
    unless: [Registered device plugin]
    cause: The device plugin is set to share GPUs with MPS, and cannot reach the MPS control daemon.
    fix: >-
      Check the mps-control-daemon pod on {node}, which needs the label nvidia.com/mps.capable=true from GPU feature
      discovery. Use the Helm chart for MPS, since the static manifest has no such daemon.
    sources: [NVIDIA/k8s-device-plugin:internal/plugin/server.go, NVIDIA/k8s-device-plugin#1595]

  - name: cdi-without-nvml
    messages: [CDI --device-list-strategy options are only supported on NVML-based systems]
    cause: The device plugin is set to use CDI, and does not find the driver's NVML library.
    fix: Set the Helm value nvidiaDriverRoot to {driver_root}. On a Jetson, set deviceListStrategy=envvar.
    sources: [NVIDIA/k8s-device-plugin:cmd/nvidia-device-plugin/main.go]

  - name: plugin-config-invalid
    messages:
      - unable to parse config file
      - unable to finalize config
      - unable to validate flags
      - number of replicas must be >= 2
    cause: The device plugin's config or flags are not valid.
    fix: >-
      Correct the setting that the message names. The config is in the ConfigMap that the Helm value
      devicePlugin.config.name names.
    sources: [NVIDIA/k8s-device-plugin:api/config/v1/config.go]

  - name: kubelet-socket
    messages: [Could not register device plugin, Could not contact Kubelet]
    last_words: true
    cause: The device plugin cannot register with the kubelet.
    fix: >-
      Check that /var/lib/kubelet/device-plugins/kubelet.sock exists on {node}, and that the pod mounts that folder.
      Under SELinux the container must be privileged.
    restart: itself
    sources: [NVIDIA/k8s-device-plugin#82]

  - name: marked-unhealthy
    messages: ["XidCriticalError: Xid={xid} on Device=...marking device as unhealthy"]
    cause: The device plugin took a GPU out of service after Xid {xid}, and offers it again only when it restarts.
    fix: >-
      Look up Xid {xid} in NVIDIA's Xid catalog. If it is a fault of the GPU, reset the GPU or reboot {node}. Only if it
      is an application's error, add it to DP_DISABLE_HEALTHCHECKS in the Helm value devicePlugin.env.
    restart: itself
    sources: [NVIDIA/k8s-device-plugin:internal/rm/health.go, NVIDIA/cloud-native-docs:gpu-operator/troubleshooting.rst]

  - name: plugin-finds-no-gpu
    messages: [No devices found. Waiting indefinitely]
    general: true
    cause: The device plugin found no GPU when it started, and does not look again.
    fix: >-
      Run `nvidia-smi -L` in the pod {pod}. If that shows no GPU, check its RuntimeClass and NVIDIA_VISIBLE_DEVICES.
      With MIG on, check its MIG strategy.
    restart: itself
    sources: [NVIDIA/k8s-device-plugin:cmd/nvidia-device-plugin/main.go]

  - name: stopped-from-outside
    messages: ["Received signal ...terminated..., shutting down"]
    last_words: true
    general: true
    cause: The program did not fail by itself. Something on the node told it to stop.
    fix: >-
      If that happens soon after each start, compare SystemdCgroup in the options of the nvidia runtime in
      {runtime_config} with that of runc. With the kubelet's systemd cgroup driver, both must be true. Older k3s left it
      out, so upgrade k3s. Otherwise read the kubelet's journal on {node}.
    sources: [k3s-io/k3s#7130, k3s-io/k3s#8470]

  - name: feature-file-denied
    messages: ["features.d...permission denied"]
    cause: >-
      GPU feature discovery may not write its labels to the folder of Node Feature Discovery. SELinux in enforcing mode
      does this.
    fix: Set USE_NODE_FEATURE_API=true in the Helm value gfd.env.
    sources: [NVIDIA/cloud-native-docs:gpu-operator/release-notes.rst]

  - name: node-feature-api-missing
    messages: ["NodeFeature...could not find the requested resource"]
    cause: GPU feature discovery writes NodeFeature objects, and the cluster does not have that resource.
    fix: Install Node Feature Discovery with its CRDs, or set USE_NODE_FEATURE_API=false in the Helm value gfd.env.
    sources: [NVIDIA/k8s-device-plugin:internal/lm/output.go]

  - name: dra-checkpoint
    messages: [checkpoint is corrupted]
    cause: The DRA plugin's checkpoint file does not match its checksum.
    fix: >-
      Drain the GPU pods from {node}. Then delete checkpoint.json in the plugin's folder under /var/lib/kubelet/plugins,
      and delete the pod {pod}.
    sources: [kubernetes-sigs/dra-driver-nvidia-gpu#1100]

  - name: dra-driver-too-old
    messages: ["IMEXDaemonsWithDNSNames feature requires GPU driver version >= {wanted}"]
    cause: The DRA driver's part for ComputeDomains needs driver {wanted} or later.
    fix: Upgrade the driver, or set featureGates.IMEXDaemonsWithDNSNames=false in the DRA driver's Helm values.
    sources: [NVIDIA/k8s-dra-driver-gpu:cmd/compute-domain-kubelet-plugin/device_state.go]

  - name: dra-feature-gates
    messages: [feature gate ... is currently mutually exclusive with, feature gate ... requires ... to also be enabled]
    cause: The DRA driver's feature gates do not go together.
    fix: Change one of the two gates that the message names, under featureGates in the DRA driver's Helm values.
    sources: [NVIDIA/k8s-dra-driver-gpu:pkg/featuregates/featuregates.go]

  - name: dra-no-imex
    messages: [error getting nvcap for IMEX channel, error getting max IMEX channel count]
    cause: >-
      The DRA driver's part for ComputeDomains needs IMEX channels, which driver {driver} does not offer on this node.
    fix: >-
      Upgrade the driver. Without multi-node NVLink, set the Helm value resources.computeDomains.enabled=false instead.
    sources: [NVIDIA/k8s-dra-driver-gpu:cmd/compute-domain-kubelet-plugin/nvlib.go]

  - name: dra-api-missing
    messages: ["ResourceSlice...could not find the requested resource"]
    cause: The cluster does not serve the version of the DRA API that the driver uses.
    fix: >-
      Upgrade Kubernetes to 1.34 or later, or turn on the feature gate DynamicResourceAllocation and the API group
      resource.k8s.io.
    sources: [NVIDIA/k8s-dra-driver-gpu:docs/prerequisites.md]

  - name: nvml-too-old
    messages: ["undefined symbol: nvml", ERROR_FUNCTION_NOT_FOUND, "nvml error: function not found"]
    cause: The program calls a function that driver {driver} does not have.
    fix: Upgrade the driver, or use an older tag of {image}.
    sources: [NVIDIA/nvidia-docker#1280]
