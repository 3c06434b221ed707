"""Rewrites that add a stage, which holds a value or a result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from fuser.errors import ScheduleError
from fuser.ir import index, scalar
from fuser.ir.dtypes import DType
from fuser.ir.expr import Expr, Load, load
from fuser.ir.rewrite import rewriter
from fuser.loops.dependence import common, depths, reads_from, shareable
from fuser.loops.marking import is_count
from fuser.loops.nodes import Buffer, Loop, Memory, Statement, Store, common_mask, digits
from fuser.loops.reshaping import fresh_loops

if TYPE_CHECKING:
    from fuser.loops.nest import LoopNest


def temporary(
    name: str, dtype: DType, loops: Sequence[Loop], memory: Memory | None, ahead: int | None = None
) -> Buffer:
    """One element for each iteration of the loops; `digits` gives its indices."""
    return Buffer(name, dtype, tuple(loop.extent for loop in digits(loops)), memory=memory, ahead=ahead)


def check_memory(memory: Memory | None, *allowed: Memory | None) -> None:
    if memory not in allowed:
        raise ScheduleError(f"the memory is one of {', '.join(map(repr, allowed))}, not {memory!r}")


def _inside(statement: Statement, at: Loop | None, loops: Sequence[Loop]) -> list[Loop]:
    """Those of `loops` that the statement has inside `at`."""
    if at is not None and at not in statement.loops:
        raise ScheduleError(f"{statement.stage} is not inside {at.name}; its loops are {list(statement.loops)}")
    return [loop for loop in statement.loops[statement.loops.index(at) + 1 if at is not None else 0 :] if loop in loops]


def _shared_depth(nest: LoopNest, new: Statement, neighbour: Statement) -> int:
    return common(nest.serial(new)[: shareable(nest, new)], nest.serial(neighbour))


def insert_after(nest: LoopNest, writer: Statement, new: Statement) -> LoopNest:
    """Places `new` after `writer`, and after the rest of the loops that it would otherwise cut in two."""
    statements, shared = list(nest.statements), depths(nest)
    position, depth = statements.index(writer) + 1, _shared_depth(nest, new, writer)
    while position < len(statements) and shared[position] > depth and not reads_from(statements[position], new):
        position += 1
    statements.insert(position, new)
    return replace(nest, statements=tuple(statements))


def stage_value(
    nest: LoopNest,
    value: Expr,
    buffer: Buffer,
    loops: Sequence[Loop],
    users: Sequence[Statement],
    apart: Loop | None,
    early: bool,
) -> LoopNest:
    """Computes `value` into a `temporary` over the loops: just before its users, or as `early` as they allow."""
    first, loops = users[0], digits(loops)
    mask = common_mask(users, loops)
    new = Store(buffer.name, loops, (buffer,), loops, (value,), mask, None if apart is None else apart.id)
    statements, shared = list(nest.statements), depths(nest)
    position, depth = statements.index(first), _shared_depth(nest, new, first)

    def passes(before: Statement) -> bool:
        if reads_from(new, before):
            return False
        if early and not depth:
            return not set(before.loops).isdisjoint(first.loops)
        return shared[position] + early > depth

    while position and passes(statements[position - 1]):
        position -= 1
    held = load(buffer, loops)
    rewrite = rewriter(lambda e: held if e is value else e)
    statements = [s.revalued(rewrite) if s in users else s for s in statements]
    statements.insert(position, new)
    return replace(nest, statements=tuple(statements))


def _filled(nest: LoopNest, copy: Statement, read: Load) -> LoopNest:
    """An asynchronous copy leaves a hole where its source is out of range, so one that reads padding is a plain one."""
    unproved = [bound for bound in index.within(read.args, read.source.shape) if bound not in copy.mask]
    return nest.replacing(copy, replace(copy, values=(scalar.where(scalar.every(unproved), read, 0),)))


def cache(
    nest: LoopNest,
    source: str,
    at: Loop | None = None,
    memory: Memory = "register",
    *,
    ahead: int | None = None,
    own_loops: bool | None = None,
) -> LoopNest:
    """for at: … x[f(at, i)] …  →  for at: (for i: c[i] = x[f(at, i)]); … c[i] …

    Reads of the buffer `source` go through a new stage `<source>_<memory>`, one for each distinct index (later
    ones are numbered). With `at` None the copy stands outside all loops. A copy in shared memory has loops of
    its own inside `at`, unless `own_loops` is false. `ahead` makes it asynchronous, that many iterations early.
    """
    check_memory(memory, "register", "shared")
    if ahead is not None and (memory != "shared" or not is_count(ahead, 0)):
        raise ScheduleError("only a copy in 'shared' memory can be fetched ahead, by 0 or more iterations")
    ahead = None if ahead is None else int(ahead)
    reads = dict.fromkeys(read for s in nest.statements for read in s.reads if read.source.name == source)
    if not reads:
        known = sorted({read.source.name for s in nest.statements for read in s.reads})
        raise ScheduleError(f"nothing reads {source!r}; the buffers that are read are {', '.join(known)}")
    at = None if at is None else nest.current(at)
    # A scheduler asks for every array, whether or not an earlier copy has taken its read along.
    if nest.origin and at is not None and not any(read in s.reads for s in nest.statements_in(at) for read in reads):
        readers = ", ".join(s.stage for s in nest.statements if not reads.keys().isdisjoint(s.reads))
        raise ScheduleError(f"nothing inside {at.name} reads {source}; cache it at a loop of {readers}")
    for read in reads:
        users = [s for s in nest.statements if read in s.reads and (at is None or at in s.loops)]
        if not users:
            continue
        loops = [loop for loop in users[0].loops if loop in read.free]
        inner = _inside(users[0], at, loops)
        buffer = temporary(nest.unused_name(f"{source}_{memory}"), read.dtype, loops, memory, ahead)
        nest = stage_value(nest, read, buffer, loops, users, inner[0] if inner else None, early=True)
        nest = nest if ahead is None else _filled(nest, nest.statement(buffer.name), read)
        if memory == "shared" if own_loops is None else own_loops:
            nest = fresh_loops(nest, [nest.statement(buffer.name)], inner)
    return nest


def cache_write(nest: LoopNest, stage: str, at: Loop | None = None, memory: Memory = "register") -> LoopNest:
    """for at: for i: y[f(at, i)] = v  →  for at: (for i: c[i] = v); for i: y[f(at, i)] = c[i]

    The new stage `<stage>_<memory>` computes, and `stage` only copies; from shared memory, in loops of its own.
    """
    check_memory(memory, "register", "shared")
    old = nest.statement(stage)
    inner = _inside(old, None if at is None else nest.current(at), old.kept)
    nest = hold_result(nest, old, memory, inner[0] if inner else None)
    return fresh_loops(nest, [nest.statement(stage)], inner) if memory == "shared" else nest


def hold_result(nest: LoopNest, old: Statement, memory: Memory, apart: Loop | None = None) -> LoopNest:
    """The statement writes a temporary, and copies of that fill its targets."""
    name = nest.unused_name(f"{old.stage}_{memory}")
    held = tuple(temporary(f"{name}{n or ''}", target.dtype, old.kept, memory) for n, target in enumerate(old.targets))
    new = replace(old, stage=name, targets=held, indices=old.kept)
    nest = nest.replacing(old, new)
    mask, apart_id = old.mask_over(old.kept), None if apart is None else apart.id
    for n, (target, buffer) in enumerate(zip(old.targets, held, strict=True)):
        stage = nest.unused_name(old.stage) if n else old.stage
        copy = Store(stage, old.kept, (target,), old.indices, (load(buffer, old.kept),), mask, apart_id)
        nest = insert_after(nest, new, copy)
    return nest
