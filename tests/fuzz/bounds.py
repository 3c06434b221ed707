"""Runs steps in NumPy, and bounds how far a right kernel may be from each result.

Floats hold whole numbers below 2²⁴ until a step rounds, so up to there they must match exactly. From there on a
value has a slack for each element: what its operands' slack carries in, plus NumPy's own error (its distance from
the same step in a wider type), plus the error that the step is allowed.
"""

import warnings
from contextlib import contextmanager

import ml_dtypes
import numpy as np

from fuser.ir.dtypes import FLOAT32, is_half, kind
from tests.fuzz.cases import NAMESPACE

WHOLE = 2**24
_MOST_ELEMENTS = 2**20


class Unfit(Exception):
    """NumPy refuses the step, or nothing sound can be said of its result."""


def require(condition):
    if not condition:
        raise Unfit


@contextmanager
def quietly():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def is_float(x):
    return kind(np.asarray(x).dtype) == "f"


def magnitude(x):
    """In float64. Infinities and NaN, which must match exactly, count as 0."""
    wide = abs(np.asarray(x).astype(np.float64))
    return np.where(wide < np.inf, wide, 0)


class Reference:
    """The values of one call so far."""

    def __init__(self, arguments=()):
        self.values = {**NAMESPACE, **dict(arguments)}
        self.slack = {}

    def evaluate(self, code, how=eval, /, **others):
        try:
            return how(code, self.values, others)
        except (ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError) as error:
            raise Unfit from error

    def run(self, step):
        inexact = any(name in self.slack for name in step.operands)
        require(step.carry or not inexact)
        if not step.name:
            self.evaluate(step.code, exec)
            return
        result = self.evaluate(step.code)
        require(np.size(result) <= _MOST_ELEMENTS and np.ndim(result) <= 6)
        self.slack.pop(step.name, None)
        if is_float(result):
            require(magnitude(result).max(initial=0) < (2**14 if result.dtype == np.float16 else WHOLE))
            if (inexact or step.ulps or step.scale != "r") and (
                slack := self._slack(step, result, inexact)
            ) is not None:
                self.slack[step.name] = slack
        else:
            require(not inexact)
        self.values[step.name] = result

    def _slack(self, step, result, inexact):
        operands = {name: self.values[name] for name in step.operands}
        sizes = {name: magnitude(x) for name, x in operands.items()}
        errors = {f"e{n}": self.slack.get(name, 0 * sizes[name]) for n, name in enumerate(step.operands)}

        def bound(text):
            code = text.format(*step.operands, **{name: name for name in errors})
            return self.evaluate(code, **sizes, **errors, r=magnitude(result))

        carried = bound(step.carry) if inexact else 0
        require(np.all((carried >= 0) & (carried < 2**10)))
        if not step.rounds:
            return np.broadcast_to(carried, result.shape)
        finer = np.longdouble if result.dtype == np.float64 and step.scale != "r" else float
        wide = self.evaluate(step.code, **{n: x.astype(finer) for n, x in operands.items() if hasattr(x, "astype")})
        wide, scale = np.asarray(wide).astype(float), bound(step.scale)
        require(np.array_equal(np.isfinite(wide), np.isfinite(result)))
        if not (inexact or step.ulps):
            require(np.max(scale, initial=0) < WHOLE)
            require(np.array_equal(wide.astype(result.dtype).astype(float), result.astype(float), equal_nan=True))
            return None
        stored = ml_dtypes.finfo(result.dtype)
        computed = np.finfo(FLOAT32) if is_half(result.dtype) else stored
        own = (step.ulps or 32 * (step.scale != "r")) * float(computed.eps) * (scale + carried)
        last = 2 * float(stored.eps) * (magnitude(wide) + carried) + float(stored.smallest_subnormal + computed.tiny)
        return carried + magnitude(result.astype(float) - wide) + own + last


def difference(label, actual, expected, slack=None):
    """How `actual` is wrong, or nothing. The sign of a zero is not compared."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{label} is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if is_float(expected):
        actual, expected = actual.astype(float), expected.astype(float)
    right = (actual == expected) | ((actual != actual) & (expected != expected))
    if slack is not None:
        right |= abs(actual - expected) <= slack
    if right.all():
        return ""
    at = tuple(np.argwhere(~right)[0].tolist())
    allowed = "" if slack is None else f" ± {np.broadcast_to(slack, right.shape)[at]:.3g}"
    return f"{label}{list(at)} is {actual[at]}, not {expected[at]}{allowed}; {(~right).sum()} of {right.size} are wrong"
