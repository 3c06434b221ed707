"""The graph that tracing builds. Shapes are plain integers, and a tensor never changes.

Everything without a reduction in it (arithmetic, views, padding, joining, gathering) is a `Compute`:
a formula for one element. Equal definitions give one node, so common subgraphs are shared from the start.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from fuser import limits
from fuser.ir import index, scalar
from fuser.ir.dtypes import INT64, DType
from fuser.ir.expr import Expr, Load, Var, intern, load, walk
from fuser.ir.reducers import REDUCERS

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    shape: Shape
    dtype: DType
    name: str = field(default="", kw_only=True)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def sources(self) -> tuple[Tensor, ...]:
        return ()

    def __getitem__(self, indices: Sequence[Expr | int] | Expr | int) -> Expr:
        """One element. Out of range it is unspecified and harmless, so padding is `where(inside, x[i - 1], 0)`."""
        at = indices if isinstance(indices, Sequence) else (indices,)
        if len(at) != len(self.shape):
            raise IndexError(f"a tensor of shape {self.shape} takes {len(self.shape)} indices, not {len(at)}")
        return load(self, map(index.wrap, at)) if self.size else scalar.const(0, self.dtype)

    def __repr__(self) -> str:
        return f"{self.name or type(self).__name__.lower()}: {self.dtype.name}{list(self.shape)}"


@dataclass(frozen=True, eq=False, repr=False)
class Input(Tensor):
    """A strided view of the caller's memory. Strides and offset count elements, and may be zero or negative."""

    argument: int
    """Its pointer is the address of the first element of this array argument of the call."""
    strides: Shape
    offset: int = 0
    phase: int = 0
    """That address modulo 16."""
    overlaps: frozenset[int] = frozenset()
    """Other arguments that may share its memory. Needed only where one of them is updated."""


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Tensor):
    """A small C-contiguous host array that was known while tracing."""

    data: np.ndarray[Any, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Compute(Tensor):
    """`body` is the element at `positions(shape)`. A name makes it a stage of a hand-scheduled nest."""

    body: Expr
    nodes: list[Expr]
    """Of the body, operands first."""
    reads: list[Load]

    @property
    def sources(self) -> tuple[Tensor, ...]:
        return tuple({read.source: None for read in self.reads})


@dataclass(frozen=True, eq=False, repr=False)
class Reduced(Tensor):
    """`source` folded over `axes`, which are dropped. With `running`, a scan along one axis, which stays."""

    source: Tensor
    reducer: str
    axes: tuple[int, ...]
    running: bool = False

    @property
    def sources(self) -> tuple[Tensor, ...]:
        return (self.source,)


@dataclass(frozen=True, eq=False, repr=False)
class Matmul(Tensor):
    """`numpy.matmul` of two tensors of this dtype and of rank 2 or more, left to a library."""

    left: Tensor
    right: Tensor

    @property
    def sources(self) -> tuple[Tensor, ...]:
        return self.left, self.right


@dataclass(frozen=True)
class Check:
    """The call raises `error(message)` if the 0-d boolean `failed` is true, before it changes any argument."""

    failed: Tensor
    error: type[Exception]
    message: str


@dataclass(frozen=True)
class Program:
    name: str
    outputs: tuple[Tensor, ...]
    """Each becomes a fresh C-contiguous array."""
    updates: tuple[tuple[Input, Tensor], ...] = ()
    """Views of arguments that do not overlap, and their new contents. Every `Input` reads the old contents."""
    checks: tuple[Check, ...] = ()
    scalars: tuple[Var, ...] = ()
    """Numbers given at each call, in order: bool, integer, float32 or float64."""

    @property
    def changes(self) -> list[tuple[Input, Tensor]]:
        """The updates that have elements."""
        return [(view, value) for view, value in self.updates if view.size]


@lru_cache(maxsize=256)
def positions(shape: Shape) -> tuple[Expr, ...]:
    """The variables of every formula over `shape`. Sharing them makes equal formulas one expression."""
    return tuple(_position(axis, size) if size > 1 else index.const(0) for axis, size in enumerate(shape))


def dense_strides(shape: Shape) -> Shape:
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def points(axes: Iterable[Var]) -> int:
    """How many values the variables take together."""
    return math.prod([axis.hi + 1 for axis in axes])


def _position(axis: int, size: int) -> Var:
    return intern(("position", axis, size), _new_position, axis, size)


def _new_position(axis: int, size: int) -> Var:
    var = Var(f"i{axis}", hi=size - 1)
    var.serial = axis - limits.RANK**2  # in sums, positions stand in the order of their axes, whichever is older
    return var


def compute(shape: Iterable[int], formula: Callable[..., Expr], name: str = "") -> Tensor:
    """The tensor whose element at i, j, … is `formula(i, j, …)`. Do not call `compute` from inside a formula."""
    sizes = tuple(map(int, shape))
    body = formula(*positions(sizes))
    if 0 in sizes:
        body = scalar.const(0, body.dtype)
    return intern((Compute, sizes, body, name), _new_compute, sizes, body, name)


def _new_compute(shape: Shape, body: Expr, name: str) -> Compute:
    nodes = walk(body)
    return Compute(shape, body.dtype, body, nodes, [e for e in nodes if type(e) is Load], name=name)


def reduce(reducer: str, source: Tensor, axes: Iterable[int]) -> Tensor:
    """Folds with a row of `REDUCERS`, in the source's dtype, which is not a 16-bit float.

    `argmax` and `argmin` give the int64 position, in C order, among the reduced axes.
    """
    over = tuple(sorted(axes))
    kept = [axis for axis in range(len(source.shape)) if axis not in over]
    shape = tuple(source.shape[axis] for axis in kept)
    fold = REDUCERS[reducer]
    dtype = INT64 if fold.positional else source.dtype
    count = math.prod(source.shape[axis] for axis in over)
    if fold.positional and (count == 1 or not source.size):
        return compute(shape, lambda *_: scalar.const(0, dtype))
    if not source.size:
        return compute(shape, lambda *_: fold.identity(dtype)[0])
    if count == 1:
        return compute(
            shape, lambda *at: source[[at[kept.index(a)] if a in kept else 0 for a in range(len(source.shape))]]
        )
    return intern((Reduced, source, reducer, over), lambda: Reduced(shape, dtype, source, reducer, over))


def scan(reducer: str, source: Tensor, axis: int) -> Tensor:
    """The running fold along `axis`, each element included, in the source's dtype (not a 16-bit float)."""
    if source.shape[axis] == 1 or not source.size:
        return source
    key = (Reduced, source, reducer, axis)
    return intern(key, lambda: Reduced(source.shape, source.dtype, source, reducer, (axis,), running=True))
