---
argument_specs:
  main:
    short_description: Remove the GPU Operator
    description: >-
      Evicts GPU workloads, stops the operands, unloads the operator's driver and reboots where that fails. Then it
      removes the operator. The variables that all jobs share are listed by C(ansible-doc -t role gpufleet.ops.job).
    options:
      gpufleet_disable_mig:
        type: raw
        description: Turn MIG off where the operator's driver takes C(nvidia-smi) with it. Default C(true).
      gpufleet_driver_owner:
        type: raw
        description: >-
          C(operator) or C(host), for nodes where the evidence does not say whose the driver is. Default C(auto).
      gpufleet_default_runtime:
        type: raw
        description: The container runtime's default from before the toolkit, where it is unknown.
      gpufleet_unload_timeout:
        type: raw
        description: How long the driver's modules get to unload. Default C(60).
      gpufleet_keep_crds:
        type: raw
        description: Keep the operator's CRDs. Default C(false).
      gpufleet_keep_namespace:
        type: raw
        description: Keep the operator's namespace. Default C(false).
      gpufleet_strip_finalizers:
        type: raw
        description: Strip a finalizer that blocks the removal. Default C(false).
      gpufleet_helm:
        type: raw
        description: The Helm program, version 3 or 4. Default C(helm).
      gpufleet_helm_hooks:
        type: raw
        description: Run the release's hooks. Default C(true).
      gpufleet_gitops_suspended:
        type: raw
        description: Your word that Argo CD or Flux will not put the operator back. Default C(false).
      gpufleet_removal_timeout:
        type: raw
        description: How long each stage of the operator's removal gets. Default C(300).
      gpufleet_remove_releases:
        type: raw
        description: Other Helm releases to remove, as C(namespace/name).
      gpufleet_remove_namespaces:
        type: raw
        description: Other namespaces to remove.
      gpufleet_remove_crds:
        type: raw
        description: Other CRDs to remove, with all their objects.
