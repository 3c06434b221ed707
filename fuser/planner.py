"""From a traced program to a plan: inline, segment, pick each kernel's parameters, and build it."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

from fuser.device import Device
from fuser.errors import ScheduleError
from fuser.graph.fusing import fuse
from fuser.graph.nodes import Check, Constant, Input, Matmul, Program, Tensor
from fuser.graph.pairs import join_pairs
from fuser.graph.precision import roughen
from fuser.graph.segments import Group, segment
from fuser.graph.stages import Inliner, Stage, needed
from fuser.graph.updates import aliases, place_updates
from fuser.heuristics import choose
from fuser.ir.expr import Load
from fuser.loops.fusion import Fusion
from fuser.plan import KernelStep, MatmulStep, Plan, Step
from fuser.schedulers import Params
from fuser.schedulers.reuse import shared_kernel

Pinned = Mapping[int | None, Params | Mapping[str, int]]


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
    changes = [(target, value) for target, value in program.updates if target.size]
    wanted = [*(check.failed for check in program.checks), *program.outputs, *(value for _, value in changes)]
    inliner = Inliner([tensor for tensor in wanted if tensor.size])
    checks = [replace(check, failed=inliner.copy(check.failed, "failed")) for check in program.checks]
    outputs = _outputs(inliner, program.outputs)
    updates = {inliner.copy(value, target.name): target for target, value in changes}
    ends = {*(check.failed for check in checks), *outputs, *updates}
    return roughen(needed(join_pairs(inliner.stages), ends), ends), outputs, updates, checks


def _kernel_step(fusion: Fusion, device: Device, pinned: Pinned, number: int, alone: bool) -> tuple[Params, str]:
    params, origin = choose(fusion, device)
    wish = _pinned(pinned, number, params, strict=alone)
    return (params, origin) if wish is None else (wish, "pinned")


def _is_library(group: Group) -> bool:
    return bool(group.members[0].stage.operands)


def make_plan(program: Program, device: Device, pinned: Pinned | None = None) -> Plan:
    """`pinned` gives parameters, whole or some fields, for the kernel of a number, or for all under None."""
    stages, outputs, updates, checks = _stages(program)
    inputs = dict.fromkeys(source for stage in stages for source in stage.sources) if updates else {}
    flags = [check.failed for check in checks]
    groups = segment(stages, {t: [*flags, *(s for s in inputs if aliases(s, target))] for t, target in updates.items()})
    direct = place_updates(groups, updates)
    stored: dict[Tensor, Tensor] = {t: t for t in (*outputs, *flags, *(s for group in groups for s in group.sources))}
    stored |= direct
    count = sum(not _is_library(group) for group in groups)
    steps: list[Step] = []
    number, numbers = 0, {var: n for n, var in enumerate(program.scalars)}
    for group in groups:
        if _is_library(group):
            stage = group.members[0].stage
            assert isinstance(stage.tensors[0], Matmul)
            steps.append(MatmulStep(stage.tensors[0], *stage.operands))
            continue
        if not direct.keys().isdisjoint(group.made):
            steps, checks = [*steps, *checks], []
        fusion, tensors = fuse(
            group, stored, program.name if count == 1 else f"{program.name}_{number}", program.scalars
        )
        params, origin = _kernel_step(fusion, device, pinned or {}, number, alone=count == 1)
        kernel, scalars = shared_kernel(fusion, params, device, exact=origin == "table"), tuple(numbers[var] for var in fusion.scalars)
        steps.append(KernelStep(fusion, params, origin, kernel, tensors, scalars, group.cut))
        number += 1
    plan = Plan(program, device, (*steps, *checks), tuple(outputs))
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
    sections = []
    for step in plan.steps:
        if isinstance(step, MatmulStep):
            sections.append(f"matrix product by the library: {list(step.left.shape)} @ {list(step.right.shape)}")
        elif isinstance(step, Check):
            sections.append(f"check, which waits for the device: {step.error.__name__} if {step.message}")
        else:
            fusion, params = step.fusion, step.params
            lines = [f"cut: {step.cut}"] if step.cut else []
            lines += [
                f"loops {[loop.extent.hi for loop in fusion.loops]}, "
                f"reads {fusion.read_bytes:,} bytes, writes {fusion.written_bytes:,}",
                f"parameters ({step.origin}): {params}",
            ]
            for launch in step.kernel.launches:
                extras = f", clusters of {launch.cluster}" * (launch.cluster > 1) + ", cooperative" * launch.cooperative
                lines.append(
                    f"launch {launch.name}: {launch.blocks:,} blocks of {launch.threads} threads, "
                    f"{launch.shared_bytes:,} bytes shared{extras}"
                )
            head = f"kernel {plan.kernels.index(step)} ({params.scheduler})"
            sections.append("\n".join([head, textwrap.indent("\n".join(lines), "  "), "", step.kernel.source]))
    return "\n".join([f"{plan.program.name} on {plan.device.name}", *(sections or ["nothing to launch"])])
