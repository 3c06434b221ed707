"""How many samples a time deserves, and what they add up to."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Call = Callable[[], object]

MEMORY = "(memory)"
"""The name of every copy and fill."""
GLANCE = 3
"""Samples that everything gets."""
CLOSER_LOOK = 6
"""Further samples for whatever is within `CONTENDING` times the best so far."""
CONTENDING = 1.06
FINAL = 21
"""Samples of each finalist."""


@dataclass(frozen=True)
class Timing:
    median_us: float
    spread_us: float
    """The interquartile range."""
    samples: int

    @staticmethod
    def of(samples: Sequence[float]) -> "Timing":
        low, median, high = statistics.quantiles(samples, n=4, method="inclusive")
        return Timing(median, high - low, len(samples))


@dataclass(frozen=True)
class Activity:
    """One kernel, copy or fill that the device ran."""

    name: str
    """Right only for kernels loaded before any was unloaded: a new kernel can be given an unloaded one's name."""
    start_ns: int
    end_ns: int
    launch: tuple[int, int] | None = None
    """A kernel's blocks and threads along x."""


@dataclass(frozen=True)
class Subject:
    """Something to time. `call` launches on the current stream, or else waits for the device before and after."""

    call: Call
    counted: Callable[[list[Activity]], list[Activity]] = list
    """Picks, from one call's activities in order, those that are timed. DeviceError if some are missing."""


Sample = Callable[[Sequence[Subject], int], list[list[float]]]
"""`Clock.sample`."""


def screen(sample: Sample, subject: Subject, best_us: float = math.inf) -> Timing:
    """Spends few samples on a subject that is clearly slower than `best_us`."""
    (samples,) = sample([subject], GLANCE)
    if min(samples) <= CONTENDING * best_us:
        samples += sample([subject], CLOSER_LOOK)[0]
    return Timing.of(samples)


def race(sample: Sample, subjects: Sequence[Subject], rounds: int = FINAL) -> list[Timing]:
    return [Timing.of(samples) for samples in sample(subjects, rounds)]
