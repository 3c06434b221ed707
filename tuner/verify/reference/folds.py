"""Reductions and scans of intervals, in any order that a kernel may choose."""

import functools
import itertools
import math
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fuser.ir.dtypes import FLOAT64, INT64, DType, kind
from tuner.verify.reference import tiles
from tuner.verify.reference.elementwise import LIBRARY_ULPS, RULES, apply, unknown_operation
from tuner.verify.reference.interval import Interval, cast, pad, point, widen, working
from tuner.verify.reference.tiles import Box
from tuner.verify.reference.value import Canvas, Fold, History, Trait, Value, held
from tuner.verify.verdicts import Unverifiable
from workloads.threads import in_threads

SUM_ULPS = 16
"""Of the sum of magnitudes: 32 roundoffs."""

State = Sequence[np.ndarray]


@dataclass(frozen=True)
class Folder:
    """Each of the `terms` of a piece is folded with `ufunc` in the dtype `wide`; `finish` makes the interval."""

    ufunc: np.ufunc
    wide: DType
    terms: Callable[[Interval], State]
    finish: Callable[..., Interval]


def _wider(dtype: DType) -> DType:
    return np.dtype(np.longdouble) if dtype == FLOAT64 else FLOAT64


def _magnitude(x: Interval) -> np.ndarray:
    return np.abs(x.low) if x.exact else np.maximum(-x.low, x.high)


def _ordered(ufunc: np.ufunc, dtype: DType) -> Folder:
    """Exact, and rising in every element."""

    def finish(low: np.ndarray, high: np.ndarray) -> Interval:
        return point(low) if np.array_equal(low, high) else Interval(low, high)

    def terms(x: Interval) -> State:
        if x.unknown is not None and ufunc in (np.fmax, np.fmin):  # which would skip the NaN end
            return np.where(x.unknown, -np.inf, x.low), np.where(x.unknown, np.inf, x.high)
        if not x.exact and kind(dtype) in "iu" and ufunc not in (np.add, np.maximum, np.minimum, np.fmax, np.fmin):
            raise Unverifiable(f"{ufunc.__name__} folds integers that rounding can change, so any result may be right")
        return x.low, x.high

    return Folder(ufunc, dtype, terms, finish)


def _parity(dtype: DType) -> Folder:
    def finish(low: np.ndarray, high: np.ndarray) -> Interval:
        return point((low & 1).astype(dtype)).unknown_where(low != high)

    return Folder(np.add, INT64, lambda x: (x.low, x.high), finish)


def _sum(dtype: DType, count: int, counted: bool, averaged: bool) -> Folder:
    """`counted`: the terms are small integers with random signs, so every partial sum is exact.

    A running mean is not, and neither is a sum of one sign that outgrows the significand; both err by a
    few roundoffs of the total and of its typical partial sums.
    """
    limits = np.finfo(dtype)
    step = SUM_ULPS * float(limits.eps)

    def finish(low: np.ndarray, high: np.ndarray, magnitude: np.ndarray) -> Interval:
        finite = np.isfinite(magnitude)
        slack = step * np.where(finite, magnitude, 0)
        if counted:
            rounds = averaged | (magnitude * limits.eps > 2)
            slack = np.fmin(slack, 0.25 + rounds * step * (np.abs(low) + magnitude / math.sqrt(max(count, 1))))
        return cast(pad(Interval(low, high), slack), dtype).unknown_where(finite & (magnitude > limits.max))

    return Folder(np.add, _wider(dtype), lambda x: (x.low, x.high, _magnitude(x)), finish)


def _product(dtype: DType, count: int) -> Folder:
    limits = np.finfo(dtype)

    def terms(x: Interval) -> State:
        return x.low, _magnitude(x), np.maximum(np.maximum(x.low, -x.high), 0)

    def finish(value: np.ndarray, most: np.ndarray, least: np.ndarray) -> Interval:
        slack = np.where(most == least, 0, 2 * (most - least)) + limits.tiny
        return cast(widen(pad(point(value), slack), count * limits.eps / np.finfo(value.dtype).eps), dtype)

    return Folder(np.multiply, _wider(dtype), terms, finish)


def _smooth(ufunc: np.ufunc, dtype: DType) -> Folder:
    """A sum, seen through a logarithm or a square root."""

    def terms(x: Interval) -> State:
        if ufunc is np.hypot:
            x = apply(np.abs, RULES["absolute"], [x], [dtype], dtype)
        return x.low, x.high

    def finish(low: np.ndarray, high: np.ndarray) -> Interval:
        ulps = SUM_ULPS + LIBRARY_ULPS
        result = widen(cast(Interval(low, high), dtype), ulps)
        return result if ufunc is np.hypot else pad(result, ulps * np.finfo(dtype).eps)

    return Folder(ufunc, _wider(dtype), terms, finish)


def _folder(ufunc: np.ufunc, dtype: DType, count: int, counted: bool, averaged: bool) -> Folder:
    match ufunc.__name__, kind(dtype):
        case "add", "f":
            return _sum(dtype, count, counted, averaged)
        case "multiply", "f":
            return _product(dtype, count)
        case "hypot" | "logaddexp" | "logaddexp2", _:
            return _smooth(ufunc, dtype)
        case "logical_xor" | "bitwise_xor", "b":
            return _parity(dtype)
        case ("maximum" | "minimum" | "fmax" | "fmin", _) | (_, "b" | "i" | "u") if ufunc.__name__ in RULES:
            return _ordered(ufunc, dtype)
    raise unknown_operation(f"a reduction by {ufunc.__name__}")


def _once_each(work: Callable[[np.ndarray], np.ndarray], arrays: State) -> State:
    """The two ends of an exact piece are one array."""
    done = {key: np.asarray(work(array)) for key, array in {id(array): array for array in arrays}.items()}
    return [done[id(array)] for array in arrays]


def _reduce(folder: Folder, axes: tuple[int, ...], array: np.ndarray) -> np.ndarray:
    if folder.ufunc is not np.add or kind(folder.wide) != "f":
        return folder.ufunc.reduce(array, axes, folder.wide, keepdims=True)
    letters = string.ascii_letters[: array.ndim]  # einsum is the faster on short rows
    kept = "".join(letter for axis, letter in enumerate(letters) if axis not in axes)
    return np.expand_dims(np.einsum(f"{letters}->{kept}", array, dtype=folder.wide), axes)


def fold(ufunc: np.ufunc, x: Value, axes: tuple[int, ...], running: bool = False, averaged: bool = False) -> Value:
    """Folds in the working dtype, and keeps the folded axes. `averaged` says that a sum is on its way to a mean."""
    dtype, traits = working(x.dtype), x.history.traits
    countable = ufunc is np.add and kind(dtype) == "f" and Trait.FRACTIONAL not in traits
    counted = countable and Trait.DATA in traits and Trait.ARBITRARY not in traits
    record = Fold(x.shape, axes, running, countable)
    folder, read = _folder(ufunc, dtype, record.count, counted, averaged), x.reader()
    shape = tuple(1 if axis in axes and not running else size for axis, size in enumerate(x.shape))
    result = Canvas(shape, dtype)

    def terms(box: Box) -> State:
        piece = cast(read(box), dtype)
        return folder.terms(piece.unknown_where(piece.unknown))  # all in one form, so that two do not make a NaN

    def total(box: Box) -> State:
        return _once_each(functools.partial(_reduce, folder, axes), terms(box))

    def merge(a: State, b: State) -> State:
        return [folder.ufunc(first, second) for first, second in zip(a, b, strict=True)]

    def finish_group(group: list[Box]) -> None:
        states = [totals[str(box)] for box in group] if len(group) > 1 else [total(group[0])]
        place = tuple(slice(None) if axis in axes else cut for axis, cut in enumerate(group[0]))
        result.put(place, folder.finish(*functools.reduce(merge, states)))

    def finish_piece(job: tuple[Box, State | None]) -> None:
        box, before = job
        state = _once_each(lambda term: folder.ufunc.accumulate(term, axes[0], folder.wide), terms(box))
        result.put(box, folder.finish(*(state if before is None else merge(before, state))))

    groups = tiles.tiles(x.shape, axes)
    shared = [box for group in groups if len(group) > 1 for box in group]
    totals = dict(zip(map(str, shared), in_threads(total, shared), strict=True))
    if running:
        jobs: list[tuple[Box, State | None]] = []
        for first, *rest in groups:
            carries = itertools.accumulate((totals[str(box)] for box in [first, *rest][:-1]), merge)
            jobs += [(first, None), *zip(rest, carries, strict=True)]
        in_threads(finish_piece, jobs)
    else:
        in_threads(finish_group, groups)
    fractional = Trait.NONE if RULES[ufunc.__name__].whole else Trait.FRACTIONAL
    return held(result.finish(), x.history | History(Trait.COMPUTED | fractional, frozenset([record])))


def position(x: Value, axis: int, greatest: bool) -> Value:
    """`argmax` or `argmin`, keeping the axis: from the first to the last element that can be the first extreme."""
    best = fold(np.maximum if greatest else np.minimum, x, (axis,))
    tops, read, length = best.whole(), x.reader(), x.shape[axis]
    beats, reaches = (np.greater, np.greater_equal) if greatest else (np.less, np.less_equal)

    def first(mask: np.ndarray, start: int) -> np.ndarray:
        at = mask.argmax(axis, keepdims=True)
        return np.where(np.take_along_axis(mask, at, axis), at + start, length)

    def search(box: Box) -> State:
        piece, start = cast(read(box), tops.dtype), box[axis].start
        sure, bar = (piece.low, tops.low) if greatest else (piece.high, tops.high)
        possible, bar = piece.high if greatest else piece.low, tiles.part(bar, box)
        leader = first(reaches(sure, bar) | (sure != sure), start)
        if piece.exact:
            return leader, leader, np.full_like(leader, -1)
        rival = length - 1 - first(np.flip(beats(possible, bar), axis), length - start - sure.shape[axis])
        return leader, first(reaches(possible, bar) | (sure != sure), start), rival

    groups, result = tiles.tiles(x.shape, (axis,)), Canvas(best.shape, INT64)
    found = iter(in_threads(search, [box for group in groups for box in group]))
    for group in groups:
        leaders, earliest, latest = zip(*(next(found) for _ in group), strict=True)
        low, high = np.min(earliest, axis=0), np.maximum(np.min(leaders, axis=0), np.max(latest, axis=0))
        place = (*group[0][:axis], slice(None), *group[0][axis + 1 :])
        result.put(place, point(low) if np.array_equal(low, high) else Interval(low, high))
    return held(result.finish().unknown_where(tops.unknown), best.history.without(Trait.FRACTIONAL))
