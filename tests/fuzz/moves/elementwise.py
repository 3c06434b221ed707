"""Arithmetic, comparisons and casts."""

import numpy as np

from fuser.ir.dtypes import kind
from tests.fuzz.bounds import require
from tests.fuzz.drafts import DTYPES
from tests.fuzz.moves.inexact import SUM_ERRORS, divide, multiply
from tests.fuzz.moves.operands import an_axis, beside, floats
from tests.fuzz.moves.registry import move


@move(6)
def arithmetic(d, x):
    y = beside(d, x)
    x, y = (y, x) if d.chance(0.3) else (x, y)
    match d.choice("+", "-", "*", "+", "maximum", "minimum"):
        case "*":
            multiply(d, x, y)
        case "+" | "-" as sign:
            d.let(f"{{0}} {sign} {{1}}", x, y, carry=SUM_ERRORS)
        case name:
            d.let(f"np.{name}({{0}}, {{1}})", x, y, carry=SUM_ERRORS)


@move(2)
def exact_binary(d, x):
    texts = ["{0} < {1}", "{0} == {1}", "{0} >= {1}", "{0} // (abs({1}) + 1)", "{0} % (abs({1}) + 1)", "{0} & {1}"]
    texts += ["{0} ^ {1}", "{0} >> ({1} & 3)", "np.fmax({0}, {1})", "np.logical_or({0}, {1})"]
    d.let(d.choice(*texts), x, beside(d, x))


@move(1)
def select(d, x):
    d.let("np.where({0} > 0, {1}, {2})", beside(d, x), x, beside(d, x))


@move(2)
def unary(d, x):
    if d.chance(0.5):
        d.let(d.choice("-{0}", "abs({0})", "{0} + 1", "{0}.copy()", "np.clip({0}, 1, 5)"), x, carry="{e0}")
    else:
        d.let(d.choice("np.square({0})", "np.sign({0})", "~{0}", "{0} != 0", "np.isnan({0})", "3 * {0}"), x)


@move(1)
def with_number(d, x):
    number = d.choice(int, float)
    d.let(d.choice("{0} + {1}", "{1} * {0}"), x, d.number([number(d.random.randint(1, 5)) for _ in d.references]))


@move(1)
def transcendental(d, x):
    x = floats(d, x)
    if d.chance(0.3):
        divide(d, x, d.let("abs({0}) + 1", beside(d, x)))
    else:
        d.let(d.choice("np.tanh({0})", "np.exp({0})", "np.sqrt({0})", "np.sin({0})", "np.log1p({0})"), x, ulps=8)


def _spelled(dtype):
    return {"bfloat16": "bfloat16", "bool": "bool"}.get(dtype, f"np.{dtype}")


@move(2)
def cast(d, x):
    dtype = d.choice(*DTYPES)
    if kind(d.dtype(x)) == "f" and "int" in dtype:
        limits = np.iinfo(dtype)
        require(all(((v >= limits.min) & (v < limits.max)).all() for v in (v.astype(float) for v in d.each(x))))
    d.let(f"{{0}}.astype({_spelled(dtype)})", x, carry="{e0}")


@move(1)
def constructed(d, x):
    axis = an_axis(d, x)
    ramp = f"np.arange({{0}}.shape[{axis}], dtype=np.int32).reshape(-1{', 1' * (d.rank(x) - 1 - axis)})"
    table = d.choice(ramp, f"{ramp} % 3", "np.ones_like({0})", "np.eye(*{0}.shape[-2:], dtype=np.int8)")
    d.let("{0} + {1}", x, d.let(table, x))
