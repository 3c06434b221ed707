"""From a traced program to a plan: inline, segment, pick each kernel's parameters, and build it."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields, replace
from typing import NamedTuple

from fuser.cuda.kernel import Link
from fuser.device import Device
from fuser.errors import ScheduleError
from fuser.graph.fusing import fuse
from fuser.graph.nodes import Check, Constant, Input, Matmul, Program, Tensor
from fuser.graph.pairs import join_pairs
from fuser.graph.precision import roughen
from fuser.graph.segments import segment
from fuser.graph.stages import Inliner, Stage, needed
from fuser.graph.updates import old_contents, place_updates
from fuser.heuristics.choice import choose
from fuser.ir.expr import Load
from fuser.loops.fusion import Fusion
from fuser.plan import KernelStep, MatmulStep, Plan
from fuser.schedulers import Params
from fuser.sharing import Request
from fuser.sharing.classes import allowances

Pinned = Mapping[int | None, Params | Mapping[str, int]]

_FEW = 16
"""Kernels of one plan. Equal ones always share a binary; past this many, so do those that differ in an extent."""


class Work(NamedTuple):
    fusion: Fusion
    tensors: tuple[Tensor, ...]
    cut: str


def _outputs(inliner: Inliner, tensors: Sequence[Tensor]) -> list[Tensor]:
    """A distinct stored tensor for each. One that is stored anyway serves as it is."""
    whole = {stage.tensors[0] for stage in inliner.stages if not stage.reducer}
    outputs: list[Tensor] = []
    for n, tensor in enumerate(tensors):
        value = inliner.element(tensor) if tensor.size else None
        source = value.source if type(value) is Load and value is inliner.element(value.source) else None
        if source in whole and source.shape == tensor.shape:
            whole.remove(source)
            outputs.append(source)
        else:
            named = tensor.name and not isinstance(tensor, Input | Constant)
            outputs.append(inliner.copy(tensor, tensor.name if named else f"out{n if len(tensors) > 1 else ''}"))
    return outputs


def _pinned(pinned: Pinned, number: int, automatic: Params, strict: bool) -> Params | None:
    """Parameters pinned for all of several kernels apply to those whose scheduler has them."""
    wish = pinned.get(number, pinned.get(None))
    strict |= number in pinned
    if wish is None or isinstance(wish, Params):
        if wish is None or type(wish) is type(automatic) or not strict:
            return wish if type(wish) is type(automatic) else None
        raise ScheduleError(
            f"kernel {number} is a {automatic.scheduler} kernel, so it takes no {wish.scheduler} parameters"
        )
    known = [field.name for field in fields(automatic)]
    if unknown := [name for name in wish if name not in known]:
        if not strict:
            return None
        raise ScheduleError(
            f"a {automatic.scheduler} kernel has no parameter {unknown[0]!r}; it has {', '.join(known)}"
        )
    return replace(automatic, **wish)


def _stages(program: Program) -> tuple[list[Stage], list[Tensor], dict[Tensor, Input], list[Check]]:
    changes = program.changes
    wanted = [*(check.failed for check in program.checks), *program.outputs, *(value for _, value in changes)]
    inliner = Inliner([tensor for tensor in wanted if tensor.size])
    checks = [replace(check, failed=inliner.copy(check.failed, "failed")) for check in program.checks]
    outputs = _outputs(inliner, program.outputs)
    updates = {inliner.copy(value, target.name): target for target, value in changes}
    ends = {*(check.failed for check in checks), *outputs, *updates}
    return roughen(needed(join_pairs(inliner.stages), ends), ends), outputs, updates, checks


def _divide(program: Program) -> tuple[list[Work | MatmulStep | Check], list[Tensor]]:
    """The steps, with kernels not yet scheduled, and the stored tensor for each output."""
    stages, outputs, updates, checks = _stages(program)
    flags = [check.failed for check in checks]
    overwritten = old_contents((source for stage in stages for source in stage.sources), updates)
    groups = segment(stages, {tensor: [*flags, *old] for tensor, old in overwritten.items()})
    direct = place_updates(groups, updates)
    stored: dict[Tensor, Tensor] = {t: t for t in (*outputs, *flags, *(s for group in groups for s in group.sources))}
    stored |= direct
    count, numbers = sum(not group.is_library for group in groups), itertools.count()
    steps: list[Work | MatmulStep | Check] = []
    for group in groups:
        if group.is_library:
            stage = group.members[0].stage
            assert isinstance(stage.tensors[0], Matmul)
            steps.append(MatmulStep(stage.tensors[0], *stage.operands))
            continue
        if checks and not direct.keys().isdisjoint(group.made):
            steps, checks = [*steps, *checks], []
        name = program.name if count == 1 else f"{program.name}_{next(numbers)}"
        steps.append(Work(*fuse(group, stored, name, program.scalars), group.cut))
    return [*steps, *checks], outputs


def make_plan(program: Program, device: Device, pinned: Pinned | None = None) -> Plan:
    """`pinned` gives parameters, whole or some fields, for the kernel of a number, or for all under None."""
    divided, outputs = _divide(program)
    allowed = allowances([step.fusion for step in divided if isinstance(step, Work)])
    count, numbers = len(allowed), itertools.count()
    places = {var: n for n, var in enumerate(program.scalars)}
    namesakes: dict[Hashable, tuple[str, ...]] = {}

    def scheduled(fusion: Fusion, tensors: tuple[Tensor, ...], cut: str, link: Link) -> KernelStep:
        names = namesakes.setdefault(fusion.encoded.structure if count > _FEW else fusion.key, fusion.encoded.names)
        request = Request(fusion, names, device, link, allowed[number := next(numbers)])
        wish = pinned and _pinned(pinned, number, choose(fusion, device)[0], strict=count == 1)
        kernel, params, origin = request.pinned(wish) if wish else request.automatic()
        return KernelStep(fusion, params, origin, kernel, tensors, tuple(places[var] for var in fusion.scalars), cut)

    works = [False, *(isinstance(step, Work) for step in divided), False]
    steps = tuple(
        scheduled(*step, Link(works[n], works[n + 2])) if isinstance(step, Work) else step
        for n, step in enumerate(divided)
    )
    plan = Plan(program, device, steps, tuple(outputs))
    _check_pins(plan, pinned or {})
    return plan


def _check_pins(plan: Plan, pinned: Pinned) -> None:
    count = len(plan.kernels)
    if strays := [number for number in pinned if number is not None and not 0 <= number < count]:
        raise ScheduleError(f"there is no kernel {strays[0]}: this call has {count}, numbered from 0")
    if count and None in pinned and all(step.origin != "pinned" for step in plan.kernels):
        kinds = ", ".join(f"{step.params.scheduler} ({step.params})" for step in plan.kernels)
        raise ScheduleError(f"no kernel takes the parameters {pinned[None]}; the kernels are {kinds}")


def explain(plan: Plan) -> str:
    """The steps in order: for a kernel, why it is apart, its parameters and their origin, launches and source."""
    sections, numbers, firsts = [], itertools.count(), dict[str, int]()
    for step in plan.steps:
        if isinstance(step, MatmulStep):
            sections.append(f"matrix product by the library: {list(step.left.shape)} @ {list(step.right.shape)}")
        elif isinstance(step, Check):
            sections.append(f"check, which waits for the device: {step.error.__name__} if {step.message}")
        else:
            fusion, params, number = step.fusion, step.params, next(numbers)
            lines = [f"cut: {step.cut}"] if step.cut else []
            if fusion.statements:  # a kernel written in CUDA has none
                extents = [loop.extent.hi for loop in fusion.loops]
                lines.append(f"loops {extents}, reads {fusion.read_bytes:,} bytes, writes {fusion.written_bytes:,}")
            lines.append(f"parameters ({step.origin}): {params}")
            for launch in step.kernel.launches:
                extras = f", clusters of {launch.cluster}" * (launch.cluster > 1) + ", cooperative" * launch.cooperative
                lines.append(
                    f"launch {launch.name}: {launch.blocks:,} blocks of {launch.threads} threads, "
                    f"{launch.shared_bytes:,} bytes shared{extras}"
                )
            source, first = step.kernel.source, firsts.setdefault(step.kernel.source, number)
            if first != number:
                source = f"// the binary of kernel {first}, on {', '.join(array.name for array in fusion.arrays)}\n"
            head = f"kernel {number} ({params.scheduler})"
            sections.append("\n".join([head, textwrap.indent("\n".join(lines), "  "), "", source]))
    return "\n".join([f"{plan.program.name} on {plan.device.name}", *(sections or ["nothing to launch"])])
