"""From the names, shapes and dtypes that a user gives to cases."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fuser.graph.nodes import Shape
from workloads.case import Case, WorkloadError
from workloads.groups import GROUPS, USUAL, every_case
from workloads.own.files import Script
from workloads.own.functions import Function, functions_at, is_address
from workloads.shape_files import SUFFIXES, Entry, at, read_file
from workloads.shapes import check_count, read_dtypes, read_shapes

Member = Case | Function


def select(
    names: Sequence[str] = (), shapes: Sequence[Shape | str] = (), dtypes: Sequence[str] = (), *, small: bool = False
) -> list[Case]:
    """The cases of these programs, labels, families, case names, groups, `file.py::function` or `file.py`.

    No name selects the suite and a case of each other workload.
    `shapes` and `dtypes` replace the cases' own; with `small` and no shapes, each workload takes its small one.
    A shape may be a text with lists and ranges, or the path of a CSV or TOML file, whose rows may name workloads.
    A name that covers several workloads keeps those that take a shape or dtype. If none does, that is an error.
    """
    entries = _entries(shapes, dtypes)
    groups = {name: _named(name) for name in names}
    scripts = {m.home for group in groups.values() for m in group if isinstance(m, Function)}
    for name, place in {entry.workload: entry.place for entry in entries if entry.workload}.items():
        with at(place):
            _check_known(name, [script for script in scripts if isinstance(script, Script)])
    if not groups and all(entry.workload for entry in entries):
        return _distinct(case for e in entries for case in _varied(_named(e.workload or ""), e, small))
    groups = groups or {"any usual workload": USUAL}
    return _distinct(case for name, group in groups.items() for case in _cases(name, group, entries, small))


def cases_of(
    function: Callable[..., Any], shapes: Sequence[Shape | str] = (), dtypes: Sequence[str] = (), *, small: bool = False
) -> list[Case]:
    """As `select`, for a function that is at hand."""
    own = Function.at_hand(function)
    return _distinct(_cases(own.name, [own], _entries(shapes, dtypes), small))


def _entries(shapes: Sequence[Shape | str], dtypes: Sequence[str]) -> list[Entry]:
    entries: list[Entry] = []
    choices = [choice for text in dtypes for choice in read_dtypes(text)]
    for given in shapes:
        is_file = isinstance(given, str) and given.lower().endswith(SUFFIXES)
        entries += read_file(Path(str(given)).expanduser()) if is_file else map(Entry, read_shapes(given))
        check_count(len(entries) * max(len(choices), 1), "the selection")
    entries = entries or [Entry()]
    return [replace(entry, dtypes=choice) for entry in entries for choice in choices] or entries


def _names(member: Member) -> set[str]:
    if isinstance(member, Function):
        return {member.name, member.label}
    return {member.name, member.workload, member.definition.stem, member.family}


def _named(name: str) -> Sequence[Member]:
    """The cases of a further group answer only to names that no earlier case has, and there a label comes first."""
    if is_address(name):
        return functions_at(name)
    if name in GROUPS:
        return GROUPS[name]
    if case := every_case().get(name):  # its name has a dtype, which it keeps at other shapes
        return [replace(case, definition=replace(case.definition, dtype=case.dtype))]
    answering = [[case for case in cases if name in _names(case)] for cases in (USUAL, *GROUPS.values())]
    labelled = [[case for case in cases if case.workload == name] for cases in answering]
    if found := next(filter(None, (answering[0], *labelled, *answering)), None):
        return found
    if name.lower().endswith(SUFFIXES):
        raise WorkloadError(f"a file of shapes goes after --shape: --shape {name}")
    if name[:1].isdigit():
        raise WorkloadError(f"a shape goes after --shape, in quotes if it has braces or spaces: --shape '{name}'")
    known = sorted({*GROUPS, *(known for case in every_case().values() for known in _names(case))})
    hint = "".join(f"did you mean {close}? " for close in difflib.get_close_matches(name, known, n=1))
    raise WorkloadError(
        f"no workload is called {name!r}; {hint}`tuner workloads` lists them, and your own is named like file.py::f"
    )


def _check_known(name: str, scripts: Sequence[Script]) -> None:
    """A file of shapes is data, so it cannot have a Python file run."""
    if any(name.rpartition("::")[2] in script.names for script in scripts):
        return
    if not is_address(name):
        _named(name)
    elif not scripts or any(Path(name.rpartition("::")[0]).name == script.path.name for script in scripts):
        raise WorkloadError(f"{name} is in no file that the command names; name its file there")


def _cases(name: str, group: Sequence[Member], entries: Sequence[Entry], small: bool) -> Iterator[Case]:
    wanted = {entry.workload for entry in entries}
    members = {key: [m for m in group if key is None or Path(key).name in _names(m)] for key in wanted}
    if not any(members.values()):
        raise WorkloadError(f"no row of the shapes is for {name}; they are for {', '.join(sorted(map(str, wanted)))}")
    for entry in entries:
        yield from _varied(members[entry.workload], entry, small)


def _varied(group: Sequence[Member], entry: Entry, small: bool) -> list[Case]:
    """A user's function is never left out in silence."""
    cases: list[Case] = []
    refusals = []
    with at(entry.place):
        for member in group:
            if isinstance(member, Function):
                cases += member.cases(entry.shapes, entry.dtypes, small)
                continue
            try:
                cases.append(_built_in(member, entry, small))
            except WorkloadError as refusal:
                refusals.append(refusal)
        if refusals and not cases:
            raise refusals[0]
    return cases


def _built_in(case: Case, entry: Entry, small: bool) -> Case:
    if max(len(entry.shapes or ()), len(entry.dtypes or ())) > 1:
        raise WorkloadError(f"{case.workload} makes its own further arguments; give one shape and one dtype, with no /")
    if not (entry.shapes or entry.dtypes or small):
        return case
    shape = entry.shapes[0] if entry.shapes else None if small else case.shape
    return case.definition.case(shape, entry.dtypes[0] if entry.dtypes else None)


def _distinct(cases: Iterator[Case]) -> list[Case]:
    """A table knows a case by its name."""
    found: dict[str, Case] = {}
    for case in cases:
        first = found.setdefault(case.name, case)
        if first.definition.selector != case.definition.selector:
            raise WorkloadError(
                f"{first.definition.selector} and {case.definition.selector} would share a name in tables; rename one"
            )
        check_count(len(found), "the selection")
    return list(found.values())
