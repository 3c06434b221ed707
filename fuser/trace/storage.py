"""The memory behind traced arrays. Tensors never change, so a write gives the storage new contents."""

from __future__ import annotations

import math
from collections.abc import Sequence

from fuser.graph.nodes import Tensor, compute
from fuser.ir import index, scalar
from fuser.ir.expr import Expr
from fuser.trace.state import current
from fuser.trace.views import View


class Storage:
    """`contents` holds the elements of `base`, a nested view that covers every other view of this storage."""

    def __init__(self, contents: Tensor, base: View) -> None:
        self.trace = current()
        self.contents, self.base = contents, base
        self.reads = {base: contents}
        self._named: dict[View, Tensor] = {}

    def read(self, view: View) -> Tensor:
        if view not in self.reads:
            self.reads[view] = self._gather(view)
        return self.reads[view]

    def _gather(self, view: View) -> Tensor:
        if not view.size:
            return compute(view.shape, lambda *_: scalar.const(0, self.contents.dtype))
        for part, source in (*reversed(self._named.items()), (self.base, self.contents)):
            if (axes := view.within(part)) is not None:
                return _picked(source, axes, view)
        return compute(view.shape, lambda *at: self.contents[self.base.invert(_position(view, at))[0]])

    def rename(self, view: View, named: Tensor) -> None:
        """From now on the view, and any view of it, is read from `named`, which has the same elements."""
        self.reads[view] = named
        if view == self.base:
            self.contents, self.reads, self._named = named, {view: named}, {}
        elif view.size and view.is_nested:
            self._named[view] = named

    def write(self, view: View, value: Tensor) -> None:
        """`value` has the view's shape. The view is not empty, and no two of its elements share a position."""
        self.overwrite(view, value)

    def overwrite(self, view: View, value: Tensor) -> None:
        """The view may reach past `base`, if it belongs to another argument in the same memory."""
        axes = view.within(self.base)
        distinct = [axis for axis, stride in enumerate(self.base.strides) if stride]
        covers = axes is not None and view.size == math.prod(self.base.shape[axis] for axis in distinct)
        separate = axes if axes and all(axis.is_nested for axis in axes) else None  # else a sum cannot be undone

        def formula(*at: Expr) -> Expr:
            equations = [(separate[a], at[a]) for a in distinct] if separate else [(view, _position(self.base, at))]
            indices, inside = _solve(equations, len(view.shape))
            return value[indices] if covers else scalar.where(inside, value[indices], self.contents[at])

        self.contents = value if view == self.base else compute(self.base.shape, formula)
        self.reads, self._named = {self.base: self.contents, view: value}, {}


def _picked(source: Tensor, axes: Sequence[View], view: View) -> Tensor:
    return compute(view.shape, lambda *at: source[[_position(axis, at) for axis in axes]])


def _position(view: View, at: Sequence[Expr]) -> Expr:
    return index.linear(zip(at, view.strides, strict=True), view.offset)


def _solve(equations: Sequence[tuple[View, Expr]], rank: int) -> tuple[list[Expr], Expr]:
    """The indices at which each view has the position beside it, and whether there are such indices."""
    solved: dict[int, Expr] = {}
    conditions: list[Expr] = []
    for view, position in equations:
        indices, rest = view.invert(position)
        conditions.append(scalar.op("equal", rest, 0))
        for axis, stride in enumerate(view.strides):
            if stride:
                conditions.append(scalar.op("equal", solved.setdefault(axis, indices[axis]), indices[axis]))
                conditions += index.within([indices[axis]], [view.shape[axis]])
    return [solved.get(axis, index.const(0)) for axis in range(rank)], scalar.every(dict.fromkeys(conditions))
