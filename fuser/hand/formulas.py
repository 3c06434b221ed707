"""`fuser.compute`: a stage that is defined by a formula for one element."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fuser.graph import nodes
from fuser.graph.nodes import Compute, Shape, positions
from fuser.ir import index, scalar
from fuser.ir.dtypes import INT64
from fuser.ir.expr import Expr
from fuser.loops.nodes import check_store
from fuser.trace.array import Array, fresh
from fuser.trace.dispatch import static
from fuser.trace.elementwise import asarray
from fuser.trace.state import CURRENT

_EXACT = {np.add, np.subtract, np.multiply, np.negative, np.minimum, np.maximum}
_DIVISIONS = {np.floor_divide, np.remainder}
"""Only by a positive constant. Any other divisor could become 0 once a loop is shifted or its extent left open."""


@dataclass(frozen=True, eq=False, repr=False)
class Formula(Compute):
    starts: Shape
    """Where its loops start."""


class _Index(Array):
    """An index for every element. Arithmetic on it stays index arithmetic, so that the accesses have proved bounds."""

    __slots__ = ("_value",)

    def __init__(self, shape: Shape, value: Expr) -> None:
        array = fresh(nodes.compute(shape, lambda *_: scalar.cast(value, INT64)))
        super().__init__(array.storage, array.window, writeable=False)
        self._value = value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        alike = all(type(x) is int or (type(x) is _Index and x.shape == self.shape) for x in inputs)
        if alike and method == "__call__" and not options:
            operands = [index.const(x) if type(x) is int else x._value for x in inputs]
            if ufunc in _EXACT or (ufunc in _DIVISIONS and 0 < operands[1].lo == operands[1].hi):
                value = scalar.op(ufunc.__name__, *operands)
                if max(-value.lo, value.hi) < 2**63:
                    return _Index(self.shape, value)
        return super().__array_ufunc__(ufunc, method, *inputs, **options)

    # `i += 1` makes a new index, as it would of an int.
    __iadd__, __isub__, __imul__ = Array.__add__, Array.__sub__, Array.__mul__
    __ifloordiv__, __imod__ = Array.__floordiv__, Array.__mod__


def _ranges(shape: Any) -> list[range]:
    sizes = shape if isinstance(shape, tuple | list) else [shape]
    found = [size if isinstance(size, range) else range(operator.index(static(size))) for size in sizes]
    if any(axis.step != 1 or axis.stop < axis.start for axis in found):
        raise ValueError(f"a shape has sizes, and ranges that count up by 1, not {shape}")
    return found


def compute(
    name: str, shape: int | range | Sequence[int | range], formula: Callable[..., Any], dtype: Any = None
) -> Any:
    """The stage `name`, whose element at i, j, … is `formula(i, j, …)`. It also runs outside a trace.

    The formula gets all indices at once, as int64 arrays. An axis given as `range(a, b)` has b − a elements, and
    its index runs from a. With `dtype`, a formula of another dtype is refused.
    """
    if not isinstance(name, str) or not name:
        raise TypeError(f"a stage's name is a string that is not empty, not {name!r}")
    axes = _ranges(shape)
    sizes, starts = tuple(map(len, axes)), tuple(axis.start for axis in axes)
    if CURRENT.get():
        indices = (_Index(sizes, at + start) for at, start in zip(positions(sizes), starts, strict=True))
        tensor = np.broadcast_to(asarray(formula(*indices)), sizes).tensor  # type: ignore[attr-defined]
        named = nodes.compute(sizes, lambda *at: tensor[at], name)
        result = fresh(Formula(**{field.name: getattr(named, field.name) for field in fields(named)}, starts=starts))
    else:
        grid = [at + start for at, start in zip(np.indices(sizes), starts, strict=True)]
        result = np.broadcast_to(formula(*grid), sizes).copy()  # type: ignore[assignment]
    check_store(name, result.dtype if dtype is None else np.dtype(dtype), result.dtype)
    return result
