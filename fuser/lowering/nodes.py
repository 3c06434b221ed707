"""The tree that lowering builds and rewrites, and that the CUDA printer spells."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from fuser.ir import index
from fuser.ir.dtypes import DType
from fuser.ir.expr import Expr, Load, load, loads
from fuser.ir.reducers import Reducer
from fuser.ir.rewrite import Rewrite
from fuser.loops.nest import LoopNest
from fuser.loops.nodes import Array, Loop, Memory
from fuser.lowering.threads import Crossing, ThreadMap

TRUE = index.truth(True)
WORD = 4
"""Bytes of a register."""


@dataclass(frozen=True, eq=False)
class Storage:
    """Flat memory. `Load(storage, (position, guard))` touches it only where the guard holds."""

    name: str
    dtype: DType
    memory: Memory
    size: Expr
    array: Array | None = None
    private: bool = True
    """No barrier has to be found for it."""
    across_blocks: bool = False
    ahead: int | None = None
    rows: tuple[int, ...] = ()
    """For a tile in shared memory, the distances between neighbours along its dimensions."""
    roomy: bool = True
    """Even the iterations that its writer masks out have elements of their own, so they may be overwritten."""

    def __getitem__(self, position: Expr | int) -> Load:
        return load(self, (index.wrap(position), TRUE))


def registers(name: str, dtype: DType, size: int = 1) -> Storage:
    return Storage(name, dtype, "register", index.const(size))


@dataclass(frozen=True, eq=False)
class Assign:
    """Where the mask holds, evaluates all values and then stores them."""

    places: tuple[Load, ...]
    values: tuple[Expr, ...]
    mask: tuple[Expr, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Accumulate(Assign):
    """A reduction or a scan, until it is expanded. The values are the reducer's state."""

    reducer: Reducer
    chain: tuple[Loop, ...]
    """The serial loops that it folds."""
    inner: tuple[Loop, ...]
    """The other serial loops inside `scope`."""
    scope: int
    """The serial loops around its start and its finish."""
    crossing: Crossing
    scan: Literal["", "inclusive", "exclusive"] = ""
    unopened: tuple[Loop, ...] = ()
    """Those of `inner` that no `For` stands for yet."""


@dataclass(frozen=True, eq=False)
class Call:
    """`name<constants>(operands)`, a function of the prelude. Its first operand is what it writes."""

    name: str
    operands: tuple[Storage | Expr, ...] = ()
    constants: tuple[int, ...] = ()
    mask: tuple[Expr, ...] = ()


@dataclass(frozen=True, eq=False)
class Declare:
    storage: Storage


@dataclass(frozen=True, eq=False)
class Barrier:
    level: Literal["block", "cluster", "grid"]


@dataclass(frozen=True, eq=False)
class For:
    loop: Loop
    body: tuple[Node, ...]
    mark: Literal["", "unroll", "vectorize"] = ""


@dataclass(frozen=True, eq=False)
class If:
    mask: tuple[Expr, ...]
    body: tuple[Node, ...]
    otherwise: tuple[Node, ...] = ()


Node = Assign | Call | Declare | Barrier | For | If


@dataclass(frozen=True)
class Routine:
    """One launch."""

    nest: LoopNest
    threads: ThreadMap
    body: tuple[Node, ...]


def nested(loops: Sequence[Loop], body: Iterable[Node], most: int = 64) -> list[Node]:
    """The body inside the loops, which are unrolled where they have at most `most` iterations."""
    nodes = list(body)
    for loop in reversed(loops):
        if loop.live:
            nodes = [For(loop, tuple(nodes), "unroll" if loop.extent.lo == loop.extent.hi <= most else "")]
    return nodes


def descend(nodes: Iterable[Node]) -> Iterator[Node]:
    """Every node, in the order of the text."""
    for node in nodes:
        yield node
        if isinstance(node, For | If):
            yield from descend(node.body + (node.otherwise if isinstance(node, If) else ()))


def expressions(node: Node) -> tuple[Expr, ...]:
    """What the node itself evaluates."""
    match node:
        case Assign(places, values, mask):
            return (*mask, *values, *(arg for place in places for arg in place.args))
        case Call(_, operands, _, mask):
            return (*mask, *(operand for operand in operands if isinstance(operand, Expr)))
        case If(mask):
            return mask
    return ()


def written(nodes: Iterable[Node]) -> dict[Storage, None]:
    found: list[Storage] = []
    for node in descend(nodes):
        if isinstance(node, Assign):
            found += [place.source for place in node.places]
        elif isinstance(node, Call):
            found += [operand for operand in node.operands[:1] if isinstance(operand, Storage)]
    return dict.fromkeys(found)


def read(nodes: Iterable[Node]) -> dict[Storage, None]:
    every = list(descend(nodes))
    called = [x for node in every if isinstance(node, Call) for x in node.operands[1:] if isinstance(x, Storage)]
    return dict.fromkeys([*(x.source for x in loads(*(e for node in every for e in expressions(node)))), *called])


def map_assigns(nodes: Iterable[Node], change: Callable[[Assign], Assign]) -> tuple[Node, ...]:
    """For trees that have no `If` yet."""

    def changed(node: Node) -> Node:
        if isinstance(node, For):
            return replace(node, body=map_assigns(node.body, change))
        return change(node) if isinstance(node, Assign) else node

    return tuple(map(changed, nodes))


def rewritten(node: Assign, rewrite: Rewrite, *bounds: Expr) -> Assign:
    places = tuple(place for place in map(rewrite, node.places) if isinstance(place, Load))
    return replace(
        node, places=places, values=tuple(map(rewrite, node.values)), mask=(*map(rewrite, node.mask), *bounds)
    )
