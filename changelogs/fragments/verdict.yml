---
breaking_changes:
  - >-
    Apply ``examples/rbac.yml`` again. The jobs now list ControllerRevisions while the operator upgrades a driver, to tell
    which driver pods are out of date. If mig-manager has a ConfigMap of your own, add its name there too.
  - >-
    release - needs a selection, and takes a node that is quarantined, has a fault or has failed its checks only by name.
    Add ``-e gpufleet_nodes=NAME``, or ``all`` for nodes that were only interrupted.
  - >-
    verify - fails when the compute test could not tell, while a driver upgrade is still to come, and while the GPUs lack
    the layout of ``nvidia.com/mig.config``. Where the test cannot run, add ``-e gpufleet_compute_test=off``. It notes a
    fault that it proves on the Node.
  - >-
    diagnose, repair - a sound node that offers no GPUs, such as a parked one, has the new status ``parked`` in place of
    ``healthy``. It counts as success. Add it to scripts that list the statuses. A node whose job has failed is
    ``unhealthy``, and one that a job holds or that waits for a driver upgrade is ``unknown``.
  - >-
    A job that has nothing to do on a sick node, or returns one with the fault that it had before, reports it as
    ``unhealthy`` and exits 2. Repair that node, or leave it out.
  - >-
    After ``maintain`` has failed on a node, other jobs no longer return that node. Run ``maintain`` again, or release the
    node by name.
  - >-
    mig_configure - on nodes with no mig-manager, run it once more with the same layout. It then notes the layout on the
    Node and evicts nothing.
  - >-
    A name that ``--limit`` excludes with ``!`` must be in the inventory, since a misspelt one spared no node. To exclude a
    host that may be absent, write a pattern such as ``!gpu-7*``.
minor_changes:
  - New variable ``gpufleet_expect_gpus``, the number of GPUs that each node must have and offer.
  - A MIG layout that was made without mig-manager is made again after a job's reboot, and by ``repair`` after any other.
bugfixes:
  - A GPU that has failed the compute test stays faulty for every job until the test passes. ``repair`` has remedies for it.
  - A node that comes back with a new fault, with fewer GPUs, NVLinks or RDMA ports, or with no working CUDA stays cordoned.
  - gpu_node_wait - compares the GPUs with the MIG layout, and no longer believes an old ``success`` after 30 seconds.
  - repair - has a machine replaced only for a fault that software cannot cause.
  - The plan counts a node as serving only when it offers GPUs.
