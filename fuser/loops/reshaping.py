"""Rewrites of the loops themselves. Each acts on every statement that has the loop."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from fuser.errors import ScheduleError
from fuser.ir import index
from fuser.ir.expr import Expr
from fuser.ir.rewrite import substituter
from fuser.loops.nodes import Binding, Level, Loop, Mark, Scan, Statement

if TYPE_CHECKING:
    from fuser.loops.nest import LoopNest

_CUDA_NAMES = {
    f"{name}.{letter}": Binding(cast(Level, level), rank)
    for name, level in (("threadIdx", "thread"), ("clusterIdx", "cluster"), ("blockIdx", "block"))
    for rank, letter in enumerate("xyz")
}


def exchange_loops(
    nest: LoopNest,
    loops: Mapping[Loop, Sequence[Loop]],
    values: Mapping[Loop, Expr],
    bounds: Sequence[Expr] = (),
    only: Collection[Statement] | None = None,
) -> LoopNest:
    """Puts new loops in the place of old ones, whose variables become `values`."""
    rewrite = substituter(values)

    def exchanged(old: Sequence[Loop]) -> tuple[Loop, ...]:
        return tuple(new for loop in old for new in loops.get(loop, (loop,)))

    def changed(statement: Statement) -> Statement:
        if loops.keys().isdisjoint(statement.loops) or (only is not None and statement not in only):
            return statement
        after = statement.rewritten(rewrite, *bounds)
        ids = [loop.id for loop in statement.loops]
        inner = exchanged(statement.loops[ids.index(statement.apart) :]) if statement.apart in ids else ()
        after = replace(after, loops=exchanged(statement.loops), apart=inner[0].id if inner else None)
        return replace(after, along=exchanged(after.along)) if isinstance(after, Scan) else after

    return replace(nest, statements=tuple(map(changed, nest.statements)))


def split(nest: LoopNest, loop: Loop, *factors: int) -> LoopNest:
    """for i < n  →  for i < ⌈n / (a·b)⌉: for j < a: for k < b: if (i·a + j)·b + k < n

    The handle and any binding stay with the outermost part.
    """
    old = nest.current(loop)
    if not factors or any(type(factor) is not int or factor < 1 for factor in factors):
        raise ScheduleError(f"{old.name} can be split by positive integers, not by {factors}")
    if nest.marks.get(old.id) == "vectorize":
        raise ScheduleError(f"{old.name} is vectorized; split it first, then vectorize the inner part")
    outer = Loop(old.name, index.ceildiv(old.extent, math.prod(factors)), old.id)
    parts = (outer, *(Loop(f"{old.name}_{n}", factor) for n, factor in enumerate(factors, 1)))
    value = index.ravel(parts, [part.extent for part in parts])
    exact = index.residue(old.extent, math.prod(factors)) == (math.prod(factors), 0)
    return exchange_loops(nest, {old: parts}, {old: value}, () if exact else (value < old.extent,))


def shift(nest: LoopNest, loop: Loop, by: Expr) -> LoopNest:
    """for i < n  →  for i < n + max(by): if 0 ≤ i − by < n

    With `by` a row's misalignment, a later split gives aligned vectors, partial only at the row's ends.
    """
    old = nest.current(loop)
    needed = {var for var in by.free if type(var) is Loop}
    for statement in nest.statements_in(old):
        if by.lo < 0 or old in needed or not needed <= set(statement.loops):
            raise ScheduleError(
                f"a shift of {old.name} is at least 0, and depends only on other loops of {statement.stage}"
            )
        if old in statement.kept and not needed <= set(statement.kept):
            raise ScheduleError(
                f"{statement.stage} keeps {old.name}, so its shift cannot depend on a loop that it reduces"
            )
        if isinstance(statement, Scan) and old not in statement.along and not needed.isdisjoint(statement.along):
            raise ScheduleError(f"a shift of {old.name} cannot depend on the loops that {statement.stage} scans")
    new = Loop(old.name, old.extent + by.hi, old.id)
    return exchange_loops(nest, {old: (new,)}, {old: new - by}, index.within([new - by], [old.extent]))


def reverse(nest: LoopNest, loop: Loop) -> LoopNest:
    """for i < n  →  for i < n, with n − 1 − i in its place"""
    old = nest.current(loop)
    if any(isinstance(statement, Scan) and old in statement.along for statement in nest.statements):
        raise ScheduleError(f"{old.name} is scanned, so it must run forward")
    return exchange_loops(nest, {old: (old,)}, {old: old.extent - 1 - old})


def merge(nest: LoopNest, *loops: Loop) -> LoopNest:
    """for i < m: for j < n  →  for i < m·n, with i // n and i % n in their places"""
    old = [nest.current(loop) for loop in loops]
    names = " and ".join(loop.name for loop in old)
    if len(set(old)) != len(old) or not old:
        raise ScheduleError(f"merge takes different loops, not {names or 'none'}")
    if len(old) == 1:
        return nest
    if any(loop.id in nest.marks for loop in old):
        raise ScheduleError(f"merge {names} before binding, unrolling or vectorizing them")
    live = [loop for loop in old if loop.live]
    for statement in nest.statements_in(*old):
        if not set(old) <= set(statement.loops):
            raise ScheduleError(f"{statement.stage} has only some of {names}; merge them before sharing them with it")
        if len({loop in statement.kept for loop in live}) > 1:
            raise ScheduleError(f"{statement.stage} reduces only some of {names}; rfactor it first, keeping those")
        if isinstance(statement, Scan) and not set(old).isdisjoint(along := statement.along):
            start = along.index(old[0]) if old[0] in along else 0
            if list(along[start : start + len(old)]) != old:
                raise ScheduleError(f"merging {names} would change the order in which {statement.stage} scans")
    extents = [loop.extent for loop in old]
    new = Loop(old[0].name, index.product(extents), old[0].id)
    replaced = {loop: (new,) if loop is old[0] else () for loop in old}
    return exchange_loops(nest, replaced, dict(zip(old, index.unravel(new, extents), strict=True)))


def reorder(nest: LoopNest, *loops: Loop) -> LoopNest:
    """In each statement, those of the loops that it has take each other's places, in this order."""
    order = list(dict.fromkeys(nest.current(loop) for loop in loops))

    def changed(statement: Statement) -> Statement:
        present = iter([loop for loop in order if loop in statement.loops])
        after = tuple(next(present) if loop in order else loop for loop in statement.loops)
        if isinstance(statement, Scan) and tuple(loop for loop in after if loop in statement.along) != statement.along:
            names = ", ".join(loop.name for loop in statement.along)
            raise ScheduleError(f"each element of {statement.stage} depends on the one before; keep {names} in order")
        return statement if after == statement.loops else replace(statement, loops=after)

    return replace(nest, statements=tuple(map(changed, nest.statements)))


def _marked(nest: LoopNest, marks: Mapping[Loop, Mark]) -> LoopNest:
    for loop, mark in marks.items():
        if nest.marks.get(loop.id, mark) != mark:
            raise ScheduleError(
                f"{loop.name} is already bound, unrolled or vectorized; split it, and use the inner part"
            )
    return replace(nest, marks={**nest.marks, **{loop.id: mark for loop, mark in marks.items()}})


def _constant(nest: LoopNest, loop: Loop, verb: str) -> Loop:
    found = nest.current(loop)
    if found.extent.lo != found.extent.hi:
        raise ScheduleError(f"{found.name} has a run-time extent; split it, and {verb} the inner part")
    return found


def bind(nest: LoopNest, loops: Loop | Sequence[Loop], to: str) -> LoopNest:
    """Runs loops in parallel: one as `"threadIdx.x"` and the like, or several, outermost first, as the digits
    of the flat `"thread"`, `"cluster"` or `"block"` number."""
    chosen = [nest.current(loop) for loop in ([loops] if isinstance(loops, Loop) else loops)]
    if to in _CUDA_NAMES and len(chosen) == 1:
        bindings = {chosen[0]: _CUDA_NAMES[to]}
    elif to in ("thread", "cluster", "block"):
        bindings = {loop: Binding(cast(Level, to), rank) for rank, loop in enumerate(reversed(chosen))}
    else:
        raise ScheduleError(f"bind loops to thread, cluster or block, or one loop to one of {', '.join(_CUDA_NAMES)}")
    for loop, binding in bindings.items():
        if binding.level != "block":
            _constant(nest, loop, "bind")
    nest = _marked(nest, bindings)
    for statement in nest.statements_in(*chosen):
        taken = [mark for loop in statement.loops if (mark := nest.binding(loop))]
        if len(set(taken)) != len(taken):
            raise ScheduleError(f"two loops of {statement.stage} would be bound to the same digit of {to}")
        for loop in nest.bound(statement, "block"):
            if loop in statement.reduced:
                raise ScheduleError(f"{statement.stage} reduces {loop.name}, and blocks cannot meet; rfactor it first")
        if isinstance(statement, Scan):
            levels = [mark.level for loop in statement.along if (mark := nest.binding(loop))]
            if levels not in ([], ["thread"]):
                raise ScheduleError(f"{statement.stage} is a scan; bind at most one of its scanned loops, to threads")
    return nest


def unroll(nest: LoopNest, *loops: Loop) -> LoopNest:
    """Repeats the body, once for each iteration."""
    return _marked(nest, {_constant(nest, loop, "unroll"): "unroll" for loop in loops})


def vectorize(nest: LoopNest, loop: Loop) -> LoopNest:
    """Unrolls an innermost loop, and moves its contiguous elements in accesses of up to 16 bytes."""
    found = _constant(nest, loop, "vectorize")
    if found.extent.hi not in (1, 2, 4, 8, 16, 32):
        raise ScheduleError(f"{found.name} has {found.extent} iterations; split off 2, 4, 8, 16 or 32 to vectorize")
    return _marked(nest, {found: "vectorize"})


def fresh_loops(nest: LoopNest, statements: Collection[Statement], loops: Sequence[Loop]) -> LoopNest:
    """Gives the statements unmarked loops of their own in place of `loops`."""
    copies = {loop: Loop(loop.name, loop.extent) for loop in loops}
    values = {loop: index.linear([(copy, 1)]) for loop, copy in copies.items()}
    return exchange_loops(nest, {loop: (copy,) for loop, copy in copies.items()}, values, only=statements)


def detach(nest: LoopNest, stages: Sequence[str], *loops: Loop) -> LoopNest:
    """The stages stop sharing the loops with others, and can be scheduled on their own there."""
    return fresh_loops(nest, {nest.statement(stage) for stage in stages}, [nest.current(loop) for loop in loops])
