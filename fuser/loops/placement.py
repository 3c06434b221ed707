"""Where each temporary lives, how much of it is kept, and where one launch ends and the next starts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fuser.errors import ScheduleError
from fuser.ir import index
from fuser.ir.expr import Expr, Load, Var
from fuser.loops.dependence import depths, downstream, pinned, scope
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
    span: range
    """The statements from its writer to its last reader."""


@dataclass(frozen=True)
class Placement:
    homes: dict[Buffer, Home]
    depths: list[int]
    launches: list[range]


def _window(writer: Statement, buffer: Buffer, reads: Sequence[Load], fixed: set[Loop]) -> Window:
    """What remains of a buffer while the loops `fixed` stand still."""
    if all(read.args == writer.indices for read in reads):
        loops = [loop for loop in writer.kept if loop not in fixed]
        return Window(tuple(loop.extent for loop in loops), lambda _: loops)

    def still(atom: Expr) -> bool:
        return any(type(v) is Loop for v in atom.free) and all(type(v) is not Loop or v in fixed for v in atom.free)

    origins, shape = [], []
    for n, size in enumerate(buffer.shape):
        uses = [writer.indices[n], *(read.args[n] for read in reads)]
        bases = {index.linear((atom, k) for atom, k in index.terms(use)[0].items() if still(atom)) for use in uses}
        base = bases.pop()
        if bases or base is index.const(0):
            origins.append(index.const(0))
            shape.append(size)
        else:
            low, high = min((use - base).lo for use in uses), max((use - base).hi for use in uses)
            origins.append(base + low)
            shape.append(index.const(high - low + 1))
    return Window(tuple(shape), lambda at: [i - origin for i, origin in zip(at, origins, strict=True)])


def _home(nest: LoopNest, shared: list[int], at: int, buffer: Buffer, uses: list[tuple[int, Load]]) -> Home:
    writer, reads = nest.statements[at], [read for _, read in uses]
    span = range(at, max((position for position, _ in uses), default=at) + 1)
    depth = min([scope(nest, writer), *shared[at + 1 : span.stop]])
    settled: frozenset[Var] = frozenset(writer.kept).intersection(*(pinned(writer.indices, r.args) for r in reads))
    blocks, threads = (
        [loop for loop in nest.bound(writer, *levels) if loop in writer.kept]
        for levels in (("block", "cluster"), ("thread",))
    )
    readers = {nest.statements[position] for position, _ in uses}
    # A writer that lacks a reader's blocks would run again in each of them.
    repeated = any(not set(nest.bound(reader, "block")) <= set(writer.loops) for reader in readers)
    far = not settled.issuperset(blocks) or (repeated and not buffer.memory and not nest.cooperative and not blocks)
    reach: Level | None = "block" if far else None if settled.issuperset(threads) else "thread"
    around = {*nest.serial(writer)[:depth], *blocks}

    def whole() -> Home:
        later = downstream(nest.statements, [writer])
        others = any(not set(nest.bound(s, "block", "cluster")) <= set(blocks) for s in later[1:])
        return Home("global", Window(buffer.shape, lambda at: at), depth, "block" if others else reach, span)

    if buffer.array or buffer.memory == "global" or (far and not buffer.memory):
        return whole()
    if far or (reach and buffer.memory == "register"):
        others, wider = ("blocks", "global") if far else ("threads", "shared")
        raise ScheduleError(f"{buffer.name} is read by other {others} than write it; keep it in {wider} memory")
    if not reach and buffer.memory != "shared":
        window = _window(writer, buffer, reads, around.union(threads))
        if buffer.memory or window.size <= _MOST_REGISTERS:
            return Home("register", window, depth, reach, span)
    window = _window(writer, buffer, reads, around)
    if buffer.memory or window.size * buffer.dtype.itemsize <= _MOST_SHARED:
        return Home("shared", window, depth, reach, span)
    return whole()


def _cuts(nest: LoopNest, homes: dict[Buffer, Home], uses: dict[Buffer, list[tuple[int, Load]]]) -> list[int]:
    """A launch ends where no loop and nothing on chip carries over, and wherever blocks need each other's results."""
    if nest.cooperative:
        return []
    held = {n: buffer for buffer, home in homes.items() if home.memory != "global" for n in home.span[1:]}
    last = {loop: n for n, statement in enumerate(nest.statements) for loop in statement.loops}
    reach = list(itertools.accumulate((max(map(last.__getitem__, s.loops), default=0) for s in nest.statements), max))
    cuts = {n for n in range(1, len(nest.statements)) if n not in held and reach[n - 1] < n}
    for buffer, home in homes.items():
        between = range(home.span.start + 1, min((n for n, _ in uses.get(buffer, ())), default=0) + 1)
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
    uses: dict[Buffer, list[tuple[int, Load]]] = {}
    for position, statement in enumerate(nest.statements):
        for read in statement.reads:
            uses.setdefault(read.source, []).append((position, read))
    homes = {
        target: _home(nest, shared, position, target, uses.get(target, []))
        for position, statement in enumerate(nest.statements)
        for target in statement.targets
    }
    cuts = _cuts(nest, homes, uses)
    launches = [range(a, b) for a, b in itertools.pairwise([0, *cuts, len(nest.statements)])]
    return Placement(homes, [0 if n in cuts else depth for n, depth in enumerate(shared)], launches)
