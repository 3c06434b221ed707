"""The range of right values for each element of an array."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fuser.ir.dtypes import BOOL, FLOAT32, DType, is_half, kind


@dataclass(frozen=True, eq=False)
class Interval:
    """Both ends have the array's own dtype, and are one object if every element is exact.

    An element whose ends are both NaN must be NaN. One with a single NaN end is unknown: it may be anything.
    """

    low: np.ndarray
    high: np.ndarray

    @property
    def exact(self) -> bool:
        return self.low is self.high

    @property
    def dtype(self) -> DType:
        return self.low.dtype

    @property
    def ends(self) -> tuple[np.ndarray, ...]:
        return (self.low,) if self.exact else (self.low, self.high)

    def map(self, rising: Callable[[np.ndarray], np.ndarray]) -> Interval:
        """For data movement, and functions that keep the order."""
        ends = [np.asarray(rising(end)) for end in self.ends]
        return Interval(ends[0], ends[-1])

    @functools.cached_property
    def unknown(self) -> np.ndarray | None:
        """The elements with one NaN end, or None if there are none."""
        if self.exact or not any(map(has_nan, self.ends)):
            return None
        mask = np.isnan(self.low) != np.isnan(self.high)
        return mask if mask.any() else None

    def unknown_where(self, mask: np.ndarray | None) -> Interval:
        if mask is None or not mask.any():
            return self
        if kind(self.dtype) == "f":
            least, most = np.nan, np.inf
        else:
            least, most = (0, 1) if self.dtype == BOOL else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        low, high = np.array(least, self.dtype), np.array(most, self.dtype)
        return Interval(np.where(mask, low, self.low), np.where(mask, high, self.high))

    def holds_zero(self) -> np.ndarray:
        return (self.low <= 0) & (self.high >= 0) & (self.low != self.high)


def point(value: object) -> Interval:
    array = np.asarray(value)
    return Interval(array, array)


def has_nan(array: np.ndarray) -> bool:
    if kind(array.dtype) != "f" or not array.size:
        return False
    return bool(np.isnan(array.astype(working(array.dtype), copy=False).min()))


def working(dtype: DType) -> DType:
    """The dtype that arithmetic happens in."""
    return FLOAT32 if is_half(dtype) else dtype


def hull(values: Sequence[np.ndarray]) -> Interval:
    """The least interval that holds all these values. Where only some are NaN it is unknown."""
    if len(values) == 1:
        return point(values[0])
    result = Interval(*(np.asarray(functools.reduce(pick, values)) for pick in (np.minimum, np.maximum)))
    if kind(result.dtype) != "f" or result.low.astype(working(result.dtype), copy=False).min(initial=0) > -np.inf:
        return result
    endless = (result.low == -np.inf) & (result.high == np.inf)  # zero times infinity may lie between
    return result.unknown_where(endless | np.isnan(result.low) & ~np.isnan(functools.reduce(np.fmax, values)))


def widen(x: Interval, ulps: float) -> Interval:
    """Allows a relative error. Zeros, infinities and NaN stay as they are."""
    step = ulps * np.finfo(x.dtype).eps
    down, up = x.dtype.type(1 - step), x.dtype.type(1 + step)
    if not x.low.size or x.low.min() >= 0:
        return Interval(np.asarray(x.low * down), np.asarray(x.high * up))
    low, high = np.asarray(x.low * down), np.asarray(x.high * up)
    if x.exact:
        return Interval(np.asarray(np.minimum(low, high)), np.maximum(low, high, out=high))
    return Interval(np.minimum(low, x.low * up, out=low), np.maximum(high, x.high * down, out=high))


def pad(x: Interval, slack: np.ndarray | np.floating) -> Interval:
    """Allows an absolute error."""
    return Interval(np.asarray(x.low - slack), np.asarray(x.high + slack))


def cast(x: Interval, dtype: DType) -> Interval:
    if x.dtype == dtype:
        return x
    result = x.map(lambda end: end.astype(dtype))
    if kind(dtype) == "f":
        return result
    if dtype == BOOL:
        return result if x.exact else hull(result.ends).unknown_where(x.holds_zero()).unknown_where(x.unknown)
    if kind(x.dtype) == "f":  # C leaves a float that is out of the integer's range undefined
        limits, (low, high) = np.iinfo(dtype), (np.trunc(end.astype(np.float64)) for end in (x.low, x.high))
        return result.unknown_where(~((low >= limits.min) & (high < limits.max + 1.0)))
    if x.exact:
        return result
    return result.unknown_where((result.low != x.low) | (result.high != x.high) if kind(x.dtype) != "b" else None)
