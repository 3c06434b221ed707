"""Expression nodes. They are interned, so equal expressions are one object and `is` compares them.

Build them with `fuser.ir.index` and `fuser.ir.scalar`, or with the operators, which simplify as they go.
"""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

from fuser.ir.dtypes import INDEX, DType

T = TypeVar("T")


class _Entry(weakref.ref[Any]):
    __slots__ = ("key",)
    key: Hashable


_interned: dict[Hashable, _Entry] = {}
"""A `WeakValueDictionary` would double the cost of making a node."""
_interning = threading.RLock()
_serials = itertools.count()
_NO_VARS: frozenset[Var] = frozenset()


def intern(key: Hashable, make: Callable[..., T], *args: Any) -> T:
    """The one live object for `key`, which is `make(*args)` if there is none."""
    known = _interned.get(key)
    if known is not None and (found := known()) is not None:
        return found
    made = make(*args)
    entry = _Entry(made, _forget)
    entry.key = key
    while (known := _interned.setdefault(key, entry)) is not entry:
        if (found := known()) is not None:  # Another thread was first.
            return found
        _forget(known)
    return made


def _forget(dead: _Entry) -> None:
    with _interning:
        if _interned.get(dead.key) is dead:
            _interned.pop(dead.key, None)


class Source(Hashable, Protocol):
    """What a `Load` reads: a tensor of the graph or a buffer of a nest."""

    @property
    def dtype(self) -> DType: ...


class Expr:
    """`lo` and `hi` bound an index, both ends included. `free` holds the variables that it depends on."""

    __slots__ = ("__weakref__", "args", "dtype", "free", "hi", "lo", "serial")

    def __init__(self, dtype: DType, args: tuple[Expr, ...] = (), lo: int = 0, hi: int = 0) -> None:
        self.dtype, self.args, self.serial = dtype, args, next(_serials)
        self.lo, self.hi = lo, hi
        free = _NO_VARS
        for arg in args:
            if not arg.free <= free:
                free = free | arg.free if free else arg.free
        self.free: frozenset[Var] = free

    def __add__(self, other: Operand) -> Expr:
        return scalar.op("add", self, other)

    def __radd__(self, other: Operand) -> Expr:
        return scalar.op("add", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return scalar.op("subtract", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return scalar.op("subtract", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return scalar.op("multiply", self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return scalar.op("multiply", other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return scalar.op("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return scalar.op("divide", other, self)

    def __floordiv__(self, other: Operand) -> Expr:
        return scalar.op("floor_divide", self, other)

    def __mod__(self, other: Operand) -> Expr:
        return scalar.op("remainder", self, other)

    def __neg__(self) -> Expr:
        return scalar.op("negative", self)

    def __lt__(self, other: Operand) -> Expr:
        return scalar.op("less", self, other)

    def __le__(self, other: Operand) -> Expr:
        return scalar.op("less_equal", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return scalar.op("greater", self, other)

    def __ge__(self, other: Operand) -> Expr:
        return scalar.op("greater_equal", self, other)

    def __and__(self, other: Operand) -> Expr:
        return scalar.op("bitwise_and", self, other)

    def __or__(self, other: Operand) -> Expr:
        return scalar.op("bitwise_or", self, other)

    def __invert__(self) -> Expr:
        return scalar.op("invert", self)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value until the kernel runs; select with `where`")

    def __repr__(self) -> str:
        from fuser.ir.text import show

        return show(self)


Operand = Expr | int | float


class Const(Expr):
    """`value` is a Python number that `dtype` holds exactly."""

    __slots__ = ("value",)
    __match_args__ = ("value",)

    def __init__(self, value: Any, dtype: DType) -> None:
        bound = value if dtype is INDEX else 0
        super().__init__(dtype, (), bound, bound)
        self.value = value


class Var(Expr):
    """A loop variable, a run-time size, or a number passed to the kernel. Each is distinct, whatever its name."""

    __slots__ = ("name",)

    def __init__(self, name: str, dtype: DType = INDEX, lo: int = 0, hi: int = 0) -> None:
        super().__init__(dtype, (), lo, hi)
        self.name, self.free = name, frozenset((self,))


class Op(Expr):
    """A row of `fuser.ir.ops.OPS`, `cast`, `where`, or a function of the prelude that lowering calls."""

    __slots__ = ("name",)
    __match_args__ = ("name", "args")

    def __init__(self, name: str, args: tuple[Expr, ...], dtype: DType, lo: int = 0, hi: int = 0) -> None:
        Expr.__init__(self, dtype, args, lo, hi)
        self.name = name


class Affine(Expr):
    """The index Σ factors[n]·args[n] + offset, larger factors first."""

    __slots__ = ("factors", "offset")

    def __init__(self, args: tuple[Expr, ...], factors: tuple[int, ...], offset: int) -> None:
        lo = hi = offset
        for arg, factor in zip(args, factors, strict=True):
            lo += factor * (arg.lo if factor > 0 else arg.hi)
            hi += factor * (arg.hi if factor > 0 else arg.lo)
        Expr.__init__(self, INDEX, args, lo, hi)
        self.factors, self.offset = factors, offset


class Load(Expr):
    """`source[args]`. Outside the source's shape it touches no memory, and its value is unspecified."""

    __slots__ = ("source",)
    __match_args__ = ("source", "args")

    def __init__(self, source: Source, indices: tuple[Expr, ...]) -> None:
        Expr.__init__(self, source.dtype, indices)
        self.source: Any = source


def node(name: str, args: tuple[Expr, ...], dtype: DType, lo: int = 0, hi: int = 0) -> Op:
    """An `Op` exactly as given."""
    return intern((name, args, dtype), Op, name, args, dtype, lo, hi)


def load(source: Source, indices: Iterable[Expr]) -> Load:
    at = tuple(indices)
    return intern((source, at), Load, source, at)


def ordered(roots: Iterable[T], children: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Each node of an acyclic graph once, after its children, at any depth."""
    seen: set[T] = set()
    path: list[T] = []
    pending = [iter(roots)]
    while pending:
        for item in pending[-1]:
            if item not in seen:
                seen.add(item)
                path.append(item)
                pending.append(iter(children(item)))
                break
        else:
            pending.pop()
            if path:
                yield path.pop()


def walk(*roots: Expr, skip: Container[Expr] = ()) -> list[Expr]:
    """Each subexpression once, operands first, without entering those in `skip`. It is `ordered`, made quick."""
    found: dict[Expr, None] = {}
    path: list[tuple[Expr, Iterator[Expr]]] = []
    pending = iter(roots)
    while True:
        for e in pending:
            if e not in found and e not in skip:
                if e.args:
                    path.append((e, pending))
                    pending = iter(e.args)
                    break
                found[e] = None
        else:
            if not path:
                return list(found)
            e, pending = path.pop()
            found[e] = None


def loads(*roots: Expr) -> list[Load]:
    return [e for e in walk(*roots) if type(e) is Load]


from fuser.ir import scalar  # noqa: E402  (the operators above build through it)
