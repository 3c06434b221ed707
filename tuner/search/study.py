"""Ask and tell over a list of candidates, with any number of them in flight."""

from collections.abc import Mapping, Sequence

import optuna
from optuna.trial import TrialState

from tuner.search.grid import Grid
from tuner.search.sampler import SurrogateSampler


class Search:
    """Proposes each candidate at most once, by its position, beginning with those in `first`."""

    def __init__(self, candidates: Sequence[Mapping[str, int]], first: Sequence[int] = (0,)) -> None:
        self._grid = Grid(candidates)
        self._first = list(first)
        self._tried: set[int] = set()
        self._in_flight: dict[int, optuna.Trial] = {}
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.study = optuna.create_study(sampler=SurrogateSampler(self._grid))
        optuna.logging.set_verbosity(verbosity)

    @property
    def exhausted(self) -> bool:
        return len(self._tried) == len(self._grid.candidates)

    def ask(self) -> int:
        """The next candidate to try. The search must not be exhausted."""
        return self._start(next((position for position in self._first if position not in self._tried), None))

    def tell(self, position: int, time: float | None, failed: bool = False) -> None:
        """The result for a candidate that was asked for, or that an earlier search tried."""
        if position not in self._tried:
            self._start(position)
        state = TrialState.FAIL if failed else TrialState.PRUNED if time is None else TrialState.COMPLETE
        self.study.tell(self._in_flight.pop(position), time, state)

    def _start(self, position: int | None) -> int:
        if position is not None:
            self.study.enqueue_trial(dict(self._grid.candidates[position]))
        trial = self.study.ask(self._grid.distributions)
        position = self._grid.position(trial.params)
        self._tried.add(position)
        self._in_flight[position] = trial
        return position
