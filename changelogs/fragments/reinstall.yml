---
breaking_changes:
  - >-
    cleanup, gpu_operator - they save what a reinstall needs in a Secret in the namespace ``gpufleet``. Apply
    ``examples/rbac-cleanup.yml`` again, which now allows that.
  - >-
    cleanup - asked for the whole cluster, it changes nothing and exits with 2 when its plan shows that the operator
    would have to stay. To clean only some nodes, name them in ``gpufleet_nodes`` or with ``--limit``.
  - >-
    cleanup - the saved ``install.sh`` now also installs a listed release of ``nvidia-dra-driver-gpu`` and its
    ComputeDomains, and waits for MIG layouts. Take your own commands for those out of your pipeline. In the report,
    ``operator.reinstall.commands`` is now one command that works on any machine, and no longer the script's lines.
  - >-
    gpu_operands - to stop the toolkit it needs a way into the node, a helper pod or SSH, as the jobs do. On a cluster
    that cannot pull the default helper image, set ``gpufleet_helper_image``.
  - >-
    support_bundle - under AWX it fails unless ``gpufleet_report_dir`` outlives the job. Mount a volume, as
    ``docs/awx.md`` shows.
minor_changes:
  - >-
    cleanup - it deletes the Pending pods that claim a ComputeDomain which it has removed, so that their successors
    start after a reinstall.
  - >-
    gpu_toolkit_state - the new ``state=restored`` puts the host's own runtime back and leaves the toolkit's files.
bugfixes:
  - >-
    cleanup - the saved reinstall keeps the edits that were made outside Helm to the ClusterPolicy, NVIDIADrivers and
    GPUCluster, the ConfigMaps that they name, and the labels of the operator's namespace.
  - >-
    cleanup - the operator's Helm values are no longer lost with an AWX job's folder. A removal that 0.2.0 left
    unfinished moves its folder into the Secret when you run it again on the same machine.
  - >-
    gpu_operands, repair - stopping or restarting the toolkit no longer costs a host its own ``nvidia`` runtime, which
    on EKS's AL2023 image is the only one.
  - >-
    Under AWX, no job names a report, an evidence file or a support bundle as saved when AWX will delete it. The report
    has the new field ``files_are_kept``.
