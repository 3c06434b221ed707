"""Rewrites that leave the loops as they are, and say how they run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING

from fuser.errors import ScheduleError
from fuser.loops.nodes import Binding, Level, Loop, Mark, Scan, Statement

if TYPE_CHECKING:
    from fuser.loops.nest import LoopNest

_LEVELS: dict[str, Level] = {"thread": "thread", "cluster": "cluster", "block": "block"}
CUDA_NAMES = {
    f"{level}Idx.{letter}": Binding(level, rank) for level in _LEVELS.values() for rank, letter in enumerate("xyz")
}
_VECTORS = (1, 2, 4, 8, 16, 32)


def mark_text(mark: Mark) -> str:
    if not isinstance(mark, Binding):
        return {"unroll": "unrolled", "vectorize": "vectorized"}[mark]
    return next((name for name, known in CUDA_NAMES.items() if known == mark), f"{mark.level}Idx[{mark.rank}]")


def marked(nest: LoopNest, marks: Mapping[Loop, Mark]) -> LoopNest:
    for loop, mark in marks.items():
        if (old := nest.marks.get(loop.id, mark)) != mark:
            state = f"bound to {mark_text(old)}" if isinstance(old, Binding) else mark_text(old)
            raise ScheduleError(f"{loop.name} is already {state}; split it, and use the inner part")
    return replace(nest, marks={**nest.marks, **{loop.id: mark for loop, mark in marks.items()}})


def is_count(given: object, least: int) -> bool:
    """Whether it is an integer, of Python or of NumPy, and at least so large."""
    return isinstance(given, Integral) and not isinstance(given, bool) and int(given) >= least


def constant_extent(loop: Loop, verb: str) -> int:
    if loop.extent.lo != loop.extent.hi:
        raise ScheduleError(f"{loop.name} has a run-time extent; split it, and {verb} the inner part")
    return loop.extent.hi


def check_marks(nest: LoopNest, statements: Iterable[Statement]) -> None:
    """The rules that a statement's marks obey, whichever rewrite brought them together."""
    for statement in statements:
        taken: dict[Binding, Loop] = {}
        for loop in statement.loops:
            if nest.marks.get(loop.id) == "vectorize" and loop.extent.hi not in _VECTORS:
                raise ScheduleError(
                    f"{loop.name} has {loop.extent} iterations; split off 2, 4, 8, 16 or 32 to vectorize"
                )
            if not (mark := nest.binding(loop)):
                continue
            if taken.setdefault(mark, loop) is not loop:
                raise ScheduleError(
                    f"{taken[mark].name} and {loop.name} of {statement.stage} would both be bound to "
                    f"{mark_text(mark)}; bind one to another digit, or merge them"
                )
            if mark.level == "block" and loop in statement.reduced:
                raise ScheduleError(f"{statement.stage} reduces {loop.name}, and blocks cannot meet; rfactor it first")
        if isinstance(statement, Scan):
            levels = [mark.level for mark, loop in taken.items() if loop in statement.along]
            if levels not in ([], ["thread"]):
                raise ScheduleError(f"{statement.stage} is a scan; bind at most one of its scanned loops, to threads")


def bind(nest: LoopNest, loops: Loop | Sequence[Loop], to: str) -> LoopNest:
    """Runs loops in parallel: one as `"threadIdx.x"` and the like, or several, outermost first, as the digits
    of the flat `"thread"`, `"cluster"` or `"block"` number."""
    chosen = nest.several(loops)
    if to not in (*_LEVELS, *(CUDA_NAMES if len(chosen) == 1 else ())):
        raise ScheduleError(f"bind loops to thread, cluster or block, or one loop to one of {', '.join(CUDA_NAMES)}")
    if to in CUDA_NAMES:
        bindings = {chosen[0]: CUDA_NAMES[to]}
    else:
        bindings = {loop: Binding(_LEVELS[to], rank) for rank, loop in enumerate(reversed(chosen))}
    for loop, binding in bindings.items():
        if binding.level != "block":
            constant_extent(loop, "bind")
    nest = marked(nest, bindings)
    check_marks(nest, nest.statements_in(*chosen))
    return nest


def unroll(nest: LoopNest, *loops: Loop) -> LoopNest:
    """for i < 3: s(i)  →  s(0); s(1); s(2)

    The copies stay one loop to later operations, so its handle stays too.
    """
    chosen = nest.several(loops)
    for loop in chosen:
        constant_extent(loop, "unroll")
    return marked(nest, dict.fromkeys(chosen, "unroll"))


def vectorize(nest: LoopNest, loop: Loop) -> LoopNest:
    """Unrolls a loop. Where it is innermost, its contiguous elements move in accesses of up to 16 bytes."""
    found = nest.current(loop)
    constant_extent(found, "vectorize")
    nest = marked(nest, {found: "vectorize"})
    check_marks(nest, nest.statements_in(found)[:1])
    return nest


def launch(nest: LoopNest, *, resident: int = 1, cooperative: bool = False, streaming: Iterable[str] = ()) -> LoopNest:
    """Sets the launch options, which are described with the fields of `LoopNest`."""
    if not is_count(resident, 1):
        raise ScheduleError(f"resident is a number of blocks, 1 or more, not {resident!r}")
    names = [array.name for array in nest.arrays]
    listed = isinstance(streaming, Iterable) and not isinstance(streaming, str)
    if not listed or not (hinted := frozenset(streaming)) <= set(names):
        raise ScheduleError(f"streaming is a list of some of the arrays {', '.join(names)}, not {streaming!r}")
    if cooperative not in (True, False):
        raise ScheduleError(f"cooperative is True or False, not {cooperative!r}")
    return replace(nest, resident=int(resident), cooperative=bool(cooperative), streaming=hinted)
