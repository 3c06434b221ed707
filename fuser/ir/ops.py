"""The scalar operations, one row each: NumPy's ufunc and the CUDA spelling.

A spelling is a format string over the operands, which arrive as names, calls or in parentheses. Helpers
that it calls stand in `cuda/prelude/math.cuh`. The printer converts a narrow integer result back to its type.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuser.ir.dtypes import BOOL, INT32, DType
from fuser.ir.philox import philox


@dataclass(frozen=True)
class Operation:
    ufunc: Callable[..., Any] | None
    """Folds constants. None where NumPy has no such function."""
    cuda: dict[str, str]
    """By the first operand's kind: b, i, u, f (float32) or d (float64). A key may list several."""
    cost: int = 1
    """Roughly, instructions."""
    result: DType | None = None
    """The first operand's dtype, unless given."""
    mixed: bool = False
    """Whether the operands' dtypes may differ."""

    def spelling(self, dtype: DType) -> str:
        letter = dtype.char if dtype.kind == "f" else dtype.kind
        return next(text for letters, text in self.cuda.items() if letter in letters)


def _comparison(ufunc: np.ufunc, symbol: str) -> Operation:
    return Operation(ufunc, {"biufd": f"{{0}} {symbol} {{1}}"}, result=BOOL)


def _library(ufunc: np.ufunc | None, name: str, cost: int, arity: int = 1) -> Operation:
    """A function of the C math library."""
    operands = ", ".join(f"{{{n}}}" for n in range(arity))
    return Operation(ufunc, {"f": f"{name}f({operands})", "d": f"{name}({operands})"}, cost)


def _helper(ufunc: np.ufunc, kinds: str, name: str, cost: int) -> Operation:
    return Operation(ufunc, {kinds: f"{name}({{0}}, {{1}})"}, cost)


OPS: dict[str, Operation] = {
    "add": Operation(np.add, {"b": "{0} | {1}", "iu": "wrapping_add({0}, {1})", "fd": "{0} + {1}"}),
    "subtract": Operation(np.subtract, {"iu": "wrapping_subtract({0}, {1})", "fd": "{0} - {1}"}),
    "multiply": Operation(np.multiply, {"b": "{0} & {1}", "iu": "wrapping_multiply({0}, {1})", "fd": "{0} * {1}"}),
    "divide": Operation(np.divide, {"fd": "{0} / {1}"}, cost=8),
    "floor_divide": _helper(np.floor_divide, "iufd", "floor_divide", 20),
    "remainder": _helper(np.remainder, "iufd", "floor_remainder", 20),
    "fmod": Operation(
        np.fmod, {"iu": "truncated_remainder({0}, {1})", "f": "fmodf({0}, {1})", "d": "fmod({0}, {1})"}, 20
    ),
    "power": Operation(np.power, {"iu": "wrapping_power({0}, {1})", "f": "powf({0}, {1})", "d": "pow({0}, {1})"}, 60),
    "square": Operation(np.square, {"iu": "wrapping_multiply({0}, {0})", "fd": "{0} * {0}"}),
    "negative": Operation(np.negative, {"iu": "wrapping_negative({0})", "fd": "-{0}"}),
    "absolute": Operation(
        np.absolute, {"bu": "{0}", "i": "wrapping_absolute({0})", "f": "fabsf({0})", "d": "fabs({0})"}
    ),
    "maximum": _helper(np.maximum, "biufd", "maximum", 1),
    "minimum": _helper(np.minimum, "biufd", "minimum", 1),
    "fmax": Operation(np.fmax, {"biu": "maximum({0}, {1})", "f": "fmaxf({0}, {1})", "d": "fmax({0}, {1})"}),
    "fmin": Operation(np.fmin, {"biu": "minimum({0}, {1})", "f": "fminf({0}, {1})", "d": "fmin({0}, {1})"}),
    "less": _comparison(np.less, "<"),
    "less_equal": _comparison(np.less_equal, "<="),
    "greater": _comparison(np.greater, ">"),
    "greater_equal": _comparison(np.greater_equal, ">="),
    "equal": _comparison(np.equal, "=="),
    "not_equal": _comparison(np.not_equal, "!="),
    # Integers and their bits.
    "bitwise_and": Operation(np.bitwise_and, {"biu": "{0} & {1}"}),
    "bitwise_or": Operation(np.bitwise_or, {"biu": "{0} | {1}"}),
    "bitwise_xor": Operation(np.bitwise_xor, {"biu": "{0} ^ {1}"}),
    "invert": Operation(np.invert, {"b": "!{0}", "iu": "~{0}"}),
    "left_shift": _helper(np.left_shift, "iu", "shift_left", 2),
    "right_shift": _helper(np.right_shift, "iu", "shift_right", 2),
    "bitwise_count": Operation(np.bitwise_count, {"iu": "count_bits({0})"}, 12, np.dtype(np.uint8)),
    "gcd": _helper(np.gcd, "iu", "common_divisor", 200),
    "lcm": _helper(np.lcm, "iu", "common_multiple", 220),
    "philox": Operation(philox, {"u": "philox({0}, {1}, {2}, {3})"}, 16, np.dtype(np.uint32), mixed=True),
    # The parts of a float.
    "isnan": Operation(np.isnan, {"fd": "{0} != {0}"}, result=BOOL),
    "signbit": Operation(np.signbit, {"f": "bit_cast<i32>({0}) < 0", "d": "bit_cast<i64>({0}) < 0"}, result=BOOL),
    "copysign": _library(np.copysign, "copysign", 1, arity=2),
    "nextafter": _library(np.nextafter, "nextafter", 10, arity=2),
    "nextafter_float16": Operation(None, {"f": "next_narrow(to_f16({0}), {1})"}, 10),
    "nextafter_bfloat16": Operation(None, {"f": "next_narrow(to_bf16({0}), {1})"}, 10),
    "ldexp": Operation(np.ldexp, {"f": "ldexpf({0}, {1})", "d": "ldexp({0}, {1})"}, 10, mixed=True),
    "exponent": Operation(lambda x: np.frexp(x)[1], {"fd": "binary_exponent({0})"}, 10, INT32),
    "floor": _library(np.floor, "floor", 1),
    "ceil": _library(np.ceil, "ceil", 1),
    "trunc": _library(np.trunc, "trunc", 1),
    "rint": _library(np.rint, "rint", 1),
    # Roots, exponentials and angles.
    "sqrt": _library(np.sqrt, "sqrt", 8),
    "cbrt": _library(np.cbrt, "cbrt", 16),
    "hypot": Operation(np.hypot, {"fd": "hypotenuse({0}, {1})"}, cost=20),
    "exp": _library(np.exp, "exp", 8),
    "exp2": _library(np.exp2, "exp2", 4),
    "expm1": _library(np.expm1, "expm1", 20),
    "log": _library(np.log, "log", 20),
    "log2": _library(np.log2, "log2", 24),
    "log10": _library(np.log10, "log10", 24),
    "log1p": _library(np.log1p, "log1p", 24),
    "logaddexp": _helper(np.logaddexp, "fd", "log_add_exp", 36),
    "logaddexp2": _helper(np.logaddexp2, "fd", "log_add_exp2", 36),
    "sin": _library(np.sin, "sin", 24),
    "cos": _library(np.cos, "cos", 24),
    "tan": _library(np.tan, "tan", 28),
    "arcsin": _library(np.arcsin, "asin", 24),
    "arccos": _library(np.arccos, "acos", 24),
    "arctan": _library(np.arctan, "atan", 20),
    "arctan2": _library(np.arctan2, "atan2", 40, arity=2),
    "sinh": _library(np.sinh, "sinh", 24),
    "cosh": _library(np.cosh, "cosh", 16),
    "tanh": _library(np.tanh, "tanh", 16),
    "arcsinh": _library(np.arcsinh, "asinh", 40),
    "arccosh": _library(np.arccosh, "acosh", 40),
    "arctanh": _library(np.arctanh, "atanh", 32),
    "erf": _library(None, "erf", 20),
    "erfc": _library(None, "erfc", 40),
    "lgamma": _library(None, "lgamma", 100),
    # Rougher instructions, which only `graph.precision` and the reducers' merges introduce.
    "fma": Operation(None, {"f": "fmaf({0}, {1}, {2})", "d": "fma({0}, {1}, {2})"}),
    "rough_exp": Operation(None, {"f": "rough_exp({0})"}, cost=3),
    "rough_reciprocal": Operation(None, {"f": "rough_reciprocal({0})", "d": "1.0 / {0}"}, cost=2),
}
