"""Expands reductions and scans: accumulators, their start, and their exchange between threads."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuser.ir import index
from fuser.ir.dtypes import kind
from fuser.ir.expr import Expr, Load
from fuser.ir.reducers import State
from fuser.loops.fusion import volume
from fuser.loops.nodes import Loop
from fuser.lowering.exchange import Exchange
from fuser.lowering.nodes import (
    Accumulate,
    Assign,
    Barrier,
    Call,
    Declare,
    For,
    Node,
    Routine,
    descend,
    nested,
    registers,
)

_FIRST_CHAIN, _LATER_CHAINS = 64, 16
"""Merges in a row before a floating-point accumulator is emptied into the one above it. Adding n equal terms
in a row loses up to 0.3·n roundoffs, so these keep any sum within 32."""


class _Levels:
    """The accumulators of one reduction or scan: the one that elements enter, and those that it is emptied into."""

    def __init__(self, leaf: Accumulate) -> None:
        self.leaf = leaf
        self.identity = leaf.reducer.identity(*(place.dtype for place in leaf.places))
        self.full = self._when_full() if leaf.reducer.rounds and kind(leaf.places[0].dtype) == "f" else []
        at = index.ravel(leaf.inner, [loop.extent for loop in leaf.inner])
        self.extra = [
            tuple(registers(f"{p.source.name}_carry", p.dtype, volume(leaf.inner))[at] for p in leaf.places)
            for _ in range(len(self.full) + bool(leaf.scan))
        ]
        self.places: list[tuple[Load, ...]] = self.extra if leaf.scan else [leaf.places, *self.extra]

    def _when_full(self) -> list[tuple[Expr, ...]]:
        """For each level but the last, when it is emptied. Unrolled, the tests of inner loops fold away."""
        outer, within = list(self.leaf.chain), 1
        last: list[Expr] = []
        while outer and within * outer[-1].extent.hi <= _FIRST_CHAIN:
            within *= outer[-1].extent.hi
            loop = outer.pop()
            last.append(loop >= loop.extent - 1)
        step, period = index.ravel(outer, [loop.extent for loop in outer]), _FIRST_CHAIN // within
        found = []
        while period <= step.hi:
            found.append((*last, step % period >= period - 1))
            period *= _LATER_CHAINS
        return found

    def total(self) -> State:
        state: State = self.places[0]
        for upper in self.places[1:]:
            state = self.leaf.reducer.merge(upper, state)
        return state

    def start(self) -> list[Node]:
        declared: list[Node] = [Declare(place.source) for level in self.extra for place in level]
        return declared + nested(self.leaf.inner, [Assign(level, self.identity) for level in self.places])

    def add(self, state: State, mask: tuple[Expr, ...]) -> list[Node]:
        merge = self.leaf.reducer.merge
        nodes: list[Node] = [Assign(self.places[0], merge(self.places[0], state), mask)]
        for (lower, upper), when in zip(itertools.pairwise(self.places), self.full, strict=True):
            nodes.append(Assign((*upper, *lower), (*merge(upper, lower), *self.identity), when))
        return nodes

    def finish(self) -> list[Node]:
        return nested(self.leaf.inner, [Assign(self.places[0], self.total())]) if self.full else []


def _scan(levels: _Levels, exchange: Exchange) -> list[Node]:
    leaf = levels.leaf
    merge = leaf.reducer.merge
    if not leaf.crossing.folded:
        state = levels.total() if leaf.scan == "exclusive" else merge(levels.total(), leaf.values)
        # Under a mask that picks one of several equal threads, only that one's carry matters.
        return [Assign(leaf.places, state, leaf.mask), *levels.add(leaf.values, leaf.mask)]
    value: State = leaf.values
    loaded: list[Node] = []
    if leaf.mask:  # All threads take part, and the values may read only what the mask allows.
        at = index.ravel(leaf.unopened, [loop.extent for loop in leaf.unopened])
        value = held = tuple(
            registers(f"{p.source.name}_term", p.dtype, volume(leaf.unopened))[at] for p in leaf.places
        )
        fill = [Assign(held, levels.identity), Assign(held, leaf.values, leaf.mask)]
        loaded = [*(Declare(place.source) for place in held), *nested(leaf.unopened, fill)]
    nodes, before, total = exchange.scan(value)
    state = merge(levels.total(), before)
    finish = [Assign(leaf.places, state if leaf.scan == "exclusive" else merge(state, value), leaf.mask)]
    return loaded + nodes + nested(leaf.unopened, [*finish, *levels.add(total, ())])


def _together(sequences: Sequence[list[Node]]) -> Iterator[Node]:
    """Runs several exchanges side by side, so that they share their barriers."""
    rests = [iter(sequence) for sequence in sequences]
    while True:
        waits = []
        for rest in rests:
            for node in rest:
                if isinstance(node, Barrier):
                    waits.append(node)
                    break
                yield node
        if not waits:
            return
        yield max(waits, key=lambda barrier: barrier.level == "cluster")


def expand_reductions(routine: Routine) -> Routine:
    levels = {node: _Levels(node) for node in descend(routine.body) if isinstance(node, Accumulate)}

    def expand(nodes: Sequence[Node], around: tuple[Loop, ...]) -> Iterator[Node]:
        for node in nodes:
            here = [levels[n] for n in descend([node]) if isinstance(n, Accumulate) and n.scope == len(around)]
            for accumulator in here:
                yield from accumulator.start()
            if isinstance(node, For):
                yield replace(node, body=tuple(expand(node.body, (*around, node.loop))))
            elif not isinstance(node, Accumulate):
                yield node
            elif node.scan:
                yield from _scan(levels[node], Exchange(node, routine.threads, around))
            else:
                yield from levels[node].add(node.values, node.mask)
            done = [accumulator for accumulator in here if not accumulator.leaf.scan]
            yield from _together([a.finish() + Exchange(a.leaf, routine.threads, around).reduce() for a in done])

    body = list(expand(routine.body, ()))
    sending = [n for n, top in enumerate(body) if any(isinstance(x, Call) and x.name == "send" for x in descend([top]))]
    if sending:  # A block must have started before another writes to it.
        body.insert(sending[0], Call("cluster_wait"))
        body.insert(0, Call("cluster_enter"))
    return replace(routine, body=tuple(body))
