"""What each ufunc makes of intervals, by the class it belongs to.

Rounding keeps the order, so a correctly rounded operation maps ends to ends. Every other one is widened by what
both CUDA's and NumPy's version of it may be off.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fuser.ir.dtypes import DType, kind
from tuner.verify.reference.interval import Interval, cast, hull, pad, point, widen, working
from tuner.verify.verdicts import Unverifiable

Function = Callable[..., np.ndarray]
Range = Callable[..., Interval]
"""From the function and its operands, of which some are inexact, to all that it can give."""

LIBRARY_ULPS = 10
DIVISION_ULPS = 4
"""Enough for a product with a reciprocal, or with a reciprocal square root."""
EXPONENTIAL_ULPS = 16
"""Enough to be rescaled whenever a running maximum moves."""


def _rising(f: Function, *xs: Interval) -> Interval:
    return Interval(np.asarray(f(*(x.low for x in xs))), np.asarray(f(*(x.high for x in xs))))


def _last_falling(f: Function, *xs: Interval) -> Interval:
    return _rising(f, *xs[:-1], Interval(xs[-1].high, xs[-1].low))


def _corners(f: Function, *xs: Interval) -> Interval:
    """Monotone in each operand, in either direction."""
    return hull([f(*corner) for corner in itertools.product(*(x.ends for x in xs))])


def _turning(f: Function, *xs: Interval) -> Interval:
    """Monotone on each side of zero."""
    zero = np.zeros((), xs[0].dtype)
    choices = [x.ends if x.exact else (*x.ends, np.minimum(np.maximum(x.low, zero), x.high)) for x in xs]
    return hull([f(*corner) for corner in itertools.product(*choices)])


def _product(f: Function, a: Interval, b: Interval) -> Interval:
    return _rising(f, a, b) if _positive(b) and _positive(a) else _corners(f, a, b)


def _quotient(f: Function, *xs: Interval) -> Interval:
    """With a pole where the last operand is zero."""
    if all(map(_positive, reversed(xs))):
        return _last_falling(f, *xs)
    return _corners(f, *xs).unknown_where(None if xs[-1].exact else xs[-1].holds_zero())


def _positive(x: Interval) -> bool:
    return not x.low.size or bool(x.low.min() >= 0 and not np.signbit(x.low.min()))


def _jumping(f: Function, *xs: Interval) -> Interval:
    """With a jump or a pole where the first operand is zero."""
    return _turning(f, *xs).unknown_where(xs[0].holds_zero())


def _power(f: Function, base: Interval, exponent: Interval) -> Interval:
    """A base of zero or less gives a number only for some exponents."""
    result = _jumping(f, base, exponent)
    if exponent.exact and np.isfinite(exponent.low).all():
        return result
    steep = ~np.isfinite(exponent.low) & _doubt(base)  # a step where the base is 1 or -1
    return result.unknown_where(steep | ~(base.low > 0) & _doubt(exponent))


def _gamma(f: Function, x: Interval) -> Interval:
    """With a pole at each integer from zero down."""
    return _corners(f, x).unknown_where((x.low <= 0) & (np.ceil(x.low) <= x.high) & _doubt(x))


def _wave(f: Function, x: Interval) -> Interval:
    """Its slope is at most 1."""
    return pad(point(f(x.low)), x.high - x.low)


def _tangent(f: Function, x: Interval) -> Interval:
    result = _rising(f, x)
    return result.unknown_where((x.high - x.low > 1) | (result.low > result.high))


def _remainder(f: Function, a: Interval, b: Interval) -> Interval:
    periods = _quotient(np.floor_divide, a, b)
    return _corners(f, a, b).unknown_where((periods.low != periods.high) & _doubt(a, b))


def _equality(f: Function, a: Interval, b: Interval) -> Interval:
    return point(f(a.low, b.low)).unknown_where((a.low <= b.high) & (b.low <= a.high) & _doubt(a, b))


def _erratic(f: Function, *xs: Interval) -> Interval:
    return point(f(*(x.low for x in xs))).unknown_where(_doubt(*xs))


def _doubt(*xs: Interval) -> np.ndarray:
    return functools.reduce(np.logical_or, [x.low < x.high for x in xs])


@dataclass(frozen=True)
class Rule:
    range: Range
    ulps: float = 0
    cancels: bool = False
    """Near its zeros the error is that of a result of 1."""
    decays: bool = False
    """It is positive, scales its operand before it looks at it, and may flush tiny results to zero."""
    native: bool = False
    """It is about the format itself, so 16-bit floats stay as they are."""

    @property
    def whole(self) -> bool:
        """Integers give integers."""
        return self.ulps <= 1


def _rules(names: str, range: Range, ulps: float = 0, **traits: bool) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), Rule(range, ulps, **traits))


RULES: dict[str, Rule] = {
    **_rules("add positive conjugate maximum minimum fmax fmin floor ceil trunc rint sign", _rising),
    **_rules("subtract negative invert greater greater_equal", _last_falling),
    **_rules("less less_equal signbit ldexp", _corners),
    **_rules("nextafter spacing", _turning, native=True),
    **_rules("absolute fabs copysign heaviside isnan isinf isfinite", _turning),
    **_rules("logical_and logical_or logical_xor logical_not", _turning),
    **_rules("equal not_equal", _equality),
    **_rules("floor_divide", _quotient),
    **_rules("remainder fmod", _remainder),
    **_rules("bitwise_and bitwise_or", _erratic),
    **_rules("bitwise_xor left_shift right_shift gcd lcm bitwise_count modf frexp", _erratic),
    **_rules("multiply", _product, 1),  # a fused multiply-add does not round the product
    **_rules("square", _turning, 1),
    **_rules("divide reciprocal", _quotient, DIVISION_ULPS),
    **_rules("sqrt deg2rad rad2deg radians degrees", _rising, 2),
    **_rules("exp exp2 expit", _rising, EXPONENTIAL_ULPS, decays=True),
    **_rules("erfc", _last_falling, EXPONENTIAL_ULPS, decays=True),
    **_rules("expm1 log log2 log10 log1p cbrt sinh tanh erf", _rising, LIBRARY_ULPS),
    **_rules("arcsin arctan arcsinh arccosh arctanh", _rising, LIBRARY_ULPS),
    **_rules("logaddexp logaddexp2 logit", _rising, LIBRARY_ULPS, cancels=True),
    **_rules("arccos", _last_falling, LIBRARY_ULPS),
    **_rules("cosh hypot", _turning, LIBRARY_ULPS),
    **_rules("arctan2 xlogy", _jumping, LIBRARY_ULPS),
    **_rules("power float_power", _power, LIBRARY_ULPS),
    **_rules("gammaln", _gamma, LIBRARY_ULPS, cancels=True),
    **_rules("sin cos", _wave, LIBRARY_ULPS),
    **_rules("tan", _tangent, LIBRARY_ULPS),
}


def rule_of(ufunc: np.ufunc) -> Rule:
    if ufunc.__name__ not in RULES:
        raise unknown_operation(ufunc.__name__)
    return RULES[ufunc.__name__]


def unknown_operation(name: str) -> Unverifiable:
    return Unverifiable(f"the verifier has no error bound for {name}; spell it with operations that fuser documents")


def apply(f: Function, rule: Rule, operands: Sequence[Interval], loop: Sequence[DType], dtype: DType) -> Interval:
    """`f` on the operands, cast to the dtypes of NumPy's `loop`. 16-bit floats compute in float32 and are rounded."""
    xs = [
        cast(cast(x, given), given if rule.native else working(given)) for x, given in zip(operands, loop, strict=True)
    ]
    doubts = [x.unknown for x in xs if x.unknown is not None]
    if rule.decays:
        xs = [widen(x, 2) for x in xs]
    if all(x.exact for x in xs):
        result = point(f(*(x.low for x in xs)))
    else:
        result = (_corners if all(kind(x.dtype) == "b" for x in xs) else rule.range)(f, *xs)
    if rule.ulps and kind(dtype) == "f" and not (rule.whole and all(map(_short, xs))):
        result = _with_error(result, rule)
    for doubt in doubts:
        result = result.unknown_where(doubt)
    return cast(result, dtype)


def _short(x: Interval) -> bool:
    """Whether it fills at most half of the significand, so that the product of two such is exact."""
    if not x.exact:
        return False
    bits, spare = x.low.view(f"u{x.dtype.itemsize}"), (1 << (np.finfo(x.dtype).nmant + 2) // 2) - 1
    return not np.bitwise_or.reduce(bits, axis=None) & spare


def _with_error(x: Interval, rule: Rule) -> Interval:
    limits = np.finfo(x.dtype)
    x = widen(x, rule.ulps)
    if rule.decays:
        return Interval(np.asarray(np.maximum(x.low - limits.tiny, 0)), np.asarray(x.high + limits.tiny))
    return pad(x, rule.ulps * limits.eps) if rule.cancels else x


def choose(condition: Interval, yes: Interval, no: Interval) -> Interval:
    """`where`, for branches of one dtype. A condition that may go either way allows both."""
    if condition.exact and yes.exact and no.exact:
        return point(np.where(condition.low, yes.low, no.low))
    if condition.exact:
        return Interval(np.where(condition.low, yes.low, no.low), np.where(condition.low, yes.high, no.high))
    return hull([np.where(end, a, b) for end in condition.ends for a, b in ((yes.low, no.low), (yes.high, no.high))])
