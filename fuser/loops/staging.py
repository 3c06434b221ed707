"""Rewrites that add a stage: a cached value, a cached result, or partial results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from fuser.errors import ScheduleError
from fuser.ir import index, scalar
from fuser.ir.dtypes import DType
from fuser.ir.expr import Expr, Load, load
from fuser.ir.reducers import REDUCERS
from fuser.ir.rewrite import rewriter
from fuser.loops.dependence import common, depths, downstream, reads_from, shareable
from fuser.loops.nodes import Buffer, Loop, Memory, Reduce, Scan, Statement, Store
from fuser.loops.reshaping import fresh_loops

if TYPE_CHECKING:
    from fuser.loops.nest import LoopNest

_PIECES: tuple[tuple[str, Memory], ...] = (("total", "global"), ("before", "register"))


def temporary(
    name: str, dtype: DType, loops: Sequence[Loop], memory: Memory | None, ahead: int | None = None
) -> Buffer:
    """One element for each iteration of the loops; `digits` gives its indices."""
    return Buffer(name, dtype, tuple(loop.extent for loop in digits(loops)), memory=memory, ahead=ahead)


def digits(loops: Sequence[Loop]) -> tuple[Loop, ...]:
    return tuple(loop for loop in loops if loop.live)


def _check_memory(memory: Memory | None, *allowed: Memory | None) -> None:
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
    mask = tuple(bound for bound in first.mask_over(loops) if all(bound in user.mask for user in users))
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
    filled = replace(copy, values=(scalar.where(scalar.every(unproved), read, 0),))
    return replace(nest, statements=tuple(filled if s is copy else s for s in nest.statements))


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
    _check_memory(memory, "register", "shared")
    if ahead is not None and (memory != "shared" or type(ahead) is not int or ahead < 0):
        raise ScheduleError("only a copy in 'shared' memory can be fetched ahead, by 0 or more iterations")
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
    _check_memory(memory, "register", "shared")
    old = nest.statement(stage)
    inner = _inside(old, None if at is None else nest.current(at), old.kept)
    nest = hold_result(nest, old, memory, inner[0] if inner else None)
    return fresh_loops(nest, [nest.statement(stage)], inner) if memory == "shared" else nest


def hold_result(nest: LoopNest, old: Statement, memory: Memory, apart: Loop | None = None) -> LoopNest:
    """The statement writes a temporary, and copies of that fill its targets."""
    name = nest.unused_name(f"{old.stage}_{memory}")
    held = tuple(temporary(f"{name}{n or ''}", target.dtype, old.kept, memory) for n, target in enumerate(old.targets))
    new = replace(old, stage=name, targets=held, indices=old.kept)
    nest = replace(nest, statements=tuple(new if s is old else s for s in nest.statements))
    mask, apart_id = old.mask_over(old.kept), None if apart is None else apart.id
    for n, (target, buffer) in enumerate(zip(old.targets, held, strict=True)):
        stage = nest.unused_name(old.stage) if n else old.stage
        copy = Store(stage, old.kept, (target,), old.indices, (load(buffer, old.kept),), mask, apart_id)
        nest = insert_after(nest, new, copy)
    return nest


def _factored(
    nest: LoopNest, old: Reduce, keep: Sequence[Loop], memory: Memory | None, chunked: bool
) -> list[Statement]:
    """The statements that make partial results, and then the fold."""
    loops = tuple(loop for loop in old.loops if loop in old.kept or loop in keep)
    at, name = digits(loops), nest.unused_name(f"{old.stage}_partial")
    made: list[Statement] = []

    def fold(reducer: str, value: Expr) -> Expr:
        buffer = temporary(f"{name}{len(made) or ''}", value.dtype, loops, memory)
        fields = buffer.name, old.loops, (buffer,), at, (value,), old.mask
        made.append(Reduce(*fields, reducer=REDUCERS[reducer], skips=old.skips))
        return load(buffer, at)

    if chunked and (passes := old.reducer.combine if old.merging else old.reducer.chunk):
        state = passes(fold, *old.values)
    else:
        targets = tuple(temporary(f"{name}{n or ''}", t.dtype, loops, memory) for n, t in enumerate(old.targets))
        made.append(replace(old, stage=name, targets=targets, indices=at))
        state = tuple(load(target, at) for target in targets)
    return [*made, replace(old, loops=loops, values=state, mask=old.mask_over(loops), merging=True, apart=None)]


def rfactor(
    nest: LoopNest,
    stages: str | Sequence[str],
    keep: Loop | Sequence[Loop],
    memory: Memory | None = None,
    *,
    fresh: Loop | Sequence[Loop] = (),
) -> LoopNest:
    """for i: for j: s += v  →  for i: (for j: p[i] += v); s += p[i]        with keep = [i]

    The new stage `<stage>_partial` reduces all loops but `keep`, and `stage` folds what it leaves. For a dependent
    pair, such as mean and variance, a piece that one thread holds in unrolled loops runs as written, pass by pass.
    The fold and its consumers get loops of their own for `fresh`, and then come after all other statements.
    """
    _check_memory(memory, None, "register", "shared", "global")
    olds, keep = nest.named(stages), nest.several(keep)
    folds = []
    for old in olds:
        if not isinstance(old, Reduce):
            raise ScheduleError(f"{old.stage} is no reduction, so it has no partial results")
        if strays := [loop.name for loop in keep if loop not in old.loops]:
            raise ScheduleError(f"{old.stage} has no loop {', '.join(strays)}; it reduces {list(old.reduced)}")
        chunked = memory != "global" and all(nest.unrolled(loop) for loop in old.reduced if loop not in keep)
        *partials, fold = _factored(nest, old, keep, memory, chunked)
        position = nest.statements.index(old)
        nest = replace(nest, statements=(*nest.statements[:position], *partials, *nest.statements[position + 1 :]))
        nest = insert_after(nest, partials[-1], fold)
        folds.append(fold)
    if not (own := nest.several(fresh)):
        return nest
    later = downstream(nest.statements, folds)
    # An update in place stays behind whatever reads the old contents.
    needed = {read.source.array for s in later for read in s.reads}
    moved = [s for s in nest.statements if s in later or any(t.array and t.array in needed for t in s.targets)]
    nest = replace(nest, statements=(*(s for s in nest.statements if s not in moved), *moved))
    nest = fresh_loops(nest, folds, [loop for loop in own if loop in keep])
    later = downstream(nest.statements, [nest.statement(fold.stage) for fold in folds])
    return fresh_loops(nest, later, [loop for loop in own if loop not in keep])


def scan_in_pieces(nest: LoopNest, stage: str, pieces: Loop) -> LoopNest:
    """Makes the iterations of a scan's outermost scanned loop independent, at the price of a second read.

    `<stage>_total`, in loops of its own, folds each piece. `<stage>_before` folds the totals of earlier pieces, in
    its last loop. `<stage>_own` scans within a piece, and `stage` merges the two.
    """
    old, piece = nest.statement(stage), nest.current(pieces)
    if not isinstance(old, Scan) or old.along[0] is not piece or len(old.along) < 2:
        raise ScheduleError(f"{stage} must be a scan, and {piece.name} the outer part of a split of its scanned loop")
    dtype, reducer, outer = old.targets[0].dtype, old.reducer, tuple(x for x in old.loops if x not in old.along[1:])
    total, before = (temporary(nest.unused_name(f"{stage}_{part}"), dtype, outer, memory) for part, memory in _PIECES)
    own = temporary(nest.unused_name(f"{stage}_own"), dtype, old.loops, None)
    earlier, at = Loop("earlier", piece.extent), digits(outer)
    others = (load(total, (earlier if loop is piece else loop for loop in at)),)
    mask = (*old.mask_over(outer), earlier < piece)
    result = reducer.merge((load(before, at),), (load(own, digits(old.loops)),))
    empty = tuple(bound for bound in old.mask if piece in bound.free)  # Such a piece has a total too.
    first = Reduce(total.name, old.loops, (total,), at, old.values, old.mask, reducer=reducer, skips=empty)
    new = (
        Reduce(before.name, (*outer, earlier), (before,), at, others, mask, reducer=reducer, skips=mask[-1:]),
        replace(old, stage=own.name, targets=(own,), indices=digits(old.loops), along=old.along[1:]),
        Store(stage, old.loops, old.targets, old.indices, result, old.mask),
    )
    position = nest.statements.index(old)
    if any(reads_from(old, other) for other in nest.statements):
        raise ScheduleError(f"{stage} reads other stages; cut it into pieces before caching what it reads")
    statements = (first, new[0], *nest.statements[:position], *new[1:], *nest.statements[position + 1 :])
    return fresh_loops(replace(nest, statements=statements), [first], old.loops)
