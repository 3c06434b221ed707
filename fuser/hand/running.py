"""From a call to its nests, and from a nest back to a function.

A nest defines each element once, which a write into an argument would break. So the new contents of arguments go to
arrays of their own, and built-in kernels copy them back afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

from fuser import limits, runtime
from fuser.cuda.kernel import Kernel
from fuser.cuda.printer import print_kernel
from fuser.device import Device
from fuser.emulator import Fault
from fuser.emulator.launches import check_launches
from fuser.errors import ScheduleError
from fuser.graph.nodes import Program, Tensor
from fuser.hand.serial import serial
from fuser.jit import Jitted
from fuser.loops.fusion import Fusion, volume
from fuser.loops.marking import check_marks
from fuser.loops.nest import LoopNest
from fuser.lowering import arranged, lower
from fuser.lowering.nodes import Routine
from fuser.lowering.text import routines_text
from fuser.plan import KernelStep, Plan, Step
from fuser.planner import Pinned, make_plan
from fuser.schedulers import Params
from fuser.trace.tracer import trace
from fuser.trace.trees import flatten


@dataclass(frozen=True)
class ByHand(Params):
    """Stands in a plan where a scheduler's parameters would. There is nothing to search."""

    scheduler = "by hand"

    @classmethod
    def accepts(cls, fusion: Fusion) -> bool:
        return True

    @classmethod
    def guesses(cls, fusion: Fusion, device: Device) -> Iterator[Self]:
        yield cls()

    @classmethod
    def space(cls, fusion: Fusion, device: Device) -> Iterator[Self]:
        return iter(())

    def schedule(self, fusion: Fusion, device: Device) -> LoopNest:
        return fusion.nest(device)


class Draft(NamedTuple):
    """A plan that lacks the kernel for one fusion."""

    fusion: Fusion
    finish: Callable[[Kernel], Plan]
    returned: frozenset[str] = frozenset()


def _with_updates(program: Program, device: Device, steps: Sequence[Step], results: Sequence[Tensor]) -> Plan:
    """`results` are the program's outputs and then its arguments' new contents, which the plan copies back."""
    count = len(program.outputs)
    sources = {Tensor(t.shape, t.dtype, name=t.name): t for t in results[count:]}
    updates = tuple((view, source) for (view, _), source in zip(program.changes, sources, strict=True))
    copies = make_plan(Program(f"{program.name}_update", (), updates), device).kernels
    copies = tuple(replace(step, tensors=tuple(sources.get(t, t) for t in step.tensors)) for step in copies)
    return Plan(program, device, (*steps, *copies), tuple(results[:count]))


def serial_draft(program: Program, device: Device) -> Draft:
    wanted = [(tensor, f"out{n}" if len(program.outputs) > 1 else "out") for n, tensor in enumerate(program.outputs)]
    updated = {n: view for n, (view, _) in enumerate(program.changes, len(wanted))}
    wanted += [(value, f"{view.name}_new") for view, value in program.changes]
    made = serial(program.name, [*wanted, *((c.failed, "failed") for c in program.checks)], updated, program.scalars)
    checks = [replace(c, failed=flag) for c, flag in zip(program.checks, made.results[len(wanted) :], strict=True)]
    scalars = tuple(program.scalars.index(var) for var in made.fusion.scalars)

    def finish(kernel: Kernel) -> Plan:
        step = KernelStep(made.fusion, ByHand(), "by hand", kernel, made.tensors, scalars)
        steps: list[Step] = [step, *checks] if made.fusion.statements else []
        return _with_updates(program, device, steps, made.results[: len(wanted)])

    return Draft(made.fusion, finish, made.returned)


def _built_in_plan(program: Program, device: Device, pinned: Pinned) -> Plan:
    outputs = (*program.outputs, *(value for _, value in program.changes))
    return make_plan(replace(program, outputs=outputs, updates=()), device, pinned)


def _built_in_draft(number: int, pinned: Pinned, program: Program, device: Device) -> Draft:
    plan = _built_in_plan(program, device, pinned)
    old = plan.kernels[number] if number < len(plan.kernels) else None

    def finish(kernel: Kernel) -> Plan:
        steps = [replace(old, origin="by hand", kernel=kernel) if old and step is old else step for step in plan.steps]
        return _with_updates(program, device, steps, plan.outputs)

    return Draft(old.fusion if old else Fusion(program.name, (), (), ()), finish)


@dataclass(frozen=True)
class Checked:
    """The origin of a nest whose operations are checked one by one, and that belongs to no call of its own."""

    returned: frozenset[str]

    def check(self, nest: LoopNest) -> None:
        for statement in nest.statements:
            if volume(statement.loops) > limits.ITERATIONS:
                raise ScheduleError(
                    f"{statement.stage} would have {volume(statement.loops):,} iterations, and the limit is "
                    f"{limits.ITERATIONS:,}; split or shift by less"
                )
        check_marks(nest, nest.statements)
        arranged(nest)

    def cuda(self, nest: LoopNest) -> str:
        return print_kernel(nest).kernel.source

    def passes(self, nest: LoopNest) -> dict[str, str]:
        found: dict[str, str] = {}

        def observe(name: str, result: LoopNest | Sequence[Routine]) -> None:
            found[name] = repr(result) if isinstance(result, LoopNest) else routines_text(result)

        lower(nest, observe)
        return found

    def compile(self, nest: LoopNest) -> Scheduled:
        raise ScheduleError("a schedule returns its nest; it is compiled for you")


def launchable(nest: LoopNest) -> Kernel:
    kernel = print_kernel(nest).bound()
    try:
        check_launches(kernel, nest.device)
    except Fault as fault:
        raise ScheduleError(f"{nest.device.name} cannot start this kernel: {fault}; bind less") from None
    return kernel


@dataclass(frozen=True)
class _Origin(Checked):
    jitted: Jitted
    draft: Callable[[Program, Device], Draft]
    fusion: Fusion
    arguments: str

    def compile(self, nest: LoopNest) -> Scheduled:
        return Scheduled(self, nest.device, launchable(nest))


class Scheduled(Jitted):
    """A jitted function with one kernel fixed. It traces as any other, and refuses calls that need another kernel."""

    def __init__(self, origin: _Origin, device: Device, kernel: Kernel) -> None:
        super().__init__(origin.jitted.function, origin.jitted.device)
        self._origin, self._made_for, self._kernel = origin, device, kernel

    def with_params(self, params: Params | None = None, /, *, kernel: int | None = None, **fields: int) -> Jitted:
        raise ScheduleError("this function is scheduled by hand; pin parameters before asking for its `schedules`")

    def _plan(self, program: Program, device: Device) -> Plan:
        draft = self._origin.draft(program, device)
        if device != self._made_for or draft.fusion.key != self._origin.fusion.key:
            raise ScheduleError(
                f"this schedule was made for {self._origin.arguments} on {self._made_for.name}, and the call differs "
                "in a shape, a dtype, strides, alignment or what the function does; schedule its own `loops`"
            )
        return draft.finish(self._kernel)


def traced_call(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Program, list[Any]]:
    """With the arrays that the program takes."""
    arrays: list[Any] = []
    flatten([*args, *kwargs.values()], [], arrays, [])
    traced, every = trace(function, args, kwargs, arrays)
    return traced.program, every


def _traced(jitted: Jitted, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Program, Device, str]:
    program, every = traced_call(jitted.function, args, kwargs)
    layouts = tuple(map(runtime.describe, every))
    described = ", ".join(f"{layout.dtype.name}{list(layout.shape)}" for layout in layouts) or "no arrays"
    return program, runtime.backend(jitted.device, layouts).device, described


def loops(jitted: Jitted, args: Sequence[Any], kwargs: Mapping[str, Any]) -> LoopNest:
    program, device, described = _traced(jitted, args, kwargs)
    fusion, _, returned = serial_draft(program, device)
    origin = _Origin(returned, jitted, serial_draft, fusion, described)
    return replace(ByHand().schedule(fusion, device), origin=origin)


def schedules(jitted: Jitted, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[LoopNest]:
    program, device, described = _traced(jitted, args, kwargs)
    nests = []
    for number, step in enumerate(_built_in_plan(program, device, jitted.pinned).kernels):
        origin = _Origin(frozenset(), jitted, partial(_built_in_draft, number, jitted.pinned), step.fusion, described)
        nests.append(replace(step.params.schedule(step.fusion, device), origin=origin))
    return nests
