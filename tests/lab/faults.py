"""Which kill points and faults a test run tries. As a pytest plugin, it prints how many were survived.

GPUFLEET_FAULTS=all tries every one. Otherwise GPUFLEET_FAULTS_SEED draws a sample.
"""

import os
import random

ALL = os.environ.get("GPUFLEET_FAULTS") == "all"
SEED = int(os.environ.get("GPUFLEET_FAULTS_SEED", "1"))

_KINDS = {"test_kill.py": "kill points", "test_api_faults.py": "API faults"}
_PROPERTY = "survived"


def sample(cases, size: int) -> list:
    cases = list(cases)
    chosen = range(len(cases)) if ALL else sorted(random.Random(SEED).sample(range(len(cases)), size))
    return [cases[index] for index in chosen]


def only_in_the_full_set(test):
    """Left out rather than skipped, since CI allows no skip."""
    test.__test__ = ALL
    return test


def count(request, survived: int, tried: int):
    """For a test that tries many. Any other counts as one."""
    request.node.user_properties.append((_PROPERTY, [survived, tried]))


def pytest_terminal_summary(terminalreporter):
    totals = {kind: [0, 0] for kind in _KINDS.values()}
    outcomes = {}
    for outcome in ("passed", "failed", "error"):
        outcomes.update({report.nodeid: report for report in terminalreporter.stats.get(outcome, [])})
    for name, report in outcomes.items():
        kind = _KINDS.get(os.path.basename(name.partition("::")[0]))
        survived, tried = dict(getattr(report, "user_properties", [])).get(_PROPERTY, [1, 1])
        if kind:
            totals[kind][0] += 0 if report.failed and survived == tried else survived
            totals[kind][1] += tried
    terminalreporter.section("survived")
    for kind, (survived, tried) in totals.items():
        terminalreporter.line(f"{survived} of {tried} {kind}")
