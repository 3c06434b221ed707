"""Calls of ufuncs. NumPy chooses the dtypes; the elements come from `OPS` or `FORMULAS`, by the ufunc's name."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from fuser.ir import scalar
from fuser.ir.dtypes import BOOL, DType, kind
from fuser.ir.expr import Expr
from fuser.ir.ops import OPS
from fuser.trace import known
from fuser.trace.array import Array
from fuser.trace.dispatch import implements
from fuser.trace.elementwise import (
    apply,
    asarray,
    assigned,
    destination,
    mask,
    operand,
    specimen,
    supported,
    wide,
)
from fuser.trace.functions.common import check
from fuser.trace.functions.formulas import BY_DTYPE, COMPARISONS, FORMULAS, Formula
from fuser.trace.numbers import ask, calculate, is_number, peek


@implements("__call__")
def call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Sequence[Any] | None = None,
    where: Any = True,
    dtype: Any = None,
    signature: Any = None,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,
    formula: Formula | None = None,
) -> Any:
    """`formula` replaces the ufunc's own for floats."""
    name = ufunc.__name__
    if name not in OPS and name not in FORMULAS and name not in BY_DTYPE:
        return NotImplemented
    operands = [operand(x[()] if type(x) is np.ndarray and not x.ndim else x) for x in inputs]
    if all(map(is_number, operands)) and ufunc.nout == 1 and out is dtype is signature is None and where is True:
        return calculate(ufunc, *operands)
    targets = [None if target is None else destination(target) for target in out or [None] * ufunc.nout]
    if dtype is not None:
        signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    given = (*map(_promoted_as, operands), *(None if target is None else target.dtype for target in targets))
    dtypes = _resolved(ufunc, signature, casting, *given)
    formulas = [formula] if formula and kind(dtypes[0]) == "f" else _formulas(name, operands, dtypes[0])
    values = [
        apply(partial(_rounded, each, final), operands, dtypes[: ufunc.nin], order)
        for each, final in zip(formulas, dtypes[ufunc.nin :], strict=True)
    ]
    if name == "power" and kind(dtypes[0]) == "i" and values[0].size:
        negative = np.less(asarray(operands[1], dtypes[1]), 0) & where
        check(negative, ValueError, "Integers to negative integer powers are not allowed.")
    selected = where if where is True else mask(where).copy()
    results = [_write(value, target, selected) for value, target in zip(values, targets, strict=True)]
    return results[0] if ufunc.nout == 1 else tuple(results)


@implements(operator.pow)
def plain_power(x: Any, y: Any) -> Any:
    """`np.power` with C's results for an exponent of 0.5, as `**` has them between two NumPy scalars."""
    return call(np.power, x, y, formula=partial(_power_or_root, like_c=True))


def _promoted_as(value: Any) -> Any:
    """Python's int and float are weak, and go by their type."""
    held = type(peek(value))
    return held if held in (int, float) else BOOL if held is bool else value.dtype


@lru_cache(maxsize=4096, typed=True)  # typed, since a dtype equals the weak type that it is the default of
def _resolved(ufunc: np.ufunc, signature: Any, casting: Any, *given: Any) -> tuple[DType, ...]:
    options = {"signature": signature} if signature is not None else {}
    return tuple(map(supported, ufunc.resolve_dtypes(given, casting=casting, **options)))


def _formulas(name: str, operands: list[Any], dtype: DType) -> Sequence[Formula]:
    """One for each result. Where a number operand decides the matter, it is replaced in `operands`."""
    if name in BY_DTYPE:
        return [partial(BY_DTYPE[name], dtype)]
    if name in COMPARISONS and kind(dtype) in "iu":
        sides = [ask(_side, x, dtype) if type(peek(x)) is int else 0 for x in operands]
        if any(sides):
            operands[:] = [0 if side else x for x, side in zip(operands, sides, strict=True)]
            return [lambda *_: scalar.const(getattr(np, name)(*sides), BOOL)]
    if name == "power" and kind(dtype) == "f" and dtype.itemsize > 2 and _has_one_exponent(*operands):
        return [_power_or_root]
    if name in ("power", "float_power") and kind(dtype) == "f" and _is_filled_with_half(operands[1]):
        return [partial(_power_or_root, like_c=True)]  # or a constant base would be folded by `np.power`, to a root
    found = FORMULAS.get(name) or partial(scalar.op, name)
    return found if isinstance(found, tuple) else [found]


def _side(value: int, dtype: DType) -> int:
    """-1 below the dtype's range, 1 above it."""
    bounds = np.iinfo(dtype)
    return (value > bounds.max) - (value < bounds.min)


def _has_one_exponent(x: Any, y: Any) -> bool:
    """Whether NumPy's loop sees it as a scalar: it has no axes, or is one element that is broadcast."""
    if not getattr(y, "shape", ()):
        return True
    is_repeated = all(size == 1 or not stride for size, stride in zip(y.shape, y.strides, strict=True))
    return is_repeated and max(getattr(x, "size", 1), y.size) > 1


def _is_filled_with_half(value: Any) -> bool:
    return isinstance(value, Array) and known.is_fixed(value.tensor) and (known.evaluate(value.tensor) == 0.5).all()


def _power_or_root(x: Expr, y: Expr, like_c: bool = False) -> Expr:
    """NumPy takes a square root for a scalar exponent of 0.5. C's `pow` differs from that at -0.0 and -inf."""
    power: Any = FORMULAS["power"]
    root = scalar.op("sqrt", x)
    if like_c:
        root = scalar.op("absolute", scalar.where(scalar.op("equal", x, -np.inf), x, root))
    return scalar.where(scalar.op("equal", y, 0.5), root, power(x, y))


def _rounded(formula: Formula, dtype: DType, *operands: Expr) -> Expr:
    return scalar.cast(formula(*[scalar.cast(x, wide(x.dtype)) for x in operands]), dtype)


def _write(value: Array, target: Array | None, where: Any) -> Array:
    if target is None:
        if where is True:
            return value
        return apply(lambda x, _: x, [value, where], [value.dtype, BOOL])
    if np.broadcast_shapes(value.shape, target.shape) != target.shape:
        raise ValueError(f"non-broadcastable output operand with shape {target.shape} doesn't match {value.shape}")
    new = assigned(value, target, target.dtype)
    if where is not True:
        new = apply(scalar.where, [assigned(where, target, BOOL), new, target], [BOOL, new.dtype, new.dtype])
    target.store(new.tensor)
    return target


SPECIAL = ("erf", "erfc", "expit", "gammaln", "logit", "xlogy")


def special(name: str, *inputs: Any) -> Array:
    """The function of `cupyx.scipy.special`, whose result is the narrowest float that holds its operands."""
    operands = [operand(x) for x in inputs]
    dtype = supported(np.arctan2(specimen(operands[0]), specimen(operands[-1])).dtype)
    (formula,) = _formulas(name, operands, dtype)
    return apply(partial(_rounded, formula, dtype), operands, [dtype] * len(operands))


@implements("outer")
def _outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    left, right = asarray(a), asarray(b)
    return ufunc(left[(..., *[None] * right.ndim)], right, **options)
