"""Inlines the graph's formulas, leaving only the tensors that are worth storing or cannot be avoided."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fuser.graph.nodes import Compute, Input, Matmul, Reduced, Shape, Tensor, positions
from fuser.ir import index, scalar
from fuser.ir.dtypes import INDEX, INT32, INT64
from fuser.ir.expr import Expr, Load, Var, load, loads, ordered, walk
from fuser.ir.reducers import REDUCERS, Reducer
from fuser.ir.rewrite import Rewrite, load_replacer, substituter

MOST_OPERATIONS = 400
"""In one formula. Longer chains are cut, so that compile time stays linear."""
_MOST_REPEATED = 64
"""Operations that may be done again rather than stored."""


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

    @cached_property
    def reads(self) -> list[Load]:
        return loads(*self.values)

    @property
    def sources(self) -> tuple[Tensor, ...]:
        return self.operands or tuple(dict.fromkeys(read.source for read in self.reads))

    @property
    def element(self) -> tuple[Expr, ...]:
        """The indices of the element defined."""
        return tuple(at for axis, at in enumerate(positions(self.shape)) if self.running or axis not in self.over)

    def rewritten(self, rewrite: Rewrite) -> Stage:
        return replace(self, values=tuple(map(rewrite, self.values)))


def operations(*values: Expr) -> int:
    return sum(bool(e.args) and e.dtype is not INDEX for e in walk(*values))


def moved(values: Sequence[Expr], shape: Shape, indices: Sequence[Expr]) -> tuple[Expr, ...]:
    """The formulas at other indices."""
    rewrite = substituter(
        {old: new for old, new in zip(positions(shape), indices, strict=True) if isinstance(old, Var)}
    )
    return tuple(map(rewrite, values))


def as_view(body: Expr, shape: Shape) -> Input | None:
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
        self.reads: dict[Tensor, list[Load]] = {}
        self.order = list(ordered(wanted, self._sources))
        self.indices: dict[Tensor, set[tuple[Expr, ...]]] = defaultdict(set)
        self.readers: dict[Tensor, list[Tensor]] = defaultdict(list)
        self.ends: dict[Tensor, set[Tensor]] = defaultdict(set, {tensor: {tensor} for tensor in wanted})
        for tensor in reversed(self.order):
            ends = list(self.ends[tensor])[:4] if isinstance(tensor, Compute) else [tensor]
            for read in self.reads.get(tensor, ()):
                self.indices[read.source].add(read.args)
            for source in self._sources(tensor):
                self.readers[source].append(tensor)
                self.ends[source].update(ends)

    def _sources(self, tensor: Tensor) -> Iterable[Tensor]:
        if not isinstance(tensor, Compute):
            return tensor.sources
        if tensor not in self.reads:
            self.reads[tensor] = loads(tensor.body)
        return dict.fromkeys(read.source for read in self.reads[tensor])

    def worth_storing(self, tensor: Tensor, body: Expr, size: int) -> bool:
        """Whether computing it again at each use would cost more than writing it once and reading it back."""
        readers, ends = self.readers[tensor], len(self.ends[tensor])
        spread = max((reader.size // tensor.size for reader in readers), default=1)
        repeats = max(len(self.indices[tensor]), min(spread, 2))
        forks = ends > 1 and len(readers) + (tensor in self.ends[tensor]) > 1
        if size * (repeats - 1) <= _MOST_REPEATED and not forks:
            return False
        if operations(body) * max(repeats - 1, forks) > _MOST_REPEATED:
            return True
        touched = {read.source: math.prod(v.hi + 1 for v in read.free) * read.dtype.itemsize for read in loads(body)}
        inputs = sum(min(size, source.nbytes) for source, size in touched.items())
        return forks and inputs * (ends - 1) > tensor.nbytes * (ends + 1)


class Inliner:
    def __init__(self, wanted: Sequence[Tensor], keep: Callable[[Tensor], bool] = lambda tensor: False) -> None:
        """`keep` picks formulas to store whatever that costs."""
        self.stages: list[Stage] = []
        self._bodies: dict[Tensor, Expr] = {}
        self._inline = load_replacer(lambda read: self.element(read.source, read.args))
        sizes: dict[Tensor, int] = {}
        uses = _Uses(wanted)
        for tensor in uses.order:
            if isinstance(tensor, Compute):
                body = self._inline(tensor.body)
                # An estimate, which counts shared operands once for each use; it is corrected when it matters.
                size = operations(tensor.body) + sum(sizes.get(read.source, 1) - 1 for read in uses.reads[tensor])
                size = operations(body) if size > MOST_OPERATIONS else size
                used = bool(uses.readers[tensor]) and size > 1
                if keep(tensor) or (used and (size > MOST_OPERATIONS or uses.worth_storing(tensor, body, size))):
                    self.stages.append(Stage((tensor,), tensor.shape, (body,)))
                else:
                    self._bodies[tensor], sizes[tensor] = body, size
            elif isinstance(tensor, Reduced):
                self._add_reduction(tensor)
            elif isinstance(tensor, Matmul):
                operands = tuple(map(self.stored, tensor.sources))
                self.stages.append(Stage((tensor,), tensor.shape, (), operands=operands))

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
        return as_view(self._bodies[tensor], tensor.shape) or self.copy(tensor)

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
