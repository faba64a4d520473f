---
breaking_changes:
  - >-
    node_pod connection - ``target`` now defaults to ``host``, so a task such as ``copy`` acts on the node and not on the
    helper's container. In your own plays, drop ``/host`` from paths, and set ``gather_facts`` to false for nodes that
    have no Python. To keep the old behaviour, set ``ansible_node_pod_target=container``. The collection's own modules
    still need no Python on the node.
  - >-
    gpu_nodes inventory - hosts no longer get ``ansible_become=false``, so ``become_user`` takes effect on the node. Set
    that variable yourself in a play that keeps ``ansible_node_pod_target=container`` and names a ``become_user``.
  - >-
    Reports and evidence files are readable by their owner alone. If another user reads them, such as a web server, copy
    them or run ``chmod`` after the job. The metrics file is as readable as before.
  - >-
    maintain - a failed task's stderr has moved from its ``message`` in the report to the new field ``stderr``, and the
    Node's record and Events no longer quote a task's output. Read it in the report.
security_fixes:
  - >-
    Pod logs, Events, the kernel log, task output, tool output and API errors are redacted before they reach the screen,
    a report, an evidence file or the cluster. Only support bundles were before, and they kept forms such as
    ``ipmitool -P`` and ``curl -u``.
  - maintain - ``no_log`` on the play, block or role that calls it now covers your tasks and checks.
  - >-
    node_pod connection - a task's command and ``environment`` are no longer part of the exec request's URL, which the
    API server's audit log keeps.
bugfixes:
  - >-
    A job that takes a node over from a killed or failed run first waits for the commands that the earlier run left
    running there. Before, a rerun could reboot the node in the middle of a package upgrade.
  - maintain - a failed task's exit code and the end of its stdout and stderr are on the screen and in the report.
