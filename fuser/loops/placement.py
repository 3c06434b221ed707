"""Where each temporary lives, how much of it is kept, and where one launch ends and the next starts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from fuser.errors import ScheduleError
from fuser.ir import index
from fuser.ir.expr import Expr, Load, Var
from fuser.loops.bounds import covering
from fuser.loops.dependence import depths, downstream, scope, settled, writers
from fuser.loops.nodes import Buffer, Level, Loop, Memory, Statement

if TYPE_CHECKING:
    from fuser.loops.nest import LoopNest

_MOST_REGISTERS = 256
"""Elements of a temporary that goes to registers unasked."""
_MOST_SHARED = 48 * 1024
"""Bytes of one that goes to shared memory unasked."""


@dataclass(frozen=True)
class Window:
    """The part of a temporary that is alive at one time."""

    shape: tuple[Expr, ...]
    locate: Callable[[Sequence[Expr]], Sequence[Expr]]

    @property
    def size(self) -> int:
        return math.prod(size.hi for size in self.shape)


@dataclass(frozen=True)
class Home:
    memory: Memory
    window: Window
    depth: int
    """The serial loops around its writer and all its readers."""
    reach: Level | None
    """The widest group within which it passes between threads: a `thread`'s block, or any `block`."""
    life: Life


@dataclass(frozen=True)
class Placement:
    homes: dict[Buffer, Home]
    depths: list[int]
    launches: list[range]


@dataclass(frozen=True)
class Life:
    """A buffer's writers and reads, and the positions of the statements from the first to the last of them."""

    buffer: Buffer
    writers: list[Statement]
    reads: list[tuple[Statement, Load]]
    span: range
    first_read: int

    @cached_property
    def settled(self) -> list[frozenset[Var]]:
        return [settled(writer, self.reads) for writer in self.writers]

    @cached_property
    def exact(self) -> bool:
        """Whether each element is read only in the iteration that writes it."""
        (writer, *others), same = self.writers, self.settled[0]
        return not others and same >= set(writer.kept) and all(r.args == writer.indices for _, r in self.reads)

    def depth(self, nest: LoopNest, shared: Sequence[int]) -> int:
        """The serial loops around all of it, given the `depths`."""
        return min([*(scope(nest, writer) for writer in self.writers), *shared[self.span.start + 1 : self.span.stop]])

    def whole(self) -> Window:
        return Window(self.buffer.shape, lambda at: at)

    def window(self, fixed: Collection[Loop]) -> Window:
        """What remains of the buffer while the loops `fixed` stand still."""
        if self.exact:
            loops = [loop for loop in self.writers[0].kept if loop not in fixed]
            return Window(tuple(loop.extent for loop in loops), lambda _: loops)
        places = [*(writer.indices for writer in self.writers), *(read.args for _, read in self.reads)]
        origins, shape = [], []
        for indices, size in zip(zip(*places, strict=True), self.buffer.shape, strict=True):
            origin, extent = covering(indices, fixed)
            moves = origin.lo != origin.hi
            origins.append(origin if moves else index.const(0))
            shape.append(index.const(extent) if moves else size)
        return Window(tuple(shape), lambda at: [i - origin for i, origin in zip(at, origins, strict=True)])


def lives(nest: LoopNest) -> dict[Buffer, Life]:
    position = {statement: n for n, statement in enumerate(nest.statements)}
    reads: dict[Buffer, list[tuple[Statement, Load]]] = {}
    for statement in nest.statements:
        for read in statement.reads:
            reads.setdefault(read.source, []).append((statement, read))
    found = {}
    for buffer, made in writers(nest.statements).items():
        users = [position[reader] for reader, _ in reads.get(buffer, ())]
        span = range(position[made[0]], max([position[made[-1]], *users]) + 1)
        found[buffer] = Life(buffer, made, reads.get(buffer, []), span, min(users, default=0))
    return found


def _bound(nest: LoopNest, writer: Statement, *levels: Level) -> set[Loop]:
    return {loop for loop in nest.bound(writer, *levels) if loop in writer.kept}


def _reach(nest: LoopNest, life: Life) -> Level | None:
    found: Level | None = None
    for writer, same in zip(life.writers, life.settled, strict=True):
        blocks = _bound(nest, writer, "block", "cluster")
        # A writer that lacks a reader's blocks would run again in each of them.
        repeated = any(not set(nest.bound(reader, "block")) <= set(writer.loops) for reader, _ in life.reads)
        if not same >= blocks or (repeated and not life.buffer.memory and not nest.cooperative and not blocks):
            return "block"
        found = found if same >= _bound(nest, writer, "thread") else "thread"
    return found


def _home(nest: LoopNest, shared: list[int], life: Life) -> Home:
    buffer, depth, reach = life.buffer, life.depth(nest, shared), _reach(nest, life)
    blocks, threads = (
        set.intersection(*(_bound(nest, writer, *levels) for writer in life.writers))
        for levels in (("block", "cluster"), ("thread",))
    )
    around = {*nest.serial(life.writers[0])[:depth], *blocks}

    def whole() -> Home:
        later = (s for s in downstream(nest.statements, life.writers) if s not in life.writers)
        others = any(not set(nest.bound(s, "block", "cluster")) <= blocks for s in later)
        return Home("global", life.whole(), depth, "block" if others else reach, life)

    if buffer.array or buffer.memory == "global" or (reach == "block" and not buffer.memory):
        return whole()
    if reach == "block" or (reach and buffer.memory == "register"):
        others, wider = ("blocks", "global") if reach == "block" else ("threads", "shared")
        raise ScheduleError(f"{buffer.name} is read by other {others} than write it; keep it in {wider} memory")
    if not reach and buffer.memory != "shared":
        window = life.window(around | threads)
        if buffer.memory or window.size <= _MOST_REGISTERS:
            return Home("register", window, depth, reach, life)
    window = life.window(around)
    if buffer.memory or window.size * buffer.dtype.itemsize <= _MOST_SHARED:
        return Home("shared", window, depth, reach, life)
    return whole()


def _cuts(nest: LoopNest, homes: dict[Buffer, Home]) -> list[int]:
    """A launch ends where no loop and nothing on chip carries over, and wherever blocks need each other's results."""
    if nest.cooperative:
        return []
    held = {n: buffer for buffer, home in homes.items() if home.memory != "global" for n in home.life.span[1:]}
    last = {loop: n for n, statement in enumerate(nest.statements) for loop in statement.loops}
    reach = list(itertools.accumulate((max(map(last.__getitem__, s.loops), default=0) for s in nest.statements), max))
    cuts = {n for n in range(1, len(nest.statements)) if n not in held and reach[n - 1] < n}
    for buffer, home in homes.items():
        between = range(nest.statements.index(home.life.writers[-1]) + 1, home.life.first_read + 1)
        if home.reach == "block" and between and cuts.isdisjoint(between):
            free = [n for n in between if n not in held]
            if not free:
                raise ScheduleError(
                    f"{buffer.name} passes between blocks, so a launch must end after it, "
                    f"but {held[between[0]].name} is still held on chip; compute that one later"
                )
            cuts.add(free[-1])
    return sorted(cuts)


def place(nest: LoopNest) -> Placement:
    shared = depths(nest)
    homes = {buffer: _home(nest, shared, life) for buffer, life in lives(nest).items()}
    cuts = _cuts(nest, homes)
    launches = [range(a, b) for a, b in itertools.pairwise([0, *cuts, len(nest.statements)])]
    return Placement(homes, [0 if n in cuts else depth for n, depth in enumerate(shared)], launches)
