"""Where in memory a load falls, and from that the loops that a group of formulas should run over."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from fuser.graph.nodes import Input, Shape, Tensor, dense_strides, points
from fuser.ir import index
from fuser.ir.dtypes import INDEX
from fuser.ir.expr import Expr, Load, Op, Var, load, walk
from fuser.ir.rewrite import evaluate, substituter

_MOST_SPLITS = 8


def strides(tensor: Tensor) -> Shape:
    return tensor.strides if isinstance(tensor, Input) else dense_strides(tensor.shape)


def span(tensor: Tensor) -> range:
    """From its lowest address to its highest."""
    if not isinstance(tensor, Input):
        return range(tensor.size)
    first = last = tensor.offset
    for size, step in zip(tensor.shape, tensor.strides, strict=True):
        first, last = first + (size - 1) * min(step, 0), last + (size - 1) * max(step, 0)
    return range(first, last + 1)


@lru_cache(maxsize=256)
def address(read: Load) -> Expr:
    """In elements from the tensor's pointer."""
    steps = zip(read.args, strides(read.source), strict=True)
    return index.linear(steps, read.source.offset if isinstance(read.source, Input) else 0)


@lru_cache(maxsize=256)
def unproved(read: Load) -> tuple[int, ...]:
    """The axes along which the load may be out of range. They keep their bounds."""
    places = enumerate(zip(read.args, read.source.shape, strict=True))
    return tuple([axis for axis, (at, size) in places if at.lo < 0 or at.hi >= size])


def proved_address(read: Load) -> Expr:
    """The address without the `unproved` axes."""
    if bounded := unproved(read):
        read = load(read.source, (index.const(0) if axis in bounded else at for axis, at in enumerate(read.args)))
    return address(read)


@lru_cache(maxsize=256)
def touched(read: Load) -> int:
    """Bytes, over all values of its positions."""
    return points(var for var in address(read).free if var.dtype is INDEX) * read.dtype.itemsize


def heaviest(reads: Sequence[Load]) -> Load | None:
    return max(reads, key=touched, default=None)


def memory_order(axes: Sequence[Var], place: Expr | None) -> list[Var]:
    """Outermost first. Axes that the address does not depend on come first, and ties keep their order."""

    def distance(axis: Var) -> float:
        step = index.stride(place, axis) if place is not None else 0
        if step is None and place is not None:
            step = (evaluate(place, {axis: axis.hi}) - evaluate(place, {})) / axis.hi or 1
        return abs(step or math.inf)

    return sorted(axes, key=distance, reverse=True)


def _divisions(indices: Sequence[Expr]) -> list[Op]:
    return [e for e in walk(*indices) if type(e) is Op and e.dtype is INDEX and e.name in ("floor_divide", "remainder")]


@dataclass
class Domain:
    """Axes, their origins, and every index that is computed from them."""

    axes: list[Var]
    origin: dict[Var, Var]
    indices: list[Expr]
    main: Expr | None
    """The address whose order the axes follow."""
    values: dict[Var, Expr]
    """Each original axis, in terms of the present ones."""

    @classmethod
    def of(cls, axes: Sequence[Var], values: Sequence[Expr], main: Load | None, inside: Collection[Tensor]) -> Domain:
        """`inside` are the tensors that never reach memory."""
        found: list[Expr] = []
        for e in walk(*values):
            if type(e) is Op and e.dtype is not INDEX:
                found += [arg for arg in e.args if arg.dtype is INDEX]
            elif type(e) is Load and e.source not in inside:
                found += [proved_address(e), *(e.args[axis] for axis in unproved(e))]
        place = None if main is None else address(main)
        return cls(list(axes), {a: a for a in axes}, list(dict.fromkeys(found)), place, {a: a for a in axes})

    def _cuts(self) -> Iterator[tuple[Var, int]]:
        for division in _divisions(self.indices):
            for axis, factor in index.terms(division.args[0])[0].items():
                size, rest = divmod(division.args[1].lo, abs(factor))
                if (
                    isinstance(axis, Var)
                    and axis in self.axes
                    and not rest
                    and 1 < size <= axis.hi
                    and (axis.hi + 1) % size == 0
                ):
                    yield axis, size

    def split_reshapes(self, whole: Collection[Var]) -> None:
        """Splits axes wherever that removes divisions, such as those of a reshape of a strided array."""
        for _ in range(_MOST_SPLITS):
            if not (before := len(_divisions(self.indices))):
                return
            for axis, size in dict.fromkeys(cut for cut in self._cuts() if cut[0] not in whole):
                outer, inner = Var(axis.name, hi=(axis.hi + 1) // size - 1), Var(axis.name, hi=size - 1)
                rewrite = substituter({axis: outer * size + inner})
                if len(_divisions(indices := [rewrite(at) for at in self.indices])) < before:
                    self.indices, self.main = indices, None if self.main is None else rewrite(self.main)
                    self.values = {old: rewrite(value) for old, value in self.values.items()}
                    self.axes = [new for a in self.axes for new in ((outer, inner) if a is axis else (a,))]
                    self.origin |= {outer: self.origin[axis], inner: self.origin[axis]}
                    break
            else:
                return

    def runs(self, marked: Collection[Var], last: bool) -> list[list[Var]]:
        """The axes in memory order, in runs that every index walks as one. A run is all marked or all not,
        and with `last` the marked ones come last."""

        def joins(outer: Var, inner: Var) -> bool:
            steps = ((index.stride(at, outer), index.stride(at, inner)) for at in self.indices)
            same_kind = (self.origin[outer] in marked) == (self.origin[inner] in marked)
            return same_kind and all(b is not None and a == b * (inner.hi + 1) for a, b in steps)

        found: list[list[Var]] = []
        for axis in sorted(memory_order(self.axes, self.main), key=lambda axis: last and self.origin[axis] in marked):
            if found and joins(found[-1][-1], axis):
                found[-1].append(axis)
            else:
                found.append([axis])
        return found
