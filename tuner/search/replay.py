"""Searching recorded spaces again, without a GPU, to compare samplers."""

import math
import os
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

import pandas as pd

from tuner.search.hints import Hints
from tuner.search.samplers import DEFAULT, RANDOM, Sampler, SearchError, check_sampler, reseeded
from tuner.search.spaces import Memory, Space, recorded
from tuner.search.study import Search
from tuner.tables.views import KERNEL, labels

STARTS = DEFAULT, "all", "none"
"""Which samplers begin with the heuristics' favourites and the winners of near shapes."""


@dataclass(frozen=True)
class Replay:
    runs: pd.DataFrame
    """A row for each space, sampler and seed. `trials` is infinite if the run ended before it came near enough."""
    within: float

    @property
    def spaces(self) -> pd.DataFrame:
        """The median trials: a row for each space, and a column for each sampler."""
        runs = self.runs.assign(space=labels(self.runs))
        medians = runs.groupby(["space", "scheduler", "candidates", "sampler"], sort=False).trials.median()
        return medians.unstack("sampler", sort=False).rename_axis(columns=None)

    @property
    def summary(self) -> pd.Series:
        """For each sampler, the median over the spaces."""
        return self.spaces.median().rename("trials")


def replay(
    folder: str | os.PathLike[str],
    samplers: Sampler | Iterable[Sampler] | Mapping[str, Sampler] = (DEFAULT, RANDOM),
    *,
    cases: str | Iterable[str] = (),
    device: str | None = None,
    seeds: int = 21,
    within: float = 0.02,
    trials: int | None = None,
    in_flight: int = 1,
    start: str = DEFAULT,
    known: str | os.PathLike[str] | None = None,
) -> Replay:
    """Counts the trials that each sampler needs to come `within` a share of each recorded kernel's best time.

    A trial looks its time up in the table. It is answered only after `in_flight` proposals, as in a sweep that
    compiles ahead, and a run ends after `trials`. The warm start draws on the other cases of this folder and of the
    folder `known`, and never on the replayed one.
    """
    _check(within, start, seeds=seeds, in_flight=in_flight, trials=1 if trials is None else trials)
    by_name = _by_name(samplers)
    spaces, gpu = recorded(Path(folder), cases, device)
    memory = Memory([Path(each) for each in (known, folder) if each is not None], gpu)
    runs = []
    for space in spaces:
        hints = Hints() if start == "none" else memory.hints(space)
        first = hints.opening(space.grid) if start == "all" else []
        about = {**space.first[["device", *KERNEL]], "candidates": len(space.candidates)}
        for name, sampler in by_name.items():
            for seed in range(seeds):
                search = Search(space.candidates, first, reseeded(sampler), seed, hints)
                count, regret = _run(search, space, within, trials or math.inf, in_flight)
                runs.append({**about, "sampler": name, "seed": seed, "trials": count, "regret": regret})
    return Replay(pd.DataFrame(runs), within)


def _run(search: Search, space: Space, within: float, trials: float, in_flight: int) -> tuple[float, float]:
    """The trials taken, and the fastest time found over the best."""
    flight: deque[int] = deque()
    count, regret, best = 0, math.inf, space.times.min()
    while count < trials:
        while len(flight) < min(in_flight, trials - count) and not search.exhausted:
            flight.append(search.ask())
        position, count = flight.popleft(), count + 1
        time = float(space.times[position])
        if (regret := min(regret, time / best)) <= 1 + within:
            return count, regret
        search.tell(position, time, failed=time == math.inf)
    return math.inf, regret


def _check(within: float, start: str, **counts: int) -> None:
    if not isinstance(within, int | float) or not 0 <= within < 1:
        raise SearchError(f"within is a share of the best time, such as 0.02 for 2%, not {within!r}")
    if start not in STARTS:
        raise SearchError(f"start must be one of {', '.join(STARTS)}, not {start!r}")
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise SearchError(f"{name} must be a positive integer, not {count!r}")


def _by_name(samplers: Sampler | Iterable[Sampler] | Mapping[str, Sampler]) -> dict[str, Sampler]:
    if isinstance(samplers, Mapping):
        named = {name: check_sampler(sampler) for name, sampler in samplers.items()}
    else:
        given = samplers if isinstance(samplers, Iterable) and not isinstance(samplers, str) else [samplers]
        checked = list(dict.fromkeys(map(check_sampler, given)))
        named = {each if isinstance(each, str) else type(each).__name__: each for each in checked}
        if len(named) < len(checked):
            raise SearchError("two samplers are of one class; name them in a dict")
    if not named:
        raise SearchError("give at least one sampler")
    return named
