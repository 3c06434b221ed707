"""Which iterations exchange data, and so which loops neighbouring statements can share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fuser.ir.expr import Expr, Var
from fuser.loops.nodes import Buffer, Loop, Reduce, Scan, Statement

if TYPE_CHECKING:
    from fuser.loops.nest import LoopNest


def pinned(written: Sequence[Expr], read: Sequence[Expr]) -> frozenset[Var]:
    """The loops in whose same iteration the element read was written.

    Equal indices settle the loops that they are made of, unless one of those also feeds an index that differs.
    """
    same = [w.free for w, r in zip(written, read, strict=True) if w is r]
    loose = {v for w, r in zip(written, read, strict=True) if w is not r for v in w.free if type(v) is Loop}
    while spoiled := [free for free in same if not loose.isdisjoint(free)]:
        same = [free for free in same if free not in spoiled]
        loose.update(v for free in spoiled for v in free if type(v) is Loop)
    return frozenset().union(*same)


def writers(statements: Iterable[Statement]) -> dict[Buffer, Statement]:
    return {target: statement for statement in statements for target in statement.targets}


def reads_from(reader: Statement, writer: Statement) -> bool:
    return any(read.source in writer.targets for read in reader.reads)


def downstream(statements: Sequence[Statement], first: Iterable[Statement]) -> list[Statement]:
    """`first` and all that depends on them, in order."""
    found, made = set(first), set[Buffer]()
    for statement in statements:
        if statement in found or any(read.source in made for read in statement.reads):
            found.add(statement)
            made.update(statement.targets)
    return [statement for statement in statements if statement in found]


def common(a: Sequence[Loop], b: Sequence[Loop]) -> int:
    """The length of the common prefix."""
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x is not y), min(len(a), len(b)))


def scope(nest: LoopNest, statement: Statement) -> int:
    """How many serial loops stand around a finished piece of the statement's result.

    A reduction finishes outside the loops that it folds. One that crosses threads also waits for the unrolled
    loops around those, so that one exchange serves them all.
    """
    serial = nest.serial(statement)
    if not isinstance(statement, Reduce):
        return len(serial)
    depth = next((n for n, loop in enumerate(serial) if loop in statement.reduced), len(serial))
    if any(nest.binding(loop) for loop in statement.reduced):
        while depth and nest.unrolled(serial[depth - 1]):
            depth -= 1
    return depth


def shareable(nest: LoopNest, statement: Statement) -> int:
    """How many of its serial loops a statement is willing to share."""
    serial = nest.serial(statement)
    if isinstance(statement, Scan) and any(nest.binding(loop) for loop in statement.along):
        steps = [n + 1 for n, loop in enumerate(serial) if loop in statement.along or not nest.unrolled(loop)]
        return max(steps, default=0)
    for position, loop in enumerate(statement.loops):
        if loop.id == statement.apart:
            return sum(outer in serial for outer in statement.loops[:position])
    return len(serial)


def depths(nest: LoopNest) -> list[int]:
    """For each statement, how many serial loops it shares with the one before it."""
    found: list[int] = []
    open_loops: tuple[Loop, ...] = ()
    inside: dict[Buffer, tuple[Statement, int]] = {}  # with how many of the open loops each writer stands in
    for statement in nest.statements:
        serial = nest.serial(statement)[: shareable(nest, statement)]
        depth = common(open_loops, serial)
        for read in statement.reads:
            if depth and read.source in inside:
                writer, held = inside[read.source]
                settled = pinned(writer.indices, read.args)
                finished = scope(nest, writer)
                clash = (n for n in range(min(depth, held)) if n >= finished or serial[n] not in settled)
                depth = next(clash, depth)
                # What passes through memory is written whole, so that one barrier serves all unrolled iterations.
                while (
                    read.source.memory in ("shared", "global")
                    and 0 < depth <= held
                    and nest.unrolled(serial[depth - 1])
                ):
                    depth -= 1
        found.append(depth)
        inside = {buffer: (writer, min(held, depth)) for buffer, (writer, held) in inside.items() if depth}
        inside.update(dict.fromkeys(statement.targets, (statement, len(serial))))
        open_loops = serial
    return found
