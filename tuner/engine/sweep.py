"""Tunes many jobs at once: each has a lane to itself, and all share the compile workers."""

import math
import queue
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from fuser.runtime import Backend
from tuner.engine.budget import Budget, check_seconds
from tuner.engine.lane import Lane
from tuner.engine.ledger import Ledger
from tuner.engine.reports import Order, Report, Result, orders_of
from tuner.engine.room import Room, housed
from tuner.engine.tuning import Tuning
from tuner.errors import StationError, TableError
from tuner.search import SearchError
from tuner.tables.rows import Row
from tuner.targets import Candidate, Target
from tuner.workers.nursery import nursery
from tuner.workers.pool import CORES, Pool
from tuner.workers.station import HOST_BYTES, Station
from tuner.workers.worker import Closed

TIMEOUT, EMULATED_TIMEOUT = 60.0, 600.0
"""Seconds for compiling one candidate, and again for running it."""
LANES = 6
"""For each GPU. So many keep 16 cores compiling while some jobs wait for their references."""


class Sweep:
    """Make one with `sweeping`. Workers start when they are first needed, and stay from run to run."""

    def __init__(self, stations: Sequence[Station], ledger: Ledger, timeout: float) -> None:
        self._ledger, self._timeout = ledger, timeout
        self._pool = Pool(max(CORES - 1, 2))
        share = CORES // len(stations)
        lanes = max(share, 1) if stations[0].gpu is None else min(max(share // 2, 2), LANES)
        self._lanes = [Lane(station, timeout) for _ in range(lanes) for station in stations]
        for lane in self._lanes[: len(stations)]:
            ledger.open(lane.backend.device, lane.backend.versions(), lane.station.timed)
        self._host = Room(HOST_BYTES)
        self._rooms = {station: Room(station.memory_bytes) for station in stations}
        self._threads = ThreadPoolExecutor(len(self._lanes))
        self._inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        """What the lanes' threads want done in the caller's."""
        self._closed: Future[None] = Future()

    def reports(
        self, orders: Iterable[tuple[int, Order]], budget: Budget, on_row: Callable[[Row], None] = lambda row: None
    ) -> Iterator[Report]:
        """Of numbered orders, as they finish. What the folder already holds is not measured again."""
        waiting, idle = iter(orders), list(self._lanes)

        def release(lane: Lane, job: Future[Report]) -> Report:
            idle.insert(0, lane)
            return job.result()

        def start(lane: Lane, place: int, order: Order) -> None:
            job = self._threads.submit(self._report, lane, place, order, budget, on_row)
            job.add_done_callback(lambda _: self._inbox.put(partial(release, lane, job)))

        while True:
            while idle and (numbered := next(waiting, None)):
                start(idle.pop(0), *numbered)
            if len(idle) == len(self._lanes):
                return
            if isinstance(report := self._inbox.get()(), Report):
                yield report

    def run(self, orders: Iterable[Order], budget: Budget) -> Iterator[Result]:
        """The result of each target. An order that cannot be planned raises."""
        for report in self.reports(enumerate(orders), budget):
            if report.refusal:
                raise report.refusal
            yield from report.results

    def close(self) -> None:
        """Kills the workers. What they were doing gets no row."""
        self._closed.set_result(None)
        for lane in self._lanes:
            lane.close()
        self._pool.close()
        self._threads.shutdown()

    def _report(self, lane: Lane, place: int, order: Order, budget: Budget, on_row: Callable[[Row], None]) -> Report:
        end, device = time.monotonic() + (budget.seconds or math.inf), lane.backend.device
        try:
            targets = order(lane.backend)
        except Exception as refusal:  # NumPy has its own errors for shapes, and the other jobs deserve their turn
            return Report(place, refusal=refusal)

        def keep(target: Target, rows: Sequence[tuple[Row, Candidate]]) -> None:
            self._ledger.append(device.name, target.identity, target.fusion, rows)
            for row, _ in rows:
                self._inbox.put(partial(on_row, row))

        results: list[Result] = []
        with ExitStack() as job:
            begin = cache(lambda: job.enter_context(self._occupied(lane, targets)))
            for target in targets:
                recorded = [] if target.chosen else self._ledger.recorded(device.name, target.identity)
                tuning = Tuning(target, budget, lane, self._pool, self._timeout, keep)
                now = time.monotonic()
                error = self._tune(tuning, recorded, begin, now + (end - now) / (len(targets) - len(results)))
                if winner := None if error else tuning.winner:
                    self._ledger.install(target, winner, device)
                results.append(Result(target, device.name, tuning.standing, error, installed=bool(winner)))
        return Report(place, results)

    def _tune(
        self, tuning: Tuning, recorded: Sequence[Row], begin: Callable[[], None], deadline: float
    ) -> Exception | None:
        try:
            tuning.resume(recorded)
            if not tuning.finished:
                begin()
                tuning.run(deadline)
        except (SearchError, StationError, TableError):
            raise
        except Exception as error:  # the user's function may raise anything
            return error
        return None

    @contextmanager
    def _occupied(self, lane: Lane, targets: Sequence[Target]) -> Iterator[None]:
        with housed(targets, self._host, "this machine"), housed(targets, self._rooms[lane.station], "the device"):
            lane.begin(self._in_caller)
            try:
                yield
            finally:
                lane.finish()

    def _in_caller(self, function: Callable[[], Any]) -> Any:
        answer: Future[Any] = Future()

        def run() -> None:
            try:
                answer.set_result(function())
            except Exception as error:
                answer.set_exception(error)

        self._inbox.put(run)
        wait([answer, self._closed], return_when="FIRST_COMPLETED")
        if not answer.done():
            raise Closed
        return answer.result()


@contextmanager
def sweeping(stations: Sequence[Station], ledger: Ledger, timeout: float | None = None) -> Iterator[Sweep]:
    """Raises TableError at once if a folder cannot be used. No worker outlives the block."""
    check_seconds("timeout", timeout)
    nursery()
    sweep = Sweep(stations, ledger, timeout or (EMULATED_TIMEOUT if stations[0].gpu is None else TIMEOUT))
    try:
        # The search's matrices are small, and threads for them would only queue behind the workers.
        with threadpool_limits(1, "blas"):
            yield sweep
    finally:
        sweep.close()


def measure(
    targets: Iterable[Target],
    backend: Backend,
    folder: Path | None = None,
    *,
    timed: bool = True,
    timeout: float | None = None,
    on_result: Callable[[Result], None] = lambda result: None,
) -> list[Result]:
    """Verifies and times the `chosen` candidates of each target. The results are in the order of finishing."""
    results, orders = [], orders_of(target for target in targets if target.chosen)
    with (
        tempfile.TemporaryDirectory() as scratch,
        sweeping([Station.of(backend, timed)], Ledger(folder or Path(scratch)), timeout) as sweep,
    ):
        for result in sweep.run(orders, Budget()):
            on_result(result)
            results.append(result)
    return results
