"""Spelling expressions in CUDA C++. An index is an `int` only where its interval proves that it fits."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from fuser.ir.dtypes import BOOL, C_TYPES, FLOAT16, FLOAT32, FLOAT64, INDEX, INT64, DType, is_half, kind
from fuser.ir.expr import Affine, Const, Expr, Op
from fuser.ir.ops import OPS
from fuser.ir.text import affine_text

_INT_MAX = 2**31 - 1
_INFIX = {"multiply": "*", "bitwise_xor": "^", "left_shift": "<<"}


def c_type(e: Expr) -> str:
    if e.dtype is not INDEX:
        return C_TYPES[e.dtype]
    return "i64" if _reach(e) > _INT_MAX else "int"


def _reach(e: Expr) -> int:
    """The largest magnitude met while computing an index from its operands."""
    if type(e) is Affine:
        return abs(e.offset) + sum(abs(k) * max(-x.lo, x.hi) for x, k in zip(e.args, e.factors, strict=True))
    return max(-e.lo, e.hi)


def literal(value: float, dtype: DType) -> str:
    if dtype == BOOL:
        return "true" if value else "false"
    if dtype is INDEX:
        if abs(value) >= 2**63:
            return f"i64({value % 2**64}ull)"
        return f"{value}" if abs(value) <= _INT_MAX else f"{value}ll"
    if kind(dtype) != "f":
        return f"{C_TYPES[dtype]}({value if abs(value) <= _INT_MAX else f'{value % 2**64}ull'})"
    bits = int(np.asarray(value).astype(dtype).view(f"u{dtype.itemsize}"))
    if is_half(dtype):
        return f"{C_TYPES[dtype]}{{{bits:#x}}}"
    if not math.isfinite(value):
        return f"bit_cast<{C_TYPES[dtype]}>({bits:#x}{'u' if dtype == FLOAT32 else 'ull'})"
    return f"{np.float32(value)!s}f" if dtype == FLOAT32 else repr(value)


@lru_cache(maxsize=1024)
def enclosed(text: str) -> str:
    """The text, in parentheses unless it is a name, a number, a call or an element."""
    outer = text
    while (shorter := re.sub(r"\([^()]*\)|\[[^][]*\]", "", outer)) != outer:
        outer = shorter
    return text if re.fullmatch(r"[\w.]*(<\w+>|\{\w*\})?", outer) else f"({text})"


def _cast(text: str, source: DType, target: DType, c_name: str) -> str:
    if is_half(source):
        return f"widen({text})"
    if is_half(target):
        wide = text if source == FLOAT32 or (source, target) == (FLOAT64, FLOAT16) else f"float({text})"
        return f"to_{c_name}({wide})"
    if kind(source) == "f" and target.kind in "iu" and c_name not in ("i32", "i64"):
        # Out of range, C leaves these open and CUDA saturates; NumPy wraps through a wider signed integer.
        through = f"{enclosed(text)} < 0 ? u64(i64({text})) : u64({text})"
        return f"u64({through})" if c_name == "u64" else f"{c_name}({'i64' if c_name == 'u32' else 'i32'}({text}))"
    return f"{c_name}({text})"


def _index(e: Expr, text: Callable[[Expr], str]) -> str:
    """Operands are widened first where anything needs 64 bits, and the result narrowed where it does not."""
    wide = any(c_type(x) == "i64" for x in (e, *e.args) if x.dtype is INDEX)
    args = [f"i64({text(x)})" if wide and c_type(x) == "int" else text(x) for x in e.args]
    tight = [enclosed(arg) for arg in args]
    match e:
        case Affine():
            spelled = affine_text(tight, e.factors, e.offset, lambda k: literal(k, INDEX))
        case Op("floor_divide" | "remainder" as name, (_, Const(by))) if by & (by - 1) == 0:
            spelled = f"{tight[0]} >> {by.bit_length() - 1}" if name == "floor_divide" else f"{tight[0]} & {by - 1}"
        case Op("floor_divide" | "remainder" as name, (x, _)):
            unsigned, signed = ("over", "floor_divide") if name == "floor_divide" else ("modulo", "floor_remainder")
            spelled = f"{unsigned if x.lo >= 0 else signed}<{'i64' if wide else 'int'}>({args[0]}, {args[1]})"
        case Op("where"):
            spelled = "{} ? {} : {}".format(*tight)
        case Op("minimum" | "maximum" as name):
            spelled = f"{name}<{'i64' if wide else 'int'}>({args[0]}, {args[1]})"
        case Op(name):
            spelled = f"{tight[0]} {_INFIX[name]} {tight[1]}"
    return f"int({spelled})" if wide and c_type(e) == "int" else spelled


def operation(e: Expr, text: Callable[[Expr], str]) -> str:
    """An `Op` or an `Affine`, given the text of its operands."""
    match e:
        case Op("cast", (x,)):
            return _cast(text(x), x.dtype, e.dtype, c_type(e))
        case _ if e.dtype is INDEX:
            return _index(e, text)
        case Op("where", args):
            return "{} ? {} : {}".format(*(enclosed(text(arg)) for arg in args))
        case Op("from_bits", (x,)):
            return f"bit_cast<{c_type(e)}>(u{8 * e.dtype.itemsize}({text(x)}))"
        case Op("bitwise_and", (a, b)) if e.dtype == BOOL:
            return f"{enclosed(text(a))} && {enclosed(text(b))}"
        case Op(name, args) if name in OPS:
            dtype = INT64 if args[0].dtype is INDEX else args[0].dtype
            spelled = OPS[name].spelling(dtype).format(*(enclosed(text(arg)) for arg in args))
            promoted = e.dtype.itemsize < 4 and (e.dtype != BOOL or dtype == BOOL)
            return f"{c_type(e)}({spelled})" if promoted else spelled
        case Op(name, args):
            return f"{name}({', '.join(map(text, args))})"
    raise TypeError(f"{e} is no operation")
