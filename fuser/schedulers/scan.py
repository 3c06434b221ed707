"""Running reductions, such as `cumsum`, along any axis."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from fuser.device import WARP, Device
from fuser.integers import ceil_power, ceildiv, floor_power
from fuser.loops.fusion import Fusion, volume
from fuser.loops.nest import LoopNest
from fuser.loops.nodes import Loop
from fuser.schedulers.common import arrays_read, bytes_read, deal, load_first, powers, widest_vector
from fuser.schedulers.folding import Folding, fills, is_inner, whole_vector
from fuser.schedulers.params import ENDLESS, one_of, require

_MOST_STEPS = 3
"""One after the other, they take as long as a second launch."""


@dataclass(frozen=True)
class Scan(Folding):
    scheduler = "scan"

    steps: int = one_of(range(2**20))
    """Steps in the piece of a row that one block scans; 0 for the whole row. Pieces cost a second read."""

    @classmethod
    def accepts(cls, fusion: Fusion) -> bool:
        return bool(fusion.scans)

    @classmethod
    def guesses(cls, fusion: Fusion, device: Device) -> Iterator[Self]:
        rows, length, vector = volume(fusion.kept), volume(fusion.reduced), whole_vector(fusion)
        narrow = not is_inner(fusion) and (rows < 64 * device.processors or length <= 64)
        vector = min(vector, floor_power(8 // bytes_read(fusion)), 4) if narrow else vector
        most = max(1, min(16 if narrow else 8, 128 // (vector * bytes_read(fusion)), 2048 // (vector * fusion.cost)))
        shapes = [(most, 256, 16), (most // 2 or 1, 512, 16), (most, 256, 8), (most, 128, 32), (min(most, 4), 256, 32)]
        if narrow:
            shapes.insert(0, (most if fills(fusion, device) else min(most, 8), 256, 32))
        elif is_inner(fusion) and not fills(fusion, device):  # latency decides, so each thread takes little
            piece = (1, 128) if length <= 2 * (128 * vector) ** 2 // 3 else (2, 256)
            pieces = [piece] * (rows < device.processors and length > 2048 * vector)
            shapes[:0] = [(min(most, each), threads, 0) for each, threads in (*pieces, (4, 1024), (2, 1024), (2, 256))]
        for unroll, threads, strip in shapes:
            if is_inner(fusion):
                count = ceildiv(length, vector)
                each = 1 if rows * count <= device.processors * threads else unroll
                lanes = min(threads, ceil_power(ceildiv(count, each))) if fusion.kept else threads
                lanes = max(lanes, min(WARP, ceil_power(count)))
                params = cls(vector, min(unroll, ceildiv(count, lanes)), max(lanes, 128), lanes)
            else:
                wide = length <= 64 or rows >= 1024 * vector * device.processors
                lanes = min(ceildiv(rows, vector), 2 * WARP if wide else strip)
                threads = min(threads, ceildiv(lanes * ceildiv(length, unroll), 128) * 128)
                params = cls(vector, min(unroll, length), threads, lanes)
            yield from params._in_pieces(fusion, device)
        yield cls(1, 1, WARP, WARP if is_inner(fusion) else 1)

    def _in_pieces(self, fusion: Fusion, device: Device) -> Iterator[Self]:
        """In pieces where too few blocks would take too many steps, and then whole."""
        length, span = volume(fusion.reduced), self.span(fusion)
        blocks, steps = self.kept_blocks(fusion), ceildiv(length, span)
        if 3 * blocks < device.processors and steps > _MOST_STEPS:
            # Each piece adds up the totals of those before it, so they must be few beside its own length.
            least = round(3 * math.sqrt(length) / span)
            yield replace(self, steps=max(least, ceil_power(ceildiv(steps * blocks, 32 * device.processors))))
        yield self

    @classmethod
    def space(cls, fusion: Fusion, device: Device) -> Iterator[Self]:
        inner, widest, length = is_inner(fusion), widest_vector(fusion), volume(fusion.reduced)
        vectors = sorted(
            {widest, math.gcd(fusion.loops[-1].extent.hi, widest), min(16, 2 * widest) if inner else widest // 2 or 1}
        )
        for vector, unroll, threads in itertools.product(vectors, (1, 2, 4, 8, 16), (128, 256, 512, 1024)):
            count = ceildiv(length if inner else volume(fusion.kept), vector)
            choices = (
                powers(min(WARP, ceil_power(count // 8)), min(threads, ceil_power(count)))
                if inner
                else sorted({min(count, n) for n in powers(4, 128)})
            )
            for lanes in choices if fusion.kept else [threads]:
                params = cls(vector, unroll, threads, lanes)
                if (
                    lanes > threads
                    or (unroll > 1 and params.span(fusion) >= 2 * length)
                    or vector * unroll * bytes_read(fusion) > 256
                ):
                    continue
                blocks, steps = params.kept_blocks(fusion), ceildiv(length, params.span(fusion))
                if 8 * blocks >= device.processors or steps <= 64:
                    yield params
                if blocks < device.processors:
                    sizes = {ceildiv(steps * blocks, n * device.processors) for n in (2, 4, 16, 32)}
                    yield from (replace(params, steps=size) for size in sorted(sizes) if size < steps)

    def check(self, fusion: Fusion, device: Device) -> None:
        super().check(fusion, device)
        require(self.vector * self.unroll <= 128, "vector × unroll is more than 128 elements a thread")

    def reach(self, fusion: Fusion, loop: Loop) -> int:
        """Each piece adds up the totals before it. They must not outnumber its own elements, or time is quadratic."""
        if not self.steps or loop not in fusion.reduced:
            return ENDLESS
        return max((self.steps * self.span(fusion)) ** 2, ceil_power(loop.extent.hi))

    def _deal(
        self, nest: LoopNest, fusion: Fusion, row: Loop | None, pieces: list[Loop], loop: Loop
    ) -> tuple[LoopNest, Loop]:
        """Returns the loop of serial steps too."""
        along, beside = self.sides(fusion)
        if is_inner(fusion):
            nest, (step, batch, thread, lane) = deal(nest, loop, self.unroll, along, self.vector)
            nest, rows = deal(nest, row, beside) if row is not None else (nest, ())
            blocks, threads, order = [*rows[:1], *pieces], [*rows[1:], thread], [*rows[1:], step, batch, thread, lane]
        else:
            assert row is not None
            nest, (step, thread, batch) = deal(nest, loop, along, self.unroll)
            nest, (block, other, lane) = deal(nest, row, beside, self.vector)
            blocks, threads, order = [*pieces, block], [thread, other], [step, thread, batch, other, lane]
        nest = nest.reorder(*blocks, *order).bind(blocks, "block").bind(threads, "thread")
        return nest.unroll(batch).vectorize(lane), step

    def schedule(self, fusion: Fusion, device: Device) -> LoopNest:
        nest = fusion.nest(device)
        (loop,), stage = fusion.reduced, fusion.scans[0].stage
        nest = self.aligned(nest.merge(*fusion.kept) if fusion.kept else nest, fusion)
        row = nest.current(fusion.kept[0]) if fusion.kept else None
        if not self.steps:
            nest, step = self._deal(nest, fusion, row, [], loop)
            return load_first(nest, arrays_read(fusion), step)
        nest, (piece, loop) = deal(nest, loop, self.steps * self.span(fusion))
        own, nest = nest.loops_of(stage), nest.scan_in_pieces(stage, piece)
        twin = dict(zip(own, nest.loops_of(f"{stage}_total"), strict=True))
        nest, (earlier, batch, thread) = deal(nest, nest.loops_of(f"{stage}_before")[-1], 4, self.sides(fusion)[0])
        nest, first = self._deal(nest, fusion, None if row is None else twin[row], [twin[piece]], twin[loop])
        nest, step = self._deal(nest, fusion, row, [piece], loop)
        nest = nest.bind(thread, "threadIdx.x" if is_inner(fusion) else "threadIdx.y").unroll(batch)
        nest = nest.cache(f"{stage}_total", earlier)
        return load_first(load_first(nest, arrays_read(fusion), first), arrays_read(fusion), step)
