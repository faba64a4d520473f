---
breaking_changes:
  - In AWX, a job whose inventory has no enabled host no longer finds all GPU nodes by itself, because AWX leaves
    disabled hosts out and the job cannot tell. Run ``examples/awx/configure.yml`` again, which adds an inventory
    source, or name the nodes in ``gpufleet_nodes``.
  - In an AWX workflow, a job that follows a check-mode run of the same job does no more than that run's plan. Launch
    the workflow again for a node that is blocked as ``not_approved``.
  - "``diagnose`` exits with 2 when it could probe none of its nodes. Its report still has each node's status and cause."
  - "``cleanup`` exits with 2 when ``gpufleet_node_selector`` selects no node while some are left to clean. Correct the
    selector."
minor_changes:
  - A run in check mode leaves the artifact ``gpufleet_plan``. With ``gpufleet_require_plan``, a job refuses to run
    without it.
  - With ``gpufleet_on_failure=quarantine``, a node that fails frees its slot, within ``gpufleet_max_quarantined``.
  - The plan warns when a bare-metal node has no ``gpufleet_bmc`` and is rebooted from inside.
  - In AWX, next steps name a template and its answers.
  - Added an Alertmanager route in ``examples/monitoring/``.
bugfixes:
  - AWX no longer cuts the plan and the summary.
  - A wrong name, a missing selection or a bad value leaves the artifact ``gpufleet_report``, and an error of the whole
    run counts against ``localhost``.
  - Printed commands name the kubeconfig and context also when ``KUBECONFIG`` or the current context chose them.
  - A diagnosis that fails writes ``gpufleet_diagnose_success 0``, and the example CronJob pushes that.
  - One node that cannot be cured no longer holds up the rulebook's other repairs.
