"""What there is to tune. A job is a function at given arguments, and each of its kernels is a target."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar, runtime_checkable

from fuser.cuda.kernel import Kernel
from fuser.device import Device
from fuser.errors import ScheduleError
from fuser.heuristics import table
from fuser.loops.fusion import Fusion
from fuser.runtime import Backend
from tuner.verify import Verifier
from tuner.workers.harness import InPlan


class Candidate(Protocol):
    """One set of parameters. `str` gives `a=1 b=2`."""

    @property
    def scheduler(self) -> str: ...

    @property
    def version(self) -> int: ...

    def values(self) -> dict[str, int]: ...


C = TypeVar("C", bound=Candidate)


def read_fields(text: str) -> dict[str, int]:
    """Of a candidate as it is printed, or as a user types it."""
    pairs = [re.fullmatch(r"(\w+)=(-?[0-9]{1,18})", pair) for pair in text.replace(",", " ").split()]
    if not pairs or not all(pairs):
        raise ScheduleError(f"{text!r} is not a list of parameters; write them like 'unroll=2 threads=256'")
    return {pair[1]: int(pair[2]) for pair in pairs if pair}


@dataclass(frozen=True)
class Labels:
    """How a job is known in a table."""

    workload: str
    shape: str
    dtype: str
    family: str = ""


@dataclass(frozen=True, eq=False)
class Job:
    labels: Labels
    verifier: Callable[[Backend], Verifier]
    """Called once the job has a candidate to check. It may take gigabytes."""
    portable: bool = False
    """Whether `verifier` is pickled and called in a worker, beside other jobs' ones. Else it is called in the
    thread that started the sweep, and only its arrays travel."""


@dataclass(frozen=True, eq=False)
class Target(ABC, Generic[C]):
    """A kernel of a built-in scheduler, a schedule by hand, or CUDA by hand."""

    builtin: ClassVar[bool] = False
    """Whether a candidate that fails shows a bug of the compiler."""

    job: Job
    _: KW_ONLY
    number: int = 0
    chosen: tuple[C, ...] = ()
    """If there are any, these are measured in place of a search, and none is installed."""

    def __str__(self) -> str:
        return f"{self.workload} {self.job.labels.shape} {self.job.labels.dtype}"

    @property
    @abstractmethod
    def key(self) -> str:
        """A digest of all that its code and times depend on, besides the candidate and the device."""

    @property
    @abstractmethod
    def default(self) -> C: ...

    @property
    @abstractmethod
    def space(self) -> Sequence[C]:
        """The legal candidates, the default first."""

    @property
    @abstractmethod
    def read_bytes(self) -> int: ...

    @property
    @abstractmethod
    def written_bytes(self) -> int: ...

    @property
    @abstractmethod
    def builder(self) -> Callable[[C], Kernel]:
        """It is pickled, and called in a worker. ScheduleError rejects the candidate."""

    @property
    @abstractmethod
    def harness(self) -> InPlan:
        """It is pickled, and called in the device's worker."""

    @property
    def workload(self) -> str:
        return self.job.labels.workload

    @property
    def favourites(self) -> Sequence[C]:
        """The candidates of `space` that are most likely to win, the best first."""
        return ()

    @property
    def fusion(self) -> Fusion | None:
        """What a built-in scheduler schedules. Tables keep it, for the heuristics to learn from."""
        return None

    @property
    def identity(self) -> dict[str, object]:
        """The columns that pick this kernel's rows from one device's table."""
        return {
            "key": self.key,
            "workload": self.workload,
            "shape": self.job.labels.shape,
            "dtype": self.job.labels.dtype,
            "scheduler": self.default.scheduler,
            "scheduler_version": self.default.version,
        }

    def only(self, candidates: Iterable[C]) -> Self:
        return replace(self, chosen=tuple({str(candidate): candidate for candidate in candidates}.values()))

    @abstractmethod
    def parse(self, fields: Mapping[str, int]) -> C:
        """The default with these fields changed. Raises ScheduleError unless that is legal."""

    def installed(self, device: Device) -> table.Winner | None:
        return table.lookup(*self._entry(device))

    def near_winners(self, device: Device) -> list[table.Winner]:
        """Of the same program at other shapes, the nearest first."""
        return []

    def install(self, winner: C, device: Device) -> None:
        table.install(*self._entry(device), winner.values())

    def _entry(self, device: Device) -> tuple[str, str, str, int]:
        return self.key, device.name, self.default.scheduler, self.default.version

    def _changed(self, fields: Mapping[str, int]) -> dict[str, int]:
        known = self.default.values()
        if unknown := [name for name in fields if name not in known]:
            raise ScheduleError(f"{self.workload} has no parameter {unknown[0]!r}; it has {', '.join(known)}")
        return {**known, **fields}


@runtime_checkable
class Tunable(Protocol):
    """What `tuner.tune` takes besides functions."""

    def targets(self, /, *args: Any, **kwargs: Any) -> tuple[Backend, Sequence[Target]]: ...
