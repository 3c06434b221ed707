"""`tuner sweep`"""

import itertools
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from fuser import runtime
from fuser.errors import FuserError
from fuser.runtime import Backend
from tuner.cli.console import Exit, complain, errors
from tuner.cli.devices import Devices
from tuner.cli.selection import Selection
from tuner.cli.summary import summarize
from tuner.custom.cases import targets_of
from tuner.engine import Budget, Order, Report, Result, orders_of
from tuner.errors import reason
from tuner.jobs import one_for_each_scheduler
from tuner.outcomes import Faulted, Hung, Wrong
from tuner.tables.rows import Row
from tuner.targets import Target
from workloads import Case, select

EMULATED_TRIALS = 6
BUGS_SHOWN = 3
"""For each kernel. The table has them all."""
_INCORRECT = (Wrong.status, Faulted.status, Hung.status)
"""A user's space may well hold candidates that do not compile, but none like these."""


def run(selection: Selection, devices: Devices, budget: Budget, folder: Path, timeout: float | None) -> Exit:
    """Cases are planned as their turn comes, so that a long sweep starts at once."""
    emulated = devices.backend_name == "emulator"
    cases = select(selection.names, selection.shapes, selection.dtypes, small=emulated)
    orders: list[Order] = [partial(_targets, case, selection.kernel, selection.pinned) for case in cases]
    if emulated and not (selection.names or selection.shapes or selection.dtypes):
        cases, orders = _one_for_each_scheduler(cases, orders)
    if devices.backend and len(orders) == 1:  # a lone case is planned first, so that a mistake leaves no folder behind
        try:
            orders = list(orders_of(orders[0](devices.backend)))
        except Exception as refusal:  # a user's function may raise anything
            complain(f"{cases[0].name}: {reason(refusal)}")
            return Exit.COULD_NOT_RUN
    reports = []
    with ExitStack() as stack:
        sweep = devices.start(stack, folder, timeout)
        if not devices.timed:
            errors.print("No GPU is in use, so candidates are verified on the emulator and not timed.")
        for report in _shown(partial(sweep, enumerate(orders), budget), cases, devices.timed):
            _tell(report, cases[report.place], devices.backend_name)
            reports.append(report)
    results = [result for report in sorted(reports, key=lambda report: report.place) for result in report.results]
    if results:
        summarize(results, folder)
    if bugs := sum(len(result.standing.bugs) for result in results if result.target.builtin):
        complain(f"the compiler has a bug: {bugs} of the candidates failed. The commands above reproduce them")
        return Exit.BUG
    if wrong := sum(row.status in _INCORRECT for result in results for row in result.standing.bugs):
        complain(
            f"your own kernels are wrong in {wrong} of their candidates; fix them, or rule those out by constraints"
        )
        return Exit.BUG
    incomplete = any(report.refusal for report in reports) or any(map(_obstacle, results))
    return Exit.COULD_NOT_RUN if incomplete else Exit.DONE


def _targets(case: Case, kernel: int | None, pinned: dict[str, int], backend: Backend) -> Sequence[Target]:
    if targets := targets_of(case, backend, kernel, pinned):
        return targets
    raise FuserError("it launches no kernel, so there is nothing to tune")


def _one_for_each_scheduler(cases: list[Case], orders: list[Order]) -> tuple[list[Case], list[Order]]:
    """It looks at every family's first case, then at every family's second, to reach all schedulers early."""
    places: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
    owners: dict[Target, Case] = {}
    emulator = runtime.backend("emulator")

    def targets() -> Iterator[Target]:
        for case, order in sorted(zip(cases, orders, strict=True), key=lambda pair: next(places[pair[0].family])):
            with suppress(Exception):  # such as a case that has no kernel of this number
                owners.update(dict.fromkeys(planned := order(emulator), case))
                yield from planned

    if not (chosen := one_for_each_scheduler(targets(), EMULATED_TRIALS)):
        return cases[:1], orders[:1]  # its refusal says why
    return [owners[target] for target in chosen], [next(orders_of([target])) for target in chosen]


def _shown(
    sweep: Callable[[Callable[[Row], None]], Iterable[Report]], cases: Sequence[Case], timed: bool
) -> Iterator[Report]:
    """The sweep's reports, under a progress bar."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=errors, refresh_per_second=4) as bar:
        task, measured = bar.add_task("0 candidates", total=len(cases)), itertools.count(1)

        def count(row: Row) -> None:
            if not row.round:
                bar.update(task, description=f"{next(measured):,} candidates")

        for done, report in enumerate(sweep(count), 1):
            bar.advance(task)
            if timed and not errors.is_terminal:  # a log shows the bar only at the end
                state, name = bar.tasks[0], cases[report.place].name
                errors.print(f"{done}/{len(cases)} after {state.elapsed:.0f} s and {state.description}: {name}")
            yield report


def _tell(report: Report, case: Case, backend_name: str) -> None:
    if report.refusal:
        complain(f"{case.name}: {reason(report.refusal)}")
    for result in report.results:
        for row in result.standing.bugs[:BUGS_SHOWN]:
            command = shlex.join(["tuner", "sweep", *case.words, "--kernel", str(row.kernel), "--params", row.params])
            errors.print(f"{row.status.upper()}: {result.target} with {row.params}: {row.cause}", style="bold red")
            errors.print(f"  reproduce it: FUSER_DEVICE={backend_name} {command}")
        if obstacle := _obstacle(result):
            complain(f"{result.target}: {obstacle}")


def _obstacle(result: Result) -> str | None:
    if result.error:
        return reason(result.error)
    if result.standing.verified:
        return None
    first = result.standing.rows[0]
    return f"no candidate was verified; the first is {first.status}: {first.cause}"
