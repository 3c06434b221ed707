"""The search of one kernel: workers compile the next proposals while the device verifies and times this one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace

from fuser.schedulers import Params, favourites
from tuner.errors import ContextLostError
from tuner.jobs import Target
from tuner.outcomes import Failure, Faulted, Outcome, Verified
from tuner.rig import Rig
from tuner.search import Search
from tuner.standings import Standing
from tuner.tables.rows import Row
from tuner.timing.samples import Timing
from tuner.workers import Compiled, Workers

TRIALS = 60
FINALISTS = 5
GENERATIONS = 5
"""At most a fifth of the trials are in flight, so that most proposals know some results."""
MOST_FAULTS = 2
"""On a GPU each fault costs a new process, so after this many a kernel's search is over."""

Keep = Callable[[Sequence[tuple[Row, Params]]], None]


class Tuning:
    """`recorded` rows count towards the trials, and their candidates are not measured again."""

    def __init__(self, target: Target, trials: int, recorded: Sequence[Row], timed: bool) -> None:
        self.target = target
        self._trials = trials
        self._timed = timed
        positions = {str(params): position for position, params in enumerate(target.candidates if recorded else ())}
        self._rows = {positions[row.params]: row for row in recorded if row.params in positions}
        self._compiled: dict[int, Compiled] = {}

    @property
    def standing(self) -> Standing:
        return Standing(list(self._rows.values()))

    @property
    def finished(self) -> bool:
        return not self._wanted and not self._needs_final

    @property
    def winner(self) -> Params | None:
        row = self.standing.winner
        return next((self.target.candidates[at] for at, other in self._rows.items() if other is row), None)

    def run(self, workers: Workers, rig: Rig, record: Keep) -> None:
        if self._wanted:
            self._search(workers, rig, record)
        if self._needs_final:
            self._final(workers, rig, record)

    @property
    def _wanted(self) -> int:
        if self._timed and sum(row.status == Faulted.status for row in self._rows.values()) >= MOST_FAULTS:
            return 0
        return max(min(self._trials, len(self.target.candidates)) - len(self._rows), 0)

    @property
    def _needs_final(self) -> bool:
        standing = self.standing
        return bool(standing.ranking) and not standing.rows[-1].round and not self.target.pinned

    def _search(self, workers: Workers, rig: Rig, record: Keep) -> None:
        values = [params.values() for params in self.target.candidates]
        installed = self.target.installed()
        guessed = min(len(favourites(self.target.fusion, self.target.plan.device)), len(values), self._trials // 3)
        search = Search(
            values, first=[0, *(at for at, fields in enumerate(values) if fields == installed), *range(guessed)]
        )
        for position, row in self._rows.items():
            _tell(search, position, row)
        width = min(workers.count + 1, max(self._trials // GENERATIONS, 4))
        flight: dict[Future[Compiled | Failure], int] = {}
        while True:
            while len(flight) < min(width, self._wanted) and not search.exhausted:
                position = search.ask()
                flight[self._compile(workers, position)] = position
            if not flight:
                return
            # The default goes first: it is the yardstick, and a twin must not take its row.
            ready, _ = wait(list(flight)[: None if self._rows else 1], return_when=FIRST_COMPLETED)
            future = next(future for future in flight if future in ready)
            position = flight.pop(future)
            _tell(search, position, self._judge(position, future.result(), rig, record))

    def _judge(self, position: int, built: Compiled | Failure, rig: Rig, record: Keep) -> Row:
        """The candidate's row, or that of an earlier one which is the same code."""
        params = self.target.candidates[position]
        if isinstance(built, Failure):
            row = self._row(params, built)
        elif twin := next((row for row in self._rows.values() if row.code == built.code), None):
            return twin
        else:
            self._compiled[position] = built
            floor_us = rig.floor_us(self.target)
            best_us = min((row.time_us for row in self._rows.values() if row.time_us), default=math.inf)
            row = replace(
                self._row(params, rig.measure(self.target, params, built, best_us)),
                floor_us=floor_us,
                registers=built.binary.registers,
                spill_bytes=built.binary.spill_bytes,
                code=built.code,
            )
        self._keep({position: row}, record)
        if row.status == Faulted.status and not rig.usable():
            raise ContextLostError(f"{self.target} with {params} faulted the GPU: {row.cause}")
        return row

    def _final(self, workers: Workers, rig: Rig, record: Keep) -> None:
        """Times the fastest and the default again, in turns, so that noise does not pick the winner."""
        standing = self.standing
        chosen = [row for rank, row in enumerate(standing.ranking) if rank < FINALISTS or row.default]
        positions = [position for position, row in self._rows.items() if row in chosen]
        resumed = {at: self._compile(workers, at) for at in positions if at not in self._compiled}
        self._compiled |= {at: built for at, job in resumed.items() if isinstance(built := job.result(), Compiled)}
        finalists = {at: (self.target.candidates[at], self._compiled[at]) for at in positions if at in self._compiled}
        timings = rig.race(self.target, list(finalists.values()))
        rows = {
            at: replace(_with_timing(self._rows[at], timing), round=standing.last_round + 1)
            for at, timing in zip(finalists, timings, strict=True)
        }
        self._keep(rows, record)

    def _compile(self, workers: Workers, position: int) -> Future[Compiled | Failure]:
        return workers.compile(self.target.builder(self.target.candidates[position]))

    def _keep(self, rows: dict[int, Row], record: Keep) -> None:
        record([(row, self.target.candidates[position]) for position, row in rows.items()])
        self._rows = {position: row for position, row in self._rows.items() if position not in rows} | rows

    def _row(self, params: Params, outcome: Outcome) -> Row:
        target, labels = self.target, self.target.job.labels
        row = Row(
            workload=target.workload,
            shape=labels.shape,
            dtype=labels.dtype,
            family=labels.family,
            kernel=target.number,
            key=target.fusion.key,
            params=str(params),
            default=params == target.default,
            status=outcome.status,
            read_bytes=target.fusion.read_bytes,
            written_bytes=target.fusion.written_bytes,
        )
        if isinstance(outcome, Failure):
            return replace(row, cause=outcome.cause)
        return _with_timing(row, outcome.timing) if outcome.timing else row


def _with_timing(row: Row, timing: Timing) -> Row:
    return replace(row, time_us=timing.median_us, spread_us=timing.spread_us, samples=timing.samples)


def _tell(search: Search, position: int, row: Row) -> None:
    search.tell(position, row.time_us, failed=row.status != Verified.status)
