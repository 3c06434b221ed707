"""Turns the contiguous accesses of a vectorized loop into wide ones, staged in packed registers.

Where a mask cuts through a vector, whole vectors take a fast path and the rest go element by element. Reads of
arrays that nothing writes need not: they may take in neighbours, as long as they stay inside the array. That also
lets a misaligned read become two aligned ones and a shift.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from fuser.device import WIDEST
from fuser.ir import index, scalar
from fuser.ir.dtypes import FLOAT32, is_half
from fuser.ir.expr import Expr, Load, Op, loads
from fuser.ir.rewrite import load_replacer, substituter
from fuser.lowering.nodes import (
    WORD,
    Assign,
    Call,
    Declare,
    For,
    If,
    Node,
    Routine,
    Storage,
    descend,
    read,
    registers,
    written,
)

_WORTH_REPACKING = 32
"""Narrow elements that may stay widened between two passes over them."""


@dataclass(frozen=True)
class _Run:
    """The elements that one pass through the vector loop touches, if they are neighbours."""

    storage: Storage
    start: Expr
    lane: Expr
    """The place in the run of the current iteration's element."""
    full: int
    """Elements in the widest access that could be used."""
    aligned: int
    """Elements in the widest access that is proved aligned."""

    @property
    def words(self) -> int:
        return self.aligned * self.storage.dtype.itemsize // WORD

    @property
    def ragged(self) -> bool:
        """Whether an end of the array may lie within a full, aligned vector."""
        array = self.storage.array
        return not array or any(
            index.residue(x + array.phase, self.full) != (self.full, 0) for x in (array.first, array.stop)
        )

    def inside(self, start: Expr) -> tuple[Expr, ...]:
        """The conditions for a full vector from `start` to lie in the array."""
        array = self.storage.array
        assert array
        return index.within([start - array.first], [array.stop - array.first - (self.full - 1)])


class _Vector:
    def __init__(self, node: For, streaming: Collection[str]) -> None:
        self.node, self.loop, self.count, self.streaming = node, node.loop, node.loop.extent.hi, streaming
        self.stored = written(node.body)
        # What the loop reads after writing it cannot be staged. An argument updated in place is read first.
        self.reread = {
            s for n, child in enumerate(node.body[:-1]) for s in written([child]) if s in read(node.body[n + 1 :])
        }

    def _in_lane(self, e: Expr, lane: int) -> Expr:
        return substituter({self.loop: index.const(lane)})(e)

    def _varying(self, mask: Iterable[Expr]) -> list[Expr]:
        return [bound for bound in mask if self.loop in bound.free]

    def _steady(self, mask: Iterable[Expr]) -> tuple[Expr, ...]:
        return tuple(bound for bound in mask if self.loop not in bound.free)

    def _slope(self, bound: Expr) -> int | None:
        return index.stride(bound.args[0], self.loop) if type(bound) is Op and bound.name == "less" else None

    def _in_all(self, bound: Expr) -> list[Expr]:
        slope = self._slope(bound)
        lanes = range(self.count) if slope is None else [self.count - 1 if slope > 0 else 0]
        return [self._in_lane(bound, lane) for lane in lanes]

    def _in_some(self, bound: Expr) -> list[Expr]:
        slope = self._slope(bound)
        return [] if slope is None else [self._in_lane(bound, 0 if slope > 0 else self.count - 1)]

    def _run(self, access: Load) -> _Run | None:
        storage, step = access.source, index.stride(access.args[0], self.loop)
        full = min(self.count, WIDEST // storage.dtype.itemsize)
        if step not in (1, -1) or full * storage.dtype.itemsize < WORD:
            return None
        start = self._in_lane(access.args[0], 0 if step > 0 else self.count - 1)
        known, rest = index.residue(start + (storage.array.phase if storage.array else 0), full)
        return _Run(storage, start, self.loop if step > 0 else self.count - 1 - self.loop, full, rest & -rest or known)

    def _held(self, access: Expr) -> _Run | None:
        """The run, if it is sure to be in registers, in the order of the loop, and starts at a word."""
        if type(access) is not Load or access.source.memory != "register" or scalar.conjuncts(access.args[1]):
            return None
        run = self._run(access)
        return run if run and run.words and run.lane is self.loop else None

    def _load(self, storage: Storage) -> str:
        once = storage.array and not storage.array.written and storage.name in self.streaming
        return "load_words_once" if once else "load_words"

    def _moves(self, name: str, run: _Run, other: Storage, at: Expr, mask: tuple[Expr, ...]) -> Iterator[Node]:
        for n in range(0, self.count, run.aligned):
            here, there = (run.storage, run.start + n), (other, at + n)
            yield Call(name, (*there, *here) if name.startswith("load") else (*here, *there), (run.words,), mask)

    def _read_around(
        self, run: _Run, into: Storage, at: Expr, mask: tuple[Expr, ...], slowly: Assign
    ) -> Iterator[Node]:
        """Reads whole aligned vectors that cover the run. Where an end of the array cuts one, `slowly` stands in."""
        array = run.storage.array
        assert array
        words, shift = run.full * array.dtype.itemsize // WORD, (run.start + array.phase) % run.full
        misaligned, name = run.aligned < run.full, self._load(run.storage)
        raw = registers(f"{array.name}_around", array.dtype, self.count + run.full) if misaligned else into
        starts = {n: run.start - shift * misaligned + n for n in range(0, self.count + misaligned, run.full)}
        yield from [Declare(raw)] * misaligned
        for n, start in starts.items():
            operands = (raw, index.const(n) if misaligned else at + n, run.storage, start)
            yield Call(name, operands, (words,), (*mask, *run.inside(start)))
        if misaligned:
            yield Call("realign", (into, at, raw, shift), (self.count, run.full), mask if loads(shift) else ())
        if run.ragged and (inside := [bound for start in starts.values() for bound in run.inside(start)]):
            yield If((*mask, ~scalar.every(dict.fromkeys(inside))), (For(self.loop, (slowly,), "unroll"),))

    def _read(self, access: Load, mask: Sequence[Expr], into: Storage, at: Expr) -> list[Node]:
        """The wide reads that stand for the access, if there are any."""
        run, bounds = self._run(access), (*mask, *scalar.conjuncts(access.args[1]))
        if not run or run.storage.memory == "register" or any(x.source in self.stored for x in loads(*access.args)):
            return []
        array, varying = run.storage.array, self._varying(bounds)
        if not varying and run.words and 2 * run.aligned >= run.full:
            return list(self._moves(self._load(run.storage), run, into, at, bounds))
        if array and not array.written and run.full > 1:
            some = (lane for bound in varying for lane in self._in_some(bound))
            slowly = Assign((into[at + run.lane],), (access,), tuple(mask))
            return list(self._read_around(run, into, at, (*self._steady(bounds), *some), slowly))
        return list(self._moves(self._load(run.storage), run, into, at, bounds)) if run.words and not varying else []

    def _fetches(self, assign: Assign) -> tuple[list[Node], bool]:
        """The asynchronous copies that the assignment is, and whether it could be some under a steady mask."""
        place, value = assign.places[0], assign.values[0]
        if place.source.ahead is None or type(value) is not Load or value.source.memory != "global":
            return [], False
        to, source, guard = self._run(place), self._run(value), scalar.conjuncts(value.args[1])
        if not (to and source and to.words and source.words and to.lane is source.lane) or guard:
            return [], False
        mask = assign.mask
        if varying := self._varying(mask):
            spare_room = place.source.private and source.aligned == self.count
            if not spare_room or source.ragged or source.storage.array is None or source.storage.array.written:
                return [], True
            mask = (*self._steady(mask), *(x for b in varying for x in self._in_some(b)), *source.inside(source.start))
        run = replace(to, aligned=min(to.aligned, source.aligned))
        return list(self._moves("fetch_words", run, source.storage, source.start, mask)), True

    def _hoist_reads(self, body: Sequence[Assign]) -> tuple[list[Node], list[Assign]]:
        before: list[Node] = []
        rest: list[Assign] = []
        staged: dict[tuple[Load, tuple[Expr, ...]], Expr] = {}

        def stage(access: Load, mask: tuple[Expr, ...]) -> Expr:
            if (access, mask) not in staged:
                staged[access, mask] = access
                into = registers(f"{access.source.name}_vector", access.dtype, self.count)
                if (
                    access.source not in self.reread
                    and (run := self._run(access))
                    and (reads := self._read(access, mask, into, index.const(0)))
                ):
                    before.extend([Declare(into), *reads])
                    staged[access, mask] = into[run.lane]
            return staged[access, mask]

        for assign in body:
            alone = len(assign.places) == 1 and assign.places[0].source.roomy
            value, held = assign.values[0], self._held(assign.places[0]) if alone else None
            run = self._run(value) if held and type(value) is Load and value.source not in self.stored else None
            fetches, fetchable = self._fetches(assign)
            if fetchable:
                before += fetches
                rest += [] if fetches else [assign]
            elif (
                held and run and run.lane is self.loop and type(value) is Load
                and (reads := self._read(value, assign.mask, held.storage, held.start))
            ):  # fmt: skip
                before += reads
            else:
                rewrite = load_replacer(lambda access, mask=assign.mask: stage(access, mask))  # type: ignore[misc]
                rest.append(replace(assign, values=tuple(map(rewrite, assign.values))))
        return before, rest

    def _sink_writes(self, body: Sequence[Assign]) -> list[Node]:
        before: list[Node] = []
        rest: list[Node] = []
        after: list[Node] = []
        for assign in body:
            storage, value, run = assign.places[0].source, assign.values[0], self._run(assign.places[0])
            if storage.memory == "register" or storage in self.reread or not run or not run.words:
                rest.append(assign)
                continue
            if (held := self._held(value)) and run.lane is self.loop:
                after += self._moves("store_words", run, held.storage, held.start, assign.mask)
                continue
            out = staging = registers(f"{storage.name}_vector", storage.dtype, self.count)
            before.append(Declare(out))
            if is_half(storage.dtype) and type(value) is Op and value.name == "cast" and value.args[0].dtype == FLOAT32:
                staging, value = registers(f"{storage.name}_wide", FLOAT32, self.count), value.args[0]
                before.append(Declare(staging))
                after.append(Call("narrow", (out, staging), mask=assign.mask))
            rest.append(Assign((staging[run.lane],), (value,), assign.mask))
            after += self._moves("store_words", run, out, index.const(0), assign.mask)
        return [*before, *self._serial(rest), *after]

    def _serial(self, body: Sequence[Node], rare: bool = False) -> list[Node]:
        """A `rare` path stays a loop, unless it picks registers by the lane."""
        declared = [node for node in self.node.body if isinstance(node, Declare)]
        used = (
            loads(*(e for node in body if isinstance(node, Assign) for e in (*node.places, *node.values)))
            if rare
            else []
        )
        rolled = rare and not any(x.source.memory == "register" and self.loop in x.free for x in used)
        return [For(self.loop, (*declared, *body), "" if rolled else "unroll")] if body else []

    def widened(self) -> list[Node]:
        before, body = self._hoist_reads([node for node in self.node.body if isinstance(node, Assign)])
        varying = self._varying(dict.fromkeys(bound for assign in body for bound in assign.mask))
        if not varying:
            return before + self._sink_writes(body)
        more, whole = self._hoist_reads([replace(assign, mask=self._steady(assign.mask)) for assign in body])
        in_all = tuple(lane for bound in varying for lane in self._in_all(bound))
        return [*before, If(in_all, (*more, *self._sink_writes(whole)), tuple(self._serial(body, rare=True)))]


def _reads_together(node: For) -> list[Node]:
    """Moves the rare mending of cut vectors behind all reads of an unrolled loop: a branch would part them."""

    def only_reads(nodes: Sequence[Node]) -> bool:
        reads = (
            isinstance(x, Call) and x.name.startswith(("load_words", "realign"))
            for x in descend(nodes)
            if not isinstance(x, Declare | For)
        )
        return bool(nodes) and all(reads)

    *first, last = node.body or [node]
    own = {x.storage for x in first if isinstance(x, Declare)}
    mends = isinstance(last, If | For) and any(isinstance(x, If) for x in descend([last]))
    if node.mark and mends and only_reads(first) and own.isdisjoint([*read([last]), *written([last])]):
        return [replace(node, body=tuple(first)), replace(node, body=(last,))]
    return [node]


def _widened(nodes: Sequence[Node], streaming: Collection[str]) -> Iterator[Node]:
    for node in nodes:
        if not isinstance(node, For):
            yield node
        elif node.mark == "vectorize" and all(isinstance(child, Assign | Declare) for child in node.body):
            yield from _Vector(node, streaming).widened()
        else:
            yield from _reads_together(replace(node, body=tuple(_widened(node.body, streaming))))


def widen_accesses(routine: Routine) -> Routine:
    return replace(routine, body=tuple(_widened(routine.body, routine.nest.streaming)))


def _repacked(nodes: Sequence[Node]) -> Iterator[Node]:
    narrow = [
        node.storage
        for node in nodes
        if isinstance(node, Declare) and node.storage.dtype.itemsize < WORD and node.storage.size.hi > _WORTH_REPACKING
    ]
    reads = [read([node]) for node in nodes] if narrow else []
    filled = {x.operands[0] for x in descend(nodes) if isinstance(x, Call) and x.operands}
    for position, node in enumerate(nodes):
        yield replace(node, body=tuple(_repacked(node.body))) if isinstance(node, For) else node
        for storage in narrow:
            if (
                storage in filled
                and storage in reads[position]
                and any(storage in later for later in reads[position + 1 :])
            ):
                yield Call("repack", (storage,))


def keep_packed(routine: Routine) -> Routine:
    """Between passes over narrow values, stops the C++ compiler from keeping them widened, in twice the registers."""
    return replace(routine, body=tuple(_repacked(routine.body)))
