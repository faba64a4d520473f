---
breaking_changes:
  - >-
    In AWX, every job that changes nodes needs ``gpufleet_nodes``, ``gpufleet_node_selector`` or a limit. A blank used
    to mean the whole fleet to ``cleanup``, ``repair`` and others. Add ``gpufleet_nodes=all`` to schedules and programs
    that mean it, and run ``examples/awx/configure.yml`` again.
  - >-
    In AWX, a job with the BMC credential blocks a node that has no ``gpufleet_bmc``, where it used to reboot it from
    inside. For a node that has no BMC, set ``gpufleet_reboot_method=host``.
  - >-
    ``examples/awx/surveys.yml`` is now generated, and asks for each of a job's variables. If you added questions for
    the variables of your own task files, name those in ``awx_task_variables`` when you run ``configure.yml``.
minor_changes:
  - >-
    ``examples/awx/configure.yml`` adds templates for ``status``, ``pause`` and ``unpause``, the inventory source, and
    roles for the teams in ``awx_launchers`` and ``awx_approvers``. It takes ``awx_registry_credential`` and
    ``awx_jobs``, and the project is synced at each launch.
bugfixes:
  - >-
    ``examples/awx/configure.yml`` failed on a real AWX, and left workflows with an approval and no plan. Run it again
    to repair them.
  - AWX no longer drops a launch's limit, or a variable such as ``gpufleet_reboot=never`` that the survey did not ask for.
  - No survey has a default that overrides the template's budget, and ``diagnose`` can be launched with no answers.
  - A survey's answers, such as ``22:30`` and ``6.10``, reach the job as typed. ``gpufleet_confirm`` may end in a slash.
  - The AWX inventory source no longer erases ``gpufleet_bmc``.
