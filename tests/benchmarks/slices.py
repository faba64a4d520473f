"""Two job slices that share one budget, beside one job whose forks are below that budget."""

from __future__ import annotations

from lab.lab import Lab

from ._fleet import Fleet
from ._runs import note, play, require
from ._table import Row, Target


def run(folder, small):
    # Together the slices have more forks than the budget has slots, so only the shared Lease holds them back.
    fleet, forks = (Fleet(6, 2, 3, (2, 3)), 2) if small else (Fleet(12, 2, 6, (10, 12)), 4)
    with Lab(fleet.scenario(), folder) as lab:
        one = _roll(lab, fleet, forks, slices=1)
        fleet.settle(lab)
        two = _roll(lab, fleet, forks, slices=2)
        most = lab.log.most_cordoned()
    require(most > forks, "the slices did not run at the same time")
    work = f"Two slices of {forks} forks, {len(fleet.names)} nodes"
    return [
        Row(work, two, "s", f"one job of {forks} forks", one, Target("more than", 1), faster=True),
        Row("Most nodes cordoned at once by the two", most, "nodes", target=Target("at most", fleet.width)),
    ]


def _roll(lab, fleet, forks, slices) -> float:
    """AWX gives slice N every Nth host, as an inventory of its own."""
    variables = {"gpufleet_nodes": "all", "gpufleet_max_unavailable": fleet.width, "awx_workflow_job_id": slices}
    inventories = [
        lab.inventory(fleet.names[number::slices]).rename(lab.folder / f"slice-{number}.json")
        for number in range(slices)
    ]
    jobs = [play(lab, "playbooks/drain_reboot.yml", "-i", each, "-f", forks, **variables) for each in inventories]
    for job in jobs:
        job.wait()
    seconds = jobs[0].seconds
    fleet.check_roll(lab, fleet.names)
    note(f"{slices}: at most {lab.log.most_cordoned()} nodes cordoned at once")
    return seconds
