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
bugfixes:
  - >-
    ``gpufleet_start_until`` takes ``24:00``. With a time that the clocks skip, the window closes as they jump, and not up
    to an hour later.
  - With ``gpufleet_when_busy`` set to ``skip`` or ``wait``, work that arrives during the drain is no longer evicted.
