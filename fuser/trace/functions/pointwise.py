"""The elementwise functions that are not ufuncs."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from fuser.ir import scalar
from fuser.ir.dtypes import BOOL, DType, kind
from fuser.trace.array import Array, fresh
from fuser.trace.dispatch import implements
from fuser.trace.elementwise import apply, asarray, deliver, operand, specimen, supported
from fuser.trace.functions.common import rounded
from fuser.trace.numbers import calculate, is_number, peek


@implements(np.where)
def where(condition: Any, /, *sides: Any) -> Any:
    if len(sides) != 2:
        return NotImplemented
    operands = [operand(side) for side in sides]
    dtype = supported(np.result_type(*map(specimen, operands)))
    operands = [x if isinstance(x, Array) else calculate(_selected, x, dtype) for x in operands]
    chosen = apply(scalar.where, [operand(condition), *operands], [BOOL, dtype, dtype])
    return chosen if chosen.shape else fresh(chosen.tensor)


def _selected(value: Any, dtype: DType) -> Any:
    """`np.where` has its own rule for an integer that does not fit."""
    return np.where(True, value, dtype.type(0))[()]


@implements(np.select)
def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    conditions, choices = [asarray(c) for c in condlist], [operand(choice) for choice in (*choicelist, default)]
    *samples, last = map(specimen, choices)
    dtype = np.select([specimen(c) for c in conditions], samples, last).dtype
    *choices, chosen = (x if isinstance(x, Array) else calculate(_selected, x, dtype) for x in choices)
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        chosen = where(condition, asarray(choice, dtype), asarray(chosen, dtype))
    return chosen


@implements(np.clip)
def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None, **options: Any
) -> Any:
    x: Any = asarray(a)
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("clip got one bound twice; give either a_min and a_max, or min and max")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if kind(x.dtype) in "iu":  # a Python bound past the dtype's range is no bound
        limits = np.iinfo(x.dtype)
        low = calculate(builtins.max, low, limits.min) if type(peek(low)) is int else low
        high = calculate(builtins.min, high, limits.max) if type(peek(high)) is int else high
    if low is None and high is None:
        return np.positive(x, out=out, **options)
    if low is None or high is None:
        return np.minimum(x, high, out=out, **options) if low is None else np.maximum(x, low, out=out, **options)
    low, high = operand(low), operand(high)
    casting = options.get("casting", "same_kind")
    dtype = np.clip(specimen(x), specimen(low), specimen(high), dtype=options.pop("dtype", None), casting=casting).dtype
    return np.minimum(np.maximum(x, low, dtype=dtype, casting=casting), high, out=out, dtype=dtype, **options)


@implements(np.round, np.around)
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    x: Any = asarray(a)
    digits = operator.index(decimals)
    dtype = np.round(np.ones(1, x.dtype), digits).dtype
    if kind(x.dtype) in "iu" and digits >= 0:
        return deliver(x.copy("K")[()], out)
    if not digits:
        return np.rint(x, out=out)
    scale = 10.0 ** abs(digits) if abs(digits) < 309 else np.inf
    scaled = np.rint(x * scale) / scale if digits > 0 else np.rint(x / scale) * scale
    return deliver(rounded(scaled, dtype), out)


@implements(np.nan_to_num)
def _nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    array: Any = asarray(x).copy("K") if copy else asarray(x)
    if array.dtype.kind == "f":  # which, for NumPy, bfloat16 is not
        limits = np.finfo(array.dtype)
        masks = np.isnan(array), array == np.inf, array == -np.inf
        values = nan, limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
        for selected, value in zip(masks, values, strict=True):
            np.copyto(array, value, where=selected)
    return array if array.ndim else array[()]


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    x, y, rtol, atol = map(operand, (a, b, rtol, atol))
    y = y * 1.0 if is_number(y) else asarray(y, np.result_type(specimen(y), 1.0))
    close = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return close | np.isnan(x) & np.isnan(y) if equal_nan else close


@implements(np.allclose)
def _allclose(*args: Any, **kwargs: Any) -> Any:
    return np.all(_isclose(*args, **kwargs))


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    x: Any = asarray(a1)
    y: Any = asarray(a2)
    if x.shape != y.shape:
        return False
    return np.all((x == y) | (x != x) & (y != y) if equal_nan else x == y)
