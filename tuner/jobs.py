"""What there is to tune: a job is a function at given arguments, and each kernel of its plan is a target."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

import fuser
from fuser import schedulers
from fuser.cuda.kernel import Kernel
from fuser.errors import FuserError, ScheduleError
from fuser.heuristics import table
from fuser.loops.fusion import Fusion
from fuser.plan import Plan
from fuser.planner import make_plan
from fuser.runtime import Backend
from fuser.schedulers import Params
from tuner.verify import Verifier
from workloads import Case, shape_text


@dataclass(frozen=True)
class Labels:
    """How a job is known in a table."""

    workload: str
    shape: str
    dtype: str
    family: str = ""


@dataclass(frozen=True)
class Job:
    labels: Labels
    plan: Plan
    verifier: Callable[[], Verifier]
    """Called in the background once the job's turn is near. It may take gigabytes, but must leave the GPU alone."""

    def targets(self, only: int | None = None, pinned: Mapping[str, int] | None = None) -> list[Target]:
        """Every kernel, or `only` one. With `pinned` fields, those that take them, each with that one candidate.

        While one kernel varies the others keep their defaults, so that a failure can be reproduced anywhere.
        """
        plan = self.plan
        if only is not None and only >= len(plan.kernels):
            raise ScheduleError(f"there is no kernel {only}; it has {len(plan.kernels)}, counted from 0")
        for number, step in enumerate(plan.kernels):
            if step.params != (default := schedulers.default(step.fusion, plan.device)):
                plan = plan.with_params(number, default)
        numbers = range(len(plan.kernels)) if only is None else [only]
        if not pinned:
            return [Target(self, plan, number) for number in numbers]
        steps = make_plan(plan.program, plan.device, {only: pinned}).kernels
        return [
            Target(self, plan, number, steps[number].params) for number in numbers if steps[number].origin == "pinned"
        ]


@dataclass(frozen=True, eq=False)
class Target:
    job: Job
    plan: Plan
    number: int
    pinned: Params | None = None

    def __str__(self) -> str:
        return f"{self.workload} {self.job.labels.shape} {self.job.labels.dtype}"

    @property
    def workload(self) -> str:
        return self.job.labels.workload + (f"#{self.number}" if len(self.plan.kernels) > 1 else "")

    @property
    def fusion(self) -> Fusion:
        return self.plan.kernels[self.number].fusion

    @property
    def default(self) -> Params:
        return self.plan.kernels[self.number].params

    @property
    def identity(self) -> dict[str, object]:
        """The columns that pick this kernel's rows from one device's table."""
        return {
            "key": self.fusion.key,
            "workload": self.workload,
            "shape": self.job.labels.shape,
            "dtype": self.job.labels.dtype,
            "scheduler": self.default.scheduler,
            "scheduler_version": self.default.version,
        }

    @cached_property
    def candidates(self) -> list[Params]:
        return [self.pinned] if self.pinned else schedulers.candidates(self.fusion, self.plan.device)

    def builder(self, params: Params) -> Callable[[], Kernel]:
        """For a worker process."""
        return partial(schedulers.build, self.fusion, params, self.plan.device)

    def installed(self) -> dict[str, int] | None:
        return table.lookup(*self._entry)

    def install(self, params: Params) -> None:
        table.install(*self._entry, params.values())

    @property
    def _entry(self) -> tuple[str, str, str, int]:
        return self.fusion.key, self.plan.device.name, self.default.scheduler, self.default.version


def job_of(case: Case, backend: Backend) -> Job:
    """Planned on arrays that are never touched, so that it costs neither time nor memory."""
    stand_ins = case.placeholders()
    for stand_in in stand_ins:
        backend.admit(np.shape(stand_in))
    plan = fuser.jit(case.function, device=backend.name).bind(*stand_ins).plan
    labels = Labels(case.workload, shape_text(case.shape), case.dtype.name, case.family)
    return Job(labels, plan, lambda: Verifier(case.function, case.arguments(), backend))


def one_for_each_scheduler(targets: Iterable[Target], candidates: int) -> list[Target]:
    """Each scheduler's first target with so many candidates, or else its roomiest. It looks no further than needed."""
    chosen: dict[str, Target] = {}
    for target in targets:
        held = chosen.setdefault(target.default.scheduler, target)
        if len(held.candidates) < candidates and len(held.candidates) < len(target.candidates):
            chosen[target.default.scheduler] = target
        if sum(len(one.candidates) >= candidates for one in chosen.values()) == len(schedulers.SCHEDULERS):
            break
    return list(chosen.values())


def reason(error: Exception) -> str:
    """One line that says why a job cannot be done."""
    return " ".join((str(error) if isinstance(error, FuserError) else f"{type(error).__name__}: {error}").split())
