"""Replacing a stage's reads by its formula."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from fuser.errors import ScheduleError
from fuser.ir.expr import Expr, Load, Op, walk
from fuser.ir.rewrite import Rewrite, load_replacer, substituter
from fuser.loops.dependence import reads_from, writers
from fuser.loops.nodes import Let, Loop, Scan, Statement, Store

if TYPE_CHECKING:
    from fuser.loops.nest import LoopNest


def check_movable(nest: LoopNest, producer: Statement, verb: str) -> None:
    if producer.targets[0].array:
        raise ScheduleError(f"{producer.stage} is an output, so it must be stored whole; {verb} a stage that it reads")
    made = writers(nest.statements)
    if others := [s.stage for target in producer.targets for s in made[target] if s is not producer]:
        raise ScheduleError(f"{producer.stage} was cut, and {others[0]} makes the rest; {verb} it before cutting it")


def _check(nest: LoopNest, producer: Statement) -> None:
    stage = producer.stage
    if not isinstance(producer, Store):
        kind = "a scan" if isinstance(producer, Scan) else "a reduction"
        raise ScheduleError(f"{stage} is {kind}, which needs loops of its own; use compute_at")
    check_movable(nest, producer, "inline")
    if nest.origin and stage in nest.origin.returned:
        raise ScheduleError(f"{stage} is an output, so it must be stored whole; use compute_at")
    if odd := [at for at in producer.indices if at.free and type(at) is not Loop]:
        raise ScheduleError(
            f"{stage} is stored at {odd[0]}, which is no plain loop variable; inline it before rewriting its loops"
        )


def _draws(producer: Statement) -> bool:
    """Whether its own formula, apart from the stages inlined into it, has random numbers."""
    bound = set(walk(*(let.value for let in producer.lets)))
    return any(type(e) is Op and e.name == "philox" and e not in bound for e in walk(*producer.values))


def compute_inline(nest: LoopNest, stage: str) -> LoopNest:
    """(for i: p[i] = f(i)); for j: … p[g(j)] …  →  for j: … f(g(j)) …

    A random value becomes a `Let`, which stands outside the loops that it does not depend on.
    """
    producer = nest.statement(stage)
    _check(nest, producer)
    (target,), (formula,) = producer.targets, producer.values
    lets = (*producer.lets, *([Let(stage, formula)] if _draws(producer) else []))

    def inlined(reader: Statement) -> Statement:
        moves: list[Rewrite] = []

        def element(read: Load) -> Expr:
            if read.source is not target:
                return read
            move = substituter({at: given for at, given in zip(producer.indices, read.args, strict=True) if at.free})
            if unmet := [b for b in map(move, producer.mask) if b.free and b not in reader.mask]:
                raise ScheduleError(f"{stage} is made only where {unmet[0]}; inline it before rewriting its loops")
            moves.append(move)
            return move(formula)

        after = reader.revalued(load_replacer(element))
        return replace(after, lets=(*after.lets, *(Let(x.name, move(x.value)) for move in moves for x in lets)))

    others = (s for s in nest.statements if s is not producer)
    return replace(nest, statements=tuple(inlined(s) if reads_from(s, producer) else s for s in others))
