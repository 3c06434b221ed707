"""What a nest is made of.

A nest is a list of statements, each with its own list of loops. Every element of a buffer is defined once, by one
statement or, after a cut, by one of several, so a statement means the same in any loop order. Neighbours that name
the same loops share them as far as their dependences allow (`dependence.depths`), so no rewrite has to keep a tree
of loops right.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

from fuser.errors import ScheduleError
from fuser.ir import index
from fuser.ir.dtypes import DType
from fuser.ir.expr import Expr, Load, Var, load, loads
from fuser.ir.reducers import Reducer
from fuser.ir.rewrite import Rewrite, load_replacer

Memory = Literal["register", "shared", "global"]
Level = Literal["thread", "cluster", "block"]

_ids = itertools.count()


class Names:
    """Called with a name, it gives one that is not taken, numbered from 2 if need be, and takes that."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def __call__(self, wish: str) -> str:
        choices = (f"{wish}_{n}" if n > 1 else wish for n in itertools.count(1))
        self._taken.add(name := next(choice for choice in choices if choice not in self._taken))
        return name


class Loop(Var):
    """A loop's variable, and its handle: rewrites find a loop by `id`, which outlives changes of extent.

    In expressions it counts from 0. People see it count from `start`.
    """

    __slots__ = ("extent", "id", "start")

    def __init__(self, name: str, extent: Expr | int, id: int | None = None, start: int = 0) -> None:
        self.extent, self.start = index.wrap(extent), start
        self.id = next(_ids) if id is None else id
        super().__init__(name, hi=self.extent.hi - 1)

    @property
    def live(self) -> bool:
        """A loop of one iteration is no loop: its variable folds to 0."""
        return self.hi > 0

    @property
    def iterations(self) -> range:
        return range(self.start, self.start + self.extent.hi)


def loops_in(*values: Expr) -> set[Loop]:
    """Those that the values depend on."""
    return {var for value in values for var in value.free if type(var) is Loop}


def digits(loops: Iterable[Loop]) -> tuple[Loop, ...]:
    return tuple(loop for loop in loops if loop.live)


@dataclass(frozen=True)
class Binding:
    """Bound loops are the digits of the flat thread, cluster or block number. Rank 0 varies fastest."""

    level: Level
    rank: int


Mark = Binding | Literal["unroll", "vectorize"]


@dataclass(frozen=True, eq=False)
class Array:
    """A pointer that the kernel is given. Elements `first` to `stop` − 1 may be touched."""

    name: str
    dtype: DType
    first: Expr
    stop: Expr
    phase: int = 0
    """Elements by which the pointer is past a multiple of 16 bytes."""
    written: bool = False


@dataclass(frozen=True, eq=False)
class Buffer:
    """A strided view of an `Array`, or a temporary, of which lowering keeps only the part in use."""

    name: str
    dtype: DType
    shape: tuple[Expr, ...]
    array: Array | None = None
    strides: tuple[Expr, ...] = ()
    offset: Expr = field(default_factory=lambda: index.const(0))
    memory: Memory | None = None
    """None leaves a temporary in the nearest memory that all its readers can reach."""
    ahead: int | None = None
    """If set, it is filled by asynchronous copies, this many iterations early."""

    def address(self, indices: Iterable[Expr]) -> Expr:
        """The distance in elements from the array's pointer."""
        steps = (index.multiply(at, stride) for at, stride in zip(indices, self.strides, strict=True))
        return index.linear((step, 1) for step in (*steps, self.offset))


def redirecter(buffers: Mapping[Buffer, Buffer]) -> Rewrite:
    """Makes reads of some buffers go to others."""
    return load_replacer(lambda read: load(buffers.get(read.source, read.source), read.args))


@dataclass(frozen=True, eq=False)
class Let:
    """A part of a statement's values that is computed once, inside only the loops that it depends on."""

    name: str
    value: Expr


@dataclass(frozen=True, eq=False)
class Statement:
    stage: str
    loops: tuple[Loop, ...]
    """Outermost first."""
    targets: tuple[Buffer, ...]
    indices: tuple[Expr, ...]
    values: tuple[Expr, ...]
    mask: tuple[Expr, ...] = ()
    """It acts only where all of these hold. No `if` encloses it, so every thread reaches every barrier."""
    apart: int | None = None
    """The id of a loop that, with all inside it, is not shared with other statements."""
    lets: tuple[Let, ...] = ()

    @cached_property
    def reads(self) -> list[Load]:
        return loads(*self.values)

    @cached_property
    def kept(self) -> tuple[Loop, ...]:
        """The loops that choose the element."""
        used = frozenset().union(*(at.free for at in self.indices))
        return tuple(loop for loop in self.loops if loop in used)

    @cached_property
    def reduced(self) -> tuple[Loop, ...]:
        return tuple(loop for loop in self.loops if loop.live and loop not in self.kept)

    def mask_over(self, loops: Iterable[Loop]) -> tuple[Expr, ...]:
        """The part of the mask that these loops decide alone."""
        others = frozenset(self.loops).difference(loops)
        return tuple(bound for bound in self.mask if others.isdisjoint(bound.free))

    def rewritten(self, rewrite: Rewrite, *bounds: Expr) -> Self:
        mask = dict.fromkeys((*map(rewrite, self.mask), *bounds))
        mask.pop(index.truth(True), None)
        return self.revalued(rewrite, indices=tuple(map(rewrite, self.indices)), mask=tuple(mask))

    def revalued(self, rewrite: Rewrite, **changes: Any) -> Self:
        """With the rewrite applied to its values alone."""
        lets = tuple(Let(let.name, rewrite(let.value)) for let in self.lets)
        return replace(self, values=tuple(map(rewrite, self.values)), lets=lets, **changes)


def common_mask(statements: Sequence[Statement], loops: Iterable[Loop]) -> tuple[Expr, ...]:
    """The bounds that all the statements have, and that these loops decide alone."""
    return tuple(bound for bound in statements[0].mask_over(loops) if all(bound in s.mask for s in statements))


@dataclass(frozen=True, eq=False)
class Store(Statement):
    """targets[0][indices] = values[0]"""

    def __post_init__(self) -> None:
        check_store(self.targets[0].name, self.targets[0].dtype, self.values[0].dtype)


def check_store(name: str, holds: DType, given: DType) -> None:
    if given != holds:
        raise ScheduleError(f"{name} holds {holds.name}, so it cannot store {given.name}; convert the value by astype")


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduce(Statement):
    """Folds over the loops that `indices` leave out. Initialising, and combining across threads, are implied."""

    reducer: Reducer
    merging: bool = False
    """The values are partial results, not elements."""
    skips: tuple[Expr, ...] = ()
    """Bounds of the mask that only leave out terms, although they name no reduced loop. The result still exists."""

    def mask_over(self, loops: Iterable[Loop]) -> tuple[Expr, ...]:
        return tuple(bound for bound in super().mask_over(loops) if bound not in self.skips)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan(Statement):
    """Stores the fold of all elements up to this one."""

    reducer: Reducer
    along: tuple[Loop, ...]
    """The digits of the scanned position, most significant first."""
    exclusive: bool = False
    """Leaves the element itself out."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "reducer", self.reducer.running)
