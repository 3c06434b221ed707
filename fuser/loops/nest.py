"""The `LoopNest`: one kernel's statements, and how their loops run. Every rewrite returns a new one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from fuser.device import Device
from fuser.errors import ScheduleError
from fuser.ir.expr import Var
from fuser.loops import reshaping, staging
from fuser.loops.nodes import Array, Binding, Level, Loop, Mark, Statement


@dataclass(frozen=True, eq=False)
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
    """The arrays whose lines are hinted to leave the caches first."""

    split = reshaping.split
    shift = reshaping.shift
    reverse = reshaping.reverse
    merge = reshaping.merge
    reorder = reshaping.reorder
    bind = reshaping.bind
    unroll = reshaping.unroll
    vectorize = reshaping.vectorize
    detach = reshaping.detach
    cache = staging.cache
    cache_write = staging.cache_write
    rfactor = staging.rfactor
    scan_in_pieces = staging.scan_in_pieces

    def launch(self, *, resident: int = 1, cooperative: bool = False, streaming: Iterable[str] = ()) -> LoopNest:
        """Sets the launch options described above."""
        return replace(self, resident=resident, cooperative=cooperative, streaming=frozenset(streaming))

    @property
    def stages(self) -> tuple[str, ...]:
        return tuple(statement.stage for statement in self.statements)

    def statement(self, stage: str) -> Statement:
        for statement in self.statements:
            if statement.stage == stage:
                return statement
        raise ScheduleError(f"there is no stage {stage!r}; the stages are {', '.join(self.stages)}")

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
        if not isinstance(loop, Loop) or loop.id not in self._loops:
            raise ScheduleError(f"{loop!r} is no loop of this nest; `loops_of` gives the current ones")
        return self._loops[loop.id]

    def statements_in(self, *loops: Loop) -> list[Statement]:
        return [statement for statement in self.statements if any(loop in statement.loops for loop in loops)]

    def unused_name(self, name: str) -> str:
        taken = {*self.stages, *(target.name for statement in self.statements for target in statement.targets)}
        return next(
            choice for n in range(1, len(taken) + 2) if (choice := f"{name}_{n}" if n > 1 else name) not in taken
        )

    def binding(self, loop: Loop) -> Binding | None:
        mark = self.marks.get(loop.id)
        return mark if isinstance(mark, Binding) and loop.live else None

    def unrolled(self, loop: Loop) -> bool:
        return self.marks.get(loop.id) in ("unroll", "vectorize")

    def bound(self, statement: Statement, *levels: Level) -> list[Loop]:
        return [loop for loop in statement.loops if (mark := self.binding(loop)) and mark.level in levels]

    def serial(self, statement: Statement) -> tuple[Loop, ...]:
        """The loops that each thread runs through."""
        return tuple(loop for loop in statement.loops if loop.live and not self.binding(loop))
