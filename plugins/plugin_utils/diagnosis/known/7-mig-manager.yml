---
component: mig-manager
failures:
  - name: mig-gpu-in-use
    messages: [ERROR_IN_USE, In use by another client]
    only: [mig-manager]
    cause: A GPU was in use.
    fix: >-
      If it fails again, find the process with `fuser -v /dev/nvidia*` on {node}. List services of the host in the Helm
      value migManager.gpuClientsConfig.
    restart: mig-manager
    sources: [NVIDIA/mig-parted:pkg/mig/config/config.go]

  - name: mig-layout-unknown
    messages: [selected mig-config not present]
    cause: mig-manager's config has no layout named {layout}.
    fix: >-
      Set the label nvidia.com/mig.config on {node} to a layout of that config, or add this one to the ConfigMap in the
      Helm value migManager.config.name.
    sources: [NVIDIA/mig-parted:cmd/nvidia-mig-parted/assert/assert.go]

  - name: mig-config-invalid
    messages: [error parsing config file, failed to read custom config]
    only: [mig-manager]
    cause: mig-manager cannot read its config.
    fix: Correct config.yaml in the ConfigMap that the Helm value migManager.config.name names.
    sources: [NVIDIA/mig-parted:cmd/nvidia-mig-parted/assert/assert.go]

  - name: mig-not-capable
    messages: [on non MIG-capable GPU]
    cause: The layout {layout} turns MIG on for a GPU that does not offer MIG.
    fix: >-
      Limit the layout to the GPUs that have MIG, with `devices` or `device-filter`. A workstation card may need a newer
      VBIOS and its display mode set to compute first.
    sources: [NVIDIA/mig-parted:cmd/nvidia-mig-parted/apply/mode.go, NVIDIA/gpu-operator#2249]

  - name: mig-mode-needs-reboot
    messages:
      - error resetting all GPUs
      - MIG mode change did not take effect after rebooting
      - GPU Reset couldn't run
      - Resetting GPU ... is not supported
    cause: >-
      The MIG mode changes only when the GPU is reset, and that did not work. Most virtual machines cannot reset a GPU.
    fix: >-
      Reboot {node} with the playbook drain_reboot, or set WITH_REBOOT=true in the Helm value migManager.env. If it has
      rebooted already, power it off and on.
    sources: [NVIDIA/mig-parted:cmd/nvidia-mig-parted/apply/mode.go, NVIDIA/gpu-operator#603]

  - name: mig-clients-stay
    messages: ["pod did not shutdown", "pods did not shutdown"]
    cause: A pod that mig-manager told to stop did not end in time.
    fix: If it fails again, look for a pod in {namespace} that stays Terminating on {node}.
    restart: mig-manager
    sources: [NVIDIA/mig-parted:pkg/mig/reconfigure/reconfigure.go]

  - name: mig-host-services
    messages:
      - failed to shutdown host GPU clients
      - failed to restart host GPU clients
      - failed to initialize systemd manager
    cause: mig-manager could not stop or start the host's services that use the GPUs.
    fix: >-
      Check those services on {node}, and correct their list in the ConfigMap that the Helm value
      migManager.gpuClientsConfig names.
    sources: [NVIDIA/mig-parted:pkg/mig/reconfigure/reconfigure.go]

  - name: mig-layout-does-not-fit
    messages:
      - all orderings failed
      - MIG profile ... not found on this GPU
      - unsupported MIG Device specified
      - error creating GPU instance for
    unless: [Error clearing Mig]
    cause: >-
      The GPUs refuse the instances of the layout {layout}. They lack one of its profiles, or its instances do not fit
      together.
    fix: >-
      Set the label nvidia.com/mig.config on {node} to a layout that these GPUs have. `nvidia-smi mig -lgip` there lists
      their profiles.
    sources: [NVIDIA/mig-parted:pkg/mig/config/config.go]
