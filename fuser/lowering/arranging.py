"""From a nest to one tree for each launch: loops become `For`s, buffers flat storage, and bounds guards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fuser.errors import ScheduleError
from fuser.ir import index, scalar
from fuser.ir.expr import Expr, Load, load
from fuser.ir.rewrite import load_replacer
from fuser.loops.dependence import downstream, scope, shareable, upstream
from fuser.loops.nest import LoopNest
from fuser.loops.nodes import Array, Buffer, Level, Loop, Reduce, Scan, Statement
from fuser.loops.placement import Placement, place
from fuser.lowering.nodes import TRUE, Accumulate, Assign, Declare, For, Node, Routine, Storage
from fuser.lowering.threads import ThreadMap

_SINGLE: dict[str, tuple[Level, ...]] = {
    "register": (),
    "shared": ("thread",),
    "global": ("thread", "cluster", "block"),
}
"""The levels at which only one of several may store an element."""


class _Memory:
    """The storage behind each buffer."""

    def __init__(self, nest: LoopNest, placement: Placement, maps: Sequence[ThreadMap]) -> None:
        self._homes = placement.homes
        self._storage: dict[Buffer | Array, Storage] = {}
        self._rings: dict[Buffer, Expr] = {}
        for span, threads in zip(placement.launches, maps, strict=True):
            for position in span:
                writer, depth = nest.statements[position], max(placement.depths[position : position + 2])
                for buffer in writer.targets:
                    self._storage[buffer.array or buffer] = self._allocate(nest, buffer, writer, depth, threads)
        for array in nest.arrays:
            self._storage.setdefault(array, Storage(array.name, array.dtype, "global", array.stop, array))

    def _allocate(self, nest: LoopNest, buffer: Buffer, writer: Statement, depth: int, threads: ThreadMap) -> Storage:
        """`depth` counts the loops that the writer shares with others. It fetches ahead in the last of them."""
        home = self._homes[buffer]
        shape = home.window.shape
        size = index.product(shape) if home.memory == "global" else index.const(home.window.size)
        if buffer.ahead:
            if not depth or len(home.life.writers) > 1 or any(read.source in self._homes for read in writer.reads):
                raise ScheduleError(
                    f"to fetch {buffer.name} ahead, cache an argument, uncut, at a serial loop that it varies with"
                )
            if home.depth >= depth:  # otherwise it outlives the loop, and has room for every iteration
                self._rings[buffer] = nest.serial(writer)[depth - 1] % (buffer.ahead + 1) * size
                size *= buffer.ahead + 1
        own = not home.reach and home.life.exact and threads.owns(writer)
        private = home.memory == "register" or not home.life.reads or own
        rows = tuple(index.product(shape[n:]).hi for n in range(1, len(shape)))
        name = buffer.array.name if buffer.array else buffer.name
        far = home.reach == "block"
        plain = zip(writer.indices, buffer.shape, strict=True)
        roomy = home.life.exact or all(type(at) is Loop and at.extent is length for at, length in plain)
        return Storage(name, buffer.dtype, home.memory, size, buffer.array, private, far, buffer.ahead, rows, roomy)

    def storage(self, buffer: Buffer) -> Storage:
        return self._storage[buffer.array or buffer]

    def element(self, buffer: Buffer, indices: Sequence[Expr], known: set[Expr] | None) -> Load:
        """`known` holds what need not be guarded again; None, that the element is sure to exist."""
        if buffer.array:
            position = buffer.address(indices)
        else:
            home = self._homes[buffer]
            position = index.ravel(home.window.locate(indices), home.window.shape) + self._rings.get(buffer, 0)
            known = None if home.memory == "register" and home.life.exact else known
        bounds = () if known is None else (b for b in index.within(indices, buffer.shape) if b not in known)
        return load(self.storage(buffer), (position, scalar.every(bounds)))


def _leaf(
    nest: LoopNest,
    statement: Statement,
    memory: _Memory,
    threads: ThreadMap,
    opened: Sequence[Loop],
    single: set[Level],
) -> Assign:
    known = {*statement.mask, *(loop < loop.extent for loop in statement.loops)}
    lower = load_replacer(lambda read: memory.element(read.source, read.args, known))
    places = tuple(memory.element(target, statement.indices, None) for target in statement.targets)
    values = tuple(map(lower, statement.values))
    bounds = (*threads.mask(statement, single), *statement.mask)
    mask = tuple(bound for bound in dict.fromkeys(bounds) if bound is not TRUE)
    if not isinstance(statement, Reduce | Scan):
        return Assign(places, values, mask)
    serial, folded = nest.serial(statement), statement.along if isinstance(statement, Scan) else statement.reduced
    chain = tuple(loop for loop in serial if loop in folded)
    depth = scope(nest, statement)
    how: dict[str, Any] = {}
    if isinstance(statement, Scan):
        depth = serial.index(chain[0]) if chain else len(opened)
        how = {"scan": "exclusive" if statement.exclusive else "inclusive", "unopened": serial[len(opened) :]}
    elif not statement.merging:
        values = statement.reducer.lift(values)
    inner, crossing = tuple(loop for loop in serial[depth:] if loop not in chain), threads.crossing(statement, folded)
    return Accumulate(
        places, values, mask, reducer=statement.reducer, chain=chain, inner=inner, scope=depth, crossing=crossing, **how
    )


def _singles(nest: LoopNest, statements: Sequence[Statement], placement: Placement) -> dict[Statement, set[Level]]:
    """The levels at which only one of several that would compute the same element does."""
    homes = placement.homes
    found = {s: set(_SINGLE[homes[s.targets[0]].memory]) for s in statements}
    threads, blocks = (
        set(upstream(statements, (s for s in statements if nest.bound(s, *levels))))
        for levels in (("thread",), ("cluster", "block"))
    )
    # Other blocks must not read what one block has just written to global memory.
    near = (s for s in statements if any(homes[t].memory == "global" and homes[t].reach != "block" for t in s.targets))
    blocks.difference_update(downstream(statements, near))
    for statement, levels in found.items():
        levels.update(() if statement in blocks else ("cluster", "block"))
        levels.update(() if statement in threads or not nest.serial(statement) else ("thread",))
    return found


def _tree(nest: LoopNest, placement: Placement, span: range, memory: _Memory, threads: ThreadMap) -> tuple[Node, ...]:
    bodies: list[list[Node]] = [[]]
    loops: list[Loop] = []
    singles = _singles(nest, nest.statements[span.start : span.stop], placement)

    def close(depth: int) -> None:
        while len(loops) > depth:
            loop, body = loops.pop(), bodies.pop()
            mark: Any = nest.marks.get(loop.id, "")
            bodies[-1].append(For(loop, tuple(body), mark))

    for position in span:
        statement = nest.statements[position]
        close(placement.depths[position])
        serial = nest.serial(statement)
        if isinstance(statement, Scan) and any(map(nest.binding, statement.along)):
            serial = serial[: shareable(nest, statement)]
        bodies += [[] for _ in serial[len(loops) :]]
        loops += serial[len(loops) :]
        for target in statement.targets:
            if (home := placement.homes[target]).memory == "register" and home.life.writers[0] is statement:
                bodies[min(home.depth, len(loops))].append(Declare(memory.storage(target)))
        bodies[-1].append(_leaf(nest, statement, memory, threads, loops, singles[statement]))
    close(0)
    return tuple(bodies[0])


def arrange(nest: LoopNest) -> list[Routine]:
    placement = place(nest)
    maps = [ThreadMap(nest, nest.statements[span.start : span.stop]) for span in placement.launches]
    memory = _Memory(nest, placement, maps)
    return [
        Routine(nest, threads, _tree(nest, placement, span, memory, threads))
        for threads, span in zip(maps, placement.launches, strict=True)
    ]
