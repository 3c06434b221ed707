"""Tunes kernel after kernel on one device, with the next job's reference computed in the background."""

import gc
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from threadpoolctl import threadpool_limits

from fuser.errors import DeviceError
from fuser.heuristics.table import winners_folder
from fuser.runtime import Backend
from fuser.schedulers import Params
from tuner import __version__
from tuner.errors import TableError
from tuner.jobs import Target
from tuner.rig import Rig
from tuner.standings import Standing
from tuner.tables.reader import Record
from tuner.tables.rows import Row
from tuner.tables.writer import Writer, require_writable
from tuner.timing.clock import Clock, running_clock
from tuner.tuning import Tuning
from tuner.workers import Workers, running_workers


@dataclass(frozen=True)
class Result:
    target: Target
    standing: Standing
    error: Exception | None = None
    """What kept the kernel from being tuned, such as a reference that cannot be computed."""


@dataclass(frozen=True)
class Sweep:
    backend: Backend
    clock: Clock | None
    workers: Workers
    background: ThreadPoolExecutor
    writer: Writer
    record: Record

    def run(self, targets: Sequence[Target], trials: int, on_row: Callable[[Row], None]) -> Iterator[Result]:
        """The result of each target in turn. What the folder already holds is not measured again."""
        groups = (list(group) for _, group in groupby(targets, key=lambda target: id(target.job)))
        started = (self._start(group, trials) for group in groups)
        upcoming = next(started, None)
        while upcoming:
            (tunings, rig), upcoming = upcoming, next(started, None)
            gc.collect()  # the last job's arrays hang in cycles, which are too few objects to set it off
            for tuning in tunings:
                yield self._tune(tuning, rig, on_row)

    def _start(self, targets: Sequence[Target], trials: int) -> tuple[list[Tuning], Rig | None]:
        tunings = [Tuning(target, trials, self._recorded(target), timed=bool(self.clock)) for target in targets]
        if all(tuning.finished for tuning in tunings):
            return tunings, None
        return tunings, Rig(self.backend, self.clock, self.background.submit(targets[0].job.verifier).result)

    def _recorded(self, target: Target) -> list[Row]:
        """A pinned candidate is measured afresh, since that is how a failure is reproduced."""
        return [] if target.pinned else self.record.rows(**target.identity)

    def _tune(self, tuning: Tuning, rig: Rig | None, on_row: Callable[[Row], None]) -> Result:
        def record(rows: Sequence[tuple[Row, Params]]) -> None:
            self.writer.append(rows)
            for row, _ in rows:
                on_row(row)

        try:
            if rig:
                tuning.run(self.workers, rig, record)
        except (BrokenExecutor, DeviceError, TableError):
            raise
        except Exception as error:  # the user's function may raise anything, and the other jobs still deserve a turn
            return Result(tuning.target, tuning.standing, error)
        if (winner := tuning.winner) and not tuning.target.pinned:
            tuning.target.install(winner)
        return Result(tuning.target, tuning.standing)


@contextmanager
def sweeping(backend: Backend, folder: Path) -> Iterator[Sweep]:
    """Starts the workers and the clock, once the folders are known to be usable."""
    writer = Writer(folder, backend.device, {"fuser": __version__, **backend.versions()})
    record = Record(folder, backend.device.name)
    with ExitStack() as stack:
        stack.enter_context(backend.current())
        workers = stack.enter_context(running_workers(backend))
        clock = stack.enter_context(running_clock(backend))
        if clock:
            require_writable(winners_folder())
        # The search's matrices are small, and threads for them would only queue behind the workers.
        stack.enter_context(threadpool_limits(1, "blas"))
        background = ThreadPoolExecutor(1)
        stack.callback(background.shutdown, wait=False, cancel_futures=True)
        yield Sweep(backend, clock, workers, background, writer, record)
