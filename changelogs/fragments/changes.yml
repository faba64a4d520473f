---
minor_changes:
  - >-
    maintain, drain_reboot - ``gpufleet_change`` names a change. Each node that gets it is stamped in the annotation
    ``gpufleet.ops/changes``, and later runs of that change skip it.
  - >-
    status - lists the changes that are not finished, and with ``gpufleet_change`` the nodes that lack that change.
breaking_changes:
  - >-
    maintain - without ``gpufleet_change`` it no longer skips the nodes that an earlier run has done, and
    ``gpufleet_resume_window`` no longer applies to it. Add ``-e gpufleet_change=NAME`` to a command that has to carry
    on over several runs, and take ``gpufleet_resume_window`` out of the role's parameters.
  - >-
    maintain - to carry on a roll that an earlier release left unfinished, run the same command with ``--check``, and
    add the ``gpufleet_change`` that its warning prints. A node that was failed or interrupted runs its tasks again, and
    is rebooted again if they ask for it.
  - >-
    drain_reboot - without ``gpufleet_change`` it carries on an unfinished roll only if ``gpufleet_reason`` is the same
    too. Keep the reason, or name the change.
  - >-
    pause - it also holds up the rerun of a failed or interrupted node, and ``node_reboot`` on a node that the play has
    not taken out. Run ``unpause`` first.
bugfixes:
  - >-
    maintain - a corrected variable or included file is applied, also on a node whose check had failed.
  - >-
    maintain - after a kill, the checks still see what the tasks registered.
  - >-
    maintain - a module of this collection that fails inside the task file no longer gives the run's slot away.
  - >-
    pause - a pause outlasts a deleted Lease, and a ``pause`` that fails sets none.
  - >-
    cleanup, stop_operands - driver upgrades that a killed run has left held off are named by ``status``, ``diagnose``
    and later plans, and ``release`` lifts the holds.
  - >-
    Unfinished rolls can no longer fill the Lease, and the report of one no longer says that no node needs attention.
