"""Lays tiles out in shared memory so that the lanes of a warp fall into different banks.

A few paddings and swizzles are tried on the addresses that two warps really use, and the cheapest is kept.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fuser.device import WARP, WIDEST
from fuser.integers import ceildiv
from fuser.ir import index, scalar
from fuser.ir.expr import Expr, Load, load, loads
from fuser.ir.rewrite import evaluate, load_replacer
from fuser.loops.nodes import Loop
from fuser.lowering.nodes import (
    WORD,
    Assign,
    For,
    Node,
    Routine,
    Storage,
    expressions,
    map_assigns,
    rewritten,
    written,
)

_BANKS = 32
_LINE = _BANKS * WORD


@dataclass(frozen=True)
class _Layout:
    """After each `row` elements, either `pad` are skipped, or pieces of `piece` elements change places in a line."""

    row: int = 1
    pad: int = 0
    piece: int = 0
    line: int = 0

    def __call__(self, at: Any) -> Any:
        """For an expression or an array of positions."""
        if not self.piece:
            return at + at // self.row * self.pad if self.pad else at
        pieces = self.line // self.piece
        own, key = at // self.piece % pieces, at // self.row % pieces
        moved = scalar.op("bitwise_xor", own, key) if isinstance(at, Expr) else own ^ key
        return at // self.line * self.line + moved * self.piece + at % self.piece

    def size(self, size: int) -> int:
        return ceildiv(size, self.line) * self.line if self.piece else int(self(size - 1)) + 1

    def run(self, count: int) -> int:
        """Of `count` aligned neighbours, how many can still move together."""
        if self.piece:
            return count if count <= self.piece else 1
        return count if not self.pad else math.gcd(count, self.pad) if self.row % count == 0 else 1


@dataclass(frozen=True)
class _Use:
    positions: np.ndarray[Any, Any]
    """By warp, element of the vector and lane."""
    contiguous: bool

    def wavefronts(self, layout: _Layout, itemsize: int) -> float:
        """For each element that a lane moves."""
        count = self.positions.shape[1]
        run = min(layout.run(count), WIDEST // itemsize) if self.contiguous else 1
        run = run if run * itemsize >= WORD else 1
        width = max(run * itemsize, WORD)
        units = np.sort((layout(self.positions[:, ::run]) * itemsize // width).reshape(-1, _LINE // width), axis=1)
        banks = np.where(np.diff(units, axis=1, prepend=-1) != 0, units % (_LINE // width), -1)
        worst = (banks[:, :, None] == np.arange(_LINE // width)).sum(axis=1).max(axis=1)
        return float(worst.sum()) / count


def _accesses(nodes: Sequence[Node], vector: Loop | None = None) -> Iterator[tuple[Load, Loop | None]]:
    for node in nodes:
        if isinstance(node, For):
            yield from _accesses(node.body, node.loop if node.mark == "vectorize" else None)
        elif isinstance(node, Assign):
            yield from ((access, vector) for access in (*node.places, *loads(*expressions(node))))


def _use(routine: Routine, position: Expr, vector: Loop | None) -> _Use:
    threads, count = routine.threads, 1 if vector is None else vector.extent.hi
    lanes = np.arange(min(threads.threads, 2 * WARP)).reshape(-1, 1, WARP)
    values: dict[Any, Any] = {loop: evaluate(at, {threads.thread: lanes}) for loop, at in threads.values.items()}
    values[vector] = np.arange(count).reshape(1, -1, 1)
    positions = np.broadcast_to(evaluate(position, values), (len(lanes), count, WARP))
    together = vector is not None and index.stride(position, vector) == 1
    return _Use(positions, together and not (positions[:, 0] % min(count, WIDEST)).any())


def _layouts(storage: Storage, uses: Sequence[_Use]) -> Iterator[_Layout]:
    itemsize = storage.dtype.itemsize
    yield _Layout()
    gaps = [int(abs(use.positions[0, 0, 1] - use.positions[0, 0, 0])) for use in uses if not use.contiguous]
    line = _LINE // itemsize
    rows = [row for row in dict.fromkeys((*gaps, *storage.rows, line)) if row * itemsize >= WIDEST]
    widths = [width // itemsize for width in (WIDEST, 2 * WIDEST, 8, WORD) if width >= itemsize]
    yield from (_Layout(row, pad=pad) for row in rows for pad in widths)
    yield from (_Layout(row, piece=piece, line=line) for row in rows if row % line == 0 for piece in widths)


def spread_banks(routine: Routine) -> Routine:
    tiles = [storage for storage in written(routine.body) if storage.memory == "shared" and not storage.private]
    accesses = list(dict.fromkeys(_accesses(routine.body))) if tiles else []
    chosen: dict[Storage, tuple[Storage, _Layout]] = {}
    for tile in tiles:
        uses = [_use(routine, access.args[0], vector) for access, vector in accesses if access.source is tile]
        itemsize = tile.dtype.itemsize
        best = min(_layouts(tile, uses), key=lambda layout: sum(use.wavefronts(layout, itemsize) for use in uses))
        if best != _Layout():
            chosen[tile] = replace(tile, size=index.const(best.size(tile.size.hi))), best
    if not chosen:
        return routine

    def moved(access: Load) -> Load:
        if access.source not in chosen:
            return access
        storage, layout = chosen[access.source]
        return load(storage, (layout(access.args[0]), access.args[1]))

    rewrite = load_replacer(moved)
    return replace(routine, body=map_assigns(routine.body, lambda assign: rewritten(assign, rewrite)))
