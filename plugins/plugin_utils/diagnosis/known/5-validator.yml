---
component: The validator, nvidia-smi and CUDA
failures:
  - name: inforom
    messages: [infoROM is corrupted]
    cause: A GPU's infoROM is corrupt, so nvidia-smi fails.
    fix: Ask the vendor to replace the GPU. The playbook support_bundle collects what the vendor asks for.
    sources: [NVIDIA/cloud-native-docs:gpu-operator/troubleshooting.rst]

  - name: validator-cannot-load-module
    messages: ["failed to load NVIDIA kernel modules: failed to load module {module}"]
    cause: The validator has found the driver, but cannot load its kernel module {module}.
    fix: >-
      Run `modprobe {module}` on {node} for the reason. If the module is not found, install the whole driver for kernel
      {kernel}. If you left it out on purpose, set DISABLE_DEV_CHAR_SYMLINK_CREATION=true in the Helm value
      validator.driver.env, but CUDA does not work without nvidia-uvm.
    sources: [NVIDIA/gpu-operator#1923, NVIDIA/nvidia-container-toolkit:pkg/system/nvmodules/modules.go]

  - name: dev-char-symlinks
    messages: [error creating symlink, Failed to create symlinks under /dev/char]
    cause: The validator has found the driver, but fails at its next step, which makes the links in /dev/char.
    fix: >-
      Upgrade the GPU Operator, since old validators do not understand newer drivers. Or skip the step: set
      DISABLE_DEV_CHAR_SYMLINK_CREATION=true in the Helm value validator.driver.env. If `lsmod` shows a use count of -1,
      the driver is wedged and only a reboot helps.
    sources: [NVIDIA/gpu-operator#569, NVIDIA/gpu-operator#1015, NVIDIA/gpu-operator#671]

  - name: version-mismatch
    messages: [Driver/library version mismatch, ERROR_LIB_RM_VERSION_MISMATCH, system has unsupported display driver]
    cause: The driver's libraries and the loaded kernel module differ in version, as they do after a package upgrade.
    fix: >-
      Reboot {node}, so that it loads the new module. Hold the driver's packages, so that unattended upgrades do not do
      this again.
    sources: [NVIDIA/k8s-device-plugin#221]

  - name: smi-not-injected
    messages: ['"nvidia-smi": executable file not found']
    cause: The container started without the driver's files, so NVIDIA's runtime did not handle it.
    fix: >-
      Check that the nvidia runtime in {runtime_config} has NVIDIA's program as its BinaryName. With the operator's
      toolkit, set {runtime_env} in the Helm value toolkit.env.
    restart: container-toolkit
    sources: [NVIDIA/gpu-operator#265, NVIDIA/gpu-operator#936, NVIDIA/gpu-operator#1374]

  - name: cuda-newer-than-driver
    messages:
      - CUDA driver version is insufficient for CUDA runtime version
      - forward compatibility was attempted on non supported HW
      - the provided PTX was compiled with an unsupported toolchain
    cause: The container's CUDA needs a newer driver than {driver}, or the container did not get the driver's libraries.
    fix: >-
      Upgrade the driver, or use a GPU Operator release that lists it. If it is new enough, check that the pod runs with
      the nvidia runtime of {runtime_config}.
    sources: [NVIDIA/gpu-operator#277, NVIDIA/gpu-operator#415]

  - name: cuda-drops-gpu
    messages: [no kernel image is available for execution on the device]
    cause: The validator's CUDA program was not built for this generation of GPU.
    fix: >-
      Use a GPU Operator release that supports this GPU, or skip the test with WITH_WORKLOAD=false in the Helm value
      validator.cuda.env.
    sources: [NVIDIA/gpu-operator#2842]

  - name: cuda-busy
    messages: ["CUDA-capable device...busy or unavailable"]
    cause: CUDA cannot open the GPU.
    fix: >-
      Run `nvidia-smi -q` on {node}, and look for an exclusive compute mode or a vGPU without a licence. The validator
      of operator v26.7.0 is also reported to fail so on V100: set WITH_WORKLOAD=false in the Helm value
      validator.cuda.env.
    sources: [NVIDIA/gpu-operator#2842]

  - name: cuda-sees-no-gpu
    messages: [no CUDA-capable device is detected]
    cause: CUDA sees no GPU in the container.
    fix: >-
      Run `nvidia-smi -L` on {node}. A GPU with MIG on needs instances. If the GPUs are there and the toolkit is the
      host's, upgrade that toolkit, or set the Helm value cdi.enabled=false.
    sources: [NVIDIA/gpu-operator#1900]

  - name: cuda-does-not-initialize
    messages: [(error code initialization error)]
    general: true
    cause: CUDA cannot initialize. On several kernels, the driver's heterogeneous memory management (HMM) causes that.
    fix: >-
      Look for Xid errors in `dmesg` on {node}. If there are none, give the module nvidia_uvm the option
      uvm_disable_hmm=1. For the operator's driver, put it in nvidia-uvm.conf in the ConfigMap that the Helm value
      driver.kernelModuleConfig.name names. For a host driver, put it in /etc/modprobe.d and reboot.
    sources:
      - NVIDIA/gpu-operator#1848
      - NVIDIA/open-gpu-kernel-modules#901
      - NVIDIA/cloud-native-docs:gpu-operator/custom-driver-params.rst

  - name: cuda-fails
    messages: ["Failed to allocate device vector A (error code"]
    general: true
    cause: The validator's CUDA test cannot use the GPU.
    fix: >-
      Look for Xid errors in `dmesg` on {node}, and check that nvidia_uvm is loaded and /dev/nvidia-uvm exists. The
      playbook verify tests each GPU.
    sources: [NVIDIA/gpu-operator#1146, NVIDIA/gpu-operator#854]

  - name: driver-not-loaded
    messages:
      - "nvml error: driver not loaded"
      - "NVML: Driver Not Loaded"
      - ERROR_DRIVER_NOT_LOADED
      - couldn't communicate with the NVIDIA driver
    cause: No NVIDIA driver was loaded when the container started.
    fix: >-
      Check that {node} has an NVIDIA GPU, and a driver that was built for kernel {kernel} (`dkms status`). Keep the pod
      off nodes that have no GPU.
    restart: itself
    sources: [awslabs/amazon-eks-ami#1470]

  - name: gpu-does-not-answer
    messages:
      - Unable to determine the device handle
      - GPU is lost
      - ERROR_GPU_IS_LOST
      - error getting device handle for index...Unknown Error
    cause: The driver gets no answer from a GPU.
    fix: >-
      Look for Xid errors in `dmesg` on {node}, and reboot it. If the GPU is lost again, ask the vendor to check the
      card, its slot and its power.
    sources: [NVIDIA/cloud-native-docs:gpu-operator/troubleshooting.rst, NVIDIA/k8s-device-plugin#1510]

  - name: no-devices
    messages: [No devices were found]
    cause: The driver is loaded, but could not start any GPU.
    fix: >-
      Run `dmesg | grep NVRM` on {node} for the reason. Newer GPUs need the Helm value driver.kernelModuleType=open, and
      a VMware guest needs EFI and pciPassthru.use64bitMMIO=TRUE.
    sources: [NVIDIA/gpu-operator#653, NVIDIA/gpu-operator#492]

  - name: devices-denied
    messages: ["Failed to initialize NVML: Unknown Error", "failed to initialize NVML: ERROR_UNKNOWN"]
    cause: >-
      The container may not open the GPUs' device files. Containers lose that right when systemd reloads, or when
      no-cgroups is set.
    fix: >-
      Set no-cgroups = false in the config.toml of nvidia-container-runtime on {node}, and run `nvidia-ctk system
      create-dev-char-symlinks --create-all` there, or use CDI. Then delete the pod {pod}.
    restart: itself
    sources: [NVIDIA/cloud-native-docs:container-toolkit/troubleshooting.md, Azure/AKS#4552]

  - name: validator-finds-no-driver
    messages: [failed to validate the driver, "failed to validate driver: ", "stat: cannot stat...driver-ctr-ready"]
    last_words: true
    general: true
    cause: The validator finds no working driver, either on the host or in the driver's folder.
    fix: >-
      If the driver is installed outside /usr, set the Helm value hostPaths.driverInstallDir to its folder. On {node}
      the driver's root is {driver_root}. If the node has no driver, install one or set driver.enabled=true. If that is
      set and there is no driver pod, the operator's own log says why.
    sources: [NVIDIA/gpu-operator#626, NVIDIA/gpu-operator#1687, NVIDIA/gpu-operator#1679, siderolabs/extensions#527]
