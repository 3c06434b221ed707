"""How reductions, normalizations and scans spread their loops over threads.

A block is `lanes` threads wide along the innermost loop, where each thread moves vectors, and the rest of its
threads lie along the other side. Which side is folded depends only on whether the innermost loop is.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from fuser.device import Device
from fuser.loops.fusion import Access, Fusion, volume
from fuser.loops.nest import LoopNest
from fuser.loops.nodes import Loop, Reduce
from fuser.schedulers.common import WIDEST, ceil_power, ceildiv, deal, deal_copy, floor_power, misalignment
from fuser.schedulers.params import HINTS, THREADS, VECTORS, Params, one_of, require

CLUSTERS = range(1, 17)
WARP = 32


def is_inner(fusion: Fusion) -> bool:
    return fusion.loops[-1] in fusion.reduced


def main_access(fusion: Fusion) -> Access:
    return max(fusion.streams, key=lambda access: access.itemsize)


def flat_streams(fusion: Fusion) -> list[Access]:
    """For short rows: the streams in which each row starts where the last one ends. Empty unless all are such."""
    if len(fusion.loops) != 2 or not is_inner(fusion) or len(fusion.reduced) != 1 or fusion.across:
        return []
    (row, column), streams = fusion.loops, list(fusion.streams)
    flat = all((a.stride(row), a.stride(column)) == (column.extent.hi, 1) for a in streams)
    alone = all(b in streams for a in streams for b in fusion.accesses if b.buffer.array is a.buffer.array)
    return streams if flat and alone else []


def state_bytes(fusion: Fusion) -> int:
    """Of all accumulators for one result."""
    return sum(max(target.dtype.itemsize, 4) for s in (*fusion.reductions, *fusion.scans) for target in s.targets)


@dataclass(frozen=True)
class Parts:
    """The folded loop is (step, unrolled, split, cluster, thread); the kept one is (block, batch, beside)."""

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
    streaming: int = field(default=0, metadata={"allowed": HINTS}, kw_only=True)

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

    def check(self, fusion: Fusion, device: Device) -> None:
        super().check(fusion, device)
        require(self.lanes <= self.threads, f"lanes={self.lanes} is more than threads={self.threads}")
        require(fusion.kept or self.lanes == self.threads, "all loops are folded, so lanes must equal threads")
        unrolled = self.vector * self.unroll * fusion.cost
        require(unrolled <= 32768, f"vector × unroll would repeat {fusion.cost} operations too often")
        if not is_inner(fusion) and self.lanes < self.threads:
            exchanged = (
                self.vector
                * state_bytes(fusion)
                * self.threads
                // max(1, WARP // self.lanes * (WARP % self.lanes == 0))
            )
            require(
                3 * exchanged <= device.shared_per_block,
                f"partial results of {exchanged:,} bytes would crowd shared memory",
            )

    def aligned(self, nest: LoopNest, fusion: Fusion) -> LoopNest:
        """Shifts rows that start off a vector's boundary, so that only the vectors at their ends are partial."""
        array, row = main_access(fusion).buffer.array, fusion.reduced[0]
        if (
            array
            and is_inner(fusion)
            and len(fusion.reduced) == 1
            and not fusion.across
            and row in main_access(fusion).loops
        ):
            by = misalignment(nest, array, row, self.vector)
            return nest if by is None else nest.shift(row, by)
        return nest

    def deal_folded(
        self, nest: LoopNest, loop: Loop, along: int, inner: bool, split: int, cluster: int
    ) -> tuple[LoopNest, Parts]:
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
        steps: Sequence[Loop] = (),
    ) -> LoopNest:
        """Orders and binds all loops. `outer` are more block loops; `steps` stand for `parts.step` in later passes."""
        blocks, rows, threads, lane = [*outer, parts.split], [], [parts.thread], parts.lane
        if loop is not None and lane is not None:
            nest, (block, row, other) = deal(nest, loop, batch, beside)
            blocks, rows, threads = [*outer, block, parts.split], [row], [other, parts.thread]
        elif loop is not None:
            nest, (block, other, lane) = deal(nest, loop, beside, self.vector)
            blocks, threads = [*outer, parts.split, block], [parts.thread, other]
        assert lane is not None
        nest = nest.reorder(*blocks, parts.cluster, parts.step, *steps, *rows, parts.unrolled, *threads, lane)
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
    vector = 4 if results >= 1024 and results * parts >= 2**18 else 1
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


def staged_rows(nest: LoopNest, fusion: Fusion, threads: int, lanes: int, batch: int) -> LoopNest:
    """Short rows: a block's rows pass through shared memory as one flat span, in full vectors whatever their length."""
    (block, column), streams = fusion.loops, flat_streams(fusion)
    nest, (block, row) = deal(nest, block, threads // lanes * batch)
    nest = nest.bind([block], "block")
    copies = {s.stage: a for a in streams for s in fusion.statements if a.buffer in s.targets}
    for stage in copies:
        nest = nest.cache_write(stage, block, "shared")
    for name, access in {access.buffer.name: access for access in streams if not access.written}.items():
        before, nest = nest.stages, nest.cache(name, block, "shared", ahead=0)
        copies |= {stage: access for stage in nest.stages if stage not in before}
    for stage, access in copies.items():
        nest = deal_copy(
            nest, [x for x in nest.loops_of(stage) if x.id != block.id], threads, WIDEST // access.itemsize, flat=True
        )
    nest, (row, beside) = deal(nest, row, threads // lanes)
    nest, (column, lane) = deal(nest, column, lanes)
    nest = nest.bind([beside, lane], "thread").unroll(column)
    for stage in (stage for stage, access in copies.items() if not access.written):
        nest = nest.cache(stage, beside)
    return in_chunks(nest.unroll(row))


def check_staged(fusion: Fusion, device: Device, threads: int, lanes: int, batch: int) -> None:
    streams, length = flat_streams(fusion), volume(fusion.reduced)
    require(streams, "staged=1 needs contiguous rows, one after the other")
    require(
        ceildiv(length, lanes) * batch <= 128,
        f"staged=1 leaves each thread too much of rows of {length}; use more lanes",
    )
    needed = threads // lanes * batch * length * sum(access.itemsize for access in streams)
    require(
        2 * needed <= device.shared_per_block,
        f"the staged rows take {needed:,} bytes, over half of a block's shared memory",
    )
