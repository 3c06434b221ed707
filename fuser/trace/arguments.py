"""The caller's arrays: their storages, writes that reach several of them, and the views that a call updates."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fuser.graph.nodes import Input, Tensor
from fuser.runtime import Layout, address, describe, host
from fuser.trace.array import Array
from fuser.trace.sharing import Sharing
from fuser.trace.state import refusal
from fuser.trace.storage import Storage
from fuser.trace.views import View, strided

Box = tuple[range, ...]

_REGIONS = 8
"""Of one argument that are updated separately. More are merged."""
_TILES = 4
"""Regions of one shape that stay separate even if they adjoin. One thread then updates an element of each, so it can
read them all first, as a rotation of two halves must."""


class Arguments:
    """The arrays of one call, numbered as `Input.argument` numbers them."""

    def __init__(self) -> None:
        self.storages: list[ArgumentStorage] = []
        self.writes: list[tuple[ArgumentStorage, View, Tensor]] = []

    def add(self, real: Any, name: str) -> Array:
        storage = ArgumentStorage(self, describe(real), address(real), name)
        self.storages.append(storage)
        for write in self.writes:
            storage.follow(*write)
        return Array(storage, storage.whole)

    def sharing(self) -> Sharing:
        written = frozenset(storage.number for storage in self.storages if storage.written)
        return Sharing([x.layout for x in self.storages], written, [x.address for x in self.storages])

    def updates(self) -> tuple[tuple[Input, Tensor], ...]:
        """Also tells each `Input` which arguments overlap its own, now that all arguments and writes are known."""
        found: dict[tuple[int, View], tuple[Input, Tensor]] = {}
        for storage in self.storages:
            for view in storage.regions():
                place = storage.address + view.offset * storage.layout.dtype.itemsize, view._replace(offset=0)
                found.setdefault(place, (storage.input(view), storage.read(view)))
        for storage in self.storages:
            for tensor in storage.inputs.values():
                object.__setattr__(tensor, "overlaps", frozenset(storage.overlaps))
        return tuple(found.values())


class ArgumentStorage(Storage):
    def __init__(self, arguments: Arguments, layout: Layout, first: int, name: str) -> None:
        self.arguments, self.layout, self.address, self.name = arguments, layout, first, name
        self.number = len(arguments.storages)
        self.whole = View(layout.shape, layout.strides)
        self.inputs: dict[View, Input] = {}
        self.written: dict[View, None] = {}
        self.overlaps: set[int] = set()
        start, stop = layout.extent
        self.start, self.stop = first + start, first + stop
        base = self.whole
        if not base.is_nested and base.size:
            base = View((len(base.span),), (1,), base.span.start)
        super().__init__(self.input(base), base)
        self.reads[self.whole] = self.input(self.whole)

    def input(self, view: View) -> Input:
        if view not in self.inputs:
            dtype, phase = self.layout.dtype, self.layout.phase
            self.inputs[view] = Input(view.shape, dtype, self.number, view.strides, view.offset, phase, name=self.name)
        return self.inputs[view]

    def write(self, view: View, value: Tensor) -> None:
        if self.base != self.whole:
            raise refusal(
                f"the elements of {self.name} may overlap each other, so a write is ambiguous", "write to a copy"
            )
        self.overwrite(view, value)
        self.written[view] = None
        self.arguments.writes.append((self, view, value))
        for other in self.arguments.storages:
            other.follow(self, view, value)

    def follow(self, writer: ArgumentStorage, view: View, value: Tensor) -> None:
        """Takes over a write to another argument, where the two share memory."""
        if writer is self or writer.stop <= self.start or self.stop <= writer.start or not self.whole.size:
            return
        if self.layout.repacked or writer.layout.repacked or not np.shares_memory(self._outline(), writer._outline()):
            return
        shift, partial = divmod(writer.address - self.address, self.layout.dtype.itemsize)
        if partial or writer.layout.dtype != self.layout.dtype:
            raise refusal(
                f"{writer.name} is written, and shares memory with {self.name} of another dtype", "pass a copy"
            )
        self.overlaps.add(writer.number)
        writer.overlaps.add(self.number)
        self.overwrite(view._replace(offset=view.offset + shift), value)

    def _outline(self) -> Any:
        """An ndarray at the argument's address, which may be a GPU's and is never read."""
        return host.view(self.address, self.layout.dtype, self.layout.shape, self.layout.strides)

    def regions(self) -> Iterator[View]:
        """A few small views, apart from each other, that cover all that was written."""
        if 1 < len(self.written) <= _TILES and _are_tiles([self._box(view) for view in self.written]):
            return iter(self.written)
        groups: dict[Box, View] = {}
        for view in self.written:
            box = self._box(view)
            while near := next((other for other in groups if len(groups) >= _REGIONS or _adjoin(box, other)), None):
                del groups[near]
                box = _union(box, near)
                view = self._view(box)
            groups[box] = view
        return iter(groups.values())

    def _box(self, view: View) -> Box:
        axes = view.within(self.base)
        if axes is None:
            return tuple(map(range, self.base.shape))
        return tuple(range(axis.span.start, axis.span.stop, math.gcd(*axis.strides) or 1) for axis in axes)

    def _view(self, box: Box) -> View:
        pairs = list(zip(box, self.base.strides, strict=True))
        return strided(
            map(len, box), (r.step * stride for r, stride in pairs), sum(r.start * stride for r, stride in pairs)
        )


def _union(a: Box, b: Box) -> Box:
    def cover(x: range, y: range) -> range:
        step = math.gcd(x.start - y.start, *(r.step for r in (x, y) if len(r) > 1))
        return range(min(x.start, y.start), max(x[-1], y[-1]) + 1, step or 1)

    return tuple(map(cover, a, b))


def _meet(a: Box, b: Box) -> bool:
    return all(x[0] <= y[-1] and y[0] <= x[-1] for x, y in zip(a, b, strict=True))


def _are_tiles(boxes: Sequence[Box]) -> bool:
    pairs = itertools.combinations(boxes, 2)
    return all(list(map(len, a)) == list(map(len, b)) and not _meet(a, b) for a, b in pairs)


def _adjoin(a: Box, b: Box) -> bool:
    """Whether they may overlap, or together fill their union."""
    sizes = [math.prod(map(len, box)) for box in (a, b, _union(a, b))]
    return sizes[2] <= sizes[0] + sizes[1] or _meet(a, b)
