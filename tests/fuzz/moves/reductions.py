"""Reductions, normalizations, scans and products."""

import numpy as np

from fuser.ir.dtypes import is_half, kind
from tests.fuzz.bounds import require
from tests.fuzz.moves.inexact import SUM_ERRORS, divide, extreme, mean, multiply, sum_over, variance
from tests.fuzz.moves.operands import an_axis, beside, floats, some_axes
from tests.fuzz.moves.registry import move


@move(8)
def reduced(d, x):
    axes, keepdims = some_axes(d, x), d.chance(0.3)
    options = f"{axes}" + ", keepdims=True" * keepdims
    for _ in range(d.choice(1, 1, 1, 2, 3)):
        match d.choice("sum", "sum", "sum", "max", "min", "mean", "var", "arg", "product", "other"):
            case "sum":
                sum_over(d, x, axes, keepdims)
            case "max" | "min" as name:
                extreme(d, x, axes, keepdims, name)
            case "mean":
                mean(d, x, axes, keepdims)
            case "var":
                variance(d, x, axes, keepdims, d.choice(0, 0, 1))
            case "arg":
                d.let(f"{{0}}.{d.choice('argmax', 'argmin')}({options})", x)
            case "product":
                d.let(f"{{0}}.prod({options})", _factors(d, x))
            case "other":
                names = ["any", "all", "count_nonzero", "ptp", "fmax.reduce", "bitwise_xor.reduce", "bitwise_or.reduce"]
                d.let(f"np.{d.choice(*names)}({{0}}, axis={options})", x)


def _factors(d, x):
    """Values whose product is exact, and changes with each of them."""
    return d.let("np.where({0} > 0, -1, 1).astype({0}.dtype)" if kind(d.dtype(x)) == "f" else "{0} | True", x)


@move(4)
def spread_back(d, x):
    axes = some_axes(d, x)
    for _ in range(d.choice(1, 1, 2, 3)):
        folded = sum_over(d, x, axes, True) if d.chance(0.5) else extreme(d, x, axes, True, d.choice("max", "min"))
        x = d.let("{0} - {1}", multiply(d, x, beside(d, x)) if d.chance(0.3) else x, folded, carry=SUM_ERRORS)


@move(2)
def softmax(d, x):
    x, axes = floats(d, x), some_axes(d, x)
    wide = d.let("{0}.astype(np.float32)", x, carry="{e0}") if is_half(d.dtype(x)) and d.chance(0.7) else x
    shifted = d.let("{0} - {1}", wide, extreme(d, wide, axes, True), carry=SUM_ERRORS)
    e = d.let("np.exp({0})", shifted, carry="2 * r * np.expm1({e0})", ulps=8)
    # Joined with its maximum, the sum is rescaled, by factors as inexact as its terms.
    total = f".sum({axes}, keepdims=True)"
    total = d.let("{0}" + total, e, carry="{e0}" + total, ulps=64, scale="{0}" + total)
    y = divide(d, e, total) if d.chance(0.7) else total
    if wide != x:
        d.let("{0}.astype({1}.dtype)", y, x, carry="{e0}")


@move(2)
def standardized(d, x):
    x, axes = floats(d, x), some_axes(d, x)
    centred = d.let("{0} - {1}", x, mean(d, x, axes, True), carry=SUM_ERRORS)
    spread = d.let("{0} + 1", variance(d, x, axes, True), carry="{e0}")
    y = divide(d, centred, d.let("np.sqrt({0})", spread, carry="{e0}", ulps=2))
    if d.chance(0.5):
        multiply(d, y, beside(d, x))


@move(3)
def rows_and_columns(d, x):
    require(d.rank(x) > 1)
    cut = d.random.randint(1, d.rank(x) - 1)
    outer, inner = tuple(range(cut)), tuple(range(cut, d.rank(x)))
    product = multiply(d, x, beside(d, x)) if d.chance(0.5) else x
    y = rows = sum_over(d, product, inner, True) if d.chance(0.7) else extreme(d, product, inner, True)
    if d.chance(0.7):
        y = d.let("{0} - {1}", x, rows, carry=SUM_ERRORS)
    for _ in range(d.choice(1, 1, 2)):
        d.choice(sum_over, sum_over, extreme, mean)(d, d.choice(product, x, y), outer, False)


@move(4)
def scanned(d, x):
    axis = None if d.chance(0.1) else an_axis(d, x)
    match d.choice("cumsum", "cumsum", "cumsum", "cumprod", "maximum", "bitwise_xor"):
        case "cumsum":
            sum_over(d, x, axis, False, "cumsum")
        case "cumprod":
            d.let(f"np.cumprod({{0}}, {axis})", _factors(d, x))
        case name:
            d.let(f"np.{name}.accumulate({{0}}, {axis})", x)


@move(2)
def matrix_product(d, x):
    require(d.rank(x))
    columns = d.choice((), (), (1,), (3,), (8,), (70,))
    y = d.argument([(shape[-1], *columns) for shape in d.shapes(x)], d.dtype(x).name, "normal", 1)
    text = d.choice("{0} @ {1}", "np.dot({0}, {1})", "np.einsum('...j,jk->k...', {0}, {1})" if columns else "{0} @ {1}")
    require("dot" not in text or all(np.isfinite(value).all() for value in d.each(x)))  # BLAS may skip inf × 0
    d.let(text, x, y, scale=text)
