"""Bringing a stage into the loops of another, as far as the two walk a buffer in the same way.

The match is only a guess at which splits and merges to repeat. Those check themselves, so a bad guess costs no
more than a loop that is not shared.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from fuser.errors import ScheduleError
from fuser.ir import index
from fuser.ir.expr import Expr
from fuser.loops.nodes import Loop, Statement
from fuser.loops.reshaping import in_order, merge, share, split_with_mask

if TYPE_CHECKING:
    from fuser.loops.nest import LoopNest

_MOST_MERGED = 5


def _digits(at: Expr) -> list[tuple[Loop, int]]:
    """The loops and their weights, if the index counts up with them as a number does with its digits."""
    found = [(atom, k) for atom, k in index.terms(at)[0].items() if type(atom) is Loop and k > 0]
    return found if len(found) == len(index.terms(at)[0]) and found and found[-1][1] == 1 else []


def _tied(guide: Sequence[Expr], loop: Loop) -> list[int]:
    """The dimensions whose indices have the loop, or share another with one that has."""
    loops, found = frozenset[Expr]([loop]), list[int]()
    while (more := [n for n, at in enumerate(guide) if not loops.isdisjoint(at.free)]) != found:
        loops, found = loops.union(*(guide[n].free for n in more)), more
    return found


def _repeated(nest: LoopNest, own: Sequence[Loop], digits: list[tuple[Loop, int]], around: Sequence[Loop]) -> LoopNest:
    """Merges the loops, and splits them into the digits until those of `around` are shared.

    Merged loops share all digits, since only equal indices tell that the same elements are read.
    """
    nest, rest = merge(nest, *own), own[0]
    shared = [digit for digit, _ in digits if digit in around or len(own) > 1]
    while any(digit in shared for digit, _ in digits):
        (digit, weight), *digits = digits
        part = rest
        if digits:
            nest = split_with_mask(nest, part, weight)
            (rest,) = nest.inside(part, 1)
        nest = share(nest, digit, part) if digit in shared else nest
    return nest


def _matched(
    nest: LoopNest, own: Sequence[Expr], guide: Sequence[Expr], loop: Loop, around: Sequence[Loop]
) -> LoopNest:
    tied = _tied(guide, loop)
    plain = {n: digits[0][0] for n in tied if len(digits := _digits(own[n])) == 1}
    apart = any(own[n].hi < guide[n].lo or guide[n].hi < own[n].lo for n in tied)
    if len(plain) == len(tied) <= _MOST_MERGED and not apart and set(around).isdisjoint(plain.values()):
        for order in itertools.permutations(tied):
            loops = [plain[n] for n in order]
            if digits := _digits(index.ravel([guide[n] for n in order], [x.extent for x in loops])):
                return _repeated(nest, loops, digits, around)
    return nest


def _leading(before: LoopNest, nest: LoopNest, around: Sequence[Loop]) -> LoopNest:
    """Moves the loops `around` to the front, in the statements that have changed."""

    def changed(statement: Statement) -> Statement:
        first = [loop for loop in around if loop in statement.loops]
        return in_order(statement, (*first, *(loop for loop in statement.loops if loop not in first)))

    return replace(nest, statements=tuple(s if s in before.statements else changed(s) for s in nest.statements))


def follow(nest: LoopNest, stage: str, position: int, guide: Sequence[Expr], around: Sequence[Loop]) -> LoopNest:
    """Gives the stage as many as it can take of the loops `around`, outermost first.

    `guide` is how those loops index the buffer of the stage's read number `position`.
    """
    for loop in around:
        statement = nest.statement(stage)
        if loop in statement.loops:
            continue
        try:
            after = _leading(nest, _matched(nest, statement.reads[position].args, guide, loop, around), around)
        except ScheduleError:
            break
        if loop not in after.loops_of(stage) or len(after.statement(stage).reads) != len(statement.reads):
            break
        nest = after
    return nest
