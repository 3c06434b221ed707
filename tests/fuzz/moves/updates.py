"""Writes to arguments and to other arrays."""

import numpy as np

from fuser.ir.dtypes import kind
from tests.fuzz.bounds import require
from tests.fuzz.moves.elementwise import arithmetic
from tests.fuzz.moves.inexact import extreme, sum_over
from tests.fuzz.moves.movement import rearranged
from tests.fuzz.moves.operands import a_key, an_axis, beside, broadcasts, partner, some_axes
from tests.fuzz.moves.reductions import reduced, rows_and_columns, scanned, spread_back
from tests.fuzz.moves.registry import move


@move(3)
def written_back(d, x):
    """Results replace the arguments that they came from."""
    y = x if d.chance(0.5) else beside(d, x)
    d.choice(spread_back, scanned, rows_and_columns, arithmetic, rearranged, reduced)(d, x)
    for target in dict.fromkeys((y, x)):
        fitting = [name for name in d.arrays if all(map(broadcasts, d.shapes(name), d.shapes(target)))]
        value = d.choice(*fitting[::-1][:3])
        require(kind(d.dtype(value)) != "f" or kind(d.dtype(target)) == "f")
        d.do("{0}[...] = {1}", target, value)


@move(2)
def accumulated(d, x):
    """An argument gathers a reduction, as running statistics do."""
    axes = some_axes(d, x)
    folded = sum_over(d, x, axes, True) if d.chance(0.6) else extreme(d, x, axes, True)
    for _ in range(d.choice(1, 1, 2)):
        d.do("{0} += {1}", d.argument(d.shapes(folded), d.dtype(folded).name), folded)
    if d.chance(0.6):
        d.let("{0} - {1}", x, folded)


@move(2)
def within(d, x):
    """One part of an array changes another."""
    x = d.arrays[0] if d.chance(0.6) else x
    before, half = ":, " * (axis := an_axis(d, x)), f"{{0}}.shape[{axis}] // 2"
    parts = d.choice((f":{half}", f"-({half}):"), (":-1:2", "1::2"), (":-1", "1:"), ("0", "-1"), (":-2:3", "2::3"))
    if d.chance(0.4):
        one, other = (f"{{0}}[{before}{part}]" for part in parts)
        d.do(f"{one}, {other} = {other}.copy(), {d.choice('', '-')}{one}.copy()", x)
        return
    for target, source in (parts, parts[::-1])[d.choice(slice(1), slice(1, 2), slice(2))]:
        d.do(f"{{0}}[{before}{target}] += {{0}}[{before}{source}]", x)


@move(1)
def overlapping(d, x):
    y = d.alias()
    updated(d, d.choice(x, y))


@move(5)
def updated(d, x):
    x = d.choice(*(name for name in d.arrays if name in d.parameters)) if d.chance(0.6) else x
    key = a_key(d, x) if d.chance(0.6) else "..."
    shapes = [np.shape(reference.evaluate(f"{x}[{key}]")) for reference in d.references]
    y = partner(d, shapes, d.dtype(x))
    require(kind(d.dtype(y)) != "f" or kind(d.dtype(x)) == "f")
    texts = [f"{{0}}[{key}] {sign} {{1}}" for sign in ("=", "=", "+=", "-=")]
    texts += [f"np.maximum({{0}}[{key}], {{1}}, out={{0}}[{key}])", f"{{0}}[{key}] = np.flip({{0}}[{key}]) + {{1}}"]
    d.do(d.choice(*texts, "{0}[{0} > 1] = 1"), x, y)
