# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Making MIG instances on a node that has no mig-manager, and making them again after a reboot has erased them."""

from __future__ import annotations

from ....module_utils.gpu._mig_profiles import describe
from ...gpu import _deployed, _mig_target
from ...gpu._mig_target import Target
from ...maintenance import _mig_note
from ...maintenance._step import StepContext
from . import _mig, _stack


def make_instances(work: StepContext, target: Target) -> None:
    work.begin("make the instances", touches=True)
    for counts in {describe(each): each for each in target.instances.values()}.values():
        gpus = [address for address, each in target.instances.items() if each == counts]
        work.host.run_with_retry("mig_layout", {"profiles": counts, "gpus": gpus})


def restore(work: StepContext) -> None:
    """Make the layout that is noted on the Node, where the GPUs lack it. The caller has evicted the GPU workloads."""
    node = work.node
    layout = _mig_note.read(node.object)
    if not layout or work.record.parked_by or _deployed.read(node.client).has_manager(node.object):
        return
    _mig.wait_for_smi(work)
    seen = work.probe("mig")
    target = _mig_target.resolve(layout, seen.gpus, None)
    if target.differing(seen.gpus, seen.mig_instances):
        _stack.stop_gpu_clients(work)
        _mig.set_modes(work, target.instances)
        make_instances(work, target)
        _mig.restart_other_plugins(work)
        _stack.resume_operands(work)
