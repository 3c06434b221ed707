"""From the names, shapes and dtypes that a user gives to cases."""

import difflib
from collections.abc import Sequence

from fuser.graph.nodes import Shape
from workloads.case import Case, WorkloadError
from workloads.suite import EXTRA, SUITE
from workloads.unseen import UNSEEN


def _names(case: Case) -> set[str]:
    memberships = ("suite", case in SUITE), ("hard", case.hard), ("unseen", case in UNSEEN)
    groups = [group for group, member in memberships if member]
    return {case.name, case.workload, case.definition.program.__name__, case.family, *groups}


def _named(name: str) -> list[Case]:
    """The unseen cases answer only to names that no other case has."""
    for cases in ((*SUITE, *EXTRA), UNSEEN):
        if found := [case for case in cases if name in _names(case)]:
            return found
    known = sorted({known for case in (*SUITE, *EXTRA, *UNSEEN) for known in _names(case)})
    close = difflib.get_close_matches(name, known, n=1)
    hint = f"did you mean {close[0]}? " if close else ""
    raise WorkloadError(f"no workload is called {name!r}; {hint}`tuner workloads` lists them")


def select(
    names: Sequence[str] = (), shapes: Sequence[Shape] = (), dtypes: Sequence[str] = (), *, small: bool = False
) -> list[Case]:
    """The cases of these programs, labels, families or case names, or of `suite`, `hard` or `unseen`.

    No name selects all but the unseen ones.
    `shapes` and `dtypes` replace the cases' own; with `small` and no shapes, each workload takes its small one.
    A name that covers several workloads keeps those that take a shape or dtype. If none does, that is an error.
    """
    selected: list[Case] = []
    for group in [_named(name) for name in names] or [[*SUITE, *EXTRA]]:
        if small:
            group = [case.definition.case() for case in group]
        for shape in shapes or (None,):
            for dtype in dtypes or (None,):
                selected += _varied(group, shape, dtype)
    return list(dict.fromkeys(selected))


def _varied(group: Sequence[Case], shape: Shape | None, dtype: str | None) -> list[Case]:
    if shape is None and dtype is None:
        return list(group)
    cases, refusals = [], []
    for case in group:
        try:
            cases.append(case.definition.case(case.shape if shape is None else shape, dtype))
        except WorkloadError as refusal:
            refusals.append(refusal)
    if not cases:
        raise refusals[0]
    return cases
