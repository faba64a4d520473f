"""Gives each test labs of its own, and shows their logs when it fails."""

from contextlib import ExitStack

import pytest
from lab.lab import Lab
from lab.scenarios import SCENARIOS

_FOLDERS = pytest.StashKey[list]()
_TAILS = {"lab.log": 40, "play-*.log": 80, "kube-*.log": 3}


@pytest.fixture
def start_lab(request, tmp_path_factory):
    """`start_lab("healthy", nodes=3)` or `start_lab(Scenario(...))` returns a running Lab, stopped with the test."""
    labs = []
    folders = request.node.stash.setdefault(_FOLDERS, [])

    with ExitStack() as stack:

        def start(scenario, **options):
            scenario = SCENARIOS[scenario](**options) if isinstance(scenario, str) else scenario
            folders.append(tmp_path_factory.mktemp("lab"))
            labs.append(stack.enter_context(Lab(scenario, folders[-1])))
            return labs[-1]

        yield start
        errors = [error for lab in labs for error in lab.cluster.errors]
    assert not errors, f"a stand-in failed:\n{errors[0]}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    for folder in item.stash.get(_FOLDERS, []) if report.failed else ():
        for pattern, lines in _TAILS.items():
            for file in sorted(folder.glob(f"logs/{pattern}")):
                tail = file.read_text(errors="replace").splitlines()[-lines:]
                report.sections.append((str(file), "\n".join(line[:400] for line in tail)))
    return report
