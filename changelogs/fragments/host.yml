---
minor_changes:
  - >-
    ``make test-gpu`` tries the probe and the compute test on a real GPU node, with only Python and no cluster.
  - >-
    The new finding ``container_lost_gpu`` names the pods that have lost their GPUs after a ``systemctl daemon-reload`` or
    under the static CPU manager, the setting that causes it, and the fix.
  - gpu_driver_info - each GPU has a ``subsystem_id``.
  - >-
    gpu_compute_test - with ``method=dcgm``, the kernel is run when DCGM has only checked the software, as at level 1.
    That used to count as a pass.
bugfixes:
  - >-
    These no longer make a healthy node look faulty - Fabric Manager's partition mode, a driver root with no libc as on
    Garden Linux, DCGM's complaints about settings, the reports of DCGM 3, the one instance type of k3s and RKE2, a DGX's
    storage ports, and Xid 109 while the driver asks for no recovery.
  - >-
    These are now faults - lost RDMA links however many they are, also on RoCE and EFA, a lasting software thermal
    slowdown, and a power brake or hardware thermal slowdown under a driver before 580.
  - >-
    ECC counters and NVLinks that ``nvidia-smi`` could not read are unknown, where they used to count as healthy.
  - >-
    A GPU whose MIG devices are missing only from the XML of ``nvidia-smi`` is no longer taken for empty, and a GPU
    instance that is only partly used no longer counts as its profile.
  - >-
    mig_configure - a ``device-filter`` may have a subsystem, and a layout whose overlapping entries would fail in
    mig-parted is refused in the plan.
  - A Fabric Manager that is not installed is reported as such, with the version to install.
