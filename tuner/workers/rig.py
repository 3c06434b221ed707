"""One job's arrays on the device, where candidates are verified and timed. All of the tuner's device work is here."""

import gc
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from fuser.emulator import Fault
from fuser.emulator.faults import Kind
from fuser.errors import DeviceError, ScheduleError
from fuser.runtime import Backend, describe
from tuner import outcomes
from tuner.errors import ContextLostError, reason
from tuner.timing.samples import Subject, Timing, race, screen
from tuner.verify import Verdict, Verifier
from tuner.verify.checker import Answers, Checker
from tuner.workers.compiling import Compiled
from tuner.workers.harness import InPlan, Loaded
from tuner.workers.pool import CORES
from tuner.workers.station import Station
from tuner.workers.worker import time_limit

R = TypeVar("R")

HOPELESS = 10
HOPELESS_US = 1000
"""A candidate is dropped after one run that took this long, and `HOPELESS` times as long as the best."""


@dataclass(frozen=True)
class Effort:
    """What a candidate deserves. With no `best_us` to hold it against, it gets the samples of a finalist."""

    best_us: float | None = None
    droppable: bool = False


class Suspect:
    """A result is out of its bounds. Whoever has the function can tell whether plain NumPy is too."""


class Rig:
    """It lives in a worker. `seconds` is the time that one candidate may take."""

    _checker: Checker
    _harness: InPlan

    def __init__(self, station: Station, seconds: float) -> None:
        self._station, self._seconds = station, seconds
        self._opened = ExitStack()
        self._backend, self._clock = station.open(self._opened)
        gc.freeze()

    def ready(self) -> None:
        """Returns once the device is open."""

    def compute(self, verifier: Callable[[Backend], Verifier]) -> None:
        """Computes a job's references here, while other rigs use the device."""
        with threadpool_limits(CORES, "blas"):
            self._checker = verifier(self._backend)

    def adopt(self, answers: Answers) -> None:
        self._checker = Checker(answers, self._backend)

    def aim(self, harness: InPlan, read_bytes: int, written_bytes: int) -> float | None:
        """Turns to one kernel of the job, and gives its floor."""
        self._harness = harness
        with self._turn(0):
            self._layouts = tuple(map(describe, self._checker.arrays))
            return self._clock.floor_us(read_bytes, written_bytes) if self._clock else None

    def measure(self, compiled: Compiled, effort: Effort) -> outcomes.Outcome | Suspect:
        with self._turn(self._seconds):
            return attempt(partial(self._measure, compiled, effort), self._backend)

    def race(self, finalists: Sequence[Compiled]) -> list[Timing]:
        assert self._clock, "only timed candidates reach a final"
        with self._turn(2 * len(finalists) * self._seconds):
            return race(self._clock.sample, [self._subject(self._load(compiled)) for compiled in finalists])

    def results(self) -> list[list[np.ndarray]]:
        """Of a suspect. It may have written anywhere, so the next candidate gets fresh arrays."""
        with self._turn(0):
            results = self._checker.results()
        self._checker.unload()
        return results

    def diagnosis(self) -> Verdict:
        assert isinstance(self._checker, Verifier), "only a rig that computed the references has the function"
        return self._checker.diagnosis(self.results())

    def clear(self) -> None:
        """Gives the job's memory back, since other rigs share the device."""
        vars(self).pop("_checker", None)
        vars(self).pop("_harness", None)
        gc.collect()  # the arrays hang in cycles, which are too few objects to set it off
        if self._backend.gpu is not None:
            with self._turn(0):
                self._backend.xp.get_default_memory_pool().free_all_blocks()

    def _measure(self, compiled: Compiled, effort: Effort) -> outcomes.Outcome | Suspect:
        loaded, best_us = self._load(compiled), effort.best_us
        subject = self._subject(loaded)
        if self._clock and effort.droppable and best_us and best_us < math.inf:
            ((first_us,),) = self._clock.sample([subject], 1)
            if first_us > max(HOPELESS * best_us, HOPELESS_US):
                return outcomes.Slow(f"one run took {first_us / best_us:.0f} times as long as the best", first_us)
        if not self._checker.passes(loaded.run):
            return Suspect()
        if not self._clock:
            return outcomes.Verified(None)
        sample = self._clock.sample
        return outcomes.Verified(race(sample, [subject])[0] if best_us is None else screen(sample, subject, best_us))

    def _load(self, compiled: Compiled) -> Loaded:
        return self._harness(compiled.kernel, compiled.binary, self._backend, self._layouts)

    def _subject(self, loaded: Loaded) -> Subject:
        checker = self._checker
        return Subject(partial(loaded.run, checker.arrays, checker.scalars, checker.outputs), loaded.counted)

    @contextmanager
    def _turn(self, seconds: float) -> Iterator[None]:
        """The time limit, 0 for none, starts with the turn. The next rig finds this one's work done."""
        with self._station.turn(), time_limit(seconds):
            try:
                yield
            except Exception as error:
                _require_context(self._backend, error)
                raise
            _require_context(self._backend, None)


def attempt(work: Callable[[], R], backend: Backend) -> R | outcomes.Failure:
    """What `work` gives, or why the candidate that it runs failed. Raises `ContextLostError` if that ended the GPU."""
    try:
        return work()
    except Fault as fault:
        return (outcomes.Hung if fault.kind == Kind.HANG else outcomes.Faulted)(str(fault))
    except MemoryError as error:
        return outcomes.OutOfMemory(reason(error))
    except (ScheduleError, DeviceError, RuntimeError) as error:  # CuPy's errors are RuntimeErrors
        _require_context(backend, error)
        return outcomes.Unloaded(str(error))
    except Exception as error:  # such as the IndexError of a check that a wrong candidate sets off
        return outcomes.Crashed(reason(error))


def _require_context(backend: Backend, cause: Exception | None) -> None:
    """Once a kernel has faulted the GPU, every call of this process fails."""
    try:
        backend.wait(backend.memory.stream())
    except DeviceError as error:
        raise ContextLostError(str(cause or error)) from error
