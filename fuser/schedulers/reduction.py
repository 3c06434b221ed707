"""Reductions over inner, outer, middle or several axes, whose results are not spread back over them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from fuser.device import Device
from fuser.loops.fusion import Fusion, volume
from fuser.loops.nest import LoopNest
from fuser.loops.nodes import Loop
from fuser.schedulers.common import (
    arrays_read,
    bytes_read,
    ceil_power,
    ceildiv,
    coarse,
    deal,
    floor_power,
    load_first,
    powers,
    widest_vector,
)
from fuser.schedulers.folding import (
    CLUSTERS,
    WARP,
    Folding,
    check_staged,
    deal_fold,
    flat_streams,
    in_chunks,
    is_inner,
    main_access,
    run_length,
    staged_rows,
    state_bytes,
    streamed,
    turned_streams,
)
from fuser.schedulers.params import FLAG, one_of, require
from fuser.schedulers.turning import own_order


def _wraps(fusion: Fusion) -> bool:
    """Whether the two innermost loops, one kept and one reduced, walk the main array as one."""
    if len(fusion.loops) < 2 or (fusion.loops[-1] in fusion.reduced) == (fusion.loops[-2] in fusion.reduced):
        return False
    outer, inner, main = *fusion.loops[-2:], main_access(fusion)
    return (main.stride(outer), main.stride(inner)) == (inner.extent.hi, 1) and (
        not is_inner(fusion) or len(fusion.reduced) > 1
    )


def _crossed(fusion: Fusion) -> Loop | None:
    """Where nothing is kept: the fastest loop of the streams that are not contiguous along the innermost."""
    accesses = [] if fusion.kept else turned_streams(fusion)
    fastest = own_order(accesses[0])[0] if accesses else None
    return None if fastest is fusion.loops[-1] else fastest


def _sizes(fusion: Fusion) -> tuple[int, int]:
    """The kept and the reduced size, with the outermost extent rounded."""
    first = fusion.loops[0]
    sizes = (
        math.prod(coarse(x.extent.hi) if x is first else x.extent.hi for x in side)
        for side in (fusion.kept, fusion.reduced)
    )
    return next(sizes), next(sizes)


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
    wrapped: int = one_of(FLAG)
    """Vectors run on across the end of the innermost loop, and the partial results are sorted out afterwards."""
    streaming: int = one_of(FLAG)
    """The large inputs are hinted to leave the caches first, which keeps a small output in L2."""

    @classmethod
    def accepts(cls, fusion: Fusion) -> bool:
        return bool(fusion.reductions) and len(fusion.passes) == 1 and not fusion.across

    @classmethod
    def default(cls, fusion: Fusion, device: Device) -> Self:
        (kept, length), vector, last = _sizes(fusion), widest_vector(fusion), fusion.loops[-1].extent.hi
        unroll = max(1, min(4, 128 // (vector * bytes_read(fusion)), 4096 // (vector * fusion.cost)))
        odd = last % vector != 0 and len(fusion.loops) > 1
        if not is_inner(fusion):
            wrapped = odd and _wraps(fusion) and length >= 64
            vector = vector if wrapped or not odd else math.gcd(last, vector)
            while vector > 1 and vector * state_bytes(fusion) > 128:
                vector //= 2
            vectors = ceildiv(kept * (vector // math.gcd(last, vector) if wrapped else 1), vector)
            lanes = min(vectors, 256 if length <= 64 else 32 if vectors >= 32 * device.processors else 16)
            params = cls(vector, min(2 * unroll, ceil_power(length)), 256, lanes, wrapped=int(wrapped))
        elif odd and flat_streams(fusion) and length <= 256 and length * bytes_read(fusion) <= 1024:
            lanes = floor_power(length // 24)
            batch = floor_power(min(8, 64 * lanes // (length * sum(a.itemsize for a in fusion.streams))))
            return cls(1, 1, 128 if length * bytes_read(fusion) > 64 * lanes else 256, lanes, batch, staged=1)
        elif (
            odd
            and _wraps(fusion)
            and last * vector <= 512 * math.gcd(last, vector)
            and state_bytes(fusion) * vector <= 128
        ):
            return cls(vector, unroll, 512, last // math.gcd(last, vector), wrapped=1)
        else:
            vector = min(
                math.gcd(last, vector) if odd and (len(fusion.reduced) > 1 or last < 64) else vector, ceil_power(length)
            )
            vectors = ceildiv(length, vector)
            few = kept * WARP * 4 < device.processors * device.threads_per_processor
            lanes = min(256, ceil_power(ceildiv(vectors, 2 if few else 2 * unroll if vectors > 64 else 2)))
            lanes = lanes if fusion.kept else 256
            depth = min(unroll, ceil_power(ceildiv(vectors, lanes)))
            params = cls(vector, depth, max(lanes, 128), lanes, 1 if few else floor_power(unroll // depth))
        return params._spread(fusion, device, kept, length)

    def _spread(self, fusion: Fusion, device: Device, kept: int, length: int) -> Self:
        """Shares each result among enough blocks to fill the machine."""
        blocks = ceildiv(self.kept_blocks(fusion, self.batch) * kept, volume(fusion.kept)) * self._wrap(fusion)
        steps = ceildiv(length, self.span(fusion) * self._wrap(fusion))
        wanted = min(ceildiv(steps, 2), 4 * device.processors // blocks)
        if wanted < 2:
            return self
        most = min(device.max_cluster, 8)
        if not self.wrapped and most > 1 and (wanted <= most or steps <= 8 * most):
            return replace(self, cluster=min(most, floor_power(wanted)))
        return replace(self, split=wanted)

    @classmethod
    def space(cls, fusion: Fusion, device: Device) -> Iterator[Self]:
        inner, widest, last = is_inner(fusion), widest_vector(fusion), fusion.loops[-1].extent.hi
        length, odd = volume(fusion.reduced), last % widest != 0
        if flat_streams(fusion) and length <= 1024:
            for threads, lanes, batch in itertools.product(
                (64, 128, 256, 512), powers(1, min(WARP, length // 2)), (1, 2, 4, 8)
            ):
                yield cls(1, 1, threads, lanes, batch, staged=1)
        vectors = (
            {widest, math.gcd(run_length(fusion), widest), widest // 2 or 1}
            if len(fusion.loops) > 1 or run_length(fusion) == 1
            else {widest, widest // 2 or 1}
        )
        if _crossed(fusion) is not None:
            for vector, unroll, threads, lanes, n in itertools.product(
                sorted(vectors), (1, 2, 4, 8), (256, 512), (8, 16, 32), (4, 8, 16)
            ):
                yield cls(vector, unroll, threads, lanes, split=n * device.processors)
            return
        for vector, threads, wrapped in itertools.product(
            sorted(vectors), (128, 256, 512, 1024), FLAG[: 1 + (odd and _wraps(fusion))]
        ):
            if wrapped and inner:
                each = last // math.gcd(last, vector)
                yield from (
                    cls(vector, u, threads, each * n, wrapped=1, streaming=streaming)
                    for streaming in FLAG
                    for u in (1, 2, 4, 8)
                    for n in (1, 2, 4)
                    if each * n <= threads
                )
                continue
            wrap = vector // math.gcd(last, vector) if wrapped else 1
            count = ceildiv(length if inner else volume(fusion.kept) * wrap, vector)
            if inner:
                choices = (
                    powers(
                        4 if turned_streams(fusion) else max(1, min(WARP, floor_power(count // 16))),
                        min(threads, ceil_power(count)),
                    )
                    if fusion.kept
                    else [threads]
                )
            else:
                choices = sorted({min(count, lanes) for lanes in powers(4, min(threads, 256))})
            for lanes, unroll in itertools.product(choices, (1, 2, 4, 8, 16)):
                params = cls(vector, unroll, threads, lanes, wrapped=wrapped)
                steps = ceildiv(length, params.span(fusion) * wrap)
                if (unroll == 1 or params.span(fusion) < 2 * length) and vector * unroll * bytes_read(fusion) <= 256:
                    yield from params._shared_out(fusion, device, steps)

    def _shared_out(self, fusion: Fusion, device: Device, steps: int) -> Iterator[Self]:
        blocks = self.kept_blocks(fusion) * self._wrap(fusion)
        full = device.processors * device.threads_per_processor // self.threads
        ways = [
            replace(self, batch=batch)
            for batch in (1, 2, 4)
            if batch == 1 or (is_inner(fusion) and steps == 1 and self.unroll * batch <= 8)
        ]
        if blocks < 4 * full:
            ways = ways if blocks >= device.processors // 4 or steps <= 8 else []
            ways += [
                replace(self, cluster=n)
                for n in (2, 4, 8, 16)
                if n <= steps and (8 * blocks * n >= device.processors or steps <= 16 * n)
            ]
            splits = {min(steps, full * n // 4 // blocks) for n in (1, 2, 3, 4, 8, 16)}
            ways += [replace(self, split=n) for n in sorted(splits) if n > 1 and n * blocks >= device.processors // 2]
        # A small input is best read all at once.
        whole = (replace(way, unroll=ceildiv(steps, way.cluster)) for way in ways if self.unroll == way.split == 1)
        ways += [way for way in whole if way.unroll <= 16]
        return (replace(way, streaming=streaming) for way in ways for streaming in FLAG[: 1 + (self.vector > 1)])

    def _wrap(self, fusion: Fusion) -> int:
        """Iterations of the second innermost loop that make a whole number of vectors."""
        return self.vector // math.gcd(fusion.loops[-1].extent.hi, self.vector) if self.wrapped else 1

    def check(self, fusion: Fusion, device: Device) -> None:
        super().check(fusion, device)
        require(
            self.cluster <= device.max_cluster, f"{device.name} has clusters of at most {device.max_cluster} blocks"
        )
        require(
            self.batch == 1 or (is_inner(fusion) and fusion.kept),
            "batch needs rows: a reduced innermost loop, and a kept one",
        )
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
            require(_wraps(fusion), "wrapped=1 needs a kept and a reduced innermost loop that are contiguous together")
        if self.wrapped and is_inner(fusion):
            last = fusion.loops[-1].extent.hi
            require(
                alone and self.batch == 1, "wrapped=1 over a reduced innermost loop takes no cluster, split or batch"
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
        return self.lanes < self.threads and _crossed(fusion) is not None

    def _tile_by_tile(self, nest: LoopNest, fusion: Fusion, stages: list[str]) -> LoopNest:
        """All loops are reduced, and the streams disagree on which is fastest: a block's threads lie along both."""
        down, across = _crossed(fusion), fusion.loops[-1]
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
            nest, (_, *wrap) = deal(nest, fusion.reduced[-1], self._wrap(fusion))
        nest, (along, beside) = nest.merge(*fusion.reduced), self.sides(fusion)
        if kept and not wrap:
            nest, kept = nest.merge(*kept), kept[:1]
        nest, parts = self.deal_folded(
            self.aligned(nest, fusion), fusion.reduced[0], along, is_inner(fusion), self.split, self.cluster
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
