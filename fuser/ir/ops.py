"""The scalar operations, one row each: NumPy's ufunc and the CUDA spelling.

A spelling is a format string over the operands, which arrive as names, calls or in parentheses. Helpers
that it calls stand in `cuda/prelude/math.cuh`. The printer converts a narrow integer result back to its type.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuser.ir.dtypes import BOOL, DType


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


OPS: dict[str, Operation] = {
    "add": Operation(np.add, {"b": "{0} | {1}", "iu": "wrapping_add({0}, {1})", "fd": "{0} + {1}"}),
    "subtract": Operation(np.subtract, {"iu": "wrapping_subtract({0}, {1})", "fd": "{0} - {1}"}),
    "multiply": Operation(np.multiply, {"b": "{0} & {1}", "iu": "wrapping_multiply({0}, {1})", "fd": "{0} * {1}"}),
    "divide": Operation(np.divide, {"fd": "{0} / {1}"}, cost=8),
    "floor_divide": Operation(np.floor_divide, {"iufd": "floor_divide({0}, {1})"}, cost=20),
    "remainder": Operation(np.remainder, {"iufd": "floor_remainder({0}, {1})"}, cost=20),
    "negative": Operation(np.negative, {"iu": "wrapping_negative({0})", "fd": "-{0}"}),
    "absolute": Operation(np.absolute, {"bu": "{0}", "i": "wrapping_absolute({0})", "f": "fabsf({0})", "d": "fabs({0})"}),
    "maximum": Operation(np.maximum, {"biufd": "maximum({0}, {1})"}),
    "minimum": Operation(np.minimum, {"biufd": "minimum({0}, {1})"}),
    "less": _comparison(np.less, "<"),
    "less_equal": _comparison(np.less_equal, "<="),
    "greater": _comparison(np.greater, ">"),
    "greater_equal": _comparison(np.greater_equal, ">="),
    "equal": _comparison(np.equal, "=="),
    "not_equal": _comparison(np.not_equal, "!="),
    "bitwise_and": Operation(np.bitwise_and, {"biu": "{0} & {1}"}),
    "bitwise_or": Operation(np.bitwise_or, {"biu": "{0} | {1}"}),
    "bitwise_xor": Operation(np.bitwise_xor, {"biu": "{0} ^ {1}"}),
    "invert": Operation(np.invert, {"b": "!{0}", "iu": "~{0}"}),
    "isnan": Operation(np.isnan, {"fd": "{0} != {0}"}, result=BOOL),
    "exp": Operation(np.exp, {"f": "expf({0})", "d": "exp({0})"}, cost=8),
    "sqrt": Operation(np.sqrt, {"f": "sqrtf({0})", "d": "sqrt({0})"}, cost=8),
    "square": Operation(np.square, {"iu": "wrapping_multiply({0}, {0})", "fd": "{0} * {0}"}),
    # Rougher instructions, which only `graph.precision` and the reducers' merges introduce.
    "rough_exp": Operation(None, {"f": "rough_exp({0})"}, cost=3),
    "rough_reciprocal": Operation(None, {"f": "rough_reciprocal({0})", "d": "1.0 / {0}"}, cost=2),
}
