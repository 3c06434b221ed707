"""Rewrites of the loops themselves. Each acts on every statement that has the loop."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING

from fuser.errors import ScheduleError
from fuser.ir import index
from fuser.ir.dtypes import INDEX
from fuser.ir.expr import Expr, loads
from fuser.ir.rewrite import substituter
from fuser.loops.dependence import reads_from
from fuser.loops.marking import check_marks, is_count, marked
from fuser.loops.nodes import Loop, Reduce, Scan, Statement, Store, loops_in

if TYPE_CHECKING:
    from fuser.loops.nest import LoopNest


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

    def keeps(statement: Statement) -> bool:
        return loops.keys().isdisjoint(statement.reduced)

    def changed(statement: Statement) -> Statement:
        if loops.keys().isdisjoint(statement.loops) or (only is not None and statement not in only):
            return statement
        after = statement.rewritten(rewrite, *bounds)
        ids = [loop.id for loop in statement.loops]
        inner = exchanged(statement.loops[ids.index(statement.apart) :]) if statement.apart in ids else ()
        after = replace(after, loops=exchanged(statement.loops), apart=inner[0].id if inner else None)
        if isinstance(statement, Reduce) and isinstance(after, Reduce) and after.mask:
            limits = (*map(rewrite, statement.mask_over(statement.kept)), *(bounds if keeps(statement) else ()))
            skips = tuple(b for b in after.mask if b not in limits and b.free.isdisjoint(after.reduced))
            return replace(after, skips=skips) if skips or after.skips else after
        return replace(after, along=exchanged(after.along)) if isinstance(after, Scan) else after

    return replace(nest, statements=tuple(map(changed, nest.statements)))


def check_factors(loop: Loop, factors: Sequence[int]) -> list[int]:
    if not factors or not all(is_count(factor, 1) for factor in factors):
        raise ScheduleError(f"{loop.name} can be split by positive integers, not by {list(factors)}")
    return [int(factor) for factor in factors]


def split_with_mask(nest: LoopNest, loop: Loop, *factors: int) -> LoopNest:
    """for i < n  →  for i < ⌈n / (a·b)⌉: for j < a: for k < b: if (i·a + j)·b + k < n

    The handle and any binding stay with the outermost part.
    """
    old = nest.current(loop)
    factors = tuple(factor if old.live else 1 for factor in check_factors(old, factors))
    if nest.marks.get(old.id) == "vectorize":
        raise ScheduleError(f"{old.name} is vectorized; split it first, then vectorize the inner part")
    outer = Loop(old.name, index.ceildiv(old.extent, math.prod(factors)), old.id)
    parts = (outer, *(Loop(f"{old.name}_{n}", factor) for n, factor in enumerate(factors, 1)))
    value = index.ravel(parts, [part.extent for part in parts])
    exact = index.residue(old.extent, math.prod(factors)) == (math.prod(factors), 0)
    return exchange_loops(nest, {old: parts}, {old: value}, () if exact else (value < old.extent,))


def check_offset(nest: LoopNest, loop: Loop, given: Expr | int, what: str) -> Expr:
    """A number of iterations of the loop: an integer, or an index that is made of other loops."""
    if not isinstance(given, Integral) and not (isinstance(given, Expr) and given.dtype is INDEX and not loads(given)):
        raise ScheduleError(f"{what} of {loop.name} is an integer, or arithmetic on other loops, not {given!r}")
    by = index.wrap(given)
    by = substituter({var: nest.current(var) + 0 for var in loops_in(by)})(by)
    needed = loops_in(by)
    for statement in nest.statements_in(loop):
        if by.lo < 0 or loop in needed or not needed <= set(statement.loops):
            raise ScheduleError(
                f"{what} of {loop.name} is at least 0, and depends only on other loops of {statement.stage}"
            )
        if loop in statement.kept and not needed <= set(statement.kept):
            raise ScheduleError(f"{statement.stage} keeps {loop.name}, so {what} cannot depend on a loop it reduces")
        if isinstance(statement, Scan) and not needed.isdisjoint(statement.along):
            raise ScheduleError(f"{what} of {loop.name} cannot depend on the loops that {statement.stage} scans")
    return by


def shift(nest: LoopNest, loop: Loop, by: Expr | int) -> LoopNest:
    """for i < n  →  for i < n + max(by): if 0 ≤ i − by < n

    With `by` a row's misalignment, a later split gives aligned vectors, partial only at the row's ends.
    """
    old = nest.current(loop)
    offset = check_offset(nest, old, by, "a shift")
    if not old.live:
        return nest
    new = Loop(old.name, old.extent + offset.hi, old.id)
    return exchange_loops(nest, {old: (new,)}, {old: new - offset}, index.within([new - offset], [old.extent]))


def reverse(nest: LoopNest, loop: Loop) -> LoopNest:
    """for i < n  →  for i < n, with n − 1 − i in its place"""
    old = nest.current(loop)
    if any(isinstance(statement, Scan) and old in statement.along for statement in nest.statements):
        raise ScheduleError(f"{old.name} is scanned, so it must run forward")
    return exchange_loops(nest, {old: (old,)}, {old: old.extent - 1 - old})


def normalize(nest: LoopNest, loop: Loop) -> LoopNest:
    """for a ≤ i < b  →  for i < b − a, with i + a in its place

    A split, a merge or a shift does this by itself.
    """
    old = nest.current(loop)
    new = Loop(old.name, old.extent, old.id)
    return exchange_loops(nest, {old: (new,)}, {old: new + 0})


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


def in_order(statement: Statement, loops: tuple[Loop, ...]) -> Statement:
    """The statement with its loops in another order."""
    if isinstance(statement, Scan) and tuple(loop for loop in loops if loop in statement.along) != statement.along:
        names = ", ".join(loop.name for loop in statement.along)
        raise ScheduleError(f"each element of {statement.stage} depends on the one before; keep {names} in order")
    return statement if loops == statement.loops else replace(statement, loops=loops)


def reorder(nest: LoopNest, *loops: Loop) -> LoopNest:
    """In each statement, those of the loops that it has take each other's places, in this order."""
    order = list(dict.fromkeys(nest.current(loop) for loop in loops))

    def changed(statement: Statement) -> Statement:
        present = iter([loop for loop in order if loop in statement.loops])
        return in_order(statement, tuple(next(present) if loop in order else loop for loop in statement.loops))

    return replace(nest, statements=tuple(map(changed, nest.statements)))


def reorder_axis(nest: LoopNest, a: Loop, b: Loop) -> LoopNest:
    """for a: (s; for b: t; u)  →  (for a: s); (for b: for a: t); (for a: u)

    The two loops change places, however far apart they are. Statements keep their order.
    """
    one, other = nest.current(a), nest.current(b)
    if not (both := [s for s in nest.statements_in(one) if other in s.loops]):
        stages = " and ".join(nest.statements_in(loop)[0].stage for loop in (one, other))
        raise ScheduleError(f"{one.name} and {other.name} are loops of {stages}; reorder two loops of one stage")
    return reorder(nest, *sorted((one, other), key=both[0].loops.index, reverse=True))


def share(nest: LoopNest, loop: Loop, *others: Loop) -> LoopNest:
    """(for i < n: s); for j < m: t  →  for i < n: (s; if i < m: t)

    The loops of several stages become one axis, which later operations rewrite for all. The stages run in one loop
    where they are neighbours and no dependence forbids it. None of `others` may be longer than `loop`.
    """
    new = nest.current(loop)
    for old in (old for old in dict.fromkeys(map(nest.current, others)) if old is not new):
        if both := [s.stage for s in nest.statements_in(old) if new in s.loops]:
            raise ScheduleError(f"{new.name} and {old.name} are both loops of {both[0]}; merge makes those one")
        if old.live != new.live or (old.extent is not new.extent and old.extent.hi > new.extent.lo):
            raise ScheduleError(
                f"{old.name}, of {old.extent} iterations, cannot run as a loop of {new.extent}; "
                "name the longest first, and none of one iteration"
            )
        nest = marked(nest, {new: nest.marks[old.id]}) if old.id in nest.marks else nest
        bounds = () if old.extent is new.extent else (new < old.extent,)
        nest = exchange_loops(nest, {old: (new,)}, {old: new + 0}, bounds)
        nest = replace(nest, successors={**nest.successors, old.id: new.id})
    check_marks(nest, nest.statements_in(new))
    return nest


def fresh_loops(nest: LoopNest, statements: Collection[Statement], loops: Sequence[Loop]) -> LoopNest:
    """Gives the statements unmarked loops of their own in place of `loops`."""
    copies = {loop: Loop(loop.name, loop.extent, start=loop.start) for loop in loops}
    values = {loop: copy + 0 for loop, copy in copies.items()}
    return exchange_loops(nest, {loop: (copy,) for loop, copy in copies.items()}, values, only=statements)


def detach(nest: LoopNest, stages: str | Sequence[str], *loops: Loop) -> LoopNest:
    """The stages stop sharing the loops with others, and can be scheduled on their own there."""
    return fresh_loops(nest, nest.named(stages), [nest.current(loop) for loop in loops])


def hoist(nest: LoopNest, stage: str, loop: Loop) -> LoopNest:
    """for o: s; (for i: c[i] = x[o, i]; t)  →  for o: (for i: c[i] = x[o, i]); s; for i: t

    A copy of an argument leaves `loop`, and runs as early as it can inside the loops around that one.
    """
    old, loop = nest.statement(stage), nest.current(loop)
    arrays = [read.source.array for read in old.reads]
    if not isinstance(old, Store) or old.targets[0].array or any(array and array.written for array in arrays):
        raise ScheduleError(f"{stage} does not fill a temporary from arguments that stay as they are")
    users = [s for s in nest.statements_in(loop) if reads_from(s, old)]
    if not users:
        raise ScheduleError(f"nothing inside {loop.name} reads {stage}")
    outer = set(old.loops).intersection(users[0].loops[: users[0].loops.index(loop)])
    nest = detach(nest, stage, loop) if loop in old.loops else nest
    copy, statements = nest.statement(stage), list(nest.statements)
    position = statements.index(copy)
    while position and outer <= set(statements[position - 1].loops) and not reads_from(copy, statements[position - 1]):
        position -= 1
    statements.remove(copy)
    return replace(nest, statements=(*statements[:position], copy, *statements[position:]))
