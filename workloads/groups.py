"""The named sets of built-in cases."""

from functools import cache

from fuser.ir.dtypes import BY_NAME
from workloads.case import Case, Workload, WorkloadError
from workloads.shapes import read_shapes
from workloads.suite import EXTRA, SUITE
from workloads.survey import HELDOUT, SEALED, SURVEY
from workloads.unseen import UNSEEN

GROUPS: dict[str, tuple[Case, ...]] = {
    "suite": SUITE,
    "hard": tuple(case for case in SUITE if case.hard),
    "unseen": UNSEEN,
    "survey": SURVEY,
    "heldout": HELDOUT,
    "sealed": SEALED,
}

USUAL: tuple[Case, ...] = (*SUITE, *EXTRA)
"""What is selected when nothing is named."""


@cache
def every_case() -> dict[str, Case]:
    """By name. Of two cases with one name, the first stays."""
    cases: dict[str, Case] = {}
    for group in (USUAL, *GROUPS.values()):
        cases |= {case.name: case for case in group if case.name not in cases}
    return cases


@cache
def _by_label() -> dict[str, Workload]:
    return {case.workload: case.definition for case in reversed(every_case().values())}


def find(workload: str, shape: str, dtype: str) -> Case | None:
    """The built-in case behind these columns of a table, if there is one."""
    definition = _by_label().get(workload.partition("#")[0])
    if definition is None or dtype not in BY_NAME:
        return None
    try:
        case = definition.case(read_shapes(shape)[0][0], dtype)
    except WorkloadError:
        return None
    return every_case().get(case.name, case) if case.shape_label == shape else None
