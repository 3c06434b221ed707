"""The cases that the default heuristics learn from, and those that they are scored on.

They were drawn once, by a seeded generator: 16 kB to 1.2 GB moved, with three in ten extents a power of two, and three
in twenty arrays misaligned or strided. Do not edit a case because it is slow.
"""

import csv
from importlib.resources import files

from workloads import inputs
from workloads.case import Case
from workloads.drawn import drawn


def _group(name: str) -> tuple[Case, ...]:
    rows = csv.DictReader(files("workloads").joinpath("survey.csv").read_text("utf-8").splitlines())
    return tuple(
        drawn(
            row["workload"],
            tuple(map(int, row["shape"].split("x"))),
            row["dtype"],
            getattr(inputs, row["storage"]) if row["storage"] else None,
        )
        for row in rows
        if row["group"] == name
    )


SURVEY = _group("survey")
HELDOUT = _group("heldout")
"""New shapes of the survey's programs, and two shapes of each reserved program."""
SEALED = _group("sealed")
"""Another such draw. No rule, feature or setting has been chosen with its timings in view."""
