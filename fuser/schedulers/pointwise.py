"""Kernels in which no thread needs another's data."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from fuser.device import Device
from fuser.loops.fusion import Fusion, volume
from fuser.loops.nest import LoopNest
from fuser.schedulers.common import (
    MOST_CACHED,
    arrays_read,
    bytes_read,
    ceildiv,
    coarse,
    deal,
    load_first,
    misalignment,
    powers,
    widest_vector,
)
from fuser.schedulers.params import THREADS, VECTORS, Params, one_of, require

FLAT, PERIODIC, ROWS = range(3)
_MOST_UNROLLED = 16384


def _period(fusion: Fusion) -> int:
    """After how many elements the operands that lack the outermost loop repeat; 0 if there are none."""
    starts = [fusion.loops.index(a.loops[0]) for a in fusion.accesses if a.loops and a.loops[0] is not fusion.loops[0]]
    return volume(fusion.loops[min(starts) :]) if starts else 0


def _breaks_at_rows(fusion: Fusion, vector: int) -> bool:
    """Whether vectors that run on from one row into the next would not be contiguous in some large array."""
    if len(fusion.loops) < 2 or fusion.loops[-1].extent.hi % vector == 0:
        return False
    row, column = fusion.loops[-2:]
    return any(a.stride(column) == 1 and a.stride(row) != column.extent.hi for a in fusion.streams)


@dataclass(frozen=True)
class Pointwise(Params):
    scheduler = "pointwise"

    vector: int = one_of(VECTORS)
    """Neighbouring elements that a thread moves together."""
    unroll: int = one_of(range(1, 17))
    """Vectors that a thread has in flight."""
    threads: int = one_of(THREADS, 128)
    mapping: int = one_of((FLAT, PERIODIC, ROWS))
    """0: all elements in one line. 1: a thread's vectors lie a whole number of periods apart, so that it reads
    broadcast operands once. 2: they lie in successive rows of the innermost loop, and never cross a row's end."""

    @classmethod
    def accepts(cls, fusion: Fusion) -> bool:
        return not fusion.reduced

    @classmethod
    def default(cls, fusion: Fusion, device: Device) -> Self:
        if not fusion.loops:
            return cls(threads=32)
        vector, column = widest_vector(fusion), fusion.loops[-1].extent.hi
        size = coarse(fusion.loops[0].extent.hi) * volume(fusion.loops[1:])
        mapping = PERIODIC if _period(fusion) else FLAT
        if _breaks_at_rows(fusion, vector):
            mapping, vector = (ROWS, vector) if column >= 16 * vector else (FLAT, math.gcd(column, vector))
        elif len(fusion.loops) > 1 and column % vector and column % (vector // 2 or 1) == 0 and vector > 4:
            vector //= 2
        in_flight = vector * bytes_read(fusion)
        unroll = min(ceildiv(64 if mapping == PERIODIC else 32, in_flight), 8)
        if size < 64 * 128 * vector * device.processors or len(fusion.accesses) > MOST_CACHED or fusion.cost > 256:
            unroll, mapping = 1, ROWS if mapping == ROWS else FLAT
        while vector > 1 and vector * fusion.cost > _MOST_UNROLLED // 4:
            vector //= 2
        return cls(vector, unroll, 128, mapping)

    @classmethod
    def space(cls, fusion: Fusion, device: Device) -> Iterator[Self]:
        if not fusion.loops:
            return
        size, widest = volume(fusion.loops), widest_vector(fusion)
        vectors = powers(1, min(16, 2 * widest))
        for vector, unroll, threads in itertools.product(vectors, (1, 2, 4, 8), (64, 128, 256, 512, 1024)):
            if vector * unroll * threads < 4 * max(size, 256) and vector * unroll * bytes_read(fusion) <= 256:
                mappings = [FLAT, *[PERIODIC] * (unroll > 1 and _period(fusion) > 0), *[ROWS] * (len(fusion.loops) > 1)]
                yield from (cls(vector, unroll, threads, mapping) for mapping in mappings)

    def check(self, fusion: Fusion, device: Device) -> None:
        super().check(fusion, device)
        require(
            self.mapping != PERIODIC or _period(fusion),
            "mapping=1 needs an operand that repeats along the outermost loop",
        )
        require(
            self.mapping != ROWS or len(fusion.loops) > 1, "mapping=2 needs rows, and this kernel has a single loop"
        )
        unrolled = self.vector * self.unroll * fusion.cost
        require(
            unrolled <= _MOST_UNROLLED or self.vector * self.unroll == 1,
            f"vector × unroll would repeat {fusion.cost} operations too often",
        )

    def _row_length(self, fusion: Fusion) -> int:
        """The smallest whole number of periods and of vectors that fills its blocks well."""
        period, span = math.lcm(_period(fusion), self.vector), self.threads * self.vector
        return next(n for n in itertools.count(period, period) if ceildiv(n, span) * span <= 1.04 * n)

    def _busy(self, vectors: int, lanes: int) -> tuple[float, int]:
        """Roughly, the share of threads that have work in rows of so many vectors; more lanes settle a tie."""
        return round(vectors / ceildiv(vectors, lanes) * (self.threads // lanes) / self.threads, 1), lanes

    def schedule(self, fusion: Fusion, device: Device) -> LoopNest:
        nest = fusion.nest(device)
        if not fusion.loops:
            return nest
        row, lanes = fusion.loops[0], self.threads
        if self.mapping == FLAT:
            nest, (block, step, thread, lane) = deal(nest.merge(*fusion.loops), row, self.unroll, lanes, self.vector)
            nest = nest.bind([block], "block").bind([thread], "thread")
            return load_first(nest.unroll(step).vectorize(lane), arrays_read(fusion), block)
        if self.mapping == PERIODIC:
            nest, (row, column) = deal(nest.merge(*fusion.loops), row, self._row_length(fusion))
        else:
            nest, column = nest.merge(*fusion.loops[:-1]), fusion.loops[-1]
            output = next(access.buffer.array for access in fusion.streams if access.written)
            if (
                output
                and (by := misalignment(nest, output, column, self.vector)) is not None
                and by.hi >= self.vector - 1
            ):
                nest = nest.shift(column, by)
            vectors = ceildiv(nest.current(column).extent.hi, self.vector)
            lanes = max((n for n in (vectors, *powers(32, lanes)) if n <= lanes), key=lambda n: self._busy(vectors, n))
        nest, (across, thread, lane) = deal(nest, column, lanes, self.vector)
        nest, (down, beside, step) = deal(nest, row, self.threads // lanes, self.unroll)
        nest = nest.reorder(down, across, beside, step, thread, lane).bind([down, across], "block")
        nest = nest.bind([beside, thread], "thread").unroll(step).vectorize(lane)
        return load_first(nest, arrays_read(fusion), across)
