"""Reductions over inner, outer, middle or several axes, whose results are not spread back over them."""

from __future__ import annotations

import math
from dataclasses import dataclass

from fuser.device import Device
from fuser.loops.fusion import Fusion
from fuser.loops.nest import LoopNest
from fuser.loops.nodes import Loop
from fuser.schedulers.common import arrays_read, deal, load_first
from fuser.schedulers.folding import (
    CLUSTERS,
    Folding,
    check_grouping,
    crossed_loop,
    deal_fold,
    in_chunks,
    is_inner,
    state_bytes,
    streamed,
    wraps,
)
from fuser.schedulers.params import FLAG, one_of, require
from fuser.schedulers.reduction import choices
from fuser.schedulers.staged import check_staged, staged_rows


@dataclass(frozen=True)
class Reduction(Folding):
    scheduler = "reduction"

    batch: int = one_of((1, 2, 4, 8, 16))
    """Short rows that a thread has in flight."""
    cluster: int = one_of(CLUSTERS)
    """Blocks of a cluster that share a result."""
    split: int = one_of(range(1, 2**16))
    """Blocks or clusters that share a result, through partial results and a second launch."""
    staged: int = one_of(FLAG)
    """Short rows pass through shared memory as one flat span."""
    wrapped: int = one_of((0, 1, 2, 4))
    """Vectors run on across the end of the innermost loop, and the partial results are sorted out afterwards.
    The rows then start on a multiple of so many vectors."""
    streaming: int = one_of(FLAG)
    """The large inputs are hinted to leave the caches first, which keeps a small output in L2."""

    @classmethod
    def accepts(cls, fusion: Fusion) -> bool:
        return bool(fusion.reductions) and len(fusion.passes) == 1 and not fusion.across

    guesses = classmethod(choices.guesses)
    space = classmethod(choices.space)

    def wrap(self, fusion: Fusion) -> int:
        """Iterations of the second innermost loop that make a whole number of vectors."""
        return max(1, self.wrapped * self.vector // math.gcd(fusion.loops[-1].extent.hi, self.vector))

    def exchanged_bytes(self, fusion: Fusion) -> int:
        gathered = self.kept_each(fusion, self.batch) * state_bytes(fusion) * (self.cluster + 1) * (self.cluster > 1)
        return super().exchanged_bytes(fusion) + self.uneven_bytes(fusion, self.batch) + gathered

    def check(self, fusion: Fusion, device: Device) -> None:
        super().check(fusion, device)
        check_grouping(fusion, device, self.cluster, self.batch)
        require(
            self.batch * self.unroll * self.vector <= 256, "batch × unroll × vector is more than 256 elements a thread"
        )
        alone = self.cluster == self.split == 1
        require(self.cluster == 1 or not self.in_tiles(fusion), "threads along two reduced loops take no cluster")
        if self.staged:
            require(
                alone and self.vector == self.unroll == 1 and not self.wrapped,
                "staged=1 takes only threads, lanes and batch",
            )
            check_staged(fusion, device, self.threads, self.lanes, self.batch)
        if self.wrapped:
            require(wraps(fusion), "wrapped needs a kept and a reduced innermost loop that are contiguous together")
        if self.wrapped and is_inner(fusion):
            last = fusion.loops[-1].extent.hi
            require(
                alone and self.batch == self.wrapped == 1,
                "over a reduced innermost loop, wrapped is 1 and takes no cluster, split or batch",
            )
            require(self.lanes * self.vector % last == 0, f"lanes × vector must be a multiple of {last}")
            needed = self.threads * self.vector * state_bytes(fusion)
            require(
                2 * needed <= device.shared_per_block, f"partial results of {needed:,} bytes would crowd shared memory"
            )

    def _whole_results_in_a_block(self, nest: LoopNest, fusion: Fusion, stages: list[str]) -> LoopNest:
        """A block reads a few whole results' short runs as one wide column, and folds them in shared memory."""
        *rows, last = fusion.reduced
        nest, (block, own) = deal(nest.merge(*fusion.kept), fusion.kept[0], self.lanes * self.vector // last.extent.hi)
        nest, (step, batch, row) = deal(nest.merge(*rows), rows[0], self.unroll, self.threads // self.lanes)
        nest = nest.reorder(block, step, batch, row, own, last).bind([block], "block")
        nest = nest.rfactor(stages, [row, last], "shared", fresh=[own, row, last])
        nest, (thread, lane) = deal(nest.merge(own, last), own, self.vector)
        nest = in_chunks(nest.bind([row, thread], "thread").unroll(batch).vectorize(lane))
        return in_chunks(deal_fold(load_first(nest, arrays_read(fusion), step), stages[0], self.threads, in_block=True))

    def in_tiles(self, fusion: Fusion) -> bool:
        return self.lanes < self.threads and crossed_loop(fusion) is not None

    def _tile_by_tile(self, nest: LoopNest, fusion: Fusion, stages: list[str]) -> LoopNest:
        """All loops are reduced, and the streams disagree on which is fastest: a block's threads lie along both."""
        down, across = crossed_loop(fusion), fusion.loops[-1]
        assert down is not None
        nest, (_, thread, lane) = deal(nest, across, self.lanes, self.vector)
        nest, (_, batch, row) = deal(nest, down, self.unroll, self.threads // self.lanes)
        nest = nest.reorder(*fusion.loops, batch, row, thread, lane).merge(*fusion.loops)
        nest, (step, block) = deal(nest, fusion.loops[0], self.split)
        nest = nest.reorder(block, step)
        if self.split > 1:
            nest = deal_fold(nest.rfactor(stages, [block], "global", fresh=[block]), stages[0])
        nest = nest.bind([block], "block").bind([row, thread], "thread").unroll(batch).vectorize(lane)
        return load_first(self.turned(in_chunks(nest), fusion, step), arrays_read(fusion), step)

    def schedule(self, fusion: Fusion, device: Device) -> LoopNest:
        nest = fusion.nest(device).launch(streaming=[array.name for array in streamed(fusion) if self.streaming])
        stages = [statement.stage for statement in fusion.reductions]
        if self.staged:
            return staged_rows(nest, fusion, self.threads, self.lanes, self.batch)
        if self.wrapped and is_inner(fusion):
            return self._whole_results_in_a_block(nest, fusion, stages)
        if self.in_tiles(fusion):
            return self._tile_by_tile(nest, fusion, stages)
        kept: list[Loop] = list(fusion.kept)
        wrap: list[Loop] = []
        if self.wrapped:
            nest, (_, *wrap) = deal(nest, fusion.reduced[-1], self.wrap(fusion))
        nest, (along, beside) = nest.merge(*fusion.reduced), self.sides(fusion)
        if kept and not wrap:
            nest, kept = nest.merge(*kept), kept[:1]
        nest = self.aligned(nest, fusion)
        nest, parts = self.deal_folded(
            nest, fusion.reduced[0], along, is_inner(fusion), self.split, self.cluster, blocked=True
        )
        columns = [*kept[:-1], *wrap, *kept[-1:]]
        if self.split > 1 or wrap:
            nest = nest.reorder(parts.split, *columns).rfactor(
                stages, [parts.split, *wrap], "global", fresh=[parts.split, *columns]
            )
            nest = deal_fold(nest.merge(*columns) if columns else nest, stages[0])
        nest = self.deal_kept(nest, columns[0] if columns else None, parts, beside, self.batch)
        nest = self.turned(in_chunks(nest), fusion, parts.step, self.batch)
        return load_first(nest, arrays_read(fusion), parts.step)
