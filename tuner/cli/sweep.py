"""`tuner sweep`"""

import itertools
import os
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from fuser.runtime import Backend
from tuner.cli.console import Exit, complain, errors
from tuner.cli.selection import Selection, quiet_backend
from tuner.cli.summary import summarize
from tuner.errors import ContextLostError
from tuner.jobs import Target, job_of, one_for_each_scheduler, reason
from tuner.sweep import Result, sweeping
from tuner.tables.rows import Row
from tuner.tuning import TRIALS
from workloads import Case

EMULATED_TRIALS = 6
BUGS_SHOWN = 3
"""For each kernel. The table has them all."""


def run(selection: Selection, trials: int | None, folder: Path) -> Exit:
    backend = quiet_backend()
    trials = trials or (EMULATED_TRIALS if backend.gpu is None else TRIALS)
    targets, complete = _plan(selection, backend)
    if not targets:
        return Exit.COULD_NOT_RUN
    try:
        results = _sweep(targets, 1 if selection.pinned else trials, backend, folder)
    except ContextLostError as error:
        _start_afresh(error)
    summarize(results, folder)
    if bugs := sum(len(result.standing.bugs) for result in results):
        complain(f"the compiler has a bug: {bugs} of the candidates failed. The commands above reproduce them")
        return Exit.BUG
    return Exit.DONE if complete and not any(map(_obstacle, results)) else Exit.COULD_NOT_RUN


def _plan(selection: Selection, backend: Backend) -> tuple[list[Target], bool]:
    """The kernels to tune, and whether every case that was looked at has some."""
    refused: list[Case] = []

    def targets(cases: Iterable[Case]) -> Iterator[Target]:
        for case in cases:
            try:
                found = job_of(case, backend).targets(selection.kernel, selection.pinned)
                problem = "it launches no kernel, so there is nothing to tune"
            except Exception as error:  # NumPy has its own errors for shapes, and the other cases deserve their turn
                found, problem = [], reason(error)
            if not found:
                complain(f"{case.name}: {problem}")
                refused.append(case)
            yield from found

    cases = selection.cases(backend)
    if backend.gpu is None and not (selection.names or selection.shapes or selection.dtypes):
        return one_for_each_scheduler(targets(_families_in_turn(cases)), EMULATED_TRIALS), not refused
    return list(targets(cases)), not refused


def _families_in_turn(cases: list[Case]) -> list[Case]:
    """Every family's first case, then every family's second, so that all schedulers are reached early."""
    places: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
    return sorted(cases, key=lambda case: next(places[case.family]))


def _sweep(targets: list[Target], trials: int, backend: Backend, folder: Path) -> list[Result]:
    results: list[Result] = []
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with sweeping(backend, folder) as sweep, Progress(*columns, console=errors, refresh_per_second=4) as bar:
        if not sweep.clock:
            errors.print("No GPU is in use, so candidates are verified on the emulator and not timed.")
        task = bar.add_task("starting", total=trials * len(targets))

        def advance(row: Row) -> None:
            bar.update(task, description=f"{row.workload} {row.shape} {row.dtype}", advance=not row.round)

        for result in sweep.run(targets, trials, advance):
            results.append(result)
            bar.update(task, completed=trials * len(results))
            if sweep.clock and not errors.is_terminal:  # a log shows the bar only at the end
                errors.print(f"{len(results)}/{len(targets)} after {bar.tasks[0].elapsed:.0f} s: {result.target}")
            _report(result, backend)
        tried = sum(len(result.standing.rows) for result in results)
        bar.update(task, description="candidates", completed=tried, total=tried)
    return results


def _report(result: Result, backend: Backend) -> None:
    target, labels = result.target, result.target.job.labels
    for row in result.standing.bugs[:BUGS_SHOWN]:
        words = ["tuner", "sweep", labels.workload, "--shape", row.shape, "--dtype", row.dtype]
        command = shlex.join([*words, "--kernel", str(row.kernel), "--params", row.params])
        errors.print(f"{row.status.upper()}: {target} with {row.params}: {row.cause}", style="bold red")
        errors.print(f"  reproduce it: FUSER_DEVICE={backend.name} {command}")
    if obstacle := _obstacle(result):
        complain(f"{target}: {obstacle}")


def _obstacle(result: Result) -> str | None:
    if result.error:
        return reason(result.error)
    if result.standing.verified or result.standing.bugs:
        return None
    first = result.standing.rows[0]
    return f"no candidate was verified; the first is {first.status}: {first.cause}"


def _start_afresh(error: ContextLostError) -> NoReturn:
    """Runs the same command in place of this process, which resumes after the faulting candidate."""
    complain(f"{error}. Going on in a fresh process")
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
