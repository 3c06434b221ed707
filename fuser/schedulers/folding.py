"""How reductions, normalizations and scans spread their loops over threads.

A block is `lanes` threads wide along the innermost loop, where each thread moves vectors, and the rest of its
threads lie along the other side. Which side is folded depends only on whether the innermost loop is.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fuser.device import SECTOR, WARP, Device
from fuser.integers import ceil_power, ceildiv, floor_power
from fuser.loops.fusion import Access, Fusion, volume
from fuser.loops.nest import LoopNest
from fuser.loops.nodes import Array, Loop, Reduce
from fuser.schedulers.common import arrays_read, bytes_read, deal, misalignment, remembered, widest_vector
from fuser.schedulers.params import THREADS, VECTORS, Params, one_of, require
from fuser.schedulers.turning import own_order, turn, turned

CLUSTERS = range(1, 17)
_ONE_WAVE = 64 * 1024
"""Bytes for each processor, under which latency decides and a second launch costs more than it gains."""


def fills(fusion: Fusion, device: Device, each: int = _ONE_WAVE) -> bool:
    """Whether there are more than so many bytes to read for each processor."""
    return volume(fusion.loops) * bytes_read(fusion) > each * device.processors


def is_inner(fusion: Fusion) -> bool:
    return fusion.loops[-1] in fusion.reduced


@remembered
def main_access(fusion: Fusion) -> Access:
    """The stream that vectors are aligned to. A write comes first, since a misaligned read can still be wide."""
    last = fusion.loops[-1]
    return max(fusion.streams, key=lambda access: (access.stride(last) == 1, access.written, access.itemsize))


def contiguous_run(access: Access, loops: Sequence[Loop]) -> int:
    """How many elements in a row the innermost of the loops touch."""
    run = 1
    for loop in reversed(loops):
        if access.stride(loop) != run:
            break
        run *= loop.extent.hi
    return run


def _innermost(fusion: Fusion) -> Sequence[Loop]:
    """The loops that are merged with the innermost."""
    return fusion.reduced if is_inner(fusion) else fusion.kept


@remembered
def run_length(fusion: Fusion) -> int:
    """The elements that lie in a row along the side where vectors are."""
    return contiguous_run(main_access(fusion), _innermost(fusion))


@remembered
def shifts(fusion: Fusion) -> bool:
    """Whether each row is one run, which can be shifted to start on a vector's boundary."""
    return is_inner(fusion) and not fusion.across and run_length(fusion) == volume(fusion.reduced)


def whole_vector(fusion: Fusion) -> int:
    """The widest vector that stays within a run, or whose partial ends would be few."""
    widest, run = widest_vector(fusion), run_length(fusion)
    long = run == volume(_innermost(fusion)) and run >= 8 * widest
    return (
        widest if long and (shifts(fusion) or len(fusion.streams) == len(streamed(fusion))) else math.gcd(run, widest)
    )


@remembered
def turned_streams(fusion: Fusion) -> list[Access]:
    return turned(fusion, fusion.streams, SECTOR)


@remembered
def streamed(fusion: Fusion) -> list[Array]:
    """The large arrays that are read."""
    return [array for array in arrays_read(fusion) if any(a.buffer.array is array for a in fusion.streams)]


def wraps(fusion: Fusion) -> bool:
    """Whether the two innermost loops, one kept and one reduced, walk the main array as one."""
    if len(fusion.loops) < 2 or (fusion.loops[-1] in fusion.reduced) == (fusion.loops[-2] in fusion.reduced):
        return False
    outer, inner, main = *fusion.loops[-2:], main_access(fusion)
    return (main.stride(outer), main.stride(inner)) == (inner.extent.hi, 1) and (
        not is_inner(fusion) or len(fusion.reduced) > 1
    )


def crossed_loop(fusion: Fusion) -> Loop | None:
    """Where nothing is kept: the fastest loop of the streams that are not contiguous along the innermost."""
    accesses = [] if fusion.kept else turned_streams(fusion)
    fastest = own_order(accesses[0])[0] if accesses else None
    return None if fastest is fusion.loops[-1] else fastest


@remembered
def state_bytes(fusion: Fusion) -> int:
    """Of all accumulators for one result."""
    return sum(max(target.dtype.itemsize, 4) for s in (*fusion.reductions, *fusion.scans) for target in s.targets)


def check_grouping(fusion: Fusion, device: Device, cluster: int, batch: int) -> None:
    require(cluster <= device.max_cluster, f"{device.name} has clusters of at most {device.max_cluster} blocks")
    rows = is_inner(fusion) and fusion.kept
    require(batch == 1 or rows, "batch needs rows: a reduced innermost loop, and a kept one")


@dataclass(frozen=True)
class Parts:
    """Of the folded loop. The kept one is (block, batch, beside)."""

    step: Loop
    unrolled: Loop
    split: Loop
    cluster: Loop
    thread: Loop
    lane: Loop | None = None


@dataclass(frozen=True)
class Folding(Params):
    vector: int = one_of(VECTORS)
    """Neighbouring elements that a thread moves together."""
    unroll: int = one_of(range(1, 65))
    """Vectors of the folded loops that a thread has in flight."""
    threads: int = one_of(THREADS, 256)
    lanes: int = one_of(range(1, 1025), 32)
    """Threads along the innermost loop."""

    def sides(self, fusion: Fusion) -> tuple[int, int]:
        """Threads along the folded loops, and along the kept ones."""
        others = self.threads // self.lanes
        return (self.lanes, others) if is_inner(fusion) else (others, self.lanes)

    def span(self, fusion: Fusion) -> int:
        """Iterations of the folded loops that a block covers in one step."""
        return self.sides(fusion)[0] * self.unroll * (self.vector if is_inner(fusion) else 1)

    def kept_each(self, fusion: Fusion, batch: int = 1) -> int:
        """Iterations of the kept loops in one block."""
        return self.sides(fusion)[1] * batch * (1 if is_inner(fusion) else self.vector)

    def kept_blocks(self, fusion: Fusion, batch: int = 1) -> int:
        return ceildiv(volume(fusion.kept), self.kept_each(fusion, batch))

    def in_tiles(self, fusion: Fusion) -> bool:
        """Whether threads lie along two reduced loops."""
        return False

    def check(self, fusion: Fusion, device: Device) -> None:
        super().check(fusion, device)
        require(self.lanes <= self.threads, f"lanes={self.lanes} is more than threads={self.threads}")
        require(
            fusion.kept or self.lanes == self.threads or self.in_tiles(fusion),
            "all loops are folded, so lanes must equal threads",
        )
        unrolled = self.vector * self.unroll * fusion.cost
        require(unrolled <= 32768, f"vector × unroll would repeat {fusion.cost} operations too often")
        exchanged = self.exchanged_bytes(fusion)
        require(
            exchanged <= device.shared_per_block, f"partial results would take {exchanged:,} bytes of shared memory"
        )

    def exchanged_bytes(self, fusion: Fusion) -> int:
        """A bound on the shared memory through which a block's threads combine column results."""
        if is_inner(fusion) or self.lanes == self.threads:
            return 0
        in_warp = WARP // self.lanes if WARP % self.lanes == 0 else 1
        return 3 * self.vector * state_bytes(fusion) * self.threads // in_warp

    def uneven_bytes(self, fusion: Fusion, batch: int) -> int:
        """Rows whose lanes straddle warps cannot be folded by shuffles, and go through so much shared memory."""
        uneven = is_inner(fusion) and WARP % self.lanes and self.lanes % WARP
        return 2 * self.threads * batch * state_bytes(fusion) if uneven else 0

    def aligned(self, nest: LoopNest, fusion: Fusion) -> LoopNest:
        """Shifts rows that start off a vector's boundary, so that only the vectors at their ends are partial."""
        array, row = main_access(fusion).buffer.array, fusion.reduced[0]
        by = misalignment(nest, array, row, self.vector) if array and shifts(fusion) else None
        return nest if by is None else nest.shift(row, by)

    def turned(self, nest: LoopNest, fusion: Fusion, step: Loop, tiles: int = 1) -> LoopNest:
        """Streams that are contiguous along the other side go through shared memory, if there is room for `tiles`."""
        accesses = turned_streams(fusion)
        size = self.threads * self.vector * self.unroll * tiles * sum(access.itemsize for access in accesses)
        return turn(nest, accesses, step, self.threads) if 0 < 4 * size <= nest.device.shared_per_block else nest

    def deal_folded(
        self, nest: LoopNest, loop: Loop, along: int, inner: bool, split: int, cluster: int, blocked: bool = False
    ) -> tuple[LoopNest, Parts]:
        """With `blocked`, what a block has in flight lies together, and is not interleaved with other blocks'."""
        if blocked:
            nest, (s, g, c, u, *rest) = deal(nest, loop, split, cluster, self.unroll, along, *[self.vector] * inner)
            return nest, Parts(s, u, g, c, *rest)
        nest, parts = deal(nest, loop, self.unroll, split, cluster, along, *[self.vector] * inner)
        return nest, Parts(*parts)

    def deal_kept(
        self,
        nest: LoopNest,
        loop: Loop | None,
        parts: Parts,
        beside: int,
        batch: int = 1,
        outer: Sequence[Loop] = (),
    ) -> LoopNest:
        """Orders and binds all loops. `outer` are more block loops."""
        blocks, rows, threads, lane = [*outer, parts.split], [], [parts.thread], parts.lane
        if loop is not None and lane is not None:
            nest, (block, row, other) = deal(nest, loop, batch, beside)
            blocks, rows, threads = [*outer, block, parts.split], [row], [other, parts.thread]
        elif loop is not None:
            nest, (block, other, lane) = deal(nest, loop, beside, self.vector)
            blocks, threads = [*outer, parts.split, block], [parts.thread, other]
        assert lane is not None
        nest = nest.reorder(*blocks, parts.cluster, parts.step, *rows, parts.unrolled, *threads, lane)
        nest = nest.bind(blocks, "block").bind([parts.cluster], "cluster").bind(threads, "thread")
        return nest.unroll(*rows, parts.unrolled).vectorize(lane)


def in_chunks(nest: LoopNest) -> LoopNest:
    """Reducers that are cheaper pass by pass run that way over what a thread holds at once."""
    for statement in nest.statements:
        if isinstance(statement, Reduce) and statement.reducer.chunk:
            keep = [loop for loop in statement.reduced if not nest.unrolled(loop)]
            if len(keep) < len(statement.reduced):
                nest = nest.rfactor(statement.stage, keep)
    return nest


def deal_fold(nest: LoopNest, stage: str, threads: int = 512, in_block: bool = False) -> LoopNest:
    """Schedules the fold of partial results, and what follows it: in a launch of its own, or `in_block`.

    There are few of them, so latency decides: many threads read a few each, all at once.
    """
    fold = nest.statement(stage)
    own = [loop for loop in fold.loops if loop.live and loop.id not in nest.marks]
    kept, folded = [loop for loop in own if loop in fold.kept], [loop for loop in own if loop in fold.reduced]
    results, parts = volume(kept), volume(folded)
    vector = 4 if results >= 1024 and results * parts >= 2**20 else 1
    each = min(16, max(4, results * parts // (vector * threads * nest.device.processors)))
    beside = min(ceil_power(results), max(8, threads // ceil_power(ceildiv(parts, each))))
    beside = min(results, threads) if in_block else beside
    along = min(floor_power(threads // beside), ceil_power(ceildiv(parts, 2)), WARP if in_block else threads)
    bound, order, last = [], [], []
    if kept:
        nest, (block, other, lane) = deal(nest.merge(*kept), kept[0], beside, vector)
        nest, bound, order, last = nest if in_block else nest.bind([block], "block"), [other], [block], [lane]
        nest = nest.vectorize(lane)
    if folded:
        nest, (step, batch, thread) = deal(nest.merge(*folded), folded[0], min(ceildiv(parts, along), 16), along)
        bound = [*bound, thread] if in_block else [thread, *bound]
        nest = nest.reorder(*order, step, batch, *bound, *last).unroll(batch)
        sources = (
            read.source.name for s in nest.statements_in(step) for read in s.reads if read.source.memory == "global"
        )
        for name in dict.fromkeys(sources):
            nest = nest.cache(name, step)
    return nest.bind(bound, "thread")
