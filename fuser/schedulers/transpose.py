"""Kernels whose arrays are contiguous along different loops. A block turns one tile in shared memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from fuser.device import SECTOR, WIDEST, Device
from fuser.integers import ceildiv, floor_power
from fuser.ir import index
from fuser.loops.fusion import Access, Fusion, volume
from fuser.loops.nest import LoopNest
from fuser.loops.nodes import Loop
from fuser.schedulers.common import (
    arrays_read,
    deal,
    deal_copy,
    load_first,
    misalignment,
    powers,
    remembered,
)
from fuser.schedulers.params import ENDLESS, FLAG, THREADS, VECTORS, Params, one_of, require
from fuser.schedulers.turning import LINE, own_order, through_tiles, turned

RUNS, LINES, SHIFTED, HALO = range(4)
_CACHED = 16 * 1024
"""Bytes of an operand that L1 serves well enough in any order."""
_SMALL = 16 * 1024
"""Bytes for each processor, below which a halo costs more latency than it saves in stores."""
_MOST_TILES = 8
_MOST_PER_THREAD = 128


@remembered
def tiled(fusion: Fusion) -> list[Access]:
    large = max(access.nbytes for access in fusion.accesses)
    return turned(fusion, [access for access in fusion.accesses if access.nbytes >= min(large, _CACHED)], LINE)


@remembered
def main_sides(fusion: Fusion) -> tuple[Access, Access]:
    """The main access on each side of the tile."""
    return tiled(fusion)[0], next(access for access in fusion.accesses if access.written)


def _even(length: int, tile: int) -> int:
    """A size near `tile` that does not leave the last tile nearly empty."""
    count = max(1, round(length / tile))
    if count > 16:
        return tile
    return length if count == 1 else ceildiv(length, count * min(tile, WIDEST)) * min(tile, WIDEST)


def _covering(order: Sequence[Loop], length: int) -> list[Loop]:
    """The fewest of the fastest loops that span `length` elements."""
    return next((list(order[:n]) for n in range(1, len(order)) if volume(order[:n]) >= length), list(order))


@remembered
def _tile(fusion: Fusion, tile_in: int, tile_out: int) -> list[tuple[list[Loop], int]]:
    orders = own_order(tiled(fusion)[0]), fusion.loops[::-1]
    runs = _covering(orders[0], tile_in), _covering(orders[1], tile_out)
    if set(runs[0]).isdisjoint(runs[1]):
        return [(run[::-1], _even(volume(run), n)) for run, n in zip(runs, (tile_in, tile_out), strict=True)]
    sizes = dict.fromkeys(fusion.loops, 1)

    def length(order: Sequence[Loop]) -> tuple[int, Loop | None]:
        """How far the tile is contiguous, and the loop that would lengthen that."""
        short = next((n for n, loop in enumerate(order) if sizes[loop] < loop.extent.hi), None)
        return math.prod(
            sizes[loop] for loop in order[: len(order) if short is None else short + 1]
        ), None if short is None else order[short]

    while 3 * math.prod(sizes.values()) < 2 * tile_in * tile_out:
        sides = zip(map(length, orders), (tile_in, tile_out), strict=True)
        growable = [(run / wanted, loop) for (run, loop), wanted in sides if loop is not None]
        if not growable:
            break
        loop = min(growable, key=lambda side: side[0])[1]
        sizes[loop] = loop.extent.hi if 3 * sizes[loop] >= loop.extent.hi else 2 * sizes[loop]
    return [([loop], n) for loop, n in sizes.items() if n > 1]


@dataclass(frozen=True)
class Transpose(Params):
    scheduler = "transpose"

    tile_in: int = one_of(powers(4, 512), 64)
    """Elements along the loops in which the turned arrays are contiguous."""
    tile_out: int = one_of(powers(4, 512), 64)
    """Elements along those in which the output is. Where the two share loops, the tile grows to their product."""
    threads: int = one_of(THREADS, 256)
    vector_in: int = one_of(VECTORS)
    vector_out: int = one_of(VECTORS)
    order: int = one_of(FLAG)
    """Successive blocks follow 0: the output, or 1: the turned arrays."""
    lines: int = one_of((RUNS, LINES, SHIFTED, HALO))
    """A warp writes 0: one run of the output, or 1: a line of each of several runs, which suits the banks. For runs
    that start inside a sector, 2: its stores start on sectors, or 3: the runs do too, and the tile has a halo."""

    @classmethod
    def accepts(cls, fusion: Fusion) -> bool:
        return not fusion.reduced and 0 < len(tiled(fusion)) <= _MOST_TILES

    @classmethod
    def guesses(cls, fusion: Fusion, device: Device) -> Iterator[Self]:
        source, output = main_sides(fusion)
        size = sum(access.itemsize for access in tiled(fusion))
        side = 256 if size == 1 else 128 if size == 2 else 64 if size <= 6 else 32
        narrow = min(own_order(source)[0].extent.hi, fusion.loops[-1].extent.hi) < 16
        if volume(fusion.loops) * size < 64 * 1024 * device.processors or (narrow and size < 4):
            side //= 2
        while side > 16 and side * side * size > 2048 and volume(fusion.loops) < side * side * 2 * device.processors:
            side //= 2
        plain = cls._plain_guesses(fusion, side)
        split = cls(side, side).aligned(fusion, output) * output.itemsize < SECTOR // 2
        if not split or fusion.cost > 256:
            yield from plain
            return
        # Stores that cover part of a sector are slow in a large array, so runs start on one where they can.
        yield from itertools.islice(plain, 2 * (volume(fusion.loops) * size < _SMALL * device.processors))
        widest = WIDEST // source.itemsize if source.itemsize < 4 else 1
        side = min(side, 128) if volume(fusion.loops) * size < device.l2_bytes else side
        for tile_in, tile_out, most in ((side // 2, side, 512), (side, side // 2, 512), (side // 2, side // 2, 256)):
            for vector in (widest, 1):
                threads = min(most, max(128, tile_in * tile_out // max(vector, 4)))
                yield cls(tile_in, tile_out, threads, vector, 4 // min(4, output.itemsize), lines=HALO)
        yield from itertools.islice(plain, 2)
        for order, vector in itertools.product(FLAG, (widest, 1)):
            yield cls(32, min(512, 4 * side), 1024, vector, 1, order, SHIFTED)
        yield from plain

    @classmethod
    def _plain_guesses(cls, fusion: Fusion, side: int) -> Iterator[Self]:
        size = sum(access.itemsize for access in tiled(fusion))
        tall = max(side // 2, 64 // size) if size == 2 else min(side, 128)
        for tile_in, tile_out, each in (
            (min(side, 128), tall, 32),
            (side, tall, 32),
            (side, tall, 64),
            (side, tall, 16),
            (side // 2, side, 32),
            (side, side // 2, 64),
            (side // 4, 2 * side, 32),
            (32, 32, 16),
        ):
            tile = cls(tile_in, tile_out)
            threads = min(1024, max(128, floor_power(tile._bytes(fusion) // each)))
            vectors = [min(16 if fusion.cost <= 256 else 2, tile.aligned(fusion, a)) for a in main_sides(fusion)]
            for order in FLAG if tile._bytes(fusion) <= 64 * 1024 else ():
                yield cls(tile_in, tile_out, threads, vectors[0], vectors[1], order, LINES if vectors[1] > 1 else RUNS)
        yield cls(16, 16)

    @classmethod
    def space(cls, fusion: Fusion, device: Device) -> Iterator[Self]:
        sides, seen = main_sides(fusion), set()
        for tile in itertools.starmap(cls, itertools.product(powers(16, 512), repeat=2)):
            groups = tuple((tuple(loops), n) for loops, n in tile.tile(fusion))
            size = math.prod(n for _, n in groups)
            if groups in seen or size * sides[0].itemsize > 64 * 1024:
                continue
            seen.add(groups)
            ins, outs = ({1, (n := tile.aligned(fusion, access)), n // 2 or 1} for access in sides)
            ins.add(WIDEST // sides[0].itemsize)  # misaligned reads can still be wide
            even = max(outs)
            outs |= {2, WIDEST // sides[1].itemsize}
            for threads, *vectors, order in itertools.product((128, 256, 512, 1024), sorted(ins), sorted(outs), FLAG):
                if threads * max(vectors) <= max(size, 256) and size <= 32 * threads * min(vectors):
                    params = replace(tile, threads=threads, vector_in=vectors[0], vector_out=vectors[1], order=order)
                    yield from (replace(params, lines=n) for n in FLAG[: (vectors[1] <= even) * (1 + (vectors[1] > 1))])
                    if even * sides[1].itemsize < WIDEST:
                        yield from (replace(params, lines=n) for n in (SHIFTED, HALO))

    def aligned(self, fusion: Fusion, access: Access) -> int:
        """The widest vector at which each of the tile's contiguous runs starts."""
        groups = {loop: (loops, size) for loops, size in self.tile(fusion) for loop in loops}
        order, starts, run = own_order(access), [WIDEST // access.itemsize, index.terms(access.address)[1]], 1
        for position, loop in enumerate(order):
            loops, size = groups.get(loop, ([loop], 1))
            if access.stride(loop) != run:
                return math.gcd(*starts, run, *(access.stride(outer) or 0 for outer in order[position:]))
            run *= loop.extent.hi
            if loop is loops[0] and size < volume(loops):
                rest = (access.stride(outer) or 0 for outer in order[position + 1 :])
                return math.gcd(*starts, run // volume(loops) * size, *rest)
        return math.gcd(*starts)

    def tile(self, fusion: Fusion) -> list[tuple[list[Loop], int]]:
        """Groups of loops to merge, outermost first in each, and the tile's extent along each group."""
        return _tile(fusion, self.tile_in, self.tile_out)

    def _bytes(self, fusion: Fusion) -> int:
        return math.prod(n for _, n in self.tile(fusion)) * sum(access.itemsize for access in tiled(fusion))

    def check(self, fusion: Fusion, device: Device) -> None:
        super().check(fusion, device)
        size, needed = math.prod(n for _, n in self.tile(fusion)), self._bytes(fusion)
        require(
            2 * needed <= device.shared_per_block,
            f"the tiles take {needed:,} bytes, over half of a block's shared memory",
        )
        flat = len(self.tile(fusion)) == 2 and not any(access.written for access in tiled(fusion))
        require(
            self.lines != HALO
            or (
                flat
                and self.tile(fusion)[1][0][-1] is fusion.loops[-1]
                and all(len(a.loops) == len(fusion.loops) for a in tiled(fusion))
            ),
            "lines=3 needs full-size turned inputs, whose fastest loops are not the output's",
        )
        each = ceildiv(size, self.threads)
        sector = SECTOR // main_sides(fusion)[1].itemsize
        require(self.lines != SHIFTED or self.tile_out >= sector, f"lines=2 needs a tile_out of at least {sector}")
        require(each <= _MOST_PER_THREAD, f"each thread would move {each} elements; use more threads or a smaller tile")

    @classmethod
    def varying(cls, fusion: Fusion) -> Sequence[Loop]:
        return fusion.loops

    def reach(self, fusion: Fusion, loop: Loop) -> int:
        """A short loop shapes the tile."""
        return next((most for most in (8, 64) if loop.extent.hi <= most), ENDLESS)

    def _blocks(self, fusion: Fusion) -> list[Loop]:
        """In the order in which blocks take them, without the loops that are merged into others."""
        theirs = own_order(tiled(fusion)[0])[::-1]
        walk = [*(x for x in fusion.loops if x not in theirs), *theirs] if self.order else fusion.loops
        return [loop for loop in walk if not any(loop in loops[1:] for loops, _ in self.tile(fusion))]

    def _with_halo(self, nest: LoopNest, fusion: Fusion) -> LoopNest:
        """Each row of the output is shifted to start on a sector. The tile then holds a few more rows of the input."""
        (ins, size_in), (outs, size_out) = self.tile(fusion)
        nest, blocks, output = nest.merge(*ins).merge(*outs), self._blocks(fusion), main_sides(fusion)[1]
        nest = nest.reorder(*(loop for loop in blocks if loop not in (outs[0], ins[0])), outs[0], ins[0])
        before = nest.stages
        for name in dict.fromkeys(access.buffer.name for access in tiled(fusion)):
            nest = nest.cache(name, None, "shared")
        copies, sector = [stage for stage in nest.stages if stage not in before], SECTOR // output.itemsize
        by = misalignment(nest, output.buffer.array, outs[0], sector, SECTOR) if output.buffer.array else None
        nest, (_, row) = deal(nest if by is None else nest.shift(outs[0], by), ins[0], size_in)
        nest, (_, column) = deal(nest, outs[0], ceildiv(size_out, sector) * sector)
        nest = nest.reorder(*blocks, row, column).bind(blocks, "block")
        for stage in copies:
            nest = nest.compute_at(stage, blocks[-1])
            nest = deal_copy(
                nest, [x for x in nest.loops_of(stage) if x.id not in nest.marks], self.threads, self.vector_in
            )
        return load_first(deal_copy(nest, [row, column], self.threads, self.vector_out), arrays_read(fusion), None)

    def schedule(self, fusion: Fusion, device: Device) -> LoopNest:
        nest, tiles = fusion.nest(device), tiled(fusion)
        if self.lines == HALO:
            return self._with_halo(nest, fusion)
        inner: dict[Loop, Loop] = {}
        for loops, size in self.tile(fusion):
            nest, (_, part) = deal(nest.merge(*loops), loops[0], size)
            inner |= dict.fromkeys(loops, part)
        theirs, blocks = own_order(tiles[0])[::-1], self._blocks(fusion)
        ins, outs = (list(dict.fromkeys(inner[x] for x in order if x in inner)) for order in (theirs, fusion.loops))
        nest = nest.reorder(*blocks, *(x for x in outs if x not in ins), *ins).bind(blocks, "block")
        nest, copies = through_tiles(nest, tiles, blocks[-1])
        for stage in copies:
            nest = deal_copy(
                nest, [x for x in nest.loops_of(stage) if x.id not in nest.marks], self.threads, self.vector_in
            )
        line = min(LINE // tiles[0].itemsize, 8 * self.vector_out)
        if self.lines == LINES and len(outs) > 1 and outs[-1].extent.hi % line == 0:
            nest, (lines, within) = deal(nest, outs[-1], line)
            outs = [*outs[:-2], lines, outs[-2], within]
        output = main_sides(fusion)[1].buffer.array
        if self.lines == SHIFTED and output and outs:
            sector = SECTOR // output.dtype.itemsize
            if (by := misalignment(nest, output, outs[-1], sector, SECTOR)) is not None:
                nest, (sectors, within) = deal(nest.shift(outs[-1], by), outs[-1], sector)
                outs = [*outs[:-1], sectors, within]
        nest = deal_copy(nest, outs, self.threads, self.vector_out)
        return load_first(nest, arrays_read(fusion), None)
