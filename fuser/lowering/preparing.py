"""The passes that still work on the nest, with the same rewrites that schedulers use."""

from dataclasses import replace

from fuser import limits
from fuser.errors import LimitError
from fuser.ir.dtypes import BOOL, INDEX
from fuser.ir.expr import Expr, Load, Op, load, ordered, walk
from fuser.loops.fusion import cost, volume
from fuser.loops.nest import LoopNest
from fuser.loops.nodes import Reduce, Scan, Statement, Store, digits
from fuser.loops.placement import place
from fuser.loops.staging import hold_result, stage_value, temporary

_WORTH_HOISTING = 4
_MOST_HOISTED = 32


def check_size(nest: LoopNest) -> None:
    size = sum(
        sum(1 for e in walk(*s.values) if e.dtype is not INDEX) * volume(x for x in s.loops if nest.unrolled(x))
        for s in nest.statements
    )
    if size > limits.UNROLLED:
        raise LimitError(
            f"unrolled, {nest.name} has {size:,} operations; the limit is {limits.UNROLLED:,}. Unroll less"
        )


def _invariants(nest: LoopNest, statement: Statement) -> list[Expr]:
    """The largest costly values that some serial loop repeats, and that a few registers can hold."""
    serial = nest.serial(statement)

    def repeated(e: Expr) -> bool:
        first = next((n for n, loop in enumerate(serial) if loop not in e.free), None)
        held = [loop for loop in serial[first:] if loop in e.free]
        return first is not None and all(map(nest.unrolled, held)) and volume(held) <= _MOST_HOISTED

    def settled(e: Expr) -> bool:
        return type(e) is Load or e.dtype is INDEX or (e.dtype != BOOL and repeated(e))

    tops = ordered(statement.values, lambda e: () if settled(e) else e.args)
    return [e for e in tops if type(e) is Op and e.dtype is not INDEX and settled(e) and cost(e) >= _WORTH_HOISTING]


def hoist_invariants(nest: LoopNest) -> LoopNest:
    """for j: y[j] = x[j] · sqrt(s)  →  r = sqrt(s); for j: y[j] = x[j] · r

    The C++ compiler would not move the root out from under a mask.
    """
    for stage in nest.stages:
        # Larger values first, since staging one changes those that contain it.
        for value in sorted(_invariants(nest, nest.statement(stage)), key=lambda e: len(walk(e)), reverse=True):
            user = nest.statement(stage)
            loops = [loop for loop in user.loops if loop in value.free]
            buffer = temporary(nest.unused_name(f"{stage}_factor"), value.dtype, loops, "register")
            nest = stage_value(nest, value, buffer, loops, [user], None, early=False)
    return nest


def factor_scans(nest: LoopNest) -> LoopNest:
    """A scan of several elements a thread  →  each thread's own scan, after an exclusive scan of their totals."""
    statements: list[Statement] = []
    for old in nest.statements:
        bound = [n for n, loop in enumerate(old.along) if nest.binding(loop)] if isinstance(old, Scan) else []
        if not isinstance(old, Scan) or not bound or not digits(inner := old.along[bound[0] + 1 :]):
            statements.append(old)
            continue
        dtype, outer = old.targets[0].dtype, tuple(loop for loop in old.loops if loop not in inner)
        own = temporary(nest.unused_name(f"{old.stage}_own"), dtype, old.loops, "register")
        total, before = (
            temporary(nest.unused_name(f"{old.stage}_{part}"), dtype, outer, "register") for part in ("total", "before")
        )
        at, along, reducer = digits(outer), old.along[: bound[0] + 1], old.reducer
        totals = Scan(
            before.name, outer, (before,), at, (load(total, at),), old.mask_over(outer), reducer=reducer, along=along
        )
        result = reducer.merge((load(before, at),), (load(own, digits(old.loops)),))
        statements += [
            replace(old, stage=own.name, targets=(own,), indices=digits(old.loops), along=inner),
            Reduce(total.name, old.loops, (total,), at, old.values, old.mask, reducer=reducer),
            replace(totals, exclusive=True),
            Store(old.stage, old.loops, old.targets, old.indices, result, old.mask),
        ]
    return replace(nest, statements=tuple(statements))


def separate_accumulators(nest: LoopNest) -> LoopNest:
    """A reduction whose result others read from memory accumulates in registers, and stores once."""
    reductions = [statement for statement in nest.statements if isinstance(statement, Reduce)]
    homes = place(nest).homes if reductions else {}
    for old in reductions:
        if not all(homes[t].memory == "register" and homes[t].life.exact for t in old.targets):
            nest = hold_result(nest, old, "register")
    return nest
