"""Arrays of intervals that never change. Large elementwise results wait, and are computed a piece at a time."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fuser.graph.nodes import Shape
from fuser.ir.dtypes import DType
from fuser.ir.expr import ordered
from tuner.verify.reference import tiles
from tuner.verify.reference.interval import Interval, point
from tuner.verify.reference.tiles import Box
from workloads.threads import in_threads


class Trait(enum.Flag):
    NONE = 0
    DATA = enum.auto()
    """It depends on an argument."""
    COMPUTED = enum.auto()
    """It is more than a copy of other elements."""
    FRACTIONAL = enum.auto()
    """It can hold fractions even where the arguments are integers."""
    ARBITRARY = enum.auto()
    """It depends on an argument other than small random integers."""


@dataclass(frozen=True)
class Fold:
    """A reduction or a scan that the function performs."""

    shape: Shape
    axes: tuple[int, ...]
    running: bool
    countable: bool
    """It is a sum of floats that would be exact on small integers."""

    @property
    def count(self) -> int:
        return math.prod(self.shape[axis] for axis in self.axes)

    @property
    def rows(self) -> int:
        return math.prod(size for axis, size in enumerate(self.shape) if axis not in self.axes)


@dataclass(frozen=True)
class History:
    traits: Trait = Trait.NONE
    folds: frozenset[Fold] = frozenset()

    def __or__(self, other: History) -> History:
        return History(self.traits | other.traits, self.folds | other.folds)

    def without(self, traits: Trait) -> History:
        return replace(self, traits=self.traits & ~traits)


def joined(values: Iterable[Value], traits: Trait = Trait.NONE) -> History:
    return functools.reduce(History.__or__, (value.history for value in values), History(traits))


@dataclass(eq=False)
class Value:
    shape: Shape
    dtype: DType
    history: History
    held: Interval | None = None
    """The elements, once they are computed."""
    formula: Callable[..., Interval] = point
    operands: Sequence[Value] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def whole(self) -> Interval:
        if self.held is None:
            read, result = self.reader(), Canvas(self.shape, self.dtype)
            in_threads(lambda boxes: result.put(boxes[0], read(boxes[0])), tiles.tiles(self.shape))
            self.held, self.operands = result.finish(), ()
        return self.held

    def reader(self) -> Callable[[Box], Interval]:
        """The function that computes one piece. It drops each intermediate after its last use."""
        order = list(ordered([self], lambda value: value.operands))
        last_use = {operand: value for value in order for operand in value.operands}

        def read(box: Box) -> Interval:
            pieces: dict[Value, Interval] = {}
            for value in order:
                if value.held is not None:
                    pieces[value] = value.held.map(lambda end: tiles.part(end, box))
                    continue
                pieces[value] = value.formula(*(pieces[operand] for operand in value.operands))
                for operand in value.operands:
                    if last_use[operand] is value:
                        pieces.pop(operand, None)
            return pieces[self]

        return read


def held(interval: Interval, history: History) -> Value:
    return Value(interval.low.shape, interval.dtype, history, interval)


def elementwise(formula: Callable[..., Interval], operands: Sequence[Value], dtype: DType, history: History) -> Value:
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    if math.prod(shape) > tiles.TILE:
        return Value(shape, dtype, history, None, formula, operands)
    return held(formula(*(operand.whole() for operand in operands)), history)


class Canvas:
    """A C-contiguous result that threads fill. The high ends are written only if some piece is inexact."""

    def __init__(self, shape: Shape, dtype: DType) -> None:
        self.low, self.high = np.empty(shape, dtype), np.empty(shape, dtype)
        self.exact: list[Box] = []
        self.inexact = False

    def put(self, box: Box, piece: Interval) -> None:
        self.low[box] = piece.low
        if piece.exact:
            self.exact.append(box)
        else:
            self.high[box], self.inexact = piece.high, True

    def finish(self) -> Interval:
        if not self.inexact:
            return point(self.low)
        in_threads(lambda box: self.high.__setitem__(box, self.low[box]), self.exact)
        return Interval(self.low, self.high)
