"""Which iterations exchange data, and so which loops neighbouring statements can share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fuser.ir import index
from fuser.ir.expr import Expr, Load, Var
from fuser.loops.nodes import Buffer, Loop, Reduce, Scan, Statement

if TYPE_CHECKING:
    from fuser.loops.nest import LoopNest


def _agreement(written: Expr, read: Expr) -> tuple[frozenset[Var], frozenset[Var]]:
    """The variables of the leading digits in which two indices are equal, and those of the first one's rest."""
    if written is read:
        return written.free, frozenset()
    if not written.free.isdisjoint(read.free):
        for unit in sorted({abs(k) for k in index.terms(written)[0].values()} - {1}):
            if (leading := written // unit) is read // unit:
                return leading.free, (written % unit).free
    return frozenset(), written.free


def pinned(writer: Statement, reader: Statement, read: Load) -> frozenset[Var]:
    """The loops in whose same iteration the element read was written.

    Equal indices settle the loops that they are made of, unless one of those also feeds an index that differs, or a
    bound that only the writer has. An index that is just a loop settles it whatever else holds.
    """
    pairs = [_agreement(w, r) for w, r in zip(writer.indices, read.args, strict=True)]
    unmet = [bound.free for bound in writer.mask_over(writer.kept) if bound not in reader.mask] if writer.mask else []
    plain = {w for w, r in zip(writer.indices, read.args, strict=True) if w is r and type(w) is Loop}
    same = [equal for equal, _ in pairs]
    loose = {v for free in (*unmet, *(rest for _, rest in pairs)) for v in free if type(v) is Loop} - plain
    while spoiled := [free for free in same if not loose.isdisjoint(free)]:
        same = [free for free in same if free not in spoiled]
        loose.update(v for free in spoiled for v in free if type(v) is Loop and v not in plain)
    return frozenset().union(*same)


def writers(statements: Iterable[Statement]) -> dict[Buffer, list[Statement]]:
    found: dict[Buffer, list[Statement]] = {}
    for statement in statements:
        for target in statement.targets:
            found.setdefault(target, []).append(statement)
    return found


def uses(statements: Iterable[Statement], *buffers: Buffer) -> list[tuple[Statement, Load]]:
    return [(statement, read) for statement in statements for read in statement.reads if read.source in buffers]


def settled(writer: Statement, reads: Iterable[tuple[Statement, Load]]) -> frozenset[Var]:
    """The loops that are pinned for all of these reads."""
    return frozenset[Var](writer.kept).intersection(*(pinned(writer, reader, read) for reader, read in reads))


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


def upstream(statements: Sequence[Statement], last: Iterable[Statement]) -> list[Statement]:
    """`last` and all that they depend on, in order."""
    found, needed = set(last), set[Buffer]()
    for statement in reversed(statements):
        if statement in found or not needed.isdisjoint(statement.targets):
            found.add(statement)
            needed.update(read.source for read in statement.reads)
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
    inside: dict[Statement, int] = {}  # in how many of the open loops each stands
    made = writers(nest.statements)
    for statement in nest.statements:
        serial = nest.serial(statement)[: shareable(nest, statement)]
        depth = common(open_loops, serial)
        for read, writer in ((r, w) for r in statement.reads for w in made.get(r.source, ())):
            if depth and (held := inside.get(writer, 0)):
                same, finished = pinned(writer, statement, read), scope(nest, writer)
                depth = next((n for n in range(min(depth, held)) if n >= finished or serial[n] not in same), depth)
                # What passes through memory is written whole, so that one barrier serves all unrolled iterations.
                in_memory = read.source.memory in ("shared", "global")
                while in_memory and 0 < depth <= held and nest.unrolled(serial[depth - 1]):
                    depth -= 1
        found.append(depth)
        inside = {writer: min(held, depth) for writer, held in inside.items() if depth} | {statement: len(serial)}
        open_loops = serial
    return found
