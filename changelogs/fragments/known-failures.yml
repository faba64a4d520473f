---
minor_changes:
  - diagnose - a catalogue of known failures names the cause of a failing or stuck operand, and prints its fix with the
    node's own paths and versions. Findings have the new field ``next_step``. See docs/known-failures.md.
  - repair - restarts the toolkit or the device plugin for a known failure that such a restart can cure.
  - diagnose - warns of GPU pods that the toolkit cannot start (``workloads_cannot_start``), with the cause and the fix.
  - diagnose - warns of a failing DCGM or dcgm-exporter pod (``monitoring_fails``), names a failing NFD worker as the
    cause on a node without labels, and quotes the kubelet's reason for an ``UnexpectedAdmissionError``.
bugfixes:
  - A standalone device plugin that waits in its init container while another plugin offers the GPUs, as GKE's can, is
    no fault, and no job waits for it.
  - diagnose - quotes the cause of an error and not the line that passes it on, reads the previous container's log, and
    no longer advises ``kubectl logs`` for a container that never started.
  - diagnose - blames a MIG layout only when mig-manager's log does. repair now acts on ``ERROR_IN_USE``.
  - diagnose - a node without a device plugin's pod is told which label, taint or refusal keeps that pod away.
