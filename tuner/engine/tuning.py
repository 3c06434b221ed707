"""The search of one kernel: workers compile the next proposals while the device verifies and times this one."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from functools import cached_property

import cloudpickle

from tuner import outcomes
from tuner.engine.budget import Budget
from tuner.engine.lane import Lane
from tuner.outcomes import Failure, Outcome, Verified
from tuner.search import Hints, Search
from tuner.standings import Standing
from tuner.tables.rows import Row
from tuner.targets import Candidate, Target
from tuner.timing.samples import Timing
from tuner.workers.compiling import Compiled, compiled_by
from tuner.workers.pool import Pool
from tuner.workers.rig import Effort

FINALISTS = 5
GENERATIONS = 5
"""At most a fifth of the trials are in flight, so that most proposals know some results."""
SPILL_BYTES = 128
"""A candidate that spills this much more than the fastest so far is dropped. Smaller spills do sometimes win."""

Keep = Callable[[Target, Sequence[tuple[Row, Candidate]]], None]

_optuna = threading.Lock()
"""A search changes the process's logging and warning filters while it works."""


class Tuning:
    def __init__(self, target: Target, budget: Budget, lane: Lane, pool: Pool, timeout: float, keep: Keep) -> None:
        self.target = target
        self._budget, self._lane, self._pool, self._timeout, self._record = budget, lane, pool, timeout, keep
        self._rows: dict[int, Row] = {}
        self._compiled: dict[int, Compiled] = {}
        self._owed: set[int] = set()
        """The installed winner, until the search has reached it."""

    def resume(self, recorded: Sequence[Row]) -> None:
        """These rows count towards the trials, and their candidates are not measured again."""
        positions = {str(candidate): at for at, candidate in enumerate(self._candidates if recorded else ())}
        self._rows = {positions[row.params]: row for row in recorded if row.params in positions}
        self._owed = set(self._installed) - set(self._rows)

    @cached_property
    def _installed(self) -> list[int]:
        """The position of the installed winner, if there is one among the candidates."""
        fields = self.target.installed(self._lane.backend.device)
        return [at for at, candidate in enumerate(self._candidates if fields else ()) if candidate.values() == fields]

    @property
    def _candidates(self) -> Sequence[Candidate]:
        return self.target.chosen or self.target.space

    @property
    def standing(self) -> Standing:
        return Standing(list(self._rows.values()))

    @property
    def finished(self) -> bool:
        return not self._wanted and not self._needs_final

    @property
    def winner(self) -> Candidate | None:
        """Only what has raced a default and the installed winner may replace them."""
        standing = self.standing
        row = None if self.target.chosen or self._owed or not standing.default else standing.winner
        return next((self._candidates[at] for at, other in self._rows.items() if other is row), None)

    def run(self, deadline: float) -> None:
        """No candidate but the first is begun after the deadline, which is by `time.monotonic`."""
        if self.target.chosen:
            self._measure_chosen()
        elif self._wanted:
            self._search(deadline)
        if self._needs_final:
            self._final()

    @property
    def _wanted(self) -> int:
        most = math.inf if self.target.chosen else self._budget.most_trials
        return max(int(min(most, len(self._candidates))) - len(self._rows), 0)

    @property
    def _needs_final(self) -> bool:
        standing = self.standing
        return bool(standing.ranking) and not standing.rows[-1].round and not self.target.chosen

    def _measure_chosen(self) -> None:
        flight = {at: self._compile(at) for at in range(len(self._candidates)) if at not in self._rows}
        try:
            for position in list(flight):
                self._judge(position, self._built(flight.pop(position)), Effort())
        finally:
            for future in flight.values():
                future.cancel()

    def _search(self, deadline: float) -> None:
        search = self._resumed_search()
        trials = min(self._budget.most_trials, len(self._candidates))
        width = min(2 * self._pool.count, max(trials // GENERATIONS, 4))
        flight: dict[Future[Compiled | Failure], int] = {}
        try:
            while not self._rows or time.monotonic() < deadline:
                while len(flight) < min(width, self._wanted) and not search.exhausted:
                    with _optuna:
                        position = search.ask()
                    flight[self._compile(position)] = position
                if not flight:
                    return
                if not self._rows:  # the reference is computed while the first candidates compile
                    self._lane.floor_us(self.target)
                # The default goes first: it is the yardstick, and a twin must not take its row.
                patience = deadline - time.monotonic() if self._rows and deadline < math.inf else None
                ready, _ = wait(list(flight)[: None if self._rows else 1], patience, FIRST_COMPLETED)
                if future := next((future for future in flight if future in ready), None):
                    position = flight.pop(future)
                    self._owed.discard(position)
                    _tell(search, position, self._try(position, self._built(future)))
        finally:
            for future in flight:
                future.cancel()

    def _resumed_search(self) -> Search:
        target, device = self.target, self._lane.backend.device
        values = [candidate.values() for candidate in self._candidates]
        hints = Hints([self._candidates.index(each) for each in target.favourites], target.near_winners(device))
        with _optuna:
            search = Search(values, [0, *self._installed], self._budget.sampler, self._budget.seed, hints)
        for position, row in self._rows.items():
            _tell(search, position, row)
        return search

    def _try(self, position: int, built: Compiled | Failure) -> Row:
        """The candidate's row, or that of an earlier one which is the same code."""
        code = built.code if isinstance(built, Compiled) else None
        if twin := next((row for row in self._rows.values() if row.code == code), None):
            return twin
        timed = (row for row in self._rows.values() if row.time_us and row.status == Verified.status)
        best = min(timed, key=lambda row: row.time_us or 0.0, default=None)
        if isinstance(built, Compiled) and best and self._budget.drops:
            spilled = built.binary.spill_bytes or 0
            if spilled > (best.spill_bytes or 0) + SPILL_BYTES:
                dropped = outcomes.Spilled(f"it spills {spilled} bytes of registers")
                return self._keep_row(position, _with_code(self._row(position, dropped), built))
        return self._judge(position, built, Effort((best and best.time_us) or math.inf, self._budget.drops))

    def _judge(self, position: int, built: Compiled | Failure, effort: Effort) -> Row:
        if isinstance(built, Failure):
            return self._keep_row(position, self._row(position, built))
        self._compiled[position] = built
        floor_us = self._lane.floor_us(self.target)
        row = self._row(position, self._lane.measure(self.target, built, effort))
        return self._keep_row(position, replace(_with_code(row, built), floor_us=floor_us))

    def _final(self) -> None:
        """Times the fastest and the default again, in turns, so that noise does not pick the winner."""
        standing = self.standing
        chosen = {row.params for rank, row in enumerate(standing.ranking) if rank < FINALISTS or row.default}
        positions = [position for position, row in self._rows.items() if row.params in chosen]
        resumed = {at: self._compile(at) for at in positions if at not in self._compiled}
        self._compiled |= {at: built for at, job in resumed.items() if isinstance(built := job.result(), Compiled)}
        if finalists := {at: self._compiled[at] for at in positions if at in self._compiled}:
            timings = zip(finalists, self._lane.race(self.target, list(finalists.values())), strict=True)
            turn = standing.last_round + 1
            self._keep({at: replace(_with_timing(self._rows[at], timing), round=turn) for at, timing in timings})

    @cached_property
    def _builder(self) -> bytes:
        return cloudpickle.dumps(self.target.builder)

    def _compile(self, position: int) -> Future[Compiled | Failure]:
        backend = self._lane.backend
        return self._pool.submit(
            self._timeout, compiled_by, self._builder, self._candidates[position], backend.name, backend.device
        )

    def _built(self, future: Future[Compiled | Failure]) -> Compiled | Failure:
        if isinstance(built := future.result(), outcomes.Hung):
            return outcomes.CompileTimeout(f"it was still being compiled after {self._timeout:g} s")
        return built

    def _keep_row(self, position: int, row: Row) -> Row:
        self._keep({position: row})
        return row

    def _keep(self, rows: dict[int, Row]) -> None:
        self._record(self.target, [(row, self._candidates[position]) for position, row in rows.items()])
        for position, row in rows.items():
            self._rows.pop(position, None)
            self._rows[position] = row

    def _row(self, position: int, outcome: Outcome) -> Row:
        target, labels, candidate = self.target, self.target.job.labels, self._candidates[position]
        row = Row(
            workload=target.workload,
            shape=labels.shape,
            dtype=labels.dtype,
            family=labels.family,
            kernel=target.number,
            key=target.key,
            params=str(candidate),
            default=candidate == target.default,
            status=outcome.status,
            read_bytes=target.read_bytes,
            written_bytes=target.written_bytes,
        )
        match outcome:
            case outcomes.Slow():
                return replace(row, cause=outcome.cause, time_us=outcome.time_us, samples=1)
            case Failure():
                return replace(row, cause=outcome.cause)
        return _with_timing(row, outcome.timing) if outcome.timing else row


def _with_code(row: Row, built: Compiled) -> Row:
    return replace(row, registers=built.binary.registers, spill_bytes=built.binary.spill_bytes, code=built.code)


def _with_timing(row: Row, timing: Timing) -> Row:
    return replace(row, time_us=timing.median_us, spread_us=timing.spread_us, samples=timing.samples)


def _tell(search: Search, position: int, row: Row) -> None:
    with _optuna:
        search.tell(position, row.time_us, failed=row.status not in (Verified.status, outcomes.Slow.status))
