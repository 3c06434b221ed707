"""Building expressions: constants, casts, selections and the operations of `fuser.ir.ops`.

Nothing here changes a result's bits: no reassociation, no contraction, and x + 0.0 stays.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from fuser.ir import expr, index
from fuser.ir.dtypes import BOOL, FLOAT32, INDEX, INT64, DType, is_half, kind
from fuser.ir.ops import OPS


def const(value: Any, dtype: DType) -> expr.Expr:
    """`value`, converted as `astype` would."""
    if dtype == INDEX:
        return index.const(int(value))
    if dtype == BOOL:
        return index.truth(bool(value))
    given = np.asarray(value)
    return _converted(given.tobytes(), given.dtype, dtype) if given.dtype != INDEX else _held(given, dtype)


@lru_cache(maxsize=1024)
def _converted(bits: bytes, source: DType, dtype: DType) -> expr.Expr:
    return _held(np.frombuffer(bits, source).reshape(()), dtype)


def _held(given: np.ndarray[Any, Any], dtype: DType) -> expr.Expr:
    with np.errstate(all="ignore"):
        held = given.astype(dtype)
        number = float(held) if kind(dtype) == "f" else int(held)
    return expr.intern((dtype, held.tobytes()), expr.Const, number, dtype)


def cast(x: expr.Expr, dtype: DType) -> expr.Expr:
    """`astype`. An integer cast to `INDEX` can address a tensor; clamp it first, so that it stays narrow."""
    if x.dtype == dtype:
        return x
    if type(x) is expr.Const:
        return const(x.value if x.dtype is INDEX else np.asarray(x.value).astype(x.dtype), dtype)
    if type(x) is expr.Op and x.name == "cast" and x.args[0].dtype == dtype and _is_exact(dtype, x.dtype):
        return x.args[0]
    if dtype == INDEX:
        limits = np.iinfo(x.dtype)
        return expr.node("cast", (x,), INDEX, int(limits.min), int(limits.max))
    if is_half(x.dtype) and dtype != FLOAT32:
        return cast(cast(x, FLOAT32), dtype)
    return expr.node("cast", (x,), dtype)


def _is_exact(source: DType, target: DType) -> bool:
    if source is INDEX or target is INDEX:
        return source is INDEX and target == INT64
    return (kind(source) == kind(target) or source == BOOL) and target.itemsize > source.itemsize


def _typed(operands: tuple[expr.Operand, ...]) -> tuple[expr.Expr, ...]:
    """Python numbers take the dtype of the expression beside them."""
    for x in operands:
        if not isinstance(x, expr.Expr):
            break
    else:
        return operands  # type: ignore[return-value]
    dtype = next((x.dtype for x in operands if isinstance(x, expr.Expr)), INDEX)
    return tuple(x if isinstance(x, expr.Expr) else const(x, dtype) for x in operands)


def where(condition: expr.Expr, yes: expr.Operand, no: expr.Operand) -> expr.Expr:
    """Both sides are evaluated, which is harmless, since no load or operation can fault."""
    a, b = _typed((yes, no))
    if condition.dtype != BOOL or a.dtype != b.dtype:
        raise TypeError(f"where takes a bool and two values of one dtype, not {condition.dtype}, {a.dtype}, {b.dtype}")
    if type(condition) is expr.Const or a is b:
        return b if condition is index.truth(False) else a
    return expr.node("where", (condition, a, b), a.dtype, min(a.lo, b.lo), max(a.hi, b.hi))


def every(conditions: Iterable[expr.Expr]) -> expr.Expr:
    return reduce(lambda a, b: a & b, conditions, index.truth(True))


def conjuncts(condition: expr.Expr) -> list[expr.Expr]:
    """The inverse of `every`."""

    def parts(e: expr.Expr) -> tuple[expr.Expr, ...]:
        return e.args if type(e) is expr.Op and e.name == "bitwise_and" else ()

    return [e for e in expr.ordered([condition], parts) if not parts(e) and e is not index.truth(True)]


def _equal(a: expr.Expr, b: expr.Expr) -> expr.Expr:
    return (a <= b) & (b <= a)


_ON_INDICES: dict[str, Callable[..., expr.Expr]] = {
    "add": lambda a, b: index.add(a, b),
    "subtract": lambda a, b: index.subtract(a, b),
    "multiply": lambda a, b: index.multiply(a, b),
    "negative": lambda a: index.linear([(a, -1)]),
    "floor_divide": lambda a, b: index.floordiv(a, b),
    "remainder": lambda a, b: index.mod(a, b),
    "minimum": lambda a, b: index.minimum(a, b),
    "maximum": lambda a, b: index.maximum(a, b),
    "bitwise_xor": lambda a, b: index.xor(a, b),
    "left_shift": lambda a, b: index.shifted(a, b),
    "less": lambda a, b: index.less(a, b),
    "greater": lambda a, b: index.less(b, a),
    "less_equal": lambda a, b: index.less(a, b + 1),
    "greater_equal": lambda a, b: index.less(b, a + 1),
    "equal": _equal,
    "not_equal": lambda a, b: (a < b) | (b < a),
}


def op(name: str, *operands: expr.Operand) -> expr.Expr:
    """The row `name` of `OPS`, on operands that the caller has already promoted."""
    args = _typed(operands)
    dtype = args[0].dtype
    row = OPS[name]
    for other in args:
        if other.dtype is not dtype and other.dtype != dtype and not row.mixed:
            raise TypeError(f"{name} takes operands of one dtype, not {[arg.dtype.name for arg in args]}; cast them")
    if dtype is INDEX:
        if name not in _ON_INDICES:
            raise TypeError(f"indices have no {name}; use +, -, *, // and %")
        return _ON_INDICES[name](*args)
    if is_half(dtype):
        wide = op(name, *(cast(arg, FLOAT32) if is_half(arg.dtype) else arg for arg in args))
        return wide if row.result else cast(wide, dtype)
    result = row.result or dtype
    if type(args[0]) is expr.Const and row.ufunc and all(type(arg) is expr.Const for arg in args):
        with np.errstate(all="ignore"):
            return const(row.ufunc(*(arg.dtype.type(arg.value) for arg in args)), result)  # type: ignore[attr-defined]
    if name in ("bitwise_and", "bitwise_or") and dtype == BOOL:
        neutral = index.truth(name == "bitwise_and")
        for a, b in (args, args[::-1]):
            if type(a) is expr.Const or a is b:
                return b if a is neutral else a
    return expr.node(name, args, result)


def rebuild(e: expr.Expr, args: tuple[expr.Expr, ...]) -> expr.Expr:
    """`e` on other operands, simplified again."""
    if args == e.args:
        return e
    if type(e) is expr.Op:
        if e.name in OPS:
            return op(e.name, *args)
        if e.name == "cast":
            return cast(args[0], e.dtype)
        return where(*args) if e.name == "where" else expr.node(e.name, args, e.dtype)
    if type(e) is expr.Affine:
        return index.linear(zip(args, e.factors, strict=True), e.offset)
    if type(e) is expr.Load:
        return expr.load(e.source, args)
    raise TypeError(f"{e} has no operands")
