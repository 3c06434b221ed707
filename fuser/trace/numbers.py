"""Number arguments. Arithmetic on them is recorded and repeated on the host at each call.

Whatever needs the value itself (a size, an axis, a branch) asks a question, and the trace is kept under its answer.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from fuser.ir import scalar
from fuser.ir.dtypes import FLOAT32, DType, is_half, kind
from fuser.ir.expr import Expr, Var, intern, ordered
from fuser.script import Inline, Items, Script, item
from fuser.trace.state import CURRENT, current

Tape = Callable[[list[Any]], Sequence[Any]]
"""Computes some terms from the number arguments of a call."""

_FLOAT32 = struct.Struct("f")


@dataclass(frozen=True, eq=False)
class Term:
    """`function(*operands)`, else number argument `position`, else `value`. Equal terms are one object."""

    function: Callable[..., Any] | None = None
    operands: tuple[Term, ...] = ()
    position: int | None = None
    value: Any = None

    @cached_property
    def tape(self) -> Tape:
        return tape_of([self])


def fingerprint(value: Any) -> tuple[type, Any]:
    """Tells 1 from 1.0 and 0.0 from -0.0, and makes NaN equal to itself."""
    if isinstance(value, np.generic):
        return type(value), value.tobytes()
    return type(value), value.hex() if type(value) is float else value


def argument(position: int) -> Term:
    return intern((Term, position), lambda: Term(position=position))


def applied(function: Callable[..., Any], *operands: Any) -> Term:
    terms = tuple(map(_term, operands))
    return intern((Term, function, terms), lambda: Term(function, terms))


def _term(operand: Any) -> Term:
    if type(operand) is Number:
        return operand.term
    return operand if type(operand) is Term else intern((Term, fingerprint(operand)), lambda: Term(value=operand))


def tape_of(wanted: Sequence[Term]) -> Tape:
    def write(script: Script, numbers: str) -> str:
        names: dict[Term, str] = {}
        for term in ordered(wanted, lambda term: term.operands):
            if term.function:
                names[term] = script.let(script.call(term.function, *(names[x] for x in term.operands)))
            else:
                names[term] = script.bind(term.value) if term.position is None else item(numbers, term.position)
        return Items(names[term] for term in wanted)

    return Inline(1, write)


class Number:
    """Stands for a Python or NumPy number. It is no subclass of float, or C code would read its value unseen."""

    __slots__ = ("label", "term", "value")

    def __init__(self, term: Term, value: Any, label: str) -> None:
        self.term, self.value, self.label = term, value, label

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def __getattr__(self, name: str) -> Any:
        if name in ("dtype", "shape", "ndim", "size", "itemsize") or not hasattr(self.value, name):
            return getattr(self.value, name)
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ("astype", "item"):
            method = getattr(type(self.value), name)
            return lambda *args, **options: (
                method(pin(self), *args, **options) if options else calculate(method, self, *args)
            )
        return getattr(pin(self), name)

    def __bool__(self) -> bool:
        return ask(bool, self)

    def __index__(self) -> int:
        return ask(operator.index, self)

    def __int__(self) -> int:
        return ask(int, self)

    def __float__(self) -> float:
        return float(pin(self))

    def __hash__(self) -> int:
        return hash(pin(self))

    def __repr__(self) -> str:
        return repr(pin(self))

    def __format__(self, spec: str) -> str:
        return format(pin(self), spec)

    def __copy__(self, memo: Any = None) -> Number:
        return self

    __deepcopy__ = __copy__

    def __divmod__(self, other: Any) -> Any:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return operator.floordiv(other, self), operator.mod(other, self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(pin(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        from fuser.trace.dispatch import call_ufunc

        return call_ufunc(ufunc, method, inputs, options)


def is_number(value: Any) -> bool:
    return type(value) in (Number, bool, int, float) or issubclass(type(value), np.generic)


def peek(value: Any) -> Any:
    """The value in this call. Only its type holds for other calls."""
    return value.value if type(value) is Number else value


def ask(question: Callable[..., Hashable], *operands: Any) -> Any:
    answer = question(*map(peek, operands))
    if any(type(operand) is Number for operand in operands) and (trace := CURRENT.get()):
        trace.answers[applied(question, *operands)] = answer
    return answer


def pin(value: Any) -> Any:
    """Specializes the trace on a number, and returns it. Anything else passes through."""
    if type(value) is Number:
        ask(fingerprint, value)
    return peek(value)


def calculate(function: Callable[..., Any], *operands: Any) -> Any:
    """`function(*operands)`, at each call. A truth value can only be branched on, so it is asked for at once."""
    value = function(*map(peek, operands))
    label = next((operand.label for operand in operands if type(operand) is Number), None)
    if label is None:
        return value
    if type(value) is bool:
        return ask(function, *operands)
    result = Number(applied(function, *operands), value, label)
    if function is pow:
        ask(type, result)  # 2 ** -1 is a float, and (-1) ** 0.5 is complex
    return result


def _is_derived(value: Any) -> bool:
    """From `int` or `float`. A traced scalar only says so of itself."""
    return issubclass(type(value), int | float)


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if not all(map(is_number, operands)):
            if len(operands) == 2 and (
                isinstance(operands[1], list | tuple | str | complex) or _is_derived(operands[-1])
            ):
                return function(*map(pin, operands[::-1] if reflected else operands))
            return NotImplemented
        return calculate(function, *(operands[::-1] if reflected else operands))

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    _binary = pow if _name == "pow" else getattr(operator, f"__{_name}__")  # the builtin also takes a modulus
    setattr(Number, f"__{_name}__", _operator(_binary))
    setattr(Number, f"__r{_name}__", _operator(_binary, reflected=True))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
    setattr(Number, f"__{_name}__", _operator(getattr(operator, _name)))
for _function in (round, math.floor, math.ceil, math.trunc):
    setattr(Number, f"__{_function.__name__}__", _operator(_function))


def _converted(value: Any, dtype: DType) -> Any:
    """As NumPy converts an operand: a Python number that does not fit raises, and a NumPy one is cast."""
    if type(value) is float and dtype is FLOAT32 and -1e38 < value < 1e38:  # the usual case, three times as fast
        return _FLOAT32.unpack(_FLOAT32.pack(value))[0]
    held = value.astype(dtype) if isinstance(value, np.generic) else dtype.type(value)
    return float(held) if kind(dtype) == "f" else int(held)


def expression(value: Any, dtype: DType) -> Expr:
    """A number as an element of `dtype`."""
    held = calculate(_converted, value, dtype)
    if type(held) is not Number:
        return scalar.const(held, dtype)
    passed = variable(held.term, FLOAT32 if is_half(dtype) else dtype, held.label)
    current().sources[passed] = partial(pin, held)
    return scalar.cast(passed, dtype)


def variable(term: Term, dtype: DType, label: str) -> Var:
    """The kernel argument that holds `term`."""
    passed = intern((Var, term, label), lambda: Var(label, dtype))
    current().scalars[passed] = term
    return passed
