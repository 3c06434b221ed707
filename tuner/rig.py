"""One job's arrays on the device, where candidates are verified and timed. All of the tuner's device work is here."""

from collections.abc import Callable, Sequence
from functools import partial

from fuser.emulator import Fault
from fuser.errors import DeviceError, ScheduleError
from fuser.plan import MatmulStep, Plan
from fuser.runtime import Backend, Executable, compile_kernel, describe
from fuser.schedulers import Params
from tuner import outcomes, verify
from tuner.jobs import Target
from tuner.timing.clock import Clock
from tuner.timing.samples import MEMORY, Activity, Subject, Timing, race, screen
from tuner.workers import Compiled


class Rig:
    """`verifier` waits for the job's reference, which may still be computed while the first candidates compile."""

    def __init__(self, backend: Backend, clock: Clock | None, verifier: Callable[[], verify.Verifier]) -> None:
        self._backend = backend
        self._clock = clock
        self._verifier = verifier
        self._floors: dict[Target, float] = {}

    def measure(self, target: Target, params: Params, compiled: Compiled, best_us: float) -> outcomes.Outcome:
        """Times a candidate only once it is right, and briefly if it is far from `best_us`."""
        verifier = self._verifier()
        executable = self._executable(target, params, compiled)
        try:
            verdict = verifier.check(executable)
            if not isinstance(verdict, verify.Right):
                return (outcomes.Wrong if isinstance(verdict, verify.Wrong) else outcomes.Inconclusive)(str(verdict))
            if not self._clock:
                return outcomes.Verified(None)
            return outcomes.Verified(screen(self._clock.sample, self._subject(target, executable), best_us))
        except Fault as fault:
            return outcomes.Faulted(str(fault))
        except (ScheduleError, DeviceError, RuntimeError) as error:  # CuPy's errors are RuntimeErrors
            return (outcomes.Unloaded if self.usable() else outcomes.Faulted)(str(error))

    def race(self, target: Target, finalists: Sequence[tuple[Params, Compiled]]) -> list[Timing]:
        assert self._clock, "only timed candidates reach a final"
        subjects = [self._subject(target, self._executable(target, *finalist)) for finalist in finalists]
        return race(self._clock.sample, subjects)

    def floor_us(self, target: Target) -> float | None:
        if self._clock and target not in self._floors:
            self._floors[target] = self._clock.floor_us(target.fusion.read_bytes, target.fusion.written_bytes)
        return self._floors.get(target)

    def usable(self) -> bool:
        """False once a kernel has faulted the GPU, which then fails every call of this process."""
        try:
            self._backend.wait(self._backend.memory.stream())
        except DeviceError:
            return False
        return True

    def _executable(self, target: Target, params: Params, compiled: Compiled) -> Executable:
        backend, plan = self._backend, target.plan.with_params(target.number, params, compiled.kernel)
        binaries = [
            compiled.binary if number == target.number else compile_kernel(step.kernel, backend.name, backend.device)
            for number, step in enumerate(plan.kernels)
        ]
        return Executable(plan, backend, binaries)

    def _subject(self, target: Target, executable: Executable) -> Subject:
        verifier = self._verifier()
        run = executable.runner(tuple(map(describe, verifier.arrays)))
        call = partial(run, verifier.arrays, verifier.scalars, verifier.outputs)
        return Subject(call, partial(own_launches, executable.plan, target.number))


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
