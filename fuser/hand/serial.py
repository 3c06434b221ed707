"""The unscheduled nest of a program: serial loops of their own for each named stage, reduction and output."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fuser.errors import ScheduleError
from fuser.graph.addresses import strides
from fuser.graph.fusing import Views, loop_name, scalars_in
from fuser.graph.labels import noun
from fuser.graph.nodes import Compute, Input, Shape, Tensor, positions
from fuser.graph.pairs import join_pairs
from fuser.graph.precision import roughen
from fuser.graph.stages import Inliner, Stage, makers_of, needed
from fuser.hand.formulas import Formula
from fuser.ir import index
from fuser.ir.dtypes import is_half
from fuser.ir.expr import Const, Expr, Load, Op, Var, load, loads
from fuser.ir.rewrite import load_replacer, substituter
from fuser.loops.fusion import Fusion
from fuser.loops.nodes import Array, Buffer, Loop, Names, Reduce, Scan, Statement, Store
from fuser.trace.views import View


@dataclass(frozen=True)
class Serial:
    fusion: Fusion
    tensors: tuple[Tensor, ...]
    """Behind each of the fusion's arrays."""
    results: tuple[Tensor, ...]
    """What it stores for each tensor that was asked for."""
    returned: frozenset[str]


def _finished(stage: Stage, makers: Mapping[Tensor, Stage]) -> Load | None:
    """The read of a reduction, if the stage only finishes that: it casts, adds axes, or makes a sum a mean."""
    value, divisors = stage.values[0], list[float]()
    while type(value) is Op and (value.name == "cast" or (value.name == "divide" and type(value.args[1]) is Const)):
        divisors += [arg.value for arg in value.args[1:] if type(arg) is Const]
        value = value.args[0]
    maker = makers.get(value.source) if type(value) is Load and not stage.reducer else None
    if type(value) is not Load or not maker or not maker.reducer:
        return None
    whole = [at for at in value.args if at.free] == [at for at in positions(stage.shape) if at.free]
    count = math.prod(maker.shape[axis] for axis in maker.over)
    return value if whole and value.source.size == stage.tensors[0].size and divisors in ([], [count]) else None


def _inlined(wanted: Sequence[Tensor]) -> tuple[Inliner, dict[Tensor, str]]:
    """Also the names that the user gave. That of a stage that only finishes a reduction passes to the reduction."""
    trial = Inliner(wanted, keep=lambda tensor: bool(tensor.name)).stages
    makers, reductions = makers_of(trial), [stage for stage in trial if stage.reducer]
    passed: dict[int, Tensor] = {}
    for stage in trial:
        if stage.values and stage.tensors[0].name and (read := _finished(stage, makers)) is not None:
            passed.setdefault(reductions.index(makers[read.source]), stage.tensors[0])
    inliner = Inliner(wanted, keep=lambda tensor: bool(tensor.name) and tensor not in passed.values())
    reductions = [stage for stage in inliner.stages if stage.reducer]
    names = {tensor: tensor.name for tensor in makers_of(inliner.stages) if isinstance(tensor, Compute) and tensor.name}
    return inliner, names | {reductions[n].tensors[-1]: tensor.name for n, tensor in passed.items()}


def _stored_as(inliner: Inliner, tensor: Tensor) -> Tensor | None:
    """The named formula that has just the elements of this tensor."""
    value = inliner.element(tensor) if tensor.size else None
    if type(value) is Load and value.args == positions(tensor.shape) and value.source.shape == tensor.shape:
        return value.source if isinstance(value.source, Compute) and value.source.name else None
    return None


def _results(inliner: Inliner, wanted: Sequence[tuple[Tensor, str]]) -> list[Tensor]:
    """A stored tensor for each. A named stage that nothing else reads serves as it is."""
    values = [inliner.element(tensor) for tensor, _ in wanted if tensor.size]
    reads = Counter(source for stage in inliner.stages for source in stage.sources)
    reads.update(read.source for value in values for read in loads(value))
    return [
        named if (named := _stored_as(inliner, tensor)) and reads[named] == 1 else inliner.copy(tensor, label)
        for tensor, label in wanted
    ]


def _stages(inliner: Inliner, results: Sequence[Tensor], names: Mapping[Tensor, str]) -> list[Stage]:
    if products := [stage for stage in inliner.stages if stage.operands]:
        raise ScheduleError(
            f"the matrix product of shape {list(products[0].shape)} goes to a library, and has no loops; "
            "schedule what comes before it and what comes after it as two functions"
        )
    named_reductions = any(stage.reducer and stage.tensors[-1] in names for stage in inliner.stages)
    stages = needed(inliner.stages if named_reductions else join_pairs(inliner.stages), results)
    return roughen(stages, results) if any(is_half(tensor.dtype) for tensor in results) else stages


class _Builder:
    def __init__(self, stages: Sequence[Stage], results: Sequence[Tensor], given: Mapping[Tensor, str]) -> None:
        self.makers, self.name = makers_of(stages), Names()
        self.labels = {tensor: self.name(given[tensor]) for tensor in self.makers if tensor in given}
        self.sources = list(dict.fromkeys(s for stage in stages for s in stage.sources if s not in self.makers))
        self.results = [tensor for tensor in results if tensor.size]
        self.views = Views(self.sources, self.results)
        self.arrays: dict[Array, Array] = {}
        for tensor, array in zip(self.views.tensors, self.views.arrays.values(), strict=True):
            self.arrays[array] = replace(array, name=self.labels.get(tensor) or self.name(tensor.name or "constant"))
        self.buffers = {tensor: self._view(tensor) for tensor in (*self.sources, *self.results)}
        self.statements: list[Statement] = []
        self._made: dict[Tensor, Statement] = {}

    def _view(self, tensor: Tensor) -> Buffer:
        array = self.arrays[self.views.array_of(tensor)]
        offset = index.const(tensor.offset if isinstance(tensor, Input) else 0)
        return Buffer(array.name, tensor.dtype, _constants(tensor.shape), array, _constants(strides(tensor)), offset)

    def _target(self, tensor: Tensor, stage: Stage) -> Buffer:
        if tensor not in self.buffers:
            wish = noun(stage.reducer) if stage.reducer else "value"
            name = self.labels.get(tensor) or self.name(tensor.name or wish)
            self.buffers[tensor] = Buffer(name, tensor.dtype, _constants(tensor.shape))
        return self.buffers[tensor]

    def _in_place(self, result: Buffer, view: Input) -> tuple[Buffer, Shape] | None:
        """The new contents of a slice, under the argument's name and at its indices, and where the slice starts."""
        same = (s for s in self.sources if isinstance(s, Input) and s.argument == view.argument)
        whole = next((s for s in same if len(s.shape) == len(view.shape)), None)
        if not whole or any(n > 1 and a != b for n, a, b in zip(view.shape, view.strides, whole.strides, strict=True)):
            return None
        axes = View(view.shape, view.strides, view.offset).within(View(whole.shape, whole.strides, whole.offset))
        if axes is None:
            return None
        starts = tuple(axis.offset for axis in axes)
        shown, offset = self.buffers[whole], -result.address(_constants(starts))
        return replace(result, name=shown.name, shape=shown.shape, offset=offset), starts

    def add(self, stage: Stage, updated: Input | None) -> None:
        tensor = stage.tensors[0]
        targets = tuple(self._target(made, stage) for made in stage.tensors)
        label, starts = targets[-1].name, tensor.starts if isinstance(tensor, Formula) else (0,) * len(stage.shape)
        shifts = (0,) * len(stage.element)
        if updated and (placed := self._in_place(targets[0], updated)):
            targets, starts, shifts = (placed[0],), placed[1], placed[1]
        loops = tuple(
            Loop(loop_name(n), size, start=start)
            for n, (size, start) in enumerate(zip(stage.shape, starts, strict=True))
        )
        values: dict[Expr, Expr] = {at: loop for at, loop in zip(positions(stage.shape), loops, strict=True) if at.free}
        position = len(self.statements)
        if tensor in self.results and (read := _finished(stage, self.makers)) is not None and not any(starts):
            reduction = self._made[read.source]
            values = {at: own for at, own in zip(read.args, reduction.indices, strict=True) if at.free}
            over = () if self.makers[read.source].running else self.makers[read.source].over
            loops = tuple(loop for axis, loop in enumerate(reduction.loops) if axis not in over)
            position = self.statements.index(reduction) + 1
        bind, lower = substituter(values), load_replacer(lambda read: load(self.buffers[read.source], read.args))
        indices = tuple(bind(at) + shift for at, shift in zip(stage.element, shifts, strict=True))
        fields = label, loops, targets, indices, tuple(lower(bind(value)) for value in stage.values)
        if stage.reducer and stage.running:
            made: Statement = Scan(*fields, reducer=stage.reducer, along=(loops[stage.over[0]],))
        else:
            made = Reduce(*fields, reducer=stage.reducer) if stage.reducer else Store(*fields)
        self.statements.insert(position, made)
        self._made |= dict.fromkeys(stage.tensors, made)


def _constants(numbers: Shape) -> tuple[Expr, ...]:
    return tuple(map(index.const, numbers))


def serial(
    name: str, wanted: Sequence[tuple[Tensor, str]], updated: Mapping[int, Input], scalars: Sequence[Var]
) -> Serial:
    """Stores each wanted tensor, by default under the name beside it. `updated` says whose new contents some are."""
    inliner, given = _inlined([tensor for tensor, _ in wanted if tensor.size])
    results = _results(inliner, wanted)
    stages = _stages(inliner, results, given)
    builder, views = _Builder(stages, results, given), {results[n]: view for n, view in updated.items()}
    for stage in stages:
        builder.add(stage, views.get(stage.tensors[0]))
    statements = tuple(builder.statements)
    loops = tuple(dict.fromkeys(loop for statement in statements for loop in statement.loops))
    fusion = Fusion(name, loops, statements, tuple(builder.arrays.values()), scalars_in(statements, scalars))
    labels = frozenset(builder.labels[named] for tensor, _ in wanted if (named := _stored_as(inliner, tensor)))
    return Serial(fusion, builder.views.tensors, tuple(results), labels)
