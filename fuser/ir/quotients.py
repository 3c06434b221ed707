"""float32 division as a product with the reciprocal: no branches, and the divisor's share is done once for many."""

import numpy as np

from fuser.ir.dtypes import FLOAT32
from fuser.ir.expr import Const, Expr, Op
from fuser.ir.scalar import const, op, where

_TINY = float(np.finfo(np.float32).smallest_normal)


def _scaled(a: Expr, b: Expr, tame: bool) -> tuple[Expr, Expr]:
    """Both times a power of two, such that neither the divisor nor its reciprocal is subnormal."""
    if tame or (type(b) is Op and b.name == "sqrt"):
        return a, b
    size = op("absolute", b)
    scale = where(size > 1 / _TINY, 0.25, where(size < _TINY, const(2**24, FLOAT32), 1))
    return a * scale, b * scale


def rough_quotient(a: Expr, b: Expr) -> Expr:
    """Within 2 ulp."""
    if type(b) is Const:
        return a * (1 / b.value) if _TINY <= abs(b.value) <= 1 / _TINY else a / b
    a, b = _scaled(a, b, tame=False)
    return a * op("rough_reciprocal", b)


def quotient(a: Expr, b: Expr, tame: bool = False) -> Expr:
    """Corrected by its remainder: exact where the quotient is, and otherwise all but always correctly rounded.

    `tame` promises a divisor between 2⁻¹²⁶ and 2¹²⁶.
    """
    if a.dtype != FLOAT32:
        return a / b
    a, b = _scaled(a, b, tame)
    inverse = op("rough_reciprocal", b)
    first = a * inverse
    remainder = op("fma", -first, b, a)
    size = op("absolute", remainder)  # Zeros, infinities and NaN are right as they are.
    return where((size > 0) & (size < np.inf), op("fma", remainder, inverse, first), first)
