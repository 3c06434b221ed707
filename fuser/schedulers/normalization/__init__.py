"""Reductions whose results are spread back over the same elements, and row reductions beside column ones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

from fuser.device import MOST_REGISTERS, Device
from fuser.integers import ceildiv
from fuser.ir.expr import loads
from fuser.loops.dependence import downstream
from fuser.loops.fusion import Fusion, volume
from fuser.loops.nest import LoopNest
from fuser.loops.nodes import Loop, Reduce, Statement
from fuser.schedulers.common import arrays_read, deal, load_first
from fuser.schedulers.folding import (
    CLUSTERS,
    Folding,
    Parts,
    check_grouping,
    deal_fold,
    in_chunks,
    is_inner,
    streamed,
    turned_streams,
)
from fuser.schedulers.normalization import choices, needs
from fuser.schedulers.normalization.needs import REGISTERS, REREAD, SHARED, STAGED, pairs, row_length, wide_operands
from fuser.schedulers.params import ENDLESS, FLAG, one_of, require
from fuser.schedulers.staged import check_staged, staged_rows

_MOST_AHEAD = 32


def _back_and_forth(nest: LoopNest, step: Loop) -> tuple[LoopNest, list[Loop]]:
    """Each pass gets its own loop over the steps, and runs against the one before, so it starts on what L2 has."""
    steps, old = [step], nest.current(step)
    runs: list[list[Statement]] = [[]]
    for statement in nest.statements_in(old):
        folds = [other for other in runs[-1] if isinstance(other, Reduce) and old in other.reduced]
        if statement in downstream(nest.statements, folds):
            runs.append([])
        runs[-1].append(statement)
    for run in runs[1:]:
        nest = nest.detach([statement.stage for statement in run], step)
        steps.append(nest.loops_of(run[0].stage)[run[0].loops.index(old)])
        nest = nest.reverse(steps[-1]) if len(steps) % 2 == 0 else nest
    return nest, steps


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
    parked: int = one_of(range(64))
    """With hold=2: the last steps of a row, whose data waits in shared memory and is not read again."""
    ahead: int = one_of(range(4))
    """With column results: rows that are fetched into shared memory before their turn."""
    unpaired: int = one_of(FLAG)
    """A maximum and the sum of exponentials that depends on it take a pass each, and the exponentials are kept."""
    streaming: int = one_of(FLAG)
    """The large inputs are hinted to leave the caches first, which keeps a small output in L2."""

    @classmethod
    def accepts(cls, fusion: Fusion) -> bool:
        return bool(fusion.reductions)

    guesses = classmethod(choices.guesses)
    space = classmethod(choices.space)

    def steps(self, fusion: Fusion) -> int:
        sharing = self.cluster * (1 if fusion.across else self.split)
        return ceildiv(row_length(fusion, self.vector), self.span(fusion) * sharing)

    def _cooperates(self, fusion: Fusion) -> bool:
        return self.split > 1 and not fusion.across

    def _blocks(self, fusion: Fusion) -> int:
        """Of a cooperative launch."""
        return self.split * ceildiv(self.kept_blocks(fusion, self.batch), self.rounds)

    def covering(self, fusion: Fusion) -> Self:
        """With as many vectors a thread as it takes to hold a row."""
        each = replace(self, unroll=1).span(fusion) * self.cluster * (1 if fusion.across else self.split)
        return replace(self, unroll=ceildiv(row_length(fusion, self.vector), each))

    def check(self, fusion: Fusion, device: Device) -> None:
        super().check(fusion, device)
        require(not (self.ahead and any(loads(a.address) for a in fusion.streams)), "a gather cannot be fetched ahead")
        check_grouping(fusion, device, self.cluster, self.batch)
        require(fusion.across or not self.ahead, "ahead is for kernels that also reduce down the columns")
        require(not fusion.across or self.hold == REGISTERS, "column results need hold=0")
        plain = not turned_streams(fusion) and not any(array.written for array in arrays_read(fusion))
        require(
            not self.parked or (self.hold == REREAD and self.parked < self.steps(fusion) and plain),
            "parked takes some of the steps of hold=2, over arrays that are only read, all in the same order",
        )
        require(self.rounds == 1 or (self._cooperates(fusion)), "rounds are for cooperative launches")
        require(
            not self.unpaired or (pairs(fusion) and self.hold in (REGISTERS, STAGED) and not self._cooperates(fusion)),
            "unpaired needs exponentials that are used twice, in the registers of a block or a cluster",
        )
        if self.hold == STAGED:
            require(
                self.vector == self.unroll == self.cluster == self.split == 1,
                "hold=3 takes only threads, lanes and batch",
            )
            return check_staged(fusion, device, self.threads, self.lanes, self.batch)
        if self.hold == REGISTERS:
            require(
                self.steps(fusion) == 1,
                f"to hold a row in registers, these threads need unroll={self.covering(fusion).unroll}",
            )
        needed = needs.registers(self, fusion)
        most = min(MOST_REGISTERS, device.registers_per_processor // (self.threads * self.resident))
        fits = (
            needed <= most
            or self.vector * self.unroll == 1
            or (fusion.across and self.vector == 1 and self.resident == 1)
        )
        require(fits, f"a thread would need about {needed} registers, and can have {most}")
        shared = needs.shared_bytes(self, fusion)
        require(shared <= device.shared_per_block, f"{shared:,} bytes of shared memory are more than a block has")
        if self._cooperates(fusion):
            require(self.cluster == 1, "a row is shared by a cluster or by a cooperative launch, not by both")
            blocks, resident = self._blocks(fusion), min(self.resident, device.resident_blocks(self.threads, shared))
            require(
                blocks <= resident * device.processors,
                f"{blocks} blocks cannot all run at once; lower split, or raise resident",
            )
        return None

    def reach(self, fusion: Fusion, loop: Loop) -> int:
        if self.parked:
            return 0
        if fusion.across or (loop in fusion.reduced and self.hold == REREAD):
            return ENDLESS
        if loop in fusion.reduced:
            room = self.steps(fusion) * self.span(fusion) * self.cluster * self.split
            return (room - row_length(fusion, self.vector)) // volume(fusion.reduced[1:]) + loop.extent.hi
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

    def _parked(self, nest: LoopNest, step: Loop) -> tuple[LoopNest, Loop | None]:
        """Also returns the loop over the steps whose data waits in shared memory."""
        if not self.parked:
            return nest, step if self.hold == SHARED else None
        old = nest.current(step)
        for fold in (s for s in nest.statements if isinstance(s, Reduce) and old in s.reduced):
            # A thread joins its two parts before the threads join theirs.
            nest = nest.rfactor(
                fold.stage, [loop for loop in fold.reduced if loop is not old and not nest.unrolled(loop)]
            )
        before = {loop.id for statement in nest.statements for loop in statement.loops}
        nest = nest.cut(step, old.extent.hi - self.parked)
        return nest, next(loop for s in nest.statements for loop in s.loops if loop.id not in before)

    def _fetched(self, nest: LoopNest, fusion: Fusion, waiting: Loop) -> LoopNest:
        """All is fetched at once. The first pass starts on what has come, or on the steps that are not parked."""
        for array in streamed(fusion):
            gathered = any(loads(access.address) for access in fusion.accesses if access.buffer.array is array)
            ahead = 0 if self.parked or gathered else min(nest.current(waiting).hi, _MOST_AHEAD)
            before, nest = nest.stages, nest.cache(array.name, waiting, "shared", ahead=ahead, own_loops=False)
            for copy in [stage for stage in nest.stages if stage not in before] if self.parked else ():
                nest = nest.hoist(copy, waiting)
        return nest

    def schedule(self, fusion: Fusion, device: Device) -> LoopNest:
        inner, (along, beside), cooperative = is_inner(fusion), self.sides(fusion), self._cooperates(fusion)
        streaming = [array.name for array in streamed(fusion) if self.streaming]
        nest = fusion.nest(device).launch(resident=self.resident, cooperative=cooperative, streaming=streaming)
        for stage in pairs(fusion) if self.unpaired else ():
            nest = nest.unpair(stage)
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
        nest, folds = self._meet(nest, fusion, parts) if cooperative else (nest, [])
        nest = self.deal_kept(nest, row, parts, beside, self.batch, outer)
        for thread in folds:
            nest = nest.bind(thread, "threadIdx.x" if inner else "threadIdx.y")
        (nest, waiting), large = self._parked(in_chunks(nest), parts.step), streamed(fusion)
        nest, steps = _back_and_forth(nest, parts.step) if self.hold == REREAD else (nest, [parts.step])
        for step in steps if self.hold != SHARED and not self.ahead else ():
            nest = self.turned(nest, fusion, step, self.batch * len(steps))
        nest = nest if waiting is None else self._fetched(nest, fusion, waiting)
        # One number a row costs no registers to speak of, so it is always read early.
        cheap = {a.buffer.array for a in fusion.accesses} - {a.buffer.array for a in wide_operands(fusion)}
        operands = [a for a in arrays_read(fusion) if a not in large and not a.written and (self.early or a in cheap)]
        for step in steps:
            nest = load_first(nest, [*(large if self.hold != SHARED else ()), *operands], step)
        for array in large if self.ahead and walk is not None and walk.live else ():
            nest = nest.cache(array.name, walk, "shared", ahead=self.ahead, own_loops=False)
        return nest
