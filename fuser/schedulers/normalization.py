"""Reductions whose results are spread back over the same elements, and row reductions beside column ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from fuser.device import Device
from fuser.loops.fusion import Access, Fusion, volume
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
    Parts,
    check_staged,
    deal_fold,
    flat_streams,
    in_chunks,
    is_inner,
    main_access,
    shifts,
    staged_rows,
    state_bytes,
    streamed,
    whole_vector,
)
from fuser.schedulers.params import ENDLESS, FLAG, one_of, require

REGISTERS, SHARED, REREAD, STAGED = range(4)
_MOST_REGISTERS = 255
_SPARE_REGISTERS = 24
"""For addresses and the values in work."""


def _wide_operands(fusion: Fusion) -> list[Access]:
    """Broadcast operands that vary along the innermost loop, such as weights."""
    return [a for a in fusion.accesses if not a.written and a not in fusion.streams and fusion.loops[-1] in a.loops]


def _length(fusion: Fusion, vector: int) -> int:
    """Of a row, with room for the shift that aligns it."""
    main, length = main_access(fusion), volume(fusion.reduced)
    steps = [main.stride(loop) or 0 for loop in fusion.kept] + [main.address.lo]
    whole = math.gcd(vector, *steps) if all(main.stride(loop) is not None for loop in fusion.kept) else 1
    return length + (vector - whole if shifts(fusion) else 0)


@dataclass(frozen=True)
class Normalization(Folding):
    scheduler = "normalization"

    hold: int = one_of((REGISTERS, SHARED, REREAD, STAGED))
    """Between passes the data waits in 0: registers, or 1: shared memory; or 2: it is read again, newest first,
    while L2 is warm. 3: short rows pass through shared memory as one flat span."""
    batch: int = one_of((1, 2, 4, 8))
    """Rows that a thread has in flight."""
    cluster: int = one_of(CLUSTERS)
    """Blocks of a cluster that share a row."""
    split: int = one_of(range(1, 2**12))
    """Blocks of a cooperative launch that share a row; with column results, blocks that share the rows."""
    resident: int = one_of(range(1, 33))
    """Blocks that must fit one processor together, which caps the registers of a thread."""
    early: int = one_of(FLAG)
    """Broadcast operands are read with the data, and wait in registers."""
    rounds: int = one_of(range(1, 2**10))
    """Turns in which a cooperative launch takes the rows, so that those of one turn fit on the chip."""
    ahead: int = one_of(range(4))
    """With column results: rows that are fetched into shared memory before their turn."""
    streaming: int = one_of(FLAG)
    """The large inputs are hinted to leave the caches first, which keeps a small output in L2."""

    @classmethod
    def accepts(cls, fusion: Fusion) -> bool:
        return bool(fusion.reductions)

    def _steps(self, fusion: Fusion) -> int:
        sharing = self.cluster * (1 if fusion.across else self.split)
        return ceildiv(_length(fusion, self.vector), self.span(fusion) * sharing)

    def _blocks(self, fusion: Fusion) -> int:
        """Of a cooperative launch."""
        return self.split * ceildiv(self.kept_blocks(fusion, self.batch), self.rounds)

    def _registers(self, fusion: Fusion) -> int:
        """An estimate for one thread."""
        each = self.vector * self.unroll
        word = 4 if self.vector == 1 else 1
        held = (
            each
            * self.batch
            * sum(max(a.itemsize, word) for a in fusion.streams if not a.written)
            * (self.hold != SHARED)
        )
        operands = _wide_operands(fusion)
        held += sum(a.itemsize for a in operands) * (each if is_inner(fusion) else self.vector) * self.early
        held += each * sum(target.dtype.itemsize for s in fusion.across for target in s.targets)
        return _SPARE_REGISTERS + (held + state_bytes(fusion) * (self.batch if is_inner(fusion) else self.vector)) // 4

    def _shared_bytes(self, fusion: Fusion) -> int:
        copies = self._steps(fusion) if self.hold == SHARED else self.ahead + 1 if self.ahead else 0
        data = copies * self.threads * self.vector * self.unroll * self.batch * bytes_read(fusion)
        along, beside = self.sides(fusion)
        if not is_inner(fusion):
            parts = (
                ceildiv(along, max(1, WARP // self.lanes * (WARP % self.lanes == 0))) * (1 + (self.split > 1))
                + self.cluster
                + 2
            )
            return data + (ceildiv(beside * self.vector, WARP) * WARP + 16) * parts * state_bytes(fusion)
        columns = sum(target.dtype.itemsize for s in fusion.across for target in s.targets) * (beside > 1)
        return data + 2048 + (along * self.vector * self.unroll + WARP) * (beside + 1) * columns

    def _most_resident(self, fusion: Fusion, device: Device) -> int:
        registers = device.registers_per_processor // (self.threads * ceildiv(self._registers(fusion), 8) * 8)
        shared = device.shared_per_processor // (self._shared_bytes(fusion) + 1024)
        return min(registers, shared, device.threads_per_processor // self.threads, 32)

    def _covering(self, fusion: Fusion, length: int | None = None) -> Self:
        """With as many vectors a thread as it takes to hold a row."""
        each = replace(self, unroll=1).span(fusion) * self.cluster * (1 if fusion.across else self.split)
        return replace(self, unroll=ceildiv(length or _length(fusion, self.vector), each))

    @classmethod
    def default(cls, fusion: Fusion, device: Device) -> Self:
        return next(params for params in cls._preferred(fusion, device) if params.legal(fusion, device))

    @classmethod
    def _preferred(cls, fusion: Fusion, device: Device) -> Iterator[Self]:
        """From best to worst; the last is always legal."""
        inner, first, last = is_inner(fusion), fusion.loops[0], fusion.loops[-1].extent.hi
        vector = whole_vector(fusion)
        rounded = coarse(first.extent.hi) if first.extent.hi <= 512 else ceil_power(first.extent.hi)
        rows = volume(fusion.kept) if first in fusion.reduced else volume(fusion.kept[1:]) * coarse(first.extent.hi)
        length = _length(fusion, vector) + (rounded - first.extent.hi) * volume(fusion.reduced[1:]) * (
            first in fusion.reduced and first.extent.hi <= 512
        )
        vectors, most = ceildiv(length, vector if inner else 1), max(1, 128 // (vector * bytes_read(fusion)))
        if inner and last % widest_vector(fusion) and flat_streams(fusion) and length <= 512:
            yield cls(1, 1, 128, min(WARP, ceil_power(ceildiv(length, 16))), STAGED, floor_power(16 // length))
        if fusion.across:
            for ahead, each in ((1, most // 2 or 1), (0, most // 2 or 1), (0, most), (0, 4 * most)):
                lanes = min(1024, ceil_power(ceildiv(vectors, each)))
                params = cls(
                    vector, 1, max(lanes, 256), lanes, ahead=ahead * (vector * main_access(fusion).itemsize >= 4)
                )._covering(fusion)
                resident = max(1, min(params._most_resident(fusion, device), 512 // params.threads))
                split = min(resident * device.processors, ceildiv(rows, 2 * params.sides(fusion)[1]))
                yield replace(params, split=split, resident=resident)
            yield cls(1, 1, 1024, 1024, split=min(rows, device.processors))._covering(fusion)
        few = rows < device.processors * (2 if inner else 8 * vector)
        most = most if not few else max(1, most // 4)
        for each, cluster in itertools.product((most, 2 * most, 4 * most), powers(1, device.max_cluster)):
            along = ceil_power(ceildiv(vectors, each * cluster))
            lanes = along if inner else min(ceildiv(rows, vector), max(8, 128 // along))
            threads = max(128, lanes if inner else ceildiv(along * lanes, WARP) * WARP)
            if threads <= (512 if cluster < device.max_cluster else 1024) and (
                not few or rows * cluster * threads * 64 >= rows * vectors
            ):
                params = cls(vector, 1, threads, lanes if fusion.kept else threads, cluster=cluster, early=int(few))
                yield params._covering(fusion, length)
        for vector in (vector, 1):  # noqa: B020
            lanes = 512 if inner else min(ceildiv(volume(fusion.kept), vector), 8)
            params = cls(vector, max(1, min(most, 2048 // (vector * fusion.cost))), 512, lanes, REREAD)
            blocks = ceildiv(params.kept_blocks(fusion) * rows, volume(fusion.kept))
            yield replace(
                params, split=max(1, min(device.processors // blocks, ceildiv(length, 4 * params.span(fusion))))
            )
        yield cls(1, 1, 32, 32 if inner else 1, REREAD)

    @classmethod
    def space(cls, fusion: Fusion, device: Device) -> Iterator[Self]:
        inner, widest, last = is_inner(fusion), widest_vector(fusion), fusion.loops[-1].extent.hi
        length = volume(fusion.reduced)
        if flat_streams(fusion) and length <= 1024 and (last % widest or length < 128):
            for threads, lanes, batch in itertools.product(
                (64, 128, 256, 512), powers(1, min(WARP, length // 2)), (1, 2, 4)
            ):
                yield cls(1, 1, threads, lanes, STAGED, batch)
        narrow = whole_vector(fusion)
        for vector in sorted({widest, narrow, *([widest // 2 or 1] if not inner or fusion.across else [])}):
            count = ceildiv(_length(fusion, vector) if inner else volume(fusion.kept), vector)
            for threads, cluster in itertools.product(
                (64, 128, 192, 256, 384, 512, 768, 1024), powers(1, device.max_cluster)
            ):
                choices = [n for n in powers(1, WARP) if 16 * n >= count > n // 2 and cluster == 1 and fusion.kept] + [
                    threads
                ] * (2 * count > threads * cluster or threads == 64)
                for lanes in choices if inner else sorted({min(count, n) for n in powers(2, min(threads, 128))}):
                    if inner or threads == ceil_power(threads):
                        for params in cls(vector, 1, threads, lanes, cluster=cluster)._variants(fusion, device):
                            yield from (
                                replace(params, streaming=n)
                                for n in FLAG[
                                    : 1
                                    + (
                                        params.hold == REGISTERS
                                        and not params.ahead
                                        and (fusion.written_bytes < 2 * device.l2_bytes or bool(fusion.across))
                                    )
                                ]
                            )

    def _variants(self, fusion: Fusion, device: Device) -> Iterator[Self]:
        held, size = self._covering(fusion), self.vector * bytes_read(fusion)
        earlies = FLAG[: 1 + bool(_wide_operands(fusion))]
        if fusion.across:
            for ahead, early in itertools.product(range(3), earlies):
                params = replace(held, ahead=ahead, early=early)
                most = params._most_resident(fusion, device) if self.cluster <= 2 and held.unroll <= 16 else 0
                for resident in sorted({n for n in (most, most - 1, most // 2) if n > 0}):
                    yield replace(
                        params,
                        resident=resident,
                        split=max(1, min(resident * device.processors // self.cluster, self.kept_blocks(fusion))),
                    )
            return
        batches = [
            n for n in (1, 2, 4) if n == 1 or (is_inner(fusion) and fusion.kept and n * held.unroll * size <= 64)
        ]
        idle = held.span(fusion) * self.cluster > 1.5 * _length(fusion, self.vector) and self.threads > 64
        if held.unroll <= 32 and not idle and (self.cluster == 1 or held.unroll * size * self.threads >= 4096):
            for params in (replace(held, batch=batch, early=early) for batch in batches for early in earlies):
                most = params._most_resident(fusion, device)
                yield from (replace(params, resident=n) for n in sorted({1, most, most - 1, most * 3 // 4}) if n > 0)
        if held.unroll * size > 128 and self.threads >= 256 and self.threads == ceil_power(self.threads):
            yield from (replace(self, unroll=unroll, hold=SHARED) for unroll in (1, 2, 4))
            if held.unroll * size > 512 or device.max_cluster == 1:
                yield from (replace(self, unroll=unroll, hold=REREAD) for unroll in (2, 4, 8))
        for resident, rounds in itertools.product((1, 2), (1, 2, 3, 4, 8)) if self.cluster == 1 else ():
            blocks = self.kept_blocks(fusion)
            split = min(resident * device.processors // ceildiv(blocks, rounds), held.unroll)
            if split > 2 and self.threads >= 256 and rounds <= blocks <= device.processors:
                spread = replace(self, split=split, resident=resident, rounds=rounds)
                yield spread._covering(fusion)
                yield from (replace(spread, unroll=unroll, hold=hold) for unroll in (4, 8) for hold in (SHARED, REREAD))

    def check(self, fusion: Fusion, device: Device) -> None:
        super().check(fusion, device)
        require(
            self.cluster <= device.max_cluster, f"{device.name} has clusters of at most {device.max_cluster} blocks"
        )
        require(
            self.batch == 1 or (is_inner(fusion) and fusion.kept),
            "batch needs rows: a reduced innermost loop, and a kept one",
        )
        require(fusion.across or not self.ahead, "ahead is for kernels that also reduce down the columns")
        require(not fusion.across or self.hold == REGISTERS, "column results need hold=0")
        require(self.rounds == 1 or (self.split > 1 and not fusion.across), "rounds are for cooperative launches")
        if self.hold == STAGED:
            require(
                self.vector == self.unroll == self.cluster == self.split == 1,
                "hold=3 takes only threads, lanes and batch",
            )
            return check_staged(fusion, device, self.threads, self.lanes, self.batch)
        if self.hold == REGISTERS:
            require(
                self._steps(fusion) == 1,
                f"to hold a row in registers, these threads need unroll={self._covering(fusion).unroll}",
            )
        needed, most = (
            self._registers(fusion),
            min(_MOST_REGISTERS, device.registers_per_processor // (self.threads * self.resident)),
        )
        fits = (
            needed <= most
            or self.vector * self.unroll == 1
            or (fusion.across and self.vector == 1 and self.resident == 1)
        )
        require(fits, f"a thread would need about {needed} registers, and can have {most}")
        shared = self._shared_bytes(fusion)
        require(shared <= device.shared_per_block, f"{shared:,} bytes of shared memory are more than a block has")
        if self.split > 1 and not fusion.across:
            require(self.cluster == 1, "a row is shared by a cluster or by a cooperative launch, not by both")
            resident = min(
                self.resident,
                device.shared_per_processor // (shared + 1024),
                device.threads_per_processor // self.threads,
            )
            blocks = self._blocks(fusion)
            require(
                blocks <= resident * device.processors,
                f"{blocks} blocks cannot all run at once; lower split, or raise resident",
            )
        return None

    def reach(self, fusion: Fusion, loop: Loop) -> int:
        if loop is not fusion.loops[0] or fusion.across or (loop in fusion.reduced and self.hold == REREAD):
            return super().reach(fusion, loop)
        if loop in fusion.reduced:
            room = self._steps(fusion) * self.span(fusion) * self.cluster * self.split
            return (room - _length(fusion, self.vector)) // volume(fusion.reduced[1:]) + loop.extent.hi
        if self.split == 1:
            return ENDLESS
        # More blocks than were checked might not all run at once.
        rows = self.kept_blocks(fusion, self.batch) * self.kept_each(fusion, self.batch)
        return rows // volume(fusion.kept[1:])

    def _meet(self, nest: LoopNest, fusion: Fusion, parts: Parts) -> tuple[LoopNest, list[Loop]]:
        """Blocks that share a row each publish a partial result, and each folds them all."""
        folds: list[Loop] = []
        for stage in (statement.stage for statement in fusion.reductions):
            before = nest.loops_of(stage)
            nest = nest.rfactor(stage, [parts.split], "global", fresh=[parts.split])
            others = next(loop for loop in nest.loops_of(stage) if loop not in before)
            nest, (others, thread) = deal(nest, others, self.sides(fusion)[0])
            nest, folds = nest.unroll(others), [*folds, thread]
        return nest, folds

    def schedule(self, fusion: Fusion, device: Device) -> LoopNest:
        inner, (along, beside), cooperative = is_inner(fusion), self.sides(fusion), self.split > 1 and not fusion.across
        streaming = [array.name for array in streamed(fusion) if self.streaming]
        nest = fusion.nest(device).launch(resident=self.resident, cooperative=cooperative, streaming=streaming)
        if self.hold == STAGED:
            return staged_rows(nest, fusion, self.threads, self.lanes, self.batch)
        nest = nest.merge(*fusion.reduced)
        row, column, walk, outer = fusion.kept[0] if fusion.kept else None, fusion.reduced[0], None, []
        nest = self.aligned(nest.merge(*fusion.kept) if fusion.kept else nest, fusion)
        if fusion.across and row is not None:
            nest, (walk, block, row) = deal(nest, row, self.split, self.batch * beside)
            stages, outer = [statement.stage for statement in fusion.across], [block]
            nest = deal_fold(
                nest.reorder(block, walk).rfactor(stages, [block], "global", fresh=[block, column]), stages[0]
            )
        elif self.rounds > 1 and row is not None:
            nest, (turn, row) = deal(nest, row, self._blocks(fusion) // self.split * self.kept_each(fusion, self.batch))
            nest = nest.reorder(turn, column, row)
        nest, parts = self.deal_folded(nest, column, along, inner, self.split if cooperative else 1, self.cluster)
        steps = [parts.step]
        for statements in fusion.passes[1:] if self.hold == REREAD else ():
            position = nest.loops_of(statements[0].stage).index(nest.current(parts.step))
            nest = nest.detach([statement.stage for statement in statements], parts.step)
            steps.append(nest.loops_of(statements[0].stage)[position])
            nest = nest.reverse(steps[-1]) if len(steps) % 2 == 0 else nest
        nest, folds = self._meet(nest, fusion, parts) if cooperative else (nest, [])
        nest = self.deal_kept(nest, row, parts, beside, self.batch, outer, steps)
        for thread in folds:
            nest = nest.bind(thread, "threadIdx.x" if inner else "threadIdx.y")
        nest, large = in_chunks(nest), streamed(fusion)
        for step in steps if self.hold != SHARED and not self.ahead else ():
            nest = self.turned(nest, fusion, step, self.batch)
        if self.hold == SHARED:
            for array in large:
                nest = nest.cache(array.name, parts.cluster, "shared", ahead=0, own_loops=False)
        # One number a row costs no registers to speak of, so it is always read early.
        cheap = {a.buffer.array for a in fusion.accesses} - {a.buffer.array for a in _wide_operands(fusion)}
        operands = [a for a in arrays_read(fusion) if a not in large and not a.written and (self.early or a in cheap)]
        for step in steps:
            nest = load_first(nest, [*(large if self.hold != SHARED else ()), *operands], step)
        for array in large if self.ahead and walk is not None and walk.live else ():
            nest = nest.cache(array.name, walk, "shared", ahead=self.ahead, own_loops=False)
        return nest
