"""The reducers, one row each: identity, how one element enters, and how two partial results merge."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fuser.ir.dtypes import BOOL, INT32, INT64, DType, kind
from fuser.ir.expr import Expr, Op
from fuser.ir.quotients import quotient
from fuser.ir.scalar import cast, const, op, where

State = tuple[Expr, ...]
Fold = Callable[[str, Expr], Expr]
"""Reduces a value over the current chunk with a simple reducer, and gives the result."""


@dataclass(frozen=True)
class Reducer:
    name: str
    identity: Callable[..., State]
    """From the dtypes of the state."""
    merge: Callable[[State, State], State]
    lift: Callable[[State], State] = lambda values: values
    """The state of one element."""
    chunk: Callable[..., State] | None = None
    """From a `Fold` and the values: the state of a few elements, in passes that cost less than merging each."""
    combine: Callable[..., State] | None = None
    """The same for many states. Threads merge a state of several parts this way, one simple fold at a time."""
    term: Callable[[Expr, Expr], Expr] | None = None
    """Of a sum that depends on a maximum: what it adds up as written, from an element and the maximum."""
    positional: bool = False
    """The state is a value and its position."""
    rounds: bool = False
    """Whether floating-point error grows with the length of a serial chain of merges."""

    @property
    def running(self) -> "Reducer":
        """The one for a scan. NumPy's sum starts from 0.0, but its running sum keeps a leading -0.0."""
        return _RUNNING_SUM if self.name == "add" else self


def _extreme(dtype: DType, highest: bool) -> Expr:
    if kind(dtype) == "f":
        return const(np.inf if highest else -np.inf, dtype)
    if dtype == BOOL:
        return const(highest, dtype)
    return const(np.iinfo(dtype).max if highest else np.iinfo(dtype).min, dtype)


def _simple(name: str, start: Callable[[DType], Expr], rounds: bool = False) -> Reducer:
    return Reducer(name, lambda dtype: (start(dtype),), lambda a, b: (op(name, a[0], b[0]),), rounds=rounds)


def _merge_sums(a: State, b: State) -> State:
    """A square goes in unrounded. No other product does, since one that overflows might cancel."""
    match b[0]:
        case Op("square" | "multiply", (x, *again)) if kind(x.dtype) == "f" and all(y is x for y in again):
            return (op("fma", x, x, a[0]),)
    return (a[0] + b[0],)


def _skipping_nan(name: str, highest: bool) -> Reducer:
    return _simple(name, lambda dtype: const(np.nan, dtype) if kind(dtype) == "f" else _extreme(dtype, highest))


def _positional(name: str, beats: str, holds: str) -> Reducer:
    """The first NaN wins, or else the first extreme value."""

    def identity(dtype: DType, position: DType = INT64) -> State:
        return _extreme(dtype, beats == "less"), _extreme(position, highest=True)

    def wins(a: Expr, b: Expr) -> Expr:
        return ~op(holds, a, b) & op("equal", a, a) if kind(a.dtype) == "f" else op(beats, b, a)

    def merge(a: State, b: State) -> State:
        second = wins(a[0], b[0]) | (~wins(b[0], a[0]) & (b[1] < a[1]))
        return where(second, b[0], a[0]), where(second, b[1], a[1])

    def chunk(fold: Fold, x: Expr, position: Expr) -> State:
        best = fold("maximum" if beats == "greater" else "minimum", x)
        found = op(holds, x, best) | op("isnan", x) if kind(x.dtype) == "f" else op(holds, x, best)
        return best, fold("minimum", where(found, position, _extreme(position.dtype, highest=True)))

    return Reducer(name, identity, merge, chunk=chunk, combine=chunk, positional=True)


def _merge_moments(a: State, b: State) -> State:
    """Chan's update of (count, mean, sum of squared deviations). Infinities reach the mean as in a plain sum."""
    count, gap = a[0] + b[0], b[1] - a[1]
    inverse = op("rough_reciprocal", op("maximum", count, 1))
    share = where(a[0] > 0, b[0] * inverse, 1)
    mean = op("fma", a[1], a[0] * inverse, b[1] * share)
    mean = where(op("absolute", gap) < np.inf, op("fma", gap, share, a[1]), mean)
    # The weight is 0 beside an empty state, and multiplies first, so that a huge mean does not overflow.
    return count, mean, op("fma", gap * (share * a[0]), gap, a[2] + b[2])


def _chunk_moments(fold: Fold, x: Expr) -> State:
    count = cast(fold("add", const(1, INT32)), x.dtype)  # as an integer, the C++ compiler can work it out
    mean = quotient(fold("add", x), op("maximum", count, 1), tame=True)
    return count, mean, fold("add", op("square", x - mean))


def _combine_moments(fold: Fold, count: Expr, mean: Expr, deviations: Expr) -> State:
    total = fold("add", count)
    middle = quotient(fold("add", count * mean), op("maximum", total, 1), tame=True)
    return total, middle, fold("add", op("fma", count * (mean - middle), mean - middle, deviations))


def _exponentials(exp: str) -> Reducer:
    """(m, Σ exp(x − m)) with m the maximum. Elements of -inf add nothing, even while m is -inf."""

    def shifted(x: Expr, top: Expr) -> Expr:
        return op(exp, x - op("maximum", top, float(np.finfo(x.dtype).min)))

    def merge(a: State, b: State) -> State:
        first, top = a[0] >= b[0], op("maximum", a[0], b[0])
        return top, where(first, a[1], b[1]) + where(first, b[1], a[1]) * shifted(where(first, b[0], a[0]), top)

    def chunk(fold: Fold, x: Expr) -> State:
        top = fold("maximum", x)
        return top, fold("add", shifted(x, top))

    def combine(fold: Fold, own: Expr, total: Expr) -> State:
        top = fold("maximum", own)
        return top, fold("add", total * shifted(own, top))

    def lift(values: State) -> State:
        return values[0], shifted(values[0], values[0])

    def identity(dtype: DType, _: DType) -> State:
        return const(-np.inf, dtype), const(0, dtype)

    return Reducer(
        f"max_{exp}_sum", identity, merge, lift, chunk, combine, lambda x, top: op(exp, x - top), rounds=True
    )


REDUCERS: dict[str, Reducer] = {
    reducer.name: reducer
    for reducer in (
        Reducer("add", lambda dtype: (const(0, dtype),), _merge_sums, rounds=True),
        _simple("multiply", lambda dtype: const(1, dtype)),
        _simple("maximum", lambda dtype: _extreme(dtype, highest=False)),
        _simple("minimum", lambda dtype: _extreme(dtype, highest=True)),
        _skipping_nan("fmax", highest=False),
        _skipping_nan("fmin", highest=True),
        _simple("bitwise_and", lambda dtype: const(-1, dtype)),
        *(_simple(name, lambda dtype: const(0, dtype)) for name in ("bitwise_or", "bitwise_xor", "gcd")),
        _simple("hypot", lambda dtype: const(0, dtype), rounds=True),
        *(_simple(name, lambda dtype: const(-np.inf, dtype), rounds=True) for name in ("logaddexp", "logaddexp2")),
        _positional("argmax", "greater", "greater_equal"),
        _positional("argmin", "less", "less_equal"),
        Reducer(
            "moments",
            lambda *dtypes: tuple(const(0, dtype) for dtype in dtypes),
            _merge_moments,
            lambda v: (const(1, v[0].dtype), v[0], v[0] - v[0]),
            chunk=_chunk_moments,
            combine=_combine_moments,
            rounds=True,
        ),
        _exponentials("exp"),
        _exponentials("rough_exp"),
    )
}
_RUNNING_SUM = replace(REDUCERS["add"], identity=lambda dtype: (const(-0.0 if kind(dtype) == "f" else 0, dtype),))
