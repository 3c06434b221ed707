"""Tuning one function from Python."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

import fuser
from fuser.errors import ScheduleError
from fuser.runtime import Backend, describe
from tuner.engine import Budget, Ledger, Result, orders_of, sweeping
from tuner.jobs import PlannedJob
from tuner.search import DEFAULT, Sampler
from tuner.tables.reader import load
from tuner.tables.rows import one_line
from tuner.targets import Candidate, Labels, Target, Tunable, read_fields
from tuner.verify import Verifier
from tuner.workers.station import Station
from workloads import shape_text

Folder = str | os.PathLike[str]
Choice = Candidate | Mapping[str, int] | str


def tune(
    function: Callable[..., Any] | Tunable,
    /,
    *args: Any,
    trials: int | None = None,
    seconds: float | None = None,
    sampler: Sampler = DEFAULT,
    seed: int = 0,
    out: Folder | None = None,
    timeout: float | None = None,
    **kwargs: Any,
) -> pd.DataFrame:
    """Searches the parameters of each kernel of `function(*args, **kwargs)`, and returns a row for each candidate.

    The function may be jitted or plain, and its arguments are never changed. On a GPU the winners are installed:
    later calls with arrays laid out like these use them, also in other processes. Without one, candidates are
    only verified. The columns are those of `tuner.load`.

    The search ends after `trials` candidates for each kernel or `seconds` in all; with neither, after 60 trials.
    `out` is a folder that keeps the rows, and from which a later search resumes. A candidate has `timeout` seconds
    to compile, and as many to run.
    """
    budget = Budget.of(trials, seconds, sampler, seed)
    return _run(*_targets(function, args, kwargs), budget, out, timeout)


def space(
    function: Callable[..., Any] | Tunable, /, *args: Any, kernel: int | None = None, **kwargs: Any
) -> list[Candidate]:
    """The legal candidates of the call's kernel, the default first. `kernel` picks one of several, from 0."""
    return list(_one(_targets(function, args, kwargs)[1], kernel).space)


def measure(
    function: Callable[..., Any] | Tunable,
    /,
    *args: Any,
    params: Choice | Iterable[Choice],
    kernel: int | None = None,
    out: Folder | None = None,
    timeout: float | None = None,
    **kwargs: Any,
) -> pd.DataFrame:
    """Verifies and times chosen candidates, and returns their rows in that order. None of them is installed.

    Each is an item of `space`, a mapping of the fields that differ from the default, or a row's `params`.
    """
    backend, targets = _targets(function, args, kwargs)
    target = _one(targets, kernel)
    choices = params if isinstance(params, Iterable) and not isinstance(params, Mapping | str) else [params]
    target = target.only(target.parse(_fields(choice)) for choice in choices)
    if not target.chosen:
        raise ScheduleError("params is empty; give some of the candidates that `tuner.space` lists")
    table = _run(backend, [target], Budget(), out, timeout)
    rows = pd.Index(table.params).get_indexer(pd.Index(map(str, target.chosen)))
    return table.iloc[rows].reset_index(drop=True)


def _run(
    backend: Backend, targets: Sequence[Target], budget: Budget, out: Folder | None, timeout: float | None
) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch if out is None else out)
        with sweeping([Station.of(backend)], Ledger(folder), timeout) as sweep:
            for result in sweep.run(orders_of(targets), budget):
                if result.error:
                    raise result.error
                if result.standing.bugs:
                    warnings.warn(_report(result), RuntimeWarning, stacklevel=3)
        table = load(folder)
    own = pd.Series(False, table.index)
    for target in targets:
        identity = {"device": backend.device.name, **target.identity}
        own |= (table[list(identity)] == list(identity.values())).all(axis=1)
    return table[own].reset_index(drop=True)


def _targets(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Backend, Sequence[Target]]:
    if isinstance(function, Tunable):
        return function.targets(*args, **kwargs)
    jitted = fuser.jit(function.function, function.device) if hasattr(function, "with_params") else fuser.jit(function)
    call = jitted.bind(*args, **kwargs)
    verifier = partial(Verifier, jitted.function, args, kwargs=kwargs)
    return call.backend, PlannedJob(labels_of(call.plan.program.name, call.arrays), verifier, plan=call.plan).targets()


def labels_of(name: str, arrays: Sequence[Any]) -> Labels:
    """A function is known by its first array, and by its name as a table stores that."""
    name = one_line(name)
    if not arrays:
        return Labels(name, "", "")
    first = describe(arrays[0])
    return Labels(name, shape_text(first.shape), first.dtype.name)


def _one(targets: Sequence[Target], kernel: int | None) -> Target:
    if not targets:
        raise ScheduleError("this call launches no kernel, so it has no candidates")
    if kernel is None and len(targets) == 1:
        return targets[0]
    if not isinstance(kernel, Integral) or kernel not in range(len(targets)):
        raise ScheduleError(f"this call has {len(targets)} kernels; choose one with kernel=0 to {len(targets) - 1}")
    return targets[kernel]


def _fields(choice: Any) -> dict[str, int]:
    """Integers may be NumPy's, as they are when they come from a table."""
    if isinstance(choice, str):
        return read_fields(choice)
    try:
        fields = choice if isinstance(choice, Mapping) else choice.values()
        return {name: value.item() if hasattr(value, "item") else value for name, value in fields.items()}
    except (AttributeError, TypeError, ValueError):
        raise ScheduleError(
            f"{choice!r} is no candidate; give an item of `tuner.space`, or fields such as {{'threads': 128}}"
        ) from None


def _report(result: Result) -> str:
    bugs = result.standing.bugs
    row = bugs[0]
    failed = f"{len(bugs)} candidates of {row.workload} failed. One is {row.status} ({row.cause}); reproduce it with"
    if result.target.builtin:
        return f"fuser has a bug: {failed} .with_params({row.params.replace(' ', ', ')}, kernel={row.kernel})"
    return f"{failed} tuner.measure(..., params={row.params!r})"
