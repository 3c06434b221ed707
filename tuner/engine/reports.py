"""What a sweep is asked for, and what it answers."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from fuser.runtime import Backend
from tuner.standings import Standing
from tuner.targets import Target

Order = Callable[[Backend], Sequence[Target]]
"""Plans one job for the device whose lane has become free."""


@dataclass(frozen=True)
class Result:
    target: Target
    device: str
    standing: Standing
    error: Exception | None = None
    """What kept the kernel from being tuned, such as a reference that cannot be computed."""
    installed: bool = False
    """Whether later calls get the winner."""


@dataclass(frozen=True)
class Report:
    """What became of an order."""

    place: int
    """Among the orders."""
    results: Sequence[Result] = ()
    refusal: Exception | None = None
    """Why it could not be planned."""


def orders_of(targets: Iterable[Target]) -> Iterator[Order]:
    """For targets that are already planned. Those of one job must be neighbours."""
    for _, group in itertools.groupby(targets, key=lambda target: target.job):
        yield partial(_planned, list(group))


def _planned(targets: Sequence[Target], backend: Backend) -> Sequence[Target]:
    return targets
