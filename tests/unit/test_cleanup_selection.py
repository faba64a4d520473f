"""A cleanup that selects no node and leaves the operator has done nothing, and must not report success."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.ops.plugins.module_utils._errors import FleetError
from ansible_collections.gpufleet.ops.plugins.plugin_utils.jobs import _cleanup
from ansible_collections.gpufleet.ops.plugins.plugin_utils.options._settings import Settings


def judge(selected, uncleaned, is_slice=False):
    run = SimpleNamespace(nodes={name: name for name in selected}, selection=["all:pool=a"], is_slice=is_slice)
    _cleanup._refuse_half_a_cleanup(
        SimpleNamespace(run=run, settings=Settings(node_selector="pool=a")), uncleaned, set(selected)
    )


def test_a_selector_that_takes_no_node_is_an_error_only_while_nodes_are_left_to_clean():
    judge(["gpu-1"], ["gpu-1", "gpu-2"])
    judge([], [])
    judge([], ["gpu-1"], is_slice=True)

    with pytest.raises(FleetError, match=r"'pool=a' selects none .*gpu-1"):
        judge([], ["gpu-1"])
