"""The `LoopNest`: one kernel's statements, and how their loops run. Every rewrite returns a new one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, Protocol

from fuser.device import Device
from fuser.errors import ScheduleError
from fuser.ir.expr import Var
from fuser.loops import attaching, bounds, cutting, factoring, inlining, marking, reshaping, reusing, staging, text
from fuser.loops.nodes import Array, Binding, Level, Loop, Mark, Names, Statement

P = ParamSpec("P")


class Origin(Protocol):
    """The call that a nest in a user's hands stands for."""

    @property
    def returned(self) -> frozenset[str]:
        """The stages whose values are the function's outputs."""

    def check(self, nest: LoopNest) -> None: ...
    def cuda(self, nest: LoopNest) -> str: ...
    def passes(self, nest: LoopNest) -> dict[str, str]: ...
    def compile(self, nest: LoopNest) -> Any: ...


def _operation(rewrite: Callable[Concatenate[LoopNest, P], LoopNest]) -> Callable[Concatenate[LoopNest, P], LoopNest]:
    """A user's nest is checked after each operation. A scheduler's is checked once, when it is lowered."""

    @wraps(rewrite)
    def checked(nest: LoopNest, /, *args: P.args, **kwargs: P.kwargs) -> LoopNest:
        result = rewrite(nest, *args, **kwargs)
        if result.origin:
            result.origin.check(result)
        return result

    return checked


def _one_or_many(given: Any) -> Iterable[Any]:
    return given if isinstance(given, Iterable) and not isinstance(given, str) else [given]


@dataclass(frozen=True, eq=False, repr=False)
class LoopNest:
    name: str
    statements: tuple[Statement, ...]
    arrays: tuple[Array, ...]
    device: Device
    scalars: tuple[Var, ...] = ()
    sizes: tuple[Var, ...] = ()
    """Integers that are known only at launch."""
    marks: Mapping[int, Mark] = field(default_factory=dict)
    resident: int = 1
    """Blocks that must fit one processor together, which caps the registers of a thread."""
    cooperative: bool = False
    """All blocks run at once, and meet at a barrier where a second launch would otherwise start."""
    streaming: frozenset[str] = frozenset()
    """The arrays that are read once: their lines are hinted to leave the caches first."""
    successors: Mapping[int, int] = field(default_factory=dict)
    """For the id of a loop that is gone, the id of the one that took its place."""
    origin: Origin | None = None

    compute_at = _operation(attaching.compute_at)
    compute_inline = _operation(inlining.compute_inline)
    split_with_mask = _operation(reshaping.split_with_mask)
    split_with_tail = _operation(cutting.split_with_tail)
    cut = _operation(cutting.cut)
    merge = _operation(reshaping.merge)
    reorder = _operation(reshaping.reorder)
    reorder_axis = _operation(reshaping.reorder_axis)
    normalize = _operation(reshaping.normalize)
    shift = _operation(reshaping.shift)
    reverse = _operation(reshaping.reverse)
    share = _operation(reshaping.share)
    detach = _operation(reshaping.detach)
    hoist = _operation(reshaping.hoist)
    bind = _operation(marking.bind)
    unroll = _operation(marking.unroll)
    vectorize = _operation(marking.vectorize)
    launch = _operation(marking.launch)
    cache = _operation(staging.cache)
    cache_write = _operation(staging.cache_write)
    cache_window = _operation(reusing.cache_window)
    unpair = _operation(reusing.unpair)
    rfactor = _operation(factoring.rfactor)
    scan_in_pieces = _operation(factoring.scan_in_pieces)
    bounds = bounds.bounds

    def __repr__(self) -> str:
        return text.nest_text(self)

    def _repr_html_(self) -> str:
        return text.highlighted(repr(self))

    @property
    def _origin(self) -> Origin:
        if not self.origin:
            raise ScheduleError("this nest stands for no call; get one from a jitted function's `loops` or `schedules`")
        return self.origin

    def cuda(self) -> str:
        """The source of its kernels."""
        return self._origin.cuda(self)

    def passes(self) -> dict[str, str]:
        """What each pass of lowering leaves, as text, in order."""
        return self._origin.passes(self)

    def compile(self) -> Any:
        """The jitted function with this schedule. It takes arguments laid out as those that the nest was made for."""
        return self._origin.compile(self)

    @property
    def stages(self) -> tuple[str, ...]:
        return tuple(statement.stage for statement in self.statements)

    def statement(self, stage: str) -> Statement:
        for statement in self.statements:
            if statement.stage == stage:
                return statement
        raise ScheduleError(f"there is no stage {stage!r}; the stages are {', '.join(self.stages)}")

    def named(self, stages: str | Iterable[str]) -> list[Statement]:
        return list(dict.fromkeys(map(self.statement, _one_or_many(stages))))

    def loops_of(self, stage: str) -> tuple[Loop, ...]:
        """Outermost first."""
        return self.statement(stage).loops

    def inside(self, loop: Loop, count: int) -> tuple[Loop, ...]:
        """The loops that follow `loop`, such as the inner parts of a split."""
        found = self.current(loop)
        loops = self.statements_in(found)[0].loops
        return loops[loops.index(found) + 1 :][:count]

    @cached_property
    def _loops(self) -> dict[int, Loop]:
        return {loop.id: loop for statement in self.statements for loop in statement.loops}

    def current(self, loop: Loop) -> Loop:
        """The loop that a handle stands for now."""
        found = loop.id if isinstance(loop, Loop) else -1
        for _ in self.successors:  # No more steps than that, since two loops may each have taken the other's place.
            if found in self._loops:
                break
            found = self.successors.get(found, -1)
        if found not in self._loops:
            raise ScheduleError(f"{loop!r} is no loop of this nest; `loops_of` gives the current ones")
        return self._loops[found]

    def several(self, loops: Loop | Iterable[Loop]) -> list[Loop]:
        """The same for one handle or several."""
        return [self.current(loop) for loop in _one_or_many(loops)]

    def statements_in(self, *loops: Loop) -> list[Statement]:
        return [statement for statement in self.statements if any(loop in statement.loops for loop in loops)]

    def replacing(self, old: Statement, *new: Statement) -> LoopNest:
        position = self.statements.index(old)
        return replace(self, statements=(*self.statements[:position], *new, *self.statements[position + 1 :]))

    def namer(self) -> Callable[[str], str]:
        """Gives names that no stage or buffer has, and none twice."""
        buffers = (target.name for statement in self.statements for target in statement.targets)
        return Names({*self.stages, *buffers, *(array.name for array in self.arrays)})

    def unused_name(self, name: str) -> str:
        return self.namer()(name)

    def binding(self, loop: Loop) -> Binding | None:
        mark = self.marks.get(loop.id)
        return mark if isinstance(mark, Binding) and loop.live else None

    def unrolled(self, loop: Loop) -> bool:
        return self.marks.get(loop.id) in ("unroll", "vectorize")

    def bound(self, statement: Statement, *levels: Level) -> list[Loop]:
        return [loop for loop in statement.loops if (mark := self.binding(loop)) and mark.level in levels]

    def serial(self, statement: Statement) -> tuple[Loop, ...]:
        """The loops that each thread runs through."""
        return tuple([x for x in statement.loops if x.live and type(self.marks.get(x.id)) is not Binding])
