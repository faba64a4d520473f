---
# yamllint disable rule:line-length
# For each known failure, what a pod says, with the prefixes and wrappers that its program adds. These are written after
# the sources that the catalogue names, and are no captures. `of` is the operand, where that matters.
driver-image-missing:
  of: driver
  log: 'Failed to pull image "nvcr.io/nvidia/driver:570.86.15-amzn2023": rpc error: code = NotFound desc = failed to resolve reference: not found'
image-pull-refused: 'Failed to pull image "nvcr.io/nvaie/vgpu-guest-driver-5:550": failed to authorize: unexpected status: 401 Unauthorized'
registry-unreachable: 'Failed to pull image "nvcr.io/nvidia/k8s-device-plugin:v0.17.0": failed to do request: dial tcp 10.1.2.3:443: i/o timeout'
image-missing: 'rpc error: code = NotFound desc = failed to pull and unpack image "mirror.example/k8s-device-plugin:v0.17.9": v0.17.9: not found'
image-name-invalid: 'Failed to apply default image tag "FILLED_BY_THE_OPERATOR": couldn''t parse image reference "FILLED_BY_THE_OPERATOR": invalid reference format'
priority-quota: 'Error creating: insufficient quota to match these scopes: [{PriorityClass In [system-node-critical system-cluster-critical]}]'
pod-security: 'Error creating: pods "nvidia-device-plugin-x7k2p" is forbidden: violates PodSecurity "baseline:latest": hostPath volumes'
runtime-class-missing: 'Error creating: pods "nvidia-device-plugin-" is forbidden: pod rejected: RuntimeClass "nvidia" not found'
subscription-files-missing: 'MountVolume.SetUp failed for volume "subscription-config-1" : hostPath type check failed: /etc/yum.repos.d/redhat.repo is not a file'
no-memory-hotplug: 'Error: failed to generate spec: failed to mkdir "/sys/devices/system/memory/auto_online_blocks": mkdir /sys/devices/system/memory: operation not permitted'
config-missing: 'MountVolume.SetUp failed for volume "time-slicing" : configmap "time-slicing" not found'
mount-not-shared: 'Error: failed to generate spec: path "/run/nvidia/validations" is mounted on "/run" but it is not a shared mount'
host-path-read-only: 'Error: failed to generate spec: failed to mkdir "/usr/local/nvidia": mkdir /usr/local/nvidia: read-only file system'
host-path-missing: 'MountVolume.SetUp failed for volume "driver-root" : hostPath type check failed: /opt/nvidia is not a directory'
pod-network: 'Failed to create pod sandbox: rpc error: code = Unknown desc = failed to setup network for sandbox "9f": failed to find plugin "ptp"'
inotify-limit: 'E0102 03:04:05.000001       1 main.go:149] failed to create FS watcher for /var/lib/kubelet/device-plugins/: too many open files'
disk-full:
  of: driver
  log: |
    /usr/src/nvidia-570.86.15/kernel/nvidia/nv.c:1:1: fatal error: error writing to /tmp/cc1.s: No space left on device
    make: *** [Makefile:115: modules] Error 2
wrong-architecture: 'exec /usr/local/bin/driver-manager: exec format error'
cpu-too-old: 'Fatal glibc error: CPU does not support x86-64-v2'
out-of-memory: the container gpu-feature-discovery was OOMKilled
api-forbidden: 'level=fatal msg="failed to get node gpu-1: nodes \"gpu-1\" is forbidden: User \"system:serviceaccount:gpu:nvidia-driver\" cannot get resource"'
api-unreachable: 'level=error msg="failed to get node gpu-1: Get \"https://10.96.0.1:443/api/v1/nodes/gpu-1\": dial tcp 10.96.0.1:443: i/o timeout"'

module-signature: |
  ERROR: Unable to load the kernel module 'nvidia.ko'.  This happens most frequently when this kernel module was built wrongly
  Kernel module load error: Key was rejected by service
nouveau: 'time="2027-01-02T03:04:05Z" level=fatal msg="failed to unload nouveau driver: resource temporarily unavailable"'
gpu-held-by-other-driver: |
  ERROR: Unable to load the kernel module 'nvidia.ko'.
  [  301.000001] NVRM: The NVIDIA probe routine was not called for 1 device(s).
needs-open-modules: '[    5.559842] NVRM: installed in this system requires use of the NVIDIA open kernel modules.'
needs-proprietary-modules: |
  [   88.100001] NVRM: The NVIDIA GPU 0000:00:1e.0 (PCI ID: 10de:1db1)
  NVRM: installed in this system is not supported by open
  NVRM: nvidia.ko because it does not include the required GPU
gpu-not-supported: |
  [   38.034696] NVRM: installed in this system is not supported by the
  modprobe: ERROR: could not insert 'nvidia': No such device
pci-address-space: '[   60.063553] NVRM: This PCI I/O region assigned to your NVIDIA device is invalid:'
gsp-firmware-missing: '[   37.847759] nvidia 0000:01:00.0: Direct firmware load for nvidia/570.86.15/gsp_ga10x.bin failed with error -2'
selinux-blocks-module: "modprobe: ERROR: could not insert 'nvidia': Permission denied"
peermem: |
  modprobe: ERROR: could not insert 'nvidia_peermem': Invalid argument
  failed to load nvidia-peermem module
gds-module: "modprobe: ERROR: could not insert 'nvidia_fs': Unknown symbol in module, or unknown parameter (see dmesg)"
helper-module: "modprobe: ERROR: could not insert 'ipmi_msghandler': Invalid argument"
module-for-other-kernel: "modprobe: ERROR: could not insert 'nvidia': Exec format error"
repository-key:
  of: driver
  log: |
    W: GPG error: https://repo.example/cuda InRelease: The following signatures couldn't be verified: NO_PUBKEY A4B469963BF863CC
    E: The repository 'https://repo.example/cuda InRelease' is no longer signed.
repository-certificate:
  of: driver
  log: |
    - Curl error (60): Peer certificate cannot be authenticated [SSL certificate problem: self signed certificate in certificate chain]
    Error: Failed to download metadata for repo 'cuda': Cannot download repomd.xml
repository-unreachable:
  of: driver
  log: |
    W: Failed to fetch http://repo.example/ubuntu/dists/noble/InRelease  Temporary failure resolving 'repo.example'
    Resolving Linux kernel version...
    Could not resolve Linux kernel version
driver-toolkit-missing: "WARNING: RHCOS '416.94.202407030122-0' imagetag missing, using entitlement-based fallback"
red-hat-entitlement:
  of: driver
  log: 'FATAL: failed to install elfutils-libel-devel. RHEL entitlement may be improperly deployed.'
kernel-packages-missing:
  of: driver
  log: |
    Could not resolve Linux kernel version
    Stopping NVIDIA persistence daemon...
    Could not unload NVIDIA driver kernel modules, driver is in use
package-cache: 'ERROR: Failed to update package cache.  Ensure that the cluster can access the proper networks.'
kernel-image-unreadable:
  of: driver
  log: |
    W: Failed to fetch http://repo.example/ubuntu/dists/jammy/InRelease  Could not connect to repo.example:80
    Proceeding with Linux kernel version 5.15.0-1015-gkeop
    extract-vmlinux: Cannot find vmlinux.
    Could not locate Linux kernel version string
compiler-too-old:
  of: driver
  log: |
    cc: error: unrecognized command-line option '-ftrivial-auto-var-init=zero'
    make[2]: *** [scripts/Makefile.build:251: /usr/src/nvidia-525.105.17/kernel/nvidia/nv.o] Error 1
realtime-kernel: The kernel you are installing for is a PREEMPT_RT kernel!
driver-does-not-compile:
  of: driver
  log: |
    /usr/src/nvidia-535.129.03/kernel/nvidia/libspdm_shash.c:90:26: error: implicit declaration of function 'crypto_tfm_ctx_aligned'
    make: *** [Makefile:82: modules] Error 2
vgpu-driver-mismatch: cannot find match for compatible vgpu driver from available list, please check /var/log/vgpu-util.log for more details...
second-driver-container: An instance of the NVIDIA driver is already running, aborting
module-already-loaded: "ERROR: An NVIDIA kernel module 'nvidia-drm' appears to already be loaded in your kernel."
gke-driver-download: 'E0312 10:00:00.000001    2810 install.go:457] failed to download GPU driver installer: status: 403 Forbidden'
gke-driver-not-installed: |
  GPU driver auto installation is disabled.
  Waiting for GPU driver libraries to be available.
driver-preinstalled:
  of: driver
  log: NVIDIA GPU driver is already pre-installed on the node, will not proceed with the containerized driver installation.
waiting-for-mofed: 'time=2027-01-02T03:04:05Z level=info msg=Waiting for MOFED to be installed...'
eviction-refused: |
  level=error msg=Cannot delete all GPU pods
  level=fatal msg=cannot proceed until all GPU pods are drained from the node
module-does-not-load: "modprobe: ERROR: could not insert 'nvidia': No such device"
driver-in-use: 'time=2027-01-02T03:04:05Z level=info msg=Could not unload NVIDIA driver kernel modules, driver is in use'

fabric-manager-version: "fabric manager NVIDIA GPU driver interface version 590.48.01 don't match with driver version 580.126.09. Please update"
fabric-manager-needs-infiniband: waiting for the mlx5_core and ib_umad kernel modules to be loaded
fabric-manager-finds-no-switch: request to query NVSwitch device information failed with error:WARNING Nothing to do [NV_WARN_NOTHING_TO_DO]
fabric-manager-start-script: 'Unknown option: /usr/share/nvidia/nvswitch/fabricmanager.cfg'
fabric-not-ready: Failed to allocate device vector A (error code system not yet initialized)!

runtime-socket: |
  level=fatal msg="Error: unable to signal containerd: unable to dial: dial unix /runtime/sock-dir/containerd.sock: connect: no such file or directory"
  level=error msg="error running nvidia-toolkit: unable to setup runtime: error running containerd command: exit status 1"
runtime-handler-missing: 'Failed to create pod sandbox: rpc error: code = Unknown desc = failed to get sandbox runtime: no runtime for "nvidia" is configured'
containerd-config-version: 'level=fatal msg="Error: unable to load config: unsupported config version: 3"'
runtime-config-unreadable: 'level=error msg="unable to setup runtime: unable to load containerd config: (12, 1): parsing error: keys cannot contain {"'
runtime-restart: 'level=error msg="unable to restart containerd: error restarting containerd using systemd: exit status 5"'
nri-socket: 'level=error msg="unable to start NRI plugin server: failed to find valid nri socket at /runtime/nri-sock-dir/nri.sock: no such file"'
second-toolkit: 'level=error msg="unable to initialize: unable to get flock on pidfile: resource temporarily unavailable"'
host-glibc-too-old: "/usr/local/nvidia/mig-manager/nvidia-mig-parted: /lib64/libc.so.6: version `GLIBC_2.32' not found"
runtime-program-missing: 'OCI runtime create failed: fork/exec /usr/local/nvidia/toolkit/nvidia-container-runtime: no such file or directory: unknown'
cdi-hook-missing: 'error running createContainer hook #0: fork/exec /usr/bin/nvidia-ctk: no such file or directory'
low-level-runtime-missing: 'error constructing low-level runtime: error locating runtime: no runtime binary found from candidate list: [runc crun]'
cdi-device-unknown: 'error modifying OCI spec: failed to inject CDI devices: unresolvable CDI devices management.nvidia.com/gpu=all: unknown'
persistenced-socket-missing: 'error during container init: failed to fulfil mount request: open /run/nvidia-persistenced/socket: no such file or directory'
cdi-spec-outdated: 'error mounting "/run/nvidia/driver/usr/lib/libnvidia-egl-gbm.so.1.1.1" to rootfs at "/usr/lib": no such file or directory: unknown'
driver-root-wrong: '2027-01-02T03:04:05Z  /driver-root (/ on host): nvidia-smi: not found, libnvidia-ml.so.1: not found, current contents: [bin etc].'
hook-called-directly: 'error running hook #0: exit status 1, stdout: , stderr: invoking the NVIDIA Container Runtime Hook directly is not supported.'
bpf-hardening: 'nvidia-container-cli: mount error: failed to add device rules: unable to create new device filters program: load program: invalid argument'
device-rules-denied: 'nvidia-container-cli: mount error: failed to add device rules: bpf_prog_query(BPF_CGROUP_DEVICE) failed: operation not permitted'
cgroup-v2: 'stderr: nvidia-container-cli.real: container error: cgroup subsystem devices not found: unknown'
ldconfig: 'stderr: nvidia-container-cli: ldcache error: process /sbin/ldconfig.real failed with error code: 1: unknown'
driver-files-injected-twice: 'nvidia-container-cli: mount error: file creation failed: /run/containerd/9f/rootfs/usr/bin/nvidia-smi: file exists: unknown'
device-file-missing: 'error gathering device information while adding custom device "/dev/nvidia0": lstat /dev/nvidia0: no such file or directory'
gpu-unknown-to-runtime: 'stderr: nvidia-container-cli.real: device error: MIG-0f0e0d0c-1111-2222-3333-444455556666: unknown device: unknown'
driver-too-old-for-image: 'nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.6, please update your driver to a newer version'
driver-libraries-missing: 'nvidia-container-cli.real: initialization error: load library failed: libnvidia-ml.so.1: cannot open shared object file'
driver-too-slow: 'stderr: nvidia-container-cli.real: initialization error: driver rpc error: timed out: unknown'
hook-fails-under-crun: 'container create failed: error executing hook `/usr/local/nvidia/toolkit/nvidia-container-runtime-hook` (exit code: 1)'
toolkit-cannot-use-driver: 'stderr: nvidia-container-cli.real: initialization error: driver error: failed to process request: unknown'

inforom: 'WARNING: infoROM is corrupted at gpu 0000:0B:00.0'
validator-cannot-load-module: 'Error: error creating symlink creator: failed to load NVIDIA kernel modules: failed to load module nvidia-uvm: exit status 1'
dev-char-symlinks: 'level=info msg="Error: error validating driver installation: error creating symlink creator: failed to determine major"'
version-mismatch: 'stderr: nvidia-container-cli: initialization error: nvml error: driver/library version mismatch: unknown'
smi-not-injected: 'level=info msg="Error: error validating toolkit installation: exec: \"nvidia-smi\": executable file not found in $PATH"'
cuda-newer-than-driver: Failed to allocate device vector A (error code CUDA driver version is insufficient for CUDA runtime version)!
cuda-drops-gpu: Failed to launch vectorAdd kernel (error code no kernel image is available for execution on the device)!
cuda-busy: Failed to allocate device vector A (error code CUDA-capable device(s) is/are busy or unavailable)!
cuda-sees-no-gpu: Failed to allocate device vector A (error code no CUDA-capable device is detected)!
cuda-does-not-initialize: Failed to allocate device vector A (error code initialization error)!
cuda-fails: Failed to allocate device vector A (error code unknown error)!
driver-not-loaded: 'nvidia-container-cli: initialization error: nvml error: driver not loaded: unknown'
gpu-does-not-answer: 'Unable to determine the device handle for GPU0000:CA:00.0: Unknown Error'
no-devices: 'Startup probe failed: No devices were found'
devices-denied: 'E0102 03:04:05.000001       1 factory.go:93] Failed to initialize NVML: Unknown Error.'
validator-finds-no-driver: |
  time="2027-01-02T03:04:05Z" level=info msg="Attempting to validate a driver container installation"
  time="2027-01-02T03:04:05Z" level=warning msg="failed to validate the driver, retrying after 5 seconds\n"

mig-manager-without-libraries:
  of: mig-manager
  log: 'level=fatal msg="Error applying MIG configuration with hooks: error initializing NVML: ERROR_LIBRARY_NOT_FOUND"'
nvml-not-injected: |
  E0102 03:04:05.000001       1 factory.go:112] Incompatible strategy detected auto
  I0102 03:04:05.000002       1 main.go:381] No devices found. Waiting indefinitely.
mig-without-instances: 'error starting plugins: invalid MIG configuration: device 0 has no MIG devices configured'
mig-strategy-single: 'error building device map: all devices on the node must be configured with the same migEnabled value'
mig-permissions: "error getting MIG profile for MIG device at index '(0, 0)': error getting parent memory info: Insufficient Permissions"
selinux-blocks-nvml: 'Failed to initialize NVML: Insufficient Permissions'
memory-not-reported: 'error starting plugins: error building GPU device map: error building Device: error getting device memory: Not Supported'
no-minor-number: 'error building Device: error getting device paths: error getting GPU device minor number: Not Supported'
config-not-selected: 'E0102 03:04:05.000001       1 main.go:250] specified config tesla-t4 does not exist'
mps-with-mig: 'unable to validate flags: using --mig-strategy=mixed is not supported with MPS'
mps-daemon: 'E0102 03:04:05.000001      39 main.go:301] Failed to start plugin: error waiting for MPS daemon: error checking MPS daemon health'
cdi-without-nvml: 'unable to validate flags: CDI --device-list-strategy options are only supported on NVML-based systems'
plugin-config-invalid: 'unable to load config: unable to finalize config: unable to parse config file: error parsing config file: unknown version: v2'
kubelet-socket: 'E0102 03:04:05.000001       1 server.go:121] Could not register device plugin: context deadline exceeded'
marked-unhealthy: 'I0102 03:04:05.000001       1 health.go:185] XidCriticalError: Xid=94 on Device=GPU-0f0e0d0c; marking device as unhealthy.'
plugin-finds-no-gpu: 'I0102 03:04:05.000002       1 main.go:381] No devices found. Waiting indefinitely.'
stopped-from-outside: 'I0102 03:04:05.000002       1 main.go:336] Received signal "terminated", shutting down.'
feature-file-denied: 'error atomically writing file: mkdir /etc/kubernetes/node-feature-discovery/features.d/gfd-tmp: permission denied'
node-feature-api-missing: 'failed to create NodeFeature object "nvidia-features-for-gpu-1": the server could not find the requested resource'
dra-checkpoint: 'Error: error creating driver: unable to get checkpoint: checkpoint is corrupted'
dra-driver-too-old: 'E0102 03:04:05.000001 1 device_state.go:776] IMEXDaemonsWithDNSNames feature requires GPU driver version >= 570.158.1, but found 570.86.15'
dra-feature-gates: 'Error: feature gate DynamicMIG is currently mutually exclusive with MPSSupport'
dra-no-imex: "Error: error creating driver: error getting nvcap for IMEX channel '0': error getting device major"
dra-api-missing: 'failed to list *v1.ResourceSlice: the server could not find the requested resource'
nvml-too-old: 'nvidia-device-plugin: symbol lookup error: nvidia-device-plugin: undefined symbol: nvmlDeviceGetGpuFabricInfo'

mig-gpu-in-use:
  of: mig-manager
  log: |
    level=error msg="Error clearing MigConfig: error destroying Compute instance for profile '(0, 0)': ERROR_IN_USE"
    level=fatal msg="Error applying MIG configuration with hooks: error attempting multiple config orderings: all orderings failed"
mig-layout-unknown: 'level=fatal msg="Error selecting MIG config: selected mig-config not present: all-1g.11gb"'
mig-config-invalid:
  of: mig-manager
  log: 'level=fatal msg="Error parsing config file: unmarshal error: error converting YAML to JSON: yaml: line 7"'
mig-not-capable: 'level=fatal msg="Error applying MIG configuration with hooks: cannot set MIG mode on non MIG-capable GPU"'
mig-mode-needs-reboot: 'level=fatal msg="Error applying MIG configuration with hooks: error resetting all GPUs: exit status 3"'
mig-clients-stay: 'level=error msg="Error: failed to shutdown Kubernetes GPU clients: dcgm-exporter pod did not shutdown: context deadline exceeded"'
mig-host-services: 'level=error msg="Error: failed to shutdown host GPU clients: failed to stop host systemd services: access denied"'
mig-layout-does-not-fit: 'level=fatal msg="Error applying MIG configuration with hooks: error attempting multiple config orderings: all orderings failed"'

dcgm-profiling-missing: 'level=fatal msg="Error watching fields: This request is serviced by a module of DCGM that is not currently loaded"'
dcgm-profiling-fails: 'level=fatal msg="Failed to watch metrics: Error watching fields: The third-party Profiling module returned an unrecoverable error"'
dcgm-lacks-privileges: |
  Warning #2: dcgm-exporter doesn't have sufficient privileges to expose profiling metrics.
  CacheManager Init Failed. Error: -17
dcgm-without-nvml: |
  Error: Failed to initialize NVML
  level=fatal msg="Error starting nv-hostengine: DCGM initialization error"
dcgm-engine-unreachable: 'level=fatal msg="Host engine connection invalid/disconnected"'
dcgm-listen-address: 'level=fatal msg="Failed to Listen and Server HTTP server with err: `listen tcp: address 9400: missing port in address`"'
nfd-master-unreachable: 'grpc: addrConn.createTransport failed to connect to {nfd-master:8080 0  <nil>}. Err :connection error'
