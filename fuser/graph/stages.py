"""Inlines the graph's formulas, leaving only the tensors that are worth storing or cannot be avoided."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from fuser.graph.nodes import Compute, Input, Matmul, Reduced, Shape, Tensor, points, positions
from fuser.ir import index, scalar
from fuser.ir.dtypes import INDEX, INT32, INT64
from fuser.ir.expr import Expr, Load, Op, Var, load, loads, ordered, walk
from fuser.ir.reducers import REDUCERS, Reducer
from fuser.ir.rewrite import Rewrite, load_replacer, substituter

MOST_OPERATIONS = 400
"""In one formula. Longer chains are cut, so that compile time stays linear."""
_MOST_REPEATED = 64
"""Operations that may be done again rather than stored."""
_MOST_NESTED = 24
"""Divisions and clamps, one inside the other, in an index. Chains of views are cut there."""


@dataclass(frozen=True, eq=False)
class Stage:
    """Defines `tensors` from `values`, which are formulas over `positions(shape)` that read only stored tensors."""

    tensors: tuple[Tensor, ...]
    shape: Shape
    values: tuple[Expr, ...]
    reducer: Reducer | None = None
    over: tuple[int, ...] = ()
    running: bool = False
    operands: tuple[Tensor, ...] = ()
    """Of a matrix product, which has no values."""
    reads: list[Load] = field(init=False)
    sources: tuple[Tensor, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "reads", reads := loads(*self.values))
        object.__setattr__(self, "sources", self.operands or tuple({read.source: None for read in reads}))

    @property
    def element(self) -> tuple[Expr, ...]:
        """The indices of the element defined."""
        return tuple(at for axis, at in enumerate(positions(self.shape)) if self.running or axis not in self.over)

    def rewritten(self, rewrite: Rewrite) -> Stage:
        values = tuple(map(rewrite, self.values))
        return self if values == self.values else replace(self, values=values)


def makers_of(stages: Iterable[Stage]) -> dict[Tensor, Stage]:
    return {tensor: stage for stage in stages for tensor in stage.tensors}


def operations(*values: Expr) -> list[Expr]:
    """The loads and the arithmetic on elements; that on indices is left out."""
    return [e for e in walk(*values) if (type(e) is Op and e.dtype is not INDEX) or type(e) is Load]


def _nesting(value: Expr) -> int:
    depths: dict[Expr, int] = {}
    for e in walk(value):
        depths[e] = max(map(depths.__getitem__, e.args), default=0) + (type(e) is Op and e.dtype is INDEX)
    return depths[value]


def moved(values: Sequence[Expr], shape: Shape, indices: Sequence[Expr]) -> tuple[Expr, ...]:
    """The formulas at other indices."""
    if indices == positions(shape):
        return tuple(values)
    pairs = zip(positions(shape), indices, strict=True)
    return tuple(map(substituter({old: new for old, new in pairs if isinstance(old, Var)}), values))


def _as_view(body: Expr, shape: Shape) -> Input | None:
    """The formula as a strided view of an argument, if that is all it is."""
    if type(body) is not Load or not isinstance(source := body.source, Input) or index.within(body.args, source.shape):
        return None
    address = index.linear(zip(body.args, source.strides, strict=True), source.offset)
    factors, offset = index.terms(address)
    if not factors.keys() <= set(positions(shape)):
        return None
    return replace(source, shape=shape, strides=tuple(factors.get(at, 0) for at in positions(shape)), offset=offset)


class _Uses:
    """How each tensor is read, which decides whether it is stored."""

    def __init__(self, wanted: Sequence[Tensor]) -> None:
        self.order = list(ordered(wanted, lambda tensor: tensor.sources))
        self.indices: dict[Tensor, set[tuple[Expr, ...]]] = defaultdict(set)
        self.readers: dict[Tensor, list[Tensor]] = defaultdict(list)
        self.ends: dict[Tensor, dict[Tensor, None]] = defaultdict(dict, {tensor: {tensor: None} for tensor in wanted})
        """Some of the results and reductions that each flows into: enough to tell few from many."""
        for tensor in reversed(self.order):
            ends = {tensor: None}
            if isinstance(tensor, Compute):
                ends = dict.fromkeys(itertools.islice(self.ends[tensor], 4))
                for read in tensor.reads:
                    self.indices[read.source].add(read.args)
            for source in tensor.sources:
                self.readers[source].append(tensor)
                self.ends[source] |= ends

    def worth_storing(self, tensor: Tensor, body: Expr, size: int) -> bool:
        """Whether computing it again at each use would cost more than writing it once and reading it back."""
        readers, ends = self.readers[tensor], len(self.ends[tensor])
        spread = max([reader.size for reader in readers]) // tensor.size
        repeats = max(len(self.indices[tensor]), min(spread, 2))
        forks = ends > 1 and len(readers) + (tensor in self.ends[tensor]) > 1
        if size * (repeats - 1) <= _MOST_REPEATED and not forks:
            return False
        work = operations(body)
        if len(work) * max(repeats - 1, forks) > _MOST_REPEATED:
            return True
        reads = (e for e in work if type(e) is Load)
        touched = {read.source: points(read.free) * read.dtype.itemsize for read in reads}
        inputs = sum(min(size, source.nbytes) for source, size in touched.items())
        return forks and inputs * (ends - 1) > tensor.nbytes * (ends + 1)


class Inliner:
    def __init__(self, wanted: Sequence[Tensor], keep: Callable[[Tensor], bool] = lambda tensor: False) -> None:
        """`keep` picks formulas to store whatever that costs."""
        self.stages: list[Stage] = []
        self._bodies: dict[Tensor, Expr] = {}
        self._estimates: dict[Tensor, tuple[int, int]] = {}
        uses, inline = _Uses(wanted), load_replacer(lambda read: self.element(read.source, read.args))
        for tensor in uses.order:
            if isinstance(tensor, Compute):
                body = inline(tensor.body)
                size, nesting = self._measure(tensor, body)
                large = size > MOST_OPERATIONS or nesting > _MOST_NESTED
                if keep(tensor) or (
                    uses.readers[tensor] and (large or (size > 1 and uses.worth_storing(tensor, body, size)))
                ):
                    self.stages.append(Stage((tensor,), tensor.shape, (body,)))
                else:
                    self._bodies[tensor], self._estimates[tensor] = body, (size, nesting)
            elif isinstance(tensor, Reduced):
                self._add_reduction(tensor)
            elif isinstance(tensor, Matmul):
                operands = tuple(map(self.stored, tensor.sources))
                self.stages.append(Stage((tensor,), tensor.shape, (), operands=operands))

    def _measure(self, tensor: Compute, body: Expr) -> tuple[int, int]:
        """The inlined body's operations and nesting: upper bounds from its parts, counted anew only past a limit."""
        size = nesting = deepest = 0
        for e in tensor.nodes:
            if type(e) is Load:
                inlined, depth = self._estimates.get(e.source, (1, 0))
                size, deepest = size + inlined, max(deepest, depth)
            elif type(e) is Op:
                size, nesting = size + (e.dtype is not INDEX), nesting + (e.dtype is INDEX)
        nesting += deepest
        return (
            len(operations(body)) if size > MOST_OPERATIONS else size,
            _nesting(body) if nesting > _MOST_NESTED else nesting,
        )

    def element(self, tensor: Tensor, indices: Sequence[Expr] | None = None) -> Expr:
        at = positions(tensor.shape) if indices is None else indices
        return moved([self._bodies[tensor]], tensor.shape, at)[0] if tensor in self._bodies else load(tensor, at)

    def copy(self, tensor: Tensor, name: str = "") -> Tensor:
        """A new stored tensor with the same elements."""
        made = Tensor(tensor.shape, tensor.dtype, name=name or tensor.name)
        if made.size:
            self.stages.append(Stage((made,), tensor.shape, (self.element(tensor),)))
        return made

    def stored(self, tensor: Tensor) -> Tensor:
        if tensor not in self._bodies:
            return tensor
        return _as_view(self._bodies[tensor], tensor.shape) or self.copy(tensor)

    def _add_reduction(self, tensor: Reduced) -> None:
        reducer, source = REDUCERS[tensor.reducer], tensor.source
        stage = Stage((tensor,), source.shape, (self.element(source),), reducer, tensor.axes, tensor.running)
        if reducer.positional:
            sizes, at = [source.shape[axis] for axis in tensor.axes], positions(source.shape)
            dtype = INT32 if math.prod(sizes) < 2**31 - 1 else INT64
            position = scalar.cast(index.ravel([at[axis] for axis in tensor.axes], sizes), dtype)
            parts = Tensor(tensor.shape, source.dtype, name="best"), Tensor(tensor.shape, dtype, name=reducer.name)
            stage = replace(stage, tensors=parts, values=(*stage.values, position))
            self._bodies[tensor] = scalar.cast(load(parts[1], positions(tensor.shape)), INT64)
        self.stages.append(stage)


def needed(stages: Sequence[Stage], wanted: Iterable[Tensor]) -> list[Stage]:
    """Without the stages that nothing wanted depends on."""
    live, kept = set(wanted), []
    for stage in reversed(stages):
        if not live.isdisjoint(stage.tensors):
            live.update(stage.sources)
            kept.append(stage)
    return kept[::-1]
