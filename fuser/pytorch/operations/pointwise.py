"""Operations whose every element comes from the same element of each operand."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from fuser.ir.dtypes import BOOL, DType, kind
from fuser.pytorch.operations.operands import Row, cast, common_dtype, np, promoted
from fuser.trace.functions.ufuncs import plain_power, special
from fuser.trace.numbers import is_number

Formula = Callable[..., Any]


def _arithmetic(formula: Formula) -> Row:
    """Its operands take the result's dtype."""
    return lambda dtype, *operands, **options: formula(*(promoted(x, dtype) for x in operands), **options)


def _remainder(formula: Formula) -> Row:
    """Here a number is rounded to the result's dtype too, which moves the periods."""
    return lambda dtype, *operands: formula(*(promoted(cast(x, dtype), dtype) for x in operands))


def _comparison(formula: Formula) -> Row:
    """Its operands, numbers too, are rounded to their common dtype."""
    return lambda _, a, b: formula(cast(a, common := common_dtype(a, b)), cast(b, common))


def _predicate(formula: Formula) -> Row:
    return lambda _, *operands: formula(*operands)


def _times(alpha: Any, x: Any) -> Any:
    return x if alpha == 1 else x * (alpha * 1.0 if is_number(x) else promoted(alpha, x.dtype))


def _divide(dtype: DType, a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    """A quotient of two tensors is rounded to their dtype before it is truncated."""
    a, b = promoted(a, dtype), promoted(b, dtype)
    if rounding_mode != "trunc":
        return a // b if rounding_mode else a / b
    if kind(dtype) != "f":
        return (a - np.fmod(a, b)) // b
    return np.trunc(a / b if is_number(b) else cast(a / b, dtype))


def _power(x: Any, exponent: Any) -> Any:
    """A number of ±0.5 takes a square root, and a tensor never does. They differ at -0.0 and -inf."""
    if not is_number(exponent):
        return plain_power(x, exponent)
    return 1 / np.power(x, -exponent) if exponent in (-0.5, -2) else np.power(x, exponent)


def _clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    raised = x if min is None else np.maximum(x, min)
    return raised if max is None else np.minimum(raised, max)


def _sign(x: Any) -> Any:
    """That of NaN is 0."""
    return np.where(x > 0, 1, np.where(x < 0, -1, 0))


def _where(dtype: DType, condition: Any, yes: Any, no: Any) -> Any:
    return np.where(cast(condition, BOOL), cast(yes, dtype), cast(no, dtype))


_ARITHMETIC: dict[str, Formula] = {
    "add": lambda a, b, alpha=1: a + _times(alpha, b),
    "sub": lambda a, b, alpha=1: a - _times(alpha, b),
    "rsub": lambda a, b, alpha=1: b - _times(alpha, a),
    "mul": np.multiply,
    "true_divide": np.divide,
    "floor_divide": np.floor_divide,
    "pow": _power,
    "neg": np.negative,
    "abs": np.absolute,
    "sign": _sign,
    "sgn": _sign,
    "copysign": np.copysign,
    "reciprocal": lambda x: 1 / x,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "fmax": np.fmax,
    "fmin": np.fmin,
    "clamp": _clamp,
    "clamp_min": np.maximum,
    "clamp_max": np.minimum,
    "relu": lambda x: np.maximum(x, 0),
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": np.round,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "bitwise_not": np.invert,
    "bitwise_left_shift": np.left_shift,
    "bitwise_right_shift": np.right_shift,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "hypot": np.hypot,
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "logaddexp": np.logaddexp,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "erf": partial(special, "erf"),
    "erfc": partial(special, "erfc"),
    "sigmoid": partial(special, "expit"),
    "lgamma": lambda x: np.where(np.isinf(x), np.inf, special("gammaln", x)),
}

_COMPARISONS: dict[str, Formula] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}

_PREDICATES: dict[str, Formula] = {
    "isnan": np.isnan,
    "isinf": np.isinf,
    "signbit": np.signbit,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "logical_not": np.logical_not,
}

POINTWISE: dict[str, Row] = {
    **{name: _arithmetic(formula) for name, formula in _ARITHMETIC.items()},
    **{name: _comparison(formula) for name, formula in _COMPARISONS.items()},
    **{name: _predicate(formula) for name, formula in _PREDICATES.items()},
    "div": _divide,
    "remainder": _remainder(np.remainder),
    "fmod": _remainder(np.fmod),
    "where.self": _where,
}
