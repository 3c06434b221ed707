"""Turns a group into a `Fusion`: as few loops as its indices allow, and one strided view for each access."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fuser.graph.addresses import Domain, heaviest, proved_address, span, strides, unproved
from fuser.graph.labels import noun
from fuser.graph.nodes import Input, Tensor
from fuser.graph.segments import Axes, Group, Member
from fuser.ir import index
from fuser.ir.expr import Expr, Load, Var, load
from fuser.ir.rewrite import load_replacer, rewriter, substituter
from fuser.loops.fusion import Fusion
from fuser.loops.nodes import Array, Buffer, Loop, Reduce, Scan, Statement, Store


class Views:
    """The arrays behind some tensors, and strided views of them."""

    def __init__(self, read: Sequence[Tensor], written: Sequence[Tensor]) -> None:
        self._names: dict[str, int] = {}
        self._buffers: dict[Hashable, Buffer] = {}
        behind: dict[Hashable, list[Tensor]] = {}
        for tensor in (*read, *written):
            behind.setdefault(self._pointer(tensor), []).append(tensor)
        changed = {self._pointer(tensor) for tensor in written}
        self.arrays = {pointer: self._array(tensors, pointer in changed) for pointer, tensors in behind.items()}
        self.tensors = tuple(tensors[0] for tensors in behind.values())

    @staticmethod
    def _pointer(tensor: Tensor) -> Hashable:
        return (tensor.argument, tensor.dtype) if isinstance(tensor, Input) else tensor

    def name(self, wish: str) -> str:
        name = wish
        while name in self._names:
            self._names[wish] += 1
            name = f"{wish}{self._names[wish]}"
        self._names[name] = 0
        return name

    def _array(self, tensors: Sequence[Tensor], written: bool) -> Array:
        spans, first = list(map(span, tensors)), tensors[0]
        ends = index.const(min([s.start for s in spans])), index.const(max([s.stop for s in spans]))
        phase = first.phase // first.dtype.itemsize if isinstance(first, Input) else 0
        return Array(self.name(first.name or "temporary"), first.dtype, *ends, phase, written)

    def array_of(self, tensor: Tensor) -> Array:
        return self.arrays[self._pointer(tensor)]

    def view(self, read: Load) -> Load:
        """One dimension for each term of the address; axes that may be out of range stay as they are."""
        tensor, bounded = read.source, unproved(read)
        factors, offset = index.terms(proved_address(read))
        offset += sum([atom.lo * step for atom, step in factors.items()])
        indices = [atom - atom.lo if atom.lo else atom for atom in factors] + [read.args[axis] for axis in bounded]
        sizes = [atom.hi - atom.lo + 1 for atom in factors] + [tensor.shape[axis] for axis in bounded]
        steps = [*factors.values(), *(strides(tensor)[axis] for axis in bounded)]
        array = self.array_of(tensor)
        if (key := (array, offset, *sizes, *steps)) not in self._buffers:
            shape, distances = tuple(map(index.const, sizes)), tuple(map(index.const, steps))
            self._buffers[key] = Buffer(array.name, array.dtype, shape, array, distances, index.const(offset))
        return load(self._buffers[key], indices)


def loop_name(depth: int) -> str:
    return "ijklmn"[depth] if depth < 6 else f"i{depth}"


def scalars_in(statements: Sequence[Statement], scalars: Sequence[Var]) -> tuple[Var, ...]:
    """Those of the scalars that the statements use."""
    used = frozenset[Var]().union(*(value.free for statement in statements for value in statement.values))
    return tuple(var for var in scalars if var in used)


def _loops(group: Group, members: Sequence[Member], places: Sequence[Load]) -> tuple[dict[Loop, Var], dict[Var, Expr]]:
    """The loops, each with one of the group's axes that it covers, and the value of each axis."""
    inside = {tensor for member in members if member.over for tensor in member.stage.tensors}
    reads = [read for member in members for read in member.reads if read.source not in inside]
    full = [place for place in places if place.free >= set(group.axes)]
    main = heaviest(reads + full) if group.folds else places[0]
    domain = Domain.of(group.axes, [*(v for member in members for v in member.values), *places], main, inside)
    domain.split_reshapes(whole=[axis for member in members if member.stage.running for axis in member.over])
    loops: dict[Loop, Var] = {}
    digits: dict[Var, Expr] = {}
    row = group.row
    for n, run in enumerate(domain.runs(row or (group.folds[0] if group.folds else ()), last=bool(row))):
        sizes = [axis.hi + 1 for axis in run]
        loops[loop := Loop(loop_name(n), math.prod(sizes))] = domain.origin[run[0]]
        digits |= zip(run, index.unravel(loop, sizes), strict=True)
    rewrite = substituter(digits)
    return loops, {axis: rewrite(value) for axis, value in domain.values.items()}


def _in_order(statements: Sequence[Statement], loops: tuple[Loop, ...], updated: set[Statement]) -> list[Statement]:
    """Pass by pass over all loops, then what runs over fewer. Among each, arguments change last."""
    passes: dict[Any, int] = {}
    for s in statements:
        passes[s] = max([passes.get(read.source, 0) for read in s.reads], default=0)
        passes |= dict.fromkeys(s.targets, passes[s] + 1)
    return sorted(statements, key=lambda s: (s.loops != loops, s in updated, passes[s]))


def _old_contents_first(statements: list[Statement], updated: set[Statement], views: Views) -> list[Statement]:
    """Where one update reads what another overwrites, the old element is held in a register."""
    if len(updated) < 2:
        return statements
    writers = {(s.targets[0].array, s.targets[0].address(s.indices)): s for s in updated}
    reads = ((s, read) for s in statements if s in updated for read in s.reads if read.source.array)
    crossed = {r: None for s, r in reads if writers.get((r.source.array, r.source.address(r.args)), s) is not s}
    loops, held = statements[-1].loops, {}
    for read in crossed:
        shape = tuple(loop.extent for loop in loops)
        held[read] = load(Buffer(views.name(f"{read.source.name}_old"), read.dtype, shape, memory="register"), loops)
    rewrite = load_replacer(lambda read: held.get(read, read))
    copies: list[Statement] = [Store(new.source.name, loops, (new.source,), loops, (old,)) for old, new in held.items()]
    return copies + [statement.rewritten(rewrite) for statement in statements] if held else statements


def fuse(
    group: Group, stored: Mapping[Tensor, Tensor], name: str, scalars: Sequence[Var]
) -> tuple[Fusion, tuple[Tensor, ...]]:
    """`stored` says where each tensor that outlives the kernel goes. Also returns the tensor behind each array."""
    members = [m for m in group.members if m.over or m.stage.tensors[0] in stored]
    places = {tensor: load(stored[tensor], member.element) for tensor, member in group.made.items() if tensor in stored}
    origins, values = _loops(group, members, list(places.values()))
    sources = dict.fromkeys(read.source for m in members for read in m.reads if read.source not in group.made)
    views = Views(list(sources), [place.source for place in places.values()])
    results: dict[Tensor, Load] = {}

    def among(axes: Axes) -> tuple[Loop, ...]:
        return tuple([loop for loop, origin in origins.items() if origin in axes])

    def lowered(e: Expr) -> Expr:
        if type(e) is Load:
            return results[e.source] if e.source in results else views.view(e)
        return values.get(e, e)  # type: ignore[call-overload]

    rewrite = rewriter(lowered)
    statements: list[Statement] = []
    updated: set[Statement] = set()
    for member in members:
        stage, loops, formulas = member.stage, among(member.axes), tuple(map(rewrite, member.values))
        if stage.reducer:
            kept = loops if stage.running else among(member.axes - member.over)
            shape = tuple(loop.extent for loop in kept)
            targets = tuple(Buffer(views.name(t.name or noun(stage.reducer)), t.dtype, shape) for t in stage.tensors)
            common = targets[-1].name, loops, targets, kept, formulas
            scan = Scan(*common, reducer=stage.reducer, along=among(member.over)) if stage.running else None
            statements.append(scan or Reduce(*common, reducer=stage.reducer))
            results |= {tensor: load(target, kept) for tensor, target in zip(stage.tensors, targets, strict=True)}
            loops, formulas = kept, tuple(results[tensor] for tensor in stage.tensors)
        for tensor, formula in zip(stage.tensors, formulas, strict=True):
            if tensor in stored:
                place = views.view(load(stored[tensor], map(rewrite, member.element)))
                taken = any(s.stage == place.source.name for s in statements) or isinstance(stored[tensor], Input)
                label = views.name(f"{place.source.name}_new") if taken else place.source.name
                target = replace(place.source)  # a buffer of its own, since reads of this view see the old contents
                statements.append(Store(label, loops, (target,), place.args, (formula,)))
                updated |= {statements[-1]} if isinstance(stored[tensor], Input) else set()
    statements = _old_contents_first(_in_order(statements, tuple(origins), updated), updated, views)
    arrays = tuple(views.arrays.values())
    return Fusion(name, tuple(origins), tuple(statements), arrays, scalars_in(statements, scalars)), views.tensors
