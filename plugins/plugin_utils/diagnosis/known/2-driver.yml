---
component: The driver container and driver-manager
failures:
  - name: module-signature
    messages:
      - Key was rejected by service
      - Required key not available
      - unsigned module
      - module with unavailable key is rejected
    cause: The kernel rejects the module's signature, as it does under Secure Boot.
    fix: >-
      Turn Secure Boot off on {node}, or use signed modules: set the Helm values driver.usePrecompiled=true and
      driver.version to a branch that NVIDIA builds for kernel {kernel}, or install your distribution's signed driver on
      the host.
    sources: [NVIDIA/gpu-operator#1726, NVIDIA/gpu-operator#141]

  - name: nouveau
    messages:
      - failed to unload nouveau driver
      - The Nouveau kernel driver is currently in use
      - Module nouveau is in use
    cause: The nouveau driver holds the GPUs, and cannot be unloaded.
    fix: >-
      On {node}, put `blacklist nouveau` and `options nouveau modeset=0` in /etc/modprobe.d/blacklist-nouveau.conf,
      rebuild the initramfs (`update-initramfs -u` or `dracut -f`), and reboot.
    sources: [NVIDIA/k8s-driver-manager:cmd/driver-manager/main.go, NVIDIA/gpu-operator#8]

  - name: gpu-held-by-other-driver
    messages:
      - NVIDIA probe routine was not called for
      - is already bound to vfio-pci
      - failed to unbind vfio-pci driver
    unless: ["NVRM: loading NVIDIA"]
    cause: Another kernel driver, such as nouveau or vfio-pci, holds the GPUs.
    fix: >-
      Run `lspci -k -d 10de:` on {node} to see which. Blacklist it or remove its ids from the kernel's command line,
      rebuild the initramfs, and reboot.
    sources: [NVIDIA/k8s-driver-manager:cmd/driver-manager/main.go, NVIDIA/gpu-operator#239]

  - name: needs-open-modules
    messages: [requires use of the NVIDIA open kernel modules]
    cause: These GPUs work only with NVIDIA's open kernel modules.
    fix: Set the Helm value driver.kernelModuleType=open. Older charts call it driver.useOpenKernelModules=true.
    sources: [NVIDIA/gpu-operator:deployments/gpu-operator/values.yaml]

  - name: needs-proprietary-modules
    messages: [not supported by open, does not include the required GPU]
    also: [NVRM]
    cause: These GPUs have no GSP processor, which the open kernel modules need.
    fix: Set the Helm value driver.kernelModuleType=proprietary, with a driver.version that still supports these GPUs.
    sources: [negativo17/nvidia-driver#158, NVIDIA/gpu-operator:deployments/gpu-operator/values.yaml]

  - name: gpu-not-supported
    messages:
      - installed in this system is not supported by the
      - supported through the NVIDIA ... Legacy drivers
    cause: Driver {driver} does not support this GPU. The GPU is too old or too new for it, or is a vGPU.
    fix: >-
      Set the Helm value driver.version to a branch whose list of supported products has this GPU. A vGPU, such as
      Azure's NVads A10 v5, needs the vGPU guest driver (GRID) instead.
    sources: [NVIDIA/nvtrust#55, anomixer/proxmox-vgpu-installer#29]

  - name: pci-address-space
    messages: [This PCI I/O region assigned to your NVIDIA device is invalid]
    cause: The firmware gave the GPU no PCI address space.
    fix: >-
      Turn on Above 4G Decoding in the firmware of {node}. For a VMware guest, boot with EFI and set
      pciPassthru.use64bitMMIO=TRUE and pciPassthru.64bitMMIOSizeGB to at least twice the memory of all its GPUs.
    sources: [NVIDIA/gpu-operator#492]

  - name: gsp-firmware-missing
    messages: ["firmware load for nvidia/...failed", No firmware image found]
    cause: The kernel cannot find the GPU's GSP firmware file.
    fix: >-
      On {node}, check that /sys/module/firmware_class/parameters/path is empty or /run/nvidia/driver/lib/firmware. With
      a host driver, install the firmware package of version {driver}.
    sources:
      - NVIDIA/gpu-driver-container:ubuntu22.04/nvidia-driver
      - NVIDIA/cloud-native-docs:gpu-operator/release-notes.rst

  - name: selinux-blocks-module
    messages: ["could not insert 'nvidia...': Permission denied"]
    cause: The kernel denies the driver container the right to load its module. SELinux in enforcing mode does this.
    fix: >-
      Confirm it with `ausearch -m avc` on {node}. Then set enable_selinux=true in {runtime_config}, and restart the
      runtime.
    sources: [NVIDIA/gpu-operator#553, NVIDIA/cloud-native-docs:gpu-operator/release-notes.rst]

  - name: peermem
    messages: [failed to load nvidia-peermem module, "could not insert 'nvidia_peermem'"]
    cause: >-
      The module nvidia-peermem does not load. It needs NVIDIA's network driver (MOFED or DOCA) to be there when the GPU
      driver is built.
    fix: >-
      Install that network driver first, and set the Helm value driver.rdma.useHostMofed=true if it is on the host. If
      your RDMA uses DMA-BUF, you do not need the module: set driver.rdma.enabled=false.
    sources:
      - NVIDIA/gpu-driver-container:ubuntu22.04/nvidia-driver
      - NVIDIA/cloud-native-docs:gpu-operator/gpu-operator-rdma.rst

  - name: gds-module
    messages: ["could not insert 'nvidia_fs'", "could not insert module nvidia-fs"]
    cause: The GPUDirect Storage module nvidia-fs does not load.
    fix: >-
      Set the Helm value driver.kernelModuleType=open, which it needs, and turn Secure Boot off. If you do not use it,
      set gds.enabled=false.
    sources: [NVIDIA/cloud-native-docs:gpu-operator/gpu-operator-rdma.rst]

  - name: helper-module
    messages: ["could not insert 'ipmi_", "Module ipmi_... not found", "Module i2c_core not found"]
    cause: The driver container cannot load a module of the kernel's own, which NVIDIA's driver depends on.
    fix: >-
      On {node}, run `modprobe -a i2c_core ipmi_msghandler ipmi_devintf`, and list them in /etc/modules-load.d. On
      Ubuntu they are in the package linux-modules-extra-{kernel}.
    sources: [NVIDIA/gpu-operator#1264]

  - name: module-for-other-kernel
    messages:
      - "could not insert 'nvidia...': Exec format error"
      - Invalid module format
      - "nvidia: disagrees about version of symbol"
      - "could not insert 'nvidia...': Unknown symbol in module"
      - "nvidia...: Unknown symbol"
    cause: The module does not fit the running kernel {kernel}, or a module that it depends on is missing.
    fix: >-
      Run `dmesg` on {node} for the symbol. Install linux-modules-extra-{kernel} if it names drm or video functions.
      Otherwise update the kernel and reboot, so that the kernel and its headers are of the same build.
    sources: [BugRoger/coreos-nvidia-driver#4, NVIDIA/gpu-operator#239]

  - name: repository-key
    messages: [NO_PUBKEY, is no longer signed, GPG check FAILED]
    only: [driver]
    also: &install_failed
      - "E: "
      - Could not resolve Linux kernel version
      - "FATAL: "
      - "Error: "
    cause: The driver image lacks the present signing key of a package repository.
    fix: >-
      Set the Helm value driver.imagePullPolicy=Always to get the rebuilt {image}, or set driver.version to a newer
      driver.
    sources: [NVIDIA/gpu-operator#344]

  - name: repository-certificate
    messages: [Certificate verification failed, SSL certificate problem, Problem with the SSL CA cert]
    only: [driver]
    also: *install_failed
    cause: The driver container does not trust the certificate of a package repository, or of a proxy in front of it.
    fix: Put your CA certificate in a ConfigMap in {namespace}, and name it in the Helm value driver.certConfig.name.
    sources: [NVIDIA/gpu-operator#190, NVIDIA/gpu-operator:deployments/gpu-operator/values.yaml]

  - name: repository-unreachable
    messages:
      - Temporary failure resolving
      - "Could not resolve host"
      - "Could not resolve '"
      - Failed to fetch ...connect
      - Curl error (7)
      - Curl error (28)
    only: [driver]
    also:
      - Could not resolve Linux kernel version
      - Failed to update package cache
      - "E: Unable to"
      - "E: Failed"
      - "FATAL: "
      - "Error: "
    cause: The driver container cannot reach the package repositories, from which it gets the kernel's headers.
    fix: >-
      Check DNS and the route out from a pod on {node}. Behind a proxy, set HTTP_PROXY, HTTPS_PROXY and NO_PROXY in the
      Helm value driver.env. With no internet, name a mirror in driver.repoConfig.configMapName, or set
      driver.usePrecompiled=true.
    sources: [NVIDIA/gpu-operator#1244, NVIDIA/gpu-operator#302]

  - name: driver-toolkit-missing
    messages:
      - imagetag missing
      - broken driver toolkit detected
      - broken Driver Toolkit image detected
      - istag/driver-toolkit:... missing
    cause: >-
      OpenShift has no working Driver Toolkit image for this node's RHCOS version, so the driver cannot be built with
      it.
    fix: >-
      Check that `oc get -n openshift is/driver-toolkit` has a tag for the node's label
      feature.node.kubernetes.io/system-os_release.OSTREE_VERSION. If not, finish the cluster's upgrade, or mirror that
      image.
    sources: [NVIDIA/gpu-driver-container:rhel9/ocp_dtk_entrypoint, NVIDIA/gpu-operator#990]

  - name: red-hat-entitlement
    messages:
      - RHEL entitlement may be improperly deployed
      - "Unable to find a match: elfutils"
      - failed to reach RHEL package repositories
      - failed to update the dnf metadata cache
      - Failed to download metadata for repo
    only: [driver]
    unless: [Compiling NVIDIA driver kernel modules]
    cause: >-
      The driver container cannot use the package repositories of its distribution. Red Hat's need a valid subscription.
    fix: >-
      On RHEL, check `subscription-manager status` on {node}, or name a mirror in the Helm value
      driver.repoConfig.configMapName. On OpenShift, set operator.use_ocp_driver_toolkit=true in the ClusterPolicy,
      which needs no subscription.
    sources: [NVIDIA/gpu-driver-container:rhel9/nvidia-driver, NVIDIA/gpu-operator#64]

  - name: kernel-packages-missing
    messages:
      - Could not resolve Linux kernel version
      - Unable to locate package linux-
      - "Unable to find a match: kernel-"
      - No package kernel-... available
      - Unable to resolve RHEL version from kernel version
    cause: >-
      The driver container finds no packages for the running kernel {kernel}. Repositories drop old kernels, and never
      have custom ones.
    fix: >-
      Move {node} to a newer kernel or node image. To keep this kernel, set the Helm value driver.usePrecompiled=true if
      NVIDIA builds an image for it, or name a repository that has its headers in driver.repoConfig.configMapName.
    sources: [NVIDIA/gpu-operator#526, NVIDIA/gpu-operator#234, NVIDIA/gpu-operator#457]

  - name: package-cache
    messages: [Failed to update package cache]
    cause: The driver container could not update its package lists.
    fix: >-
      Check that a pod on {node} reaches the package repositories. Behind a proxy, set HTTP_PROXY, HTTPS_PROXY and
      NO_PROXY in the Helm value driver.env. If you set driver.repoConfig, check that file.
    sources: [NVIDIA/gpu-driver-container:ubuntu22.04/nvidia-driver]

  - name: kernel-image-unreadable
    messages: [Could not locate Linux kernel version string]
    cause: The driver container cannot unpack the image of kernel {kernel}.
    fix: >-
      Set the Helm value driver.version to a newer driver, whose image knows more formats, or install the driver on the
      host.
    sources: [NVIDIA/gpu-driver-container:rhel9/nvidia-driver, NVIDIA/gpu-operator#302]

  - name: compiler-too-old
    messages:
      - unrecognized command-line option
      - unrecognized command line option
      - "gcc-{version}: not found"
      - Compiler version check failed
    only: [driver]
    cause: Kernel {kernel} was built with a newer compiler than the one in the driver image.
    fix: Set the Helm value driver.version to a newer driver than {driver}, or set driver.usePrecompiled=true.
    sources: [NVIDIA/gpu-operator#564]

  - name: realtime-kernel
    messages: [The kernel you are installing for is a PREEMPT_RT kernel]
    cause: NVIDIA's driver refuses to be built for a real-time kernel.
    fix: >-
      Boot a standard kernel, or set IGNORE_PREEMPT_RT_PRESENCE=1 in the Helm value driver.env, which NVIDIA does not
      support.
    sources: [NVIDIA/open-gpu-kernel-modules#326]

  - name: driver-does-not-compile
    messages:
      - "nvidia....c:...: error: "
      - "nvidia....h:...: error: "
      - GPL-incompatible module ... uses GPL-only symbol
      - "make...: *** ...Error "
      - An error occurred while performing the step ...Building kernel modules
    only: [driver]
    unless: [Killed signal terminated program]
    cause: Driver {driver} does not compile for kernel {kernel}. This is usual when the kernel is newer than the driver.
    fix: >-
      Set the Helm value driver.version to the newest release of its branch, or boot {node} with the kernel that it had
      before.
    sources: [canonical/microk8s-core-addons#303, NVIDIA/gpu-operator#718, NVIDIA/gpu-operator#252]

  - name: vgpu-driver-mismatch
    messages: [cannot find match for compatible vgpu driver, cannot find vgpu devices on host]
    cause: The image has no vGPU guest driver that fits the hypervisor's vGPU Manager, or the machine has no vGPU.
    fix: >-
      Read /var/log/vgpu-util.log on {node}. Build the image with a guest driver of the hypervisor's branch, or set
      DISABLE_VGPU_VERSION_CHECK=true in the Helm value driver.env.
    sources: [NVIDIA/gpu-driver-container:ubuntu22.04/nvidia-driver]

  - name: second-driver-container
    messages: [An instance of the NVIDIA driver is already running]
    cause: Another driver container on the node holds the lock /run/nvidia/nvidia-driver.pid.
    fix: >-
      Look on {node} for a driver pod that is still Terminating, or for a second driver DaemonSet, and remove it. If the
      old container cannot be stopped, reboot the node.
    sources: [NVIDIA/gpu-driver-container:ubuntu22.04/nvidia-driver]

  - name: module-already-loaded
    messages: ["ERROR: An NVIDIA kernel module ... appears to"]
    cause: An NVIDIA module is already loaded and in use, so the installer stops.
    fix: >-
      If {node} has NVIDIA's driver packages, remove them and reboot, or keep them and set the Helm value
      driver.enabled=false.
    sources: [Arc-Compute/LibVF.IO#20]

  - name: gke-driver-download
    messages: ["Failed to download GPU driver", "Failed to download ...NVIDIA-Linux", "nvidia-drivers-...403"]
    cause: The installer cannot download the driver.
    fix: >-
      On GKE, let the node reach storage.googleapis.com (Private Google Access, and the storage-ro scope), and ask for a
      driver version that Google offers for {os}.
    sources:
      - GoogleCloudPlatform/container-engine-accelerators#356
      - GoogleCloudPlatform/container-engine-accelerators#177

  - name: gke-driver-not-installed
    messages: [GPU driver auto installation is disabled]
    also: [Waiting for GPU driver libraries to be available]
    cause: GKE's device plugin waits for a driver, and GKE is set not to install one on this node.
    fix: >-
      Make the node pool with gpu-driver-version=default, or check the DaemonSet that should install the driver. With
      the GPU Operator, give the pool the label gke-no-default-nvidia-gpu-device-plugin=true instead.
    sources:
      - GoogleCloudPlatform/container-engine-accelerators#407
      - NVIDIA/cloud-native-docs:gpu-operator/google-gke.rst

  - name: driver-preinstalled
    messages: ["already pre-installed on the node, will not proceed"]
    only: [driver]
    cause: The host has a driver of its own, so the operator's driver pod will never start.
    fix: >-
      Set the label nvidia.com/gpu.deploy.driver=false on {node}. If every node has its own driver, set the Helm value
      driver.enabled=false.
    sources: [NVIDIA/gpu-operator#381]

  - name: waiting-for-mofed
    messages: [Waiting for MOFED to be installed..., waiting for mellanox ofed and nvidia drivers]
    last_words: true
    cause: The driver pod waits for NVIDIA's network driver (MOFED or DOCA), because driver.rdma.enabled is true.
    fix: >-
      Check the Network Operator's driver pod on {node}. If the network driver is on the host, set the Helm value
      driver.rdma.useHostMofed=true, and avoid driver-manager v0.9.0, which gets that wrong. Without RDMA, set
      driver.rdma.enabled=false.
    sources: [NVIDIA/k8s-driver-manager#123, NVIDIA/gpu-operator#448]

  - name: eviction-refused
    messages:
      - Cannot delete all GPU pods
      - failed to delete all GPU pods
      - failed to drain node
      - still hold GPU resource claims
    cause: driver-manager cannot evict the pods that use the GPUs, so it cannot unload the old driver.
    fix: >-
      End the GPU pods on {node}. To let driver-manager evict pods with an emptyDir or with no controller, set
      DRAIN_DELETE_EMPTYDIR_DATA=true or DRAIN_USE_FORCE=true in the Helm value driver.manager.env.
    restart: driver
    sources: [NVIDIA/k8s-driver-manager:internal/kubernetes/client.go]

  - name: module-does-not-load
    messages: [Unable to load the kernel module, "could not insert 'nvidia': "]
    general: true
    cause: The kernel refuses the module, and this log does not say why.
    fix: >-
      Run `dmesg | grep -i -e nvrm -e nouveau -e signature` on {node}. The usual reasons are that nouveau holds the GPU,
      that Secure Boot wants a signature, or that driver {driver} does not support the GPU.
    sources: [NVIDIA/gpu-operator#239, NVIDIA/gpu-operator#1390]

  - name: driver-in-use
    messages:
      - driver is in use
      - until all GPU pods are drained
      - Module nvidia... is in use
      - failed to uninstall nvidia driver components
    general: true
    cause: The old driver cannot be unloaded, because something still uses it.
    fix: >-
      On {node}, `lsmod | grep nvidia` and `fuser -v /dev/nvidia*` show the modules and processes that use it, such as
      nvidia_drm, a display manager or a monitoring agent. Stop them, or reboot the node.
    restart: driver
    sources:
      - NVIDIA/k8s-driver-manager:cmd/driver-manager/main.go
      - NVIDIA/gpu-driver-container:ubuntu22.04/nvidia-driver
