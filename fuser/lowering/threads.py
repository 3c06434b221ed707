"""How bound loops follow from the flat thread and block numbers of one launch."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce

from fuser.device import MOST_BLOCKS, WARP
from fuser.errors import ScheduleError
from fuser.integers import ceildiv
from fuser.ir import index, scalar
from fuser.ir.expr import Expr, Var
from fuser.loops.nest import LoopNest
from fuser.loops.nodes import Level, Loop, Statement

_LEVELS: tuple[Level, ...] = ("block", "cluster", "thread")


@dataclass(frozen=True)
class Digit:
    """One digit of a flat number. Loops of different statements may share it."""

    loops: tuple[Loop, ...]
    size: Expr
    stride: Expr
    value: Expr


@dataclass(frozen=True)
class Crossing:
    """The threads among which a reduction or a scan passes its state."""

    folded: tuple[Digit, ...] = ()
    """Thread digits, fastest first."""
    kept: tuple[Digit, ...] = ()
    cluster: bool = False
    active: tuple[Expr, ...] = ()
    """False in the threads that pad the block."""
    uniform: bool = False
    """The result is the same for all threads of a block."""


def _groups(nest: LoopNest, statements: Sequence[Statement], level: Level) -> list[list[list[Loop]]]:
    """Loops that meet in a statement divide one number among them. Each group lists them by rank."""
    groups: list[list[Loop]] = []
    for statement in statements:
        if loops := nest.bound(statement, level):
            joined = [group for group in groups if not set(group).isdisjoint(loops)]
            groups = [group for group in groups if group not in joined]
            groups.append(list(dict.fromkeys(loop for group in (*joined, loops) for loop in group)))
    ranks = {loop: mark.rank for group in groups for loop in group if (mark := nest.binding(loop))}
    return [[[x for x in group if ranks[x] == rank] for rank in sorted({ranks[x] for x in group})] for group in groups]


def _largest(sizes: Sequence[Expr]) -> Expr:
    return reduce(index.maximum, sizes) if sizes else index.const(1)


class ThreadMap:
    def __init__(self, nest: LoopNest, statements: Sequence[Statement]) -> None:
        self._nest = nest
        groups = {level: _groups(nest, statements, level) for level in _LEVELS}
        sizes = {
            level: [[_largest([loop.extent for loop in loops]) for loops in group] for group in groups[level]]
            for level in _LEVELS
        }
        self._counts = {level: _largest([index.product(group) for group in sizes[level]]) for level in _LEVELS}
        self.threads = ceildiv(self._counts["thread"].hi, WARP) * WARP
        self._counts["thread"] = index.const(self.threads)
        self.cluster = self._counts["cluster"].hi
        self.blocks = self._counts["block"] * self.cluster
        if any(index.product(group).hi != self.cluster for group in sizes["cluster"]):
            raise ScheduleError(f"all stages of a launch must bind {self.cluster} blocks to its cluster, or none")
        self.thread, self.block = Var("thread", hi=self.threads - 1), Var("block", hi=min(self.blocks.hi, 2**31) - 1)
        self.rank = self.block % self.cluster
        self._numbers = {"thread": self.thread, "cluster": self.rank, "block": self.block // self.cluster}
        self._digits: dict[Loop, tuple[Digit, ...]] = {}
        for level in _LEVELS:
            for group, extents in zip(groups[level], sizes[level], strict=True):
                digits = self._divide(level, group, extents)
                self._digits |= {loop: digits for digit in digits for loop in digit.loops}

    def check(self) -> None:
        device = self._nest.device
        for what, used, most in (
            ("threads in a block", self.threads, device.max_threads),
            ("blocks in a cluster", self.cluster, device.max_cluster),
            ("blocks in a grid", self.blocks.lo, MOST_BLOCKS),
        ):
            if used > most:
                raise ScheduleError(f"{used} {what} are more than the {most} of {device.name}; split the loop first")

    def _divide(self, level: Level, group: list[list[Loop]], sizes: list[Expr]) -> tuple[Digit, ...]:
        digits, stride = [], index.const(1)
        for loops, size in zip(group, sizes, strict=True):
            value, after = self._numbers[level] // stride, stride * size
            digits.append(Digit(tuple(loops), size, stride, value if after is self._counts[level] else value % size))
            stride = after
        return tuple(digits)

    def digits(self, statement: Statement, level: Level) -> tuple[Digit, ...]:
        loops = self._nest.bound(statement, level)
        return self._digits[loops[0]] if loops else ()

    @property
    def values(self) -> dict[Loop, Expr]:
        """Each bound loop's variable. It stays in range even in the threads that the loop leaves idle."""
        return {
            loop: digit.value if digit.size is loop.extent else scalar.op("minimum", digit.value, loop.extent - 1)
            for loop, digits in self._digits.items()
            for digit in digits
            if loop in digit.loops
        }

    def _present(self, digits: Sequence[Digit], level: Level) -> list[Expr]:
        size = index.product(digit.size for digit in digits)
        return [self._numbers[level] < size] if digits and size is not self._counts[level] else []

    def mask(self, statement: Statement, single: Collection[Level]) -> list[Expr]:
        """Who runs the statement. At the `single` levels, only the first of those that would do the same."""
        bounds = []
        for level in _LEVELS:
            digits = self.digits(statement, level)
            bounds += self._present(digits, level)
            if not digits and level in single:
                bounds.append(self._numbers[level] < 1)
            for digit in digits:
                own = [loop for loop in digit.loops if loop in statement.loops]
                if own and own[0].extent is not digit.size:
                    bounds.append(digit.value < own[0].extent)
                elif not own and level in single:
                    bounds.append(digit.value < 1)
        return bounds

    def owns(self, statement: Statement) -> bool:
        """Whether no two threads of a block run the statement for the same element."""
        digits = self.digits(statement, "thread")
        return bool(digits) and all(not set(digit.loops).isdisjoint(statement.loops) for digit in digits)

    def crossing(self, statement: Statement, loops: Sequence[Loop]) -> Crossing:
        def folds(digit: Digit) -> bool:
            return not set(digit.loops).isdisjoint(loops)

        threads, cluster = self.digits(statement, "thread"), [folds(d) for d in self.digits(statement, "cluster")]
        if any(cluster) and not all(cluster):
            raise ScheduleError(f"{statement.stage} reduces over part of a cluster; bind the rest to blocks")
        folded, kept = (tuple(digit for digit in threads if folds(digit) == side) for side in (True, False))
        uniform = set(self._nest.bound(statement, "thread")) <= set(loops)
        return Crossing(folded, kept, any(cluster), tuple(self._present(threads, "thread")), uniform)
