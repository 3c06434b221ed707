"""A fusion as flat, plain data: for its key, for other processes, and to see which numbers two fusions differ in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fuser.ir import index, scalar
from fuser.ir.dtypes import BOOL, BY_NAME, INDEX, dtype_name, kind
from fuser.ir.expr import Affine, Const, Expr, Load, Op, Var, load, node, walk
from fuser.ir.ops import OPS
from fuser.ir.reducers import REDUCERS
from fuser.loops.fusion import Fusion
from fuser.loops.nodes import Array, Buffer, Loop, Reduce, Scan, Statement, Store

Number = tuple[str, str, int | str]
"""Its role (extent, stride, offset or other), its dtype's name, and its value; a float is written in hexadecimal."""


@dataclass(frozen=True)
class Encoded:
    structure: tuple[Any, ...]
    """Rows that refer to earlier rows by position. A row `("number",)` stands for the next of `numbers`."""
    numbers: tuple[Number, ...]
    """The extents of the fusion's loops come first."""
    names: tuple[str, ...]


INDEX_NAME = dtype_name(INDEX)
_DIVISIONS = ("floor_divide", "remainder")


class _Encoder:
    def __init__(self) -> None:
        self.rows: list[tuple[Any, ...]] = []
        self.numbers: list[Number] = []
        self.names: list[str] = []
        self.known: dict[Any, int] = {}

    def row(self, *fields: Any, name: str | None = None) -> int:
        self.rows.append(fields)
        if name is not None:
            self.names.append(name)
        return len(self.rows) - 1

    def number(self, value: Any, role: str = "other", dtype: str = INDEX_NAME) -> int:
        self.numbers.append((role, dtype, value.hex() if type(value) is float else value))
        self.rows.append(("number",))
        return len(self.rows) - 1

    def stride(self, value: int) -> int:
        """Whether neighbours touch is a matter of structure."""
        return self.row("fixed", value) if abs(value) == 1 else self.number(value, "stride")

    def buffer(self, b: Buffer) -> int:
        if b not in self.known:
            shape = tuple([self.number(size.lo, "extent") for size in b.shape])
            view = (self.known[b.array], tuple([self.stride(s.lo) for s in b.strides])) if b.array else (None, ())
            offset = self.number(b.offset.lo, "offset")
            self.known[b] = self.row("buffer", dtype_name(b.dtype), shape, *view, offset, name=b.name)
        return self.known[b]

    def operand(self, e: Expr) -> int:
        """A constant gets its row when it is first used, so that a divisor, which stays fixed, is not among them."""
        if e not in self.known:
            assert type(e) is Const
            truth = e.dtype == BOOL
            self.known[e] = self.row("truth", e.value) if truth else self.number(e.value, dtype=dtype_name(e.dtype))
        return self.known[e]

    def expression(self, root: Expr) -> int:
        known, operand = self.known, self.operand
        for e in walk(root, skip=known) if root not in known else ():
            if type(e) is Op:
                if e.dtype is INDEX and e.name in _DIVISIONS:
                    assert type(e.args[1]) is Const
                    args = (operand(e.args[0]), self.row("fixed", e.args[1].value))
                    known[e] = self.row("op", e.name, INDEX_NAME, args)
                else:
                    known[e] = self.row("op", e.name, dtype_name(e.dtype), tuple(map(operand, e.args)))
            elif type(e) is Load:
                known[e] = self.row("load", self.buffer(e.source), tuple(map(operand, e.args)))
            elif type(e) is Affine:
                parts = tuple(map(operand, e.args)), tuple(map(self.stride, e.factors))
                known[e] = self.row("affine", *parts, self.number(e.offset, "offset"))
        return operand(root)

    def statement(self, s: Statement) -> int:
        parts = [tuple(map(self.expression, part)) for part in (s.loops, s.indices, s.values)]
        reducer = s.reducer.name if isinstance(s, Reduce | Scan) else None
        along = tuple(map(self.expression, s.along)) if isinstance(s, Scan) else None
        return self.row("statement", tuple(map(self.buffer, s.targets)), *parts, reducer, along, name=s.stage)


def encode(fusion: Fusion) -> Encoded:
    """For a fusion without run-time sizes."""
    out = _Encoder()
    for loop in fusion.loops:
        out.known[loop] = out.row("loop", out.number(loop.extent.lo, "extent"), name=loop.name)
    for a in fusion.arrays:
        ends = out.number(a.first.lo), out.number(a.stop.lo)
        out.known[a] = out.row("array", dtype_name(a.dtype), *ends, a.phase, a.written, name=a.name)
    for var in fusion.scalars:
        out.known[var] = out.row("scalar", dtype_name(var.dtype), name=var.name)
    for statement in fusion.statements:
        out.statement(statement)
    return Encoded(tuple(out.rows), tuple(out.numbers), (*out.names, fusion.name))


def constant(number: Number) -> Expr:
    _, name, value = number
    dtype = BY_NAME[name]
    return scalar.const(float.fromhex(str(value)) if kind(dtype) == "f" else value, dtype)


def decode(encoded: Encoded, numbers: Sequence[Expr] | None = None) -> Fusion:
    """With `numbers`, those expressions stand in for the encoded ones."""
    values = iter(map(constant, encoded.numbers) if numbers is None else numbers)
    name: Callable[[], str] = iter(encoded.names).__next__
    made: list[Any] = []

    def each(rows: Sequence[int]) -> tuple[Any, ...]:
        return tuple(made[row] for row in rows)

    def build(row: tuple[Any, ...]) -> Any:
        match row:
            case ("number",):
                return next(values)
            case ("fixed", value):
                return index.const(value)
            case ("truth", value):
                return index.truth(value)
            case ("loop", extent):
                return Loop(name(), made[extent])
            case ("scalar", dtype):
                return Var(name(), BY_NAME[dtype])
            case ("array", dtype, first, stop, phase, written):
                return Array(name(), BY_NAME[dtype], made[first], made[stop], phase, written)
            case ("buffer", dtype, shape, array, strides, offset):
                behind = None if array is None else made[array]
                return Buffer(name(), BY_NAME[dtype], each(shape), behind, each(strides), made[offset])
            case ("affine", args, factors, offset):
                return index.linear((x, 1) for x in (*map(index.multiply, each(args), each(factors)), made[offset]))
            case ("load", buffer, args):
                return load(made[buffer], each(args))
            case ("op", "cast", dtype, (arg,)):
                return scalar.cast(made[arg], BY_NAME[dtype])
            case ("op", "where", _, args):
                return scalar.where(*each(args))
            case ("op", op, dtype, args):
                return scalar.op(op, *each(args)) if op in OPS else node(op, each(args), BY_NAME[dtype])
            case ("statement", targets, loops, indices, results, reducer, along):
                fields = name(), each(loops), each(targets), each(indices), each(results)
                if along is not None:
                    return Scan(*fields, reducer=REDUCERS[reducer], along=each(along))
                return Reduce(*fields, reducer=REDUCERS[reducer]) if reducer else Store(*fields)
        raise ValueError(f"{row} is no row of an encoded fusion")

    for row in encoded.structure:
        made.append(build(row))
    loops, statements, arrays, scalars = (
        tuple(x for x, row in zip(made, encoded.structure, strict=True) if row[0] == label)
        for label in ("loop", "statement", "array", "scalar")
    )
    return Fusion(name(), loops, statements, arrays, scalars)
