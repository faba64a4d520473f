---
component: Fabric Manager
failures:
  - name: fabric-manager-version
    messages:
      - interface version {found} don't match with driver version {wanted}
      - interface version {found} doesn't match with driver version {wanted}
    cause: Fabric Manager has version {found}, and must have the driver's version {wanted}.
    fix: >-
      With a host driver, install the package nvidia-fabricmanager in version {wanted}, and hold it there. With the
      operator's driver, the image is faulty: set the Helm value driver.version to another release.
    sources: [NVIDIA/gpu-operator#544, NVIDIA/gpu-driver-container#735]

  - name: fabric-manager-needs-infiniband
    messages: [waiting for the mlx5_core and ib_umad kernel modules, "ib_umad... has not been loaded"]
    last_words: true
    cause: >-
      On B200 and later boards, Fabric Manager reaches the NVSwitches through InfiniBand modules that are not loaded.
    fix: >-
      On {node}, run `modprobe -a mlx5_ib ib_umad`, and list both in /etc/modules-load.d. On Ubuntu they are in
      linux-modules-extra-{kernel}.
    sources: [NVIDIA/gpu-operator#2781, NVIDIA/gpu-driver-container:ubuntu22.04/nvidia-driver]

  - name: fabric-manager-finds-no-switch
    messages: [NV_WARN_NOTHING_TO_DO]
    cause: Fabric Manager finds no NVSwitch.
    fix: >-
      On a B200 or later board, load mlx5_ib and ib_umad on {node}, and delete the driver pod. In a virtual machine,
      pass the NVSwitches through too. A machine without NVSwitches needs no Fabric Manager.
    sources: [NVIDIA/gpu-operator#610, NVIDIA/gpu-operator#2781]

  - name: fabric-manager-start-script
    messages: ["Unknown option: ...fabricmanager.cfg"]
    cause: The driver image calls Fabric Manager's start script in a way that drivers from 570.158.01 on do not accept.
    fix: >-
      Set the Helm value driver.imagePullPolicy=Always to get a rebuilt {image}, or set driver.version to a newer
      release.
    sources: [NVIDIA/gpu-operator#1595, NVIDIA/gpu-driver-container#383]

  - name: fabric-not-ready
    messages: [system not yet initialized, NVLink fabric not attached, NVLink fabric registration error]
    cause: >-
      The GPUs have not joined the NVLink fabric, so CUDA cannot start. Fabric Manager does that on machines with
      NVSwitches.
    fix: >-
      With a host driver, install nvidia-fabricmanager in version {driver} on {node}, and run `systemctl enable --now
      nvidia-fabricmanager`. If it runs already, or the driver pod runs it, read /var/log/fabricmanager.log.
    sources: [NVIDIA/gpu-operator#1043, kubernetes-sigs/dra-driver-nvidia-gpu#1264]
