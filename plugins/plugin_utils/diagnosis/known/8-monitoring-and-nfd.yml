---
component: DCGM, its exporter, and Node Feature Discovery
failures:
  - name: dcgm-profiling-missing
    messages: ["Error watching fields: ...module of DCGM that is not currently loaded"]
    cause: The exporter asks for metrics whose DCGM module is not loaded. Only data center GPUs have profiling metrics.
    fix: Take the DCGM_FI_PROF_ lines out of the exporter's list of metrics, or upgrade dcgm-exporter.
    sources: [NVIDIA/gpu-monitoring-tools#141, NVIDIA/gpu-monitoring-tools#120]

  - name: dcgm-profiling-fails
    messages: [The third-party Profiling module returned an unrecoverable error]
    cause: DCGM cannot start its profiling metrics.
    fix: >-
      Take the DCGM_FI_PROF_ lines out of the exporter's list of metrics. To keep them, try a newer driver than
      {driver}, because some drivers have a bug that causes this.
    sources: [NVIDIA/dcgm-exporter#148]

  - name: dcgm-lacks-privileges
    messages: ["CacheManager Init Failed. Error: -17"]
    also: ["doesn't have sufficient privileges"]
    cause: DCGM cannot start, and its container lacks the capability SYS_ADMIN, which it needs for GPUs in MIG mode.
    fix: Add SYS_ADMIN to securityContext.capabilities.add of the container {container}.
    sources: [NVIDIA/dcgm-exporter#34]

  - name: dcgm-without-nvml
    messages: ["Error: Failed to initialize NVML"]
    also: [Error starting nv-hostengine]
    cause: DCGM cannot use the NVIDIA driver from inside its container.
    fix: >-
      If nvidia-smi works on {node}, give the pod runtimeClassName nvidia, or make that the default runtime, so that
      it gets the driver's libraries and devices.
    sources: [NVIDIA/dcgm-exporter#46]

  - name: dcgm-engine-unreachable
    messages: [Host engine connection invalid/disconnected]
    cause: The exporter has no connection to DCGM's host engine, which runs outside its pod.
    fix: >-
      Check the nvidia-dcgm pod on {node}, and that the exporter can reach its port 5555. With the GPU Operator, the
      Helm value dcgm.enabled=false makes the exporter run an engine of its own.
    sources: [NVIDIA/dcgm-exporter#61]

  - name: dcgm-listen-address
    messages: ["listen tcp: address {port}: missing port in address"]
    cause: The address to listen on lacks its colon.
    fix: For dcgm-exporter, set DCGM_EXPORTER_LISTEN to ":{port}".
    sources: [NVIDIA/gpu-monitoring-tools#111]

  - name: nfd-master-unreachable
    messages: ["failed to connect to ...nfd-master", "failed to connect to ...node-feature-discovery-master"]
    cause: NFD's worker cannot reach NFD's master, which sets the labels.
    fix: >-
      Check that the nfd-master pod in {namespace} is Ready. If it is, check DNS, the CNI and kube-proxy on {node}, and
      any firewall or NetworkPolicy between the two pods.
    sources:
      - NVIDIA/gpu-feature-discovery#20
      - NVIDIA/gpu-operator#512
      - kubernetes-sigs/node-feature-discovery#293
