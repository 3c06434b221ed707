"""Strided views, as in NumPy. NumPy itself slices and transposes them, on ghosts: arrays of zero-byte elements."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fuser.graph.nodes import Shape

_NOTHING = np.empty(1, np.dtype([]))
_ORIGIN = _NOTHING.ctypes.data


class View(NamedTuple):
    """Strides and offset count elements. An axis of size 1 has stride 0."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> Shape:
        """The axes from the largest stride to the smallest."""
        return _descending(self.strides)

    @property
    def span(self) -> range:
        """From the lowest position to the highest."""
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return range(self.offset + sum(min(r, 0) for r in reaches), self.offset + sum(max(r, 0) for r in reaches) + 1)

    @property
    def is_nested(self) -> bool:
        """Whether each nonzero stride clears all the smaller ones, as in any slice of a dense array."""
        reach = 0
        for axis in reversed(self.order):
            if 0 < abs(self.strides[axis]) <= reach:
                return False
            reach += (self.shape[axis] - 1) * abs(self.strides[axis])
        return True

    @property
    def repeats(self) -> bool:
        """Whether two elements may share a position."""
        return not self.is_nested or any(n > 1 and not step for n, step in zip(self.shape, self.strides, strict=True))

    def is_contiguous(self, order: str) -> bool:
        return not self.size or self.strides == dense(self.shape, axes_in(order, len(self.shape))).strides

    def ghost(self, writeable: bool = True) -> Any:
        return as_strided(_NOTHING, self.shape, self.strides, writeable=writeable)

    def like(self, ghost: Any) -> View:
        """The view that NumPy made of this one's ghost."""
        return strided(ghost.shape, ghost.strides, self.offset + ghost.ctypes.data - _ORIGIN)

    def invert(self, position: Any) -> tuple[list[Any], Any]:
        """The indices of a position in a nested view, and a remainder that is 0 unless it lies between elements.

        The position is an integer or an index expression. Outside the view, some index is out of range.
        """
        indices: list[Any] = [0] * len(self.shape)
        rest = position - self.span.start
        for axis in self.order:
            if step := self.strides[axis]:
                count, rest = rest // abs(step), rest % abs(step)
                indices[axis] = count if step > 0 else self.shape[axis] - 1 - count
        return indices, rest

    def within(self, base: View) -> list[View] | None:
        """For each axis of the nested `base`, the view's index along it; None unless those are all affine."""
        starts = [self.offset, *(self.offset + stride for stride in self.strides)]
        points, rests = zip(*map(base.invert, starts), strict=True)
        axes = [
            View(self.shape, tuple(at - first for at in others), first) for first, *others in zip(*points, strict=True)
        ]
        inside = all(0 <= axis.span.start < axis.span.stop <= size for axis, size in zip(axes, base.shape, strict=True))
        return axes if inside and not any(rests) else None


@lru_cache(maxsize=256)
def _descending(strides: Shape) -> Shape:
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


def strided(shape: Iterable[int], strides: Iterable[int], offset: int = 0) -> View:
    sizes = tuple(shape)
    return View(sizes, tuple(stride if size > 1 else 0 for size, stride in zip(sizes, strides, strict=True)), offset)


@lru_cache(maxsize=256)
def dense(shape: Shape, order: Shape | None = None) -> View:
    """Without gaps, the axes of `order` from outermost to innermost."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis], step = step, step * shape[axis]
    return strided(shape, strides)


def _is_packed(view: View) -> bool:
    return view == dense(view.shape, None)


def axes_in(order: str, rank: int) -> Shape:
    return tuple(range(rank))[:: -1 if order == "F" else 1]


def common_order(views: Sequence[View], rank: int) -> Shape | None:
    """The order in which NumPy lays out a result of these operands: theirs where they agree, else C's (None)."""
    if all(map(_is_packed, views)):
        return None
    strides = [(0,) * (rank - len(view.shape)) + tuple(map(abs, view.strides)) for view in views]
    inner_first: list[int] = []
    for axis in reversed(range(rank)):
        at = len(inner_first)
        for place, other in reversed(list(enumerate(inner_first))):
            votes = [steps[axis] < steps[other] for steps in strides if steps[axis] and steps[other]]
            if not all(votes):
                break
            at = place if votes else at
        inner_first.insert(at, axis)
    return tuple(reversed(inner_first))
