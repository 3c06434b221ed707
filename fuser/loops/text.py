"""A nest as people read it: a serial program that computes the same values, with its marks as comments."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from fuser.ir import index
from fuser.ir.dtypes import INDEX
from fuser.ir.expr import Expr, Load, Op, Var, load, walk
from fuser.ir.rewrite import substituter
from fuser.ir.scalar import rebuild
from fuser.ir.text import show
from fuser.loops.bounds import as_shown
from fuser.loops.dependence import depths
from fuser.loops.marking import mark_text
from fuser.loops.nodes import Binding, Buffer, Let, Loop, Names, Reduce, Scan, Statement, Store
from fuser.loops.placement import Window, lives, place

if TYPE_CHECKING:
    from fuser.loops.nest import LoopNest

_MOST_COPIES = 256
"""Of one statement. An unrolled loop that would show more is shown as a loop."""
_INDENT = "  "


def quoted(name: str) -> str:
    """A user's name, such that it cannot pass for anything else."""
    return name if name.isidentifier() else json.dumps(name).replace("*/", "*\\/")


def indented(head: str, lines: Iterator[str] | Sequence[str]) -> list[str]:
    return [f"{head} {{", *(_INDENT + line for line in lines), "}"]


@dataclass
class _For:
    loop: Loop
    body: list[_Item] = field(default_factory=list)


_Item = _For | Statement | Let | str


def _shape_text(shape: Sequence[Expr]) -> str:
    return f"[{', '.join(map(show, shape))}]" if shape else ""


def _shown_name(buffer: Buffer) -> str:
    return quoted(buffer.array.name if buffer.array else buffer.name)


class _Tree:
    """Bound loops count as serial here, so that a loop is shown twice where its threads must wait for each other."""

    def __init__(self, nest: LoopNest) -> None:
        placement = place(nest)
        serial = replace(nest, marks={id: mark for id, mark in nest.marks.items() if not isinstance(mark, Binding)})
        starts = [span.start for span in placement.launches]
        shared = [0 if n in starts else depth for n, depth in enumerate(depths(serial))]
        self._homes, self._lives = placement.homes, lives(serial)
        self._shown: dict[Buffer, tuple[Buffer, Window]] = {}
        self._bodies: list[list[_Item]] = [[]]
        self._loops: list[Loop] = []
        self._names = Names()
        for position, statement in enumerate(nest.statements):
            self._close(shared[position])
            if position in starts and len(starts) > 1:
                self._bodies[0].append(f"/* launch {starts.index(position) + 1} */")
            self._loops = list(serial.serial(statement))
            self._bodies += [[] for _ in self._loops[shared[position] :]]
            for target in statement.targets:
                if not target.array and target not in self._shown:
                    self._allocate(target, statement, self._lives[target].depth(serial, shared))
            self._add(statement)
        self._close(0)
        self.items = self._bodies[0]

    def _close(self, depth: int) -> None:
        while len(self._loops) > depth:
            body = self._bodies.pop()
            self._bodies[-1].append(_For(self._loops.pop(), body))

    def _allocate(self, buffer: Buffer, writer: Statement, depth: int) -> None:
        life, memory = self._lives[buffer], self._homes[buffer].memory
        depth = 0 if memory == "global" else depth
        window = life.window(self._loops[:depth]) if depth else life.whole()
        shown = Buffer(quoted(buffer.name), buffer.dtype, tuple(size for size in window.shape if size.hi > 1))
        self._shown[buffer], start = (shown, window), ""
        if isinstance(writer, Reduce):
            identity = writer.reducer.identity(*(target.dtype for target in writer.targets))
            start = f" = {show(identity[writer.targets.index(buffer)])}"
        home = memory if buffer.ahead is None else f"{memory}, fetched {buffer.ahead} ahead"
        self._bodies[depth].append(f"{buffer.dtype.name} {shown.name}{_shape_text(shown.shape)} /* {home} */{start};")

    def _element(self, buffer: Buffer, indices: Sequence[Expr]) -> Load:
        if buffer.array:
            return load(replace(buffer, name=_shown_name(buffer)), indices)
        shown, window = self._shown[buffer]
        return load(shown, (at for at, size in zip(window.locate(indices), window.shape, strict=True) if size.hi > 1))

    def _add(self, statement: Statement) -> None:
        labels = {let.value: let.name for let in statement.lets}
        shown: dict[Expr, Expr] = {}
        for e in walk(*statement.values):
            args = tuple(shown[arg] for arg in e.args)
            shown[e] = self._element(e.source, args) if type(e) is Load else rebuild(e, args)
            if e in labels:
                depth = max((n + 1 for n, loop in enumerate(self._loops) if loop in e.free), default=0)
                name = self._names(labels[e])
                self._bodies[depth].append(Let(quoted(name), shown[e]))
                shown[e] = Var(quoted(name), e.dtype)
        places = tuple(self._element(target, statement.indices) for target in statement.targets)
        targets, values = tuple(place.source for place in places), tuple(shown[e] for e in statement.values)
        self._bodies[-1].append(replace(statement, targets=targets, indices=places[0].args, values=values, lets=()))


def _value_text(value: Expr) -> str:
    names: dict[Expr, str] = {}
    for e in walk(value):
        match e:
            case Load(source, ()):
                names[e] = source.name
            case Op("less", (left, right)) if left.dtype is INDEX and max(index.terms(left)[0].values(), default=0) < 0:
                names[e] = f"({show(-left, names)} >= {show(1 - right)})"
    return show(value, names)


def _statement_lines(statement: Statement, scanned: str) -> list[str]:
    places = [load(target, statement.indices) for target in statement.targets]
    left, right = (", ".join(map(_value_text, side)) for side in (places, statement.values))
    match statement:
        case Store():
            line = f"{left} = {right};"
        case Reduce(reducer=reducer):
            line = f"{left} += {right};" if reducer.name == "add" else f"{left} = {reducer.name}({left}, {right});"
        case Scan(reducer=reducer):
            line = f"{left} = {reducer.name}_{'before' if statement.exclusive else 'so_far'}({right}) /* {scanned} */;"
    if quoted(statement.stage) not in (target.name for target in statement.targets):
        line += f"  /* stage {quoted(statement.stage)} */"
    if index.truth(False) in statement.mask:
        return []
    return indented(f"if {' and '.join(map(_value_text, statement.mask))}", [line]) if statement.mask else [line]


def _lines(nest: LoopNest, items: Sequence[_Item], values: dict[Loop, Expr], copies: int) -> Iterator[str]:
    """`values` holds the variable or the number that is shown for each open loop."""
    rewrite = substituter(values)
    for item in items:
        match item:
            case str():
                yield item
            case Let(name, value):
                yield f"let {name} = {_value_text(rewrite(value))};"
            case Statement():
                along = [show(values[x] + x.start) for x in item.along if x.live] if isinstance(item, Scan) else []
                yield from _statement_lines(item.rewritten(rewrite), f"along {', '.join(along)}")
            case _For(loop, body):
                mark, steps = nest.marks.get(loop.id), loop.iterations
                name = Names(var.name for value in values.values() for var in value.free)(loop.name)
                if mark == "unroll" and copies * len(steps) <= _MOST_COPIES:
                    plain = all(isinstance(inner, Statement) for inner in body)
                    for n, step in enumerate(steps):
                        inner = _lines(nest, body, values | {loop: index.const(n)}, copies * len(steps))
                        yield from inner if plain else indented(f"/* {name} = {step} */", inner)
                else:
                    head = f"for {name} in {loop.start}..{show(loop.extent + loop.start)}"
                    inner = _lines(nest, body, values | {loop: as_shown(loop, name)}, copies)
                    yield from indented(f"{head} /* {mark_text(mark)} */" if mark else head, inner)


def nest_text(nest: LoopNest) -> str:
    read = [read.source for statement in nest.statements for read in statement.reads]
    buffers = [b for b in (*read, *(target for s in nest.statements for target in s.targets)) if b.array]
    views = dict.fromkeys(f"{b.dtype.name} {_shown_name(b)}{_shape_text(b.shape)}" for b in buffers)
    scalars = [f"{var.dtype.name} {quoted(var.name)}" for var in nest.scalars]
    options = [f"resident {nest.resident}"] * (nest.resident > 1)
    options += ["cooperative"] * nest.cooperative + [f"streaming {quoted(name)}" for name in sorted(nest.streaming)]
    head = f"{quoted(nest.name)}({', '.join([*views, *scalars])})" + f" /* {', '.join(options)} */" * bool(options)
    names = substituter({var: Var(quoted(var.name), var.dtype) for var in nest.scalars})
    tree = _Tree(replace(nest, statements=tuple(s.revalued(names) for s in nest.statements)))
    return "\n".join(indented(head, _lines(nest, tree.items, {}, 1)))


def highlighted(source: str) -> str:
    """HTML that needs no style sheet."""
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import RustLexer

    return str(highlight(source, RustLexer(), HtmlFormatter(noclasses=True, nobackground=True)))
