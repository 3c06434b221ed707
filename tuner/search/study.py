"""Ask and tell over a list of candidates, with any number of them in flight."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import optuna
from optuna.samplers import BaseSampler
from optuna.trial import TrialState

from tuner.search.grid import Grid, Values
from tuner.search.hints import Hints
from tuner.search.sampler import SurrogateSampler
from tuner.search.samplers import DEFAULT, OWN, RANDOM, Sampler, SearchError, check_sampler, optuna_sampler

REPEATS = 2
"""Proposals in a row that may be answered from earlier results, before the nearest untried candidate is taken."""


class Search:
    """Proposes each candidate at most once, by its position, beginning with those in `first`.

    An Optuna sampler proposes any point of the fields' ranges. That point stands for the nearest candidate, whose
    result it is told, so the sampler never sees an illegal region. Only the default search takes `hints`.
    """

    def __init__(
        self,
        candidates: Sequence[Values],
        first: Sequence[int] = (0,),
        sampler: Sampler = DEFAULT,
        seed: int = 0,
        hints: Hints | None = None,
    ) -> None:
        sampler = check_sampler(sampler)
        self._grid = grid = Grid(candidates)
        self._queue = iter([*first, *_order(sampler, grid, seed, hints or Hints())])
        self._tried: set[int] = set()
        self._results: dict[int, tuple[float | None, TrialState]] = {}
        self._waiting: dict[int, list[optuna.Trial]] = defaultdict(list)
        with quietly():
            self.study = _Study(SurrogateSampler(grid, seed) if sampler in OWN else optuna_sampler(sampler, seed))

    @property
    def exhausted(self) -> bool:
        return len(self._tried) == len(self._grid)

    def ask(self) -> int:
        """The next candidate to try. The search must not be exhausted."""
        if (queued := next((position for position in self._queue if position not in self._tried), None)) is not None:
            return self._start(queued)
        for _ in range(REPEATS + 1):
            trial = self._propose()
            position = self._grid.nearest(trial.params)
            self._waiting[position].append(trial)
            if position not in self._tried:
                self._tried.add(position)
                return position
            self._answer(position)
        return self._start(self._grid.nearest(trial.params, but=self._tried))

    def tell(self, position: int, time: float | None, failed: bool = False) -> None:
        """The result for a candidate that was asked for, or that an earlier search tried."""
        if position not in self._tried:
            self._start(position)
        # Samplers avoid what was pruned, and ignore what has the state FAIL.
        state = TrialState.PRUNED if failed else TrialState.FAIL if time is None else TrialState.COMPLETE
        self._results[position] = None if failed else time, state
        self._answer(position)

    def _start(self, position: int) -> int:
        self.study.enqueue_trial(dict(self._grid.candidates[position]))
        self._waiting[position].append(self._propose())
        self._tried.add(position)
        return position

    def _propose(self) -> optuna.Trial:
        with quietly():
            return self.study.ask(self._grid.distributions)

    def _answer(self, position: int) -> None:
        if position in self._results:
            with quietly():
                for trial in self._waiting.pop(position, ()):
                    self.study.tell(trial, *self._results[position])


class _Study(optuna.Study):
    def __init__(self, sampler: BaseSampler) -> None:
        storage = optuna.storages.InMemoryStorage()
        super().__init__(optuna.create_study(storage=storage, sampler=sampler).study_name, storage, sampler)

    def stop(self) -> None:
        """Samplers call this when they have been everywhere, but the candidates decide when a search is over."""


def _order(sampler: Sampler, grid: Grid, seed: int, hints: Hints) -> Sequence[int | None]:
    """The candidates whose turn depends on no result, and None where the sampler has a turn between them."""
    if sampler not in OWN:
        return ()
    if sampler == DEFAULT:
        return hints.turns(grid)
    return np.random.default_rng(seed).permutation(len(grid)).tolist() if sampler == RANDOM else range(len(grid))


@contextmanager
def quietly() -> Iterator[None]:
    """Optuna's remarks are about a study that the user never made."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    except ImportError as error:
        raise SearchError(f"Optuna needs a package that is missing ({error}); install it") from error
    finally:
        optuna.logging.set_verbosity(verbosity)
