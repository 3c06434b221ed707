"""Passing a reducer's state between threads: by shuffles in a warp, then through shared memory in a block,
then through the peers' shared memory in a cluster. Every thread ends with the same bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fuser.device import WARP
from fuser.integers import ceil_power, ceildiv
from fuser.ir import index
from fuser.ir.dtypes import FLOAT32, INT32
from fuser.ir.expr import Expr, Load, node
from fuser.ir.reducers import REDUCERS, Reducer, State
from fuser.loops.fusion import volume
from fuser.loops.nodes import Loop
from fuser.lowering.nodes import Accumulate, Assign, Barrier, Call, Declare, Node, Storage, nested, registers
from fuser.lowering.threads import Digit, ThreadMap

_MOST_GATHERED = 8
"""Partial results that each thread reads for itself. Past that, the block shares the work out."""


def _lanes(digit: Digit) -> int:
    """How many values of the digit lie in one warp, an aligned power of two apart."""
    return math.gcd(digit.size.hi, WARP // digit.stride.hi) if WARP % digit.stride.hi == 0 else 1


def _number(digits: Sequence[tuple[Expr, int]]) -> tuple[Expr, int]:
    """The number with these values and sizes, fastest first, and how many there are."""
    sizes = [size for _, size in reversed(digits)]
    return index.ravel([value for value, _ in reversed(digits)], sizes), math.prod(sizes)


def _moved(how: str, state: State, by: Expr) -> State:
    return tuple(node(how, (value, by), value.dtype) for value in state)


@dataclass(frozen=True)
class _Lanes:
    """`count` lanes of a warp, `stride` apart. `whole` says that all the others hold copies of their values."""

    stride: int
    count: int
    whole: bool = False

    def fold(self, reducer: Reducer, held: Load) -> list[Node]:
        if self.count == 1:
            return []
        if self.whole and reducer.name in ("maximum", "minimum") and held.dtype in (INT32, FLOAT32):
            return [Assign((held,), (node(f"warp_{reducer.name}", (held,), held.dtype),))]
        step, other = Loop("step", self.count.bit_length() - 1), registers("other", held.dtype)[0]
        fetch = Assign((other,), _moved("shuffle_xor", (held,), index.shifted(index.const(self.stride), step)))
        return nested([step], [Declare(other.source), fetch, Assign((held,), reducer.merge((held,), (other,)))])


def _in_warp(digit: Digit) -> _Lanes:
    return _Lanes(digit.stride.hi, _lanes(digit), _lanes(digit) == WARP)


class Exchange:
    def __init__(self, leaf: Accumulate, threads: ThreadMap, around: Sequence[Loop]) -> None:
        self.leaf, self.threads, self.merge = leaf, threads, leaf.reducer.merge
        self.identity = leaf.reducer.identity(*(place.dtype for place in leaf.places))
        self.folded, self.inner = leaf.crossing.folded, leaf.unopened if leaf.scan else leaf.inner
        self.own = _number([(loop, loop.extent.hi) for loop in reversed(self.inner)])
        self.cell, self.cells = _number([*((d.value, d.size.hi) for d in leaf.crossing.kept), self.own])
        self.part, self.parts = _number([(d.value // _lanes(d), d.size.hi // _lanes(d)) for d in self.folded])
        # Inside a loop two buffers take turns, where there is only one barrier an iteration.
        self.turn = index.ravel(around, [loop.extent for loop in around]) % 2

    def _registers(self, suffix: str, size: int = 1, at: Expr | int = 0) -> tuple[list[Node], tuple[Load, ...]]:
        places = tuple(registers(f"{p.source.name}_{suffix}", p.dtype, size)[at] for p in self.leaf.places)
        return [Declare(place.source) for place in places], places

    def _shared(self, suffix: str, size: int, turns: bool = True) -> Callable[[Expr], tuple[Load, ...]]:
        turn = self.turn if turns else index.const(0)
        total = index.const(size * (turn.hi + 1))
        made = [Storage(f"{p.source.name}_{suffix}", p.dtype, "shared", total) for p in self.leaf.places]
        return lambda at: tuple(storage[turn * size + at] for storage in made)

    def _fold(
        self, into: tuple[Load, ...], read: Callable[[Expr], State], parts: int, lanes: _Lanes, *mask: Expr
    ) -> list[Node]:
        """Each of the lanes reads some of the parts, and all end with the merge of them all."""
        batch, nodes = Loop("part", ceildiv(parts, lanes.count)), list[Node]()
        part = batch * lanes.count + self.threads.thread // lanes.stride % lanes.count

        def fold(reducer: Reducer, value: Expr) -> Expr:
            held = registers(f"{into[0].source.name}_{reducer.name}", value.dtype)[0]
            add = Assign((held,), reducer.merge((held,), (value,)), (*mask, part < parts))
            nodes.extend([Declare(held.source), Assign((held,), reducer.identity(value.dtype))])
            nodes.extend([*nested([batch], [add], most=16), *lanes.fold(reducer, held)])
            return held

        own, state = self.leaf.reducer, read(part)
        result = own.combine(lambda name, x: fold(REDUCERS[name], x), *state) if own.combine else (fold(own, *state),)
        return [*nodes, Assign(into, result)]

    def _round(
        self, suffix: str, parts: int, publish: Callable[[Callable[[Expr], tuple[Load, ...]]], list[Node]]
    ) -> list[Node]:
        """Each part is published to shared memory, and then folded."""
        places, thread, count = self.leaf.places, self.threads.thread, self.threads.threads
        widest = max(map(_in_warp, self.folded), key=lambda found: found.count, default=_Lanes(1, 1))
        lanes = min(widest.count, ceil_power(parts))
        alone = volume(self.inner) * ceildiv(parts, lanes) <= _MOST_GATHERED
        if not alone:
            lanes = min(WARP, ceil_power(parts), ceil_power(count // self.cells + 1) // 2 or 1)
        side = 1 if alone else WARP // lanes
        pitch = self.cells + (side - self.cells) % min(2 * side, WARP)  # an odd multiple of the cells in a warp
        table = self._shared(suffix, parts * pitch, turns=alone or suffix == "blocks")
        nodes = publish(lambda part: table(part * pitch + self.cell))
        if alone:
            work = self._fold(places, lambda p: table(p * pitch + self.cell), parts, replace(widest, count=lanes))
            return nodes + nested(self.inner, work)
        batch = Loop("batch", ceildiv(self.cells * lanes, count))
        cell = batch * (count // lanes) + thread // lanes
        results = self._shared(f"{suffix}_merged", self.cells, turns=False)
        declared, mine = self._registers("cell")
        work = self._fold(
            mine, lambda part: table(part * pitch + cell), parts, _Lanes(1, lanes, lanes == WARP), cell < self.cells
        )
        work.append(Assign(results(cell), mine, (cell < self.cells, thread % lanes < 1)))
        nodes += nested([batch], declared + work, most=1)
        return [*nodes, Barrier("block"), *nested(self.inner, [Assign(places, results(self.cell))])]

    def reduce(self) -> list[Node]:
        places, crossing = self.leaf.places, self.leaf.crossing
        in_warp = [lanes for lanes in map(_in_warp, self.folded) if lanes.count > 1]
        steps = [step for lanes in in_warp for step in self._fold(places, lambda _: places, lanes.count, lanes)]
        nodes = nested(self.inner, steps) if steps else []

        def to_block(slot: Callable[[Expr], tuple[Load, ...]]) -> list[Node]:
            first = (*crossing.active, *(d.value % _lanes(d) < 1 for d in self.folded))
            return [*nested(self.inner, [Assign(slot(self.part), places, first)]), Barrier("block")]

        def to_cluster(slot: Callable[[Expr], tuple[Load, ...]]) -> list[Node]:
            sender, senders = _number([(d.value, d.size.hi) for d in self.folded])
            again = Loop("again", ceildiv(self.threads.cluster, senders))
            rank = again * senders + sender
            mask = (*(crossing.active or self._spare()), rank < self.threads.cluster)
            sends = [
                Call("send", (to.source, to.args[0], rank, x), mask=mask)
                for to, x in zip(slot(self.threads.rank), places, strict=True)
            ]
            return [*nested([again, *self.inner], sends), Barrier("cluster")]

        # Threads that pad the block hold nothing, yet stages without thread loops run in them too.
        if self.parts > 1 or (self.folded and crossing.active and crossing.uniform):
            nodes += self._round("warps", self.parts, to_block)
        if crossing.cluster:
            nodes += self._round("blocks", self.threads.cluster, to_cluster)
        return nodes

    def _spare(self) -> tuple[Expr, ...]:
        """A stage without thread loops runs in every thread; one of them speaks for the block."""
        return () if self.folded or self.leaf.crossing.kept else (self.threads.thread < 1,)

    def scan(self, value: State) -> tuple[list[Node], State, State]:
        """The nodes, and what they leave: the fold of the values of earlier threads, and of all threads."""
        (digit,) = self.folded
        stride, lanes, lane = digit.stride.hi, _lanes(digit), self.threads.thread % WARP
        place = digit.value % lanes
        at, size = self.own
        (declared, total), (more, before) = self._registers("all", size, at), self._registers("earlier", size, at)
        work: list[Node] = [Assign(total, value), Assign(before, self.identity)]
        if lanes > 1:
            step = Loop("step", lanes.bit_length() - 1)
            gap, (local, other) = index.shifted(index.const(1), step), self._registers("other")
            fetch = Assign(other, _moved("shuffle", total, (lane - gap * stride) % WARP))
            work += [*local, *nested([step], [fetch, Assign(total, self.merge(other, total), (place >= gap,))])]
            work += [
                Assign(other, _moved("shuffle", total, (lane - stride) % WARP)),
                Assign(before, other, (place >= 1,)),
            ]
            work.append(Assign(total, _moved("shuffle", total, lane + (lanes - 1 - place) * stride)))
        if self.parts == 1:
            return declared + more + nested(self.inner, work), before, total
        table, part = self._shared("warps", self.parts * self.cells), Loop("part", self.parts)
        work.append(Assign(table(self.part * self.cells + self.cell), total, (*self.leaf.crossing.active, place < 1)))
        mine = (part <= self.part, self.part <= part)
        steps = [
            Assign(before, self.merge(total, before), mine),
            Assign(total, self.merge(total, table(part * self.cells + self.cell))),
        ]
        gather = nested(self.inner, [Assign(total, self.identity), *nested([part], steps, most=WARP)])
        return [*declared, *more, *nested(self.inner, work), Barrier("block"), *gather], before, total
