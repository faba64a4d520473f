---
breaking_changes:
  - >-
    ``gpufleet_when_busy`` has the new value ``refuse``, which is now the default of the modules and of every job but
    ``maintain`` and ``repair``. A node with a distributed job or a pod that is marked not to be disrupted is ``blocked``,
    where these used to be evicted. To evict them as before, set ``gpufleet_when_busy=evict``.
  - >-
    A Job, Argo workflow step or Tekton task that is running on a GPU makes its node busy, so ``maintain`` leaves that
    node. To give such jobs a time and then evict them, set ``gpufleet_when_busy=evict`` with ``gpufleet_wait_for_jobs``.
  - >-
    An ``emptyDir`` in memory blocks its node as one on disk does, unless it is ``/dev/shm``, tiny, or holds a sidecar's
    sockets or secrets. To lose its data as before, name the pod's namespace in ``gpufleet_allow_emptydir_loss``.
  - >-
    A time of day in ``gpufleet_start_until`` that passed within the last six hours is a closed window, and no longer
    means tomorrow. For tomorrow, give the date or a duration.
  - >-
    A job that finds no node fails, and says what it looked for. It used to exit 0. ``cleanup`` and a slice of an AWX job
    only warn. Take a job off its timer for as long as its cluster or selector has no GPU node.
minor_changes:
  - >-
    GPU nodes that have never offered a GPU are found by more clouds' labels and machine types, by the taint
    ``nvidia.com/gpu``, and by a DaemonSet of NVIDIA's that selects them. Run a job with ``--check`` to see whether it now
    takes more nodes. The inventory plugin lists DaemonSets for that, which ``examples/rbac.yml`` allows.
  - repair - after the rollback of a bad driver, it replaces the broken driver pod (``driver_pod_stale``).
  - repair - a fault that returns is reported with its cure in software, where one is known.
  - repair - it reboots a node whose GPU a DaemonSet's pod keeps from being reset. That used to block the node.
bugfixes:
  - kured's lock is found under any name and in any namespace, as its Helm chart installs it.
  - The report names the pods that reach a node between the last check and its reboot.
  - start_operands - it no longer says ``done`` before the operands start on a node that has mig-manager's ``nvsm`` label.
  - >-
    ``gpufleet_start_until`` takes ``24:00``. With a time that the clocks skip, the window closes as they jump, and not up
    to an hour later.
  - With ``gpufleet_when_busy`` set to ``skip`` or ``wait``, work that arrives during the drain is no longer evicted.
