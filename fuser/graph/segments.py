"""Cuts the stages into kernels. A stage joins a kernel when it reads that kernel's results exactly where they
are made, or reads the same memory; either way bytes are saved. Kernels run in the order of the list."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from fuser.graph.addresses import address, heaviest, memory_order
from fuser.graph.nodes import Shape, Tensor, positions
from fuser.graph.stages import MOST_OPERATIONS, Stage, moved
from fuser.ir import index
from fuser.ir.dtypes import INDEX
from fuser.ir.expr import Expr, Load, Var, loads, walk
from fuser.ir.rewrite import load_replacer

Axes = frozenset[Var]

_MOST_ARRAYS = 64
_MOST_REDUCTIONS = 8
_MOST_COLUMN_SUMS = 32768
"""Accumulators that one block can hold in registers while it walks the rows."""
_LOOK_BACK = 8
"""Kernels that a stage tries to join, which keeps segmenting linear."""


@dataclass(frozen=True, eq=False)
class Member:
    """A stage in a group's coordinates. The group's own formulas are inlined into its values."""

    stage: Stage
    values: tuple[Expr, ...]
    element: tuple[Expr, ...]
    axes: Axes
    over: Axes

    @cached_property
    def reads(self) -> list[Load]:
        return loads(*self.values)


def _live(at: Sequence[Expr]) -> list[Var]:
    return [var for var in at if isinstance(var, Var)]


def _size(axes: Sequence[Var] | Axes) -> int:
    return math.prod(axis.hi + 1 for axis in axes)


def _label(tensor: Tensor) -> str:
    return f"{tensor.name or getattr(tensor, 'reducer', 'a value')}{list(tensor.shape)}"


@dataclass(eq=False)
class Group:
    shape: Shape
    cut: str = ""
    """Why its first stage joined no earlier group."""
    members: list[Member] = field(default_factory=list)
    made: dict[Tensor, Member] = field(default_factory=dict)
    reads: dict[Load, None] = field(default_factory=dict)
    nodes: set[Expr] = field(default_factory=set)

    @cached_property
    def axes(self) -> list[Var]:
        return _live(positions(self.shape))

    @property
    def folds(self) -> list[Axes]:
        """The distinct sets of axes that are reduced or scanned."""
        return list(dict.fromkeys(member.over for member in self.members if member.over))

    @property
    def sources(self) -> dict[Tensor, None]:
        return dict.fromkeys(
            s for m in self.members for s in (*m.stage.operands, *(r.source for r in m.reads)) if s not in self.made
        )

    def add(self, member: Member) -> None:
        self.members.append(member)
        self.made |= dict.fromkeys(member.stage.tensors, member)
        self.reads |= dict.fromkeys(member.reads)
        self.nodes.update(e for e in walk(*member.values) if e.args and e.dtype is not INDEX)

    def _hints(self, stage: Stage) -> dict[Var, Var]:
        """Which of the group's axes each of the stage's stands for, judging by the tensors that both index."""
        known = {read.source: read.args for read in reversed(self.reads)} | {t: m.element for t, m in self.made.items()}
        hints: dict[Var, Var] = {}
        for read in sorted((r for r in stage.reads if r.source in known), key=lambda r: r.source not in self.made):
            for own, axis in zip(read.args, known[read.source], strict=True):
                if isinstance(own, Var) and isinstance(axis, Var) and own.hi == axis.hi and axis not in hints.values():
                    hints.setdefault(own, axis)
        return hints

    def _placements(self, stage: Stage) -> Iterator[tuple[Expr, ...]]:
        """Ways to lay the stage's elements over the group's: as they lie in memory, or as the hints say."""
        own = positions(stage.shape)
        for fold in (frozenset[Var](), *(() if stage.reducer else self.folds)):
            axes = [axis for axis in self.axes if axis not in fold]
            if _size(axes) == math.prod(stage.shape):
                for hints in ({}, self._hints(stage)):
                    at: dict[Expr, Expr] = {mine: axis for mine, axis in hints.items() if axis in axes}
                    mine, rest = [v for v in _live(own) if v not in at], [a for a in axes if a not in at.values()]
                    sizes, others = [v.hi + 1 for v in mine], [a.hi + 1 for a in rest]
                    at |= zip(
                        mine, rest if sizes == others else index.unravel(index.ravel(rest, others), sizes), strict=True
                    )
                    yield tuple(at.get(var, var) for var in own)

    def member(self, stage: Stage, at: tuple[Expr, ...]) -> Member | str:
        """The stage with its positions at `at`, or why it does not fit there."""
        values = moved(stage.values, stage.shape, at)
        inside = [read for read in loads(*values) if read.source in self.made]
        for read in inside:
            made_at, shape = self.made[read.source].element, read.source.shape
            if read.args != made_at and index.ravel(read.args, shape) is not index.ravel(made_at, shape):
                return f"it reads {_label(read.source)} at other positions than the threads that make it hold"

        def inlined(read: Load) -> Expr:
            maker = self.made.get(read.source)
            return read if maker is None else read.source[maker.element] if maker.stage.reducer else maker.values[0]

        values = tuple(map(load_replacer(inlined), values)) if inside else values
        element = tuple(i for axis, i in enumerate(at) if stage.running or axis not in stage.over)
        over = frozenset[Var]().union(*(at[axis].free for axis in stage.over))
        kept = frozenset[Var]().union(*(i.free for axis, i in enumerate(at) if axis not in stage.over))
        if over & kept or (stage.running and not isinstance(at[stage.over[0]], Var)):
            return "its reduced axes cut across the kernel's"
        return Member(stage, values, element, over | kept, over)

    def _conflict(self, new: Member) -> str:
        members = [*self.members, new]
        folding = [member for member in members if member.over]
        fresh = sum(bool(e.args) and e.dtype is not INDEX and e not in self.nodes for e in walk(*new.values))
        arrays = {read.source for member in members for read in member.reads}
        if len(self.nodes) + fresh > 3 * MOST_OPERATIONS // 2 or len(arrays) + len(members) > _MOST_ARRAYS:
            return "the kernel would grow too large"
        if len(folding) > _MOST_REDUCTIONS:
            return "the kernel would hold too many reductions"
        if new.over and len(folding) > 1 and any(member.stage.running for member in folding):
            return "a scan shares its kernel with no other scan or reduction"
        folds = list(dict.fromkeys(member.over for member in folding))
        if len(folds) < 2:
            return ""
        main = heaviest([read for member in members for read in member.reads if read.source not in self.made])
        order = memory_order(self.axes, None if main is None else address(main))
        row = next((fold for fold in folds if fold == set(order[-len(fold) :])), None)
        if len(folds) > 2 or row is None or folds[0] != set(self.axes) - folds[1]:
            return "it reduces other axes than the kernel does"
        columns = {tensor for member in folding if member.over != row for tensor in member.stage.tensors}
        if any(read.source in columns for member in members if member.axes != row for read in member.reads):
            return "it needs both row and column results, and the columns finish only with the last row"
        return (
            "its rows are too long to keep column results in registers"
            if len(columns) * _size(row) > _MOST_COLUMN_SUMS
            else ""
        )

    def _saves(self, new: Member, in_order: bool) -> bool:
        if any(read.source in self.made for read in new.stage.reads):
            return True
        shares = any(read in self.reads and read.free >= new.axes for read in new.reads)
        if new.over:
            return shares
        return in_order and (shares or (not self.folds and new.stage.shape == self.shape))

    def join(self, stage: Stage) -> str:
        """Adds the stage, or says why not."""
        if stage.operands or self.members[0].stage.operands:
            return "a matrix product goes to the library"
        reason = f"its shape {list(stage.shape)} does not fit the kernel's {list(self.shape)}"
        for attempt, at in enumerate(self._placements(stage)):
            new = self.member(stage, at)
            if isinstance(new, str):
                reason = new
            elif not self._saves(new, in_order=attempt % 2 == 0):
                reason = "it shares no memory traffic with the kernel"
            elif not (reason := self._conflict(new)):
                self.add(new)
                return ""
        return reason


def segment(stages: Sequence[Stage], after: Mapping[Tensor, Sequence[Tensor]]) -> list[Group]:
    """A tensor in `after` is made no earlier than the last reader of those listed, and later than their makers."""
    groups: list[Group] = []
    made_in: dict[Tensor, int] = {}
    read_in: dict[Tensor, int] = {}
    for stage in stages:
        waits = after.get(stage.tensors[0], ())
        bounds = [made_in.get(source, 0) for source in stage.sources]
        bounds += [max(read_in.get(tensor, 0), made_in.get(tensor, -1) + 1) for tensor in waits]
        first = max(bounds, default=0)
        tried = dict.fromkeys([first, *range(max(first, len(groups) - _LOOK_BACK), len(groups))])
        reasons = []
        for position in (n for n in tried if n < len(groups)):
            reasons.append(groups[position].join(stage))
            if not reasons[-1]:
                break
        else:
            position = len(groups)
            reason = reasons[0] if reasons else "it changes an argument, which must wait for the checks"
            groups.append(group := Group(stage.shape, f"{_label(stage.tensors[-1])}: {reason}" if groups else ""))
            member = group.member(stage, positions(stage.shape))
            assert isinstance(member, Member)
            group.add(member)
        made_in |= dict.fromkeys(stage.tensors, position)
        read_in |= {source: max(position, read_in.get(source, 0)) for source in stage.sources}
    return groups
