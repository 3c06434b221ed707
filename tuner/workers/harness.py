"""How a compiled candidate is run on a job's arguments."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from fuser.cuda.kernel import Kernel
from fuser.errors import DeviceError
from fuser.plan import MatmulStep, Plan
from fuser.runtime import Backend, Binary, Executable, Layout
from fuser.runtime.binaries import compile_together
from tuner.timing.samples import MEMORY, Activity
from tuner.verify.checker import Run


class Loaded(NamedTuple):
    run: Run
    counted: Callable[[list[Activity]], list[Activity]]
    """Picks the candidate's own launches from all that one run did."""


@dataclass(frozen=True)
class InPlan:
    """The harness of a candidate that stands in for kernel `number` of a plan."""

    plan: Plan
    number: int

    def __call__(self, kernel: Kernel, binary: Binary, backend: Backend, layouts: tuple[Layout, ...]) -> Loaded:
        """The layouts are those of the arrays that every run will get."""
        steps, number = self.plan.kernels, self.number
        plan = self.plan.with_params(number, steps[number].params, kernel)
        others = [step.kernel for step in (*steps[:number], *steps[number + 1 :])]
        binaries = compile_together(others, backend.name, backend.device)
        binaries.insert(number, binary)
        return Loaded(Executable(plan, backend, binaries).runner(layouts), partial(own_launches, plan, number))


def own_launches(plan: Plan, number: int, activities: list[Activity]) -> list[Activity]:
    """Of all that one run of the plan did, the launches of kernel `number`.

    They are known by their order, and told from a library's kernels by their size. CUPTI's names are unreliable.
    """
    sizes = [[(launch.blocks, launch.threads) for launch in step.kernel.launches] for step in plan.kernels]
    expected = [size for some in sizes for size in some]
    launched = [activity for activity in activities if activity.name != MEMORY]
    if len(launched) > len(expected) or any(isinstance(step, MatmulStep) for step in plan.steps):
        launched = [activity for activity in launched if activity.launch in expected]
    if len(launched) != len(expected):
        raise DeviceError(f"CUPTI reported {activities} in place of launches of the sizes {expected}")
    first = sum(map(len, sizes[:number]))
    return launched[first : first + len(sizes[number])]
