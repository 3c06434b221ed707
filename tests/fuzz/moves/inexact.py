"""Steps that several moves share, each with the way that errors arise in it and pass through it."""

import numpy as np

from fuser.ir.dtypes import is_half
from tests.fuzz.bounds import magnitude, require

SUM_ERRORS = "{e0} + {e1}"


def _without_infinities(d, *names):
    """Beside an infinity, an error that moves a zero or a sign has no bound."""
    require(not any(np.isinf(value).any() for name in names for value in d.each(name)))


def multiply(d, x, y):
    if not (d.exact(x) and d.exact(y)):
        _without_infinities(d, x, y)
    return d.let("{0} * {1}", x, y, carry="{0} * {e1} + {1} * {e0} + {e0} * {e1}")


def divide(d, x, y):
    _without_infinities(d, y)
    require(not any((value == 0).any() for value in d.each(y)))
    for reference in d.references:
        require(np.all(2 * reference.slack.get(y, 0) <= magnitude(reference.values[y])))
    return d.let("{0} / {1}", x, y, carry="np.nan_to_num(({e0} + r * {e1}) / ({1} - {e1}))", ulps=4)


def sum_over(d, x, axes, keepdims, name="sum"):
    """NumPy adds 16-bit floats in their own precision, so an exact sum asks for float32."""
    options = f"{axes}" + ", keepdims=True" * keepdims
    wide = ", dtype=np.float32" * (is_half(d.dtype(x)) and d.exact(x) and d.chance(0.7))
    call = f"np.{name}({{}}, {options}"
    return d.let(call.format("{0}") + f"{wide})", x, carry=call.format("{e0}") + ")", scale=call.format("{0}") + ")")


def extreme(d, x, axes, keepdims, name="max"):
    options = f"({axes}" + ", keepdims=True" * keepdims + ")"
    return d.let(f"{{0}}.{name}{options}", x, carry=f"{{e0}}.max{options}", rounds=False)


def mean(d, x, axes, keepdims):
    call = f".mean({axes}" + ", keepdims=True" * keepdims + ")"
    carry, scale = (f"np.nan_to_num({of}{call})" for of in ("{e0}", "{0}"))
    return d.let("{0}" + call, x, carry=carry, ulps=32, scale=scale)


def variance(d, x, axes, keepdims, ddof=0):
    options = f"({axes}" + ", keepdims=True" * keepdims
    scale = f"np.nan_to_num(({{0}} ** 2).mean{options}))"
    return d.let(f"{{0}}.var{options}" + f", ddof={ddof}" * ddof + ")", x, ulps=128, scale=scale)
