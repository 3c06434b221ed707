"""Views, pads, joins and gathers."""

import math

from tests.fuzz.bounds import require
from tests.fuzz.moves.operands import a_key, an_axis
from tests.fuzz.moves.registry import move


@move(3)
def sliced(d, x):
    d.move(f"{{0}}[{a_key(d, x)}]", x)


@move(4)
def transposed(d, x):
    order = list(range(d.rank(x)))[::-1]
    require(len(order) > 1)
    if len(order) > 2:
        d.random.shuffle(order)
    d.move(f"{{0}}.transpose{tuple(order)}", x)


@move(3)
def reshaped(d, x):
    axis, rank = an_axis(d, x), d.rank(x)
    if d.chance(0.5):
        size = math.gcd(*(shape[axis] for shape in d.shapes(x)))
        factors = [n for n in range(2, 130) if size % n == 0] or [1]
        middle, after = d.choice("-1, {}", "{}, -1").format(d.choice(*factors)), axis + 1
    else:
        middle, after = "-1", d.random.randint(axis + 1, rank)
        axis = d.random.randint(0, axis)
    if d.chance(0.15):
        d.move("{0}.reshape({0}.shape[::-1])", x)
    else:
        d.move(f"{{0}}.reshape(*{{0}}.shape[:{axis}], {middle}, *{{0}}.shape[{after}:])", x)


@move(3)
def rearranged(d, x):
    axis, n = an_axis(d, x), d.choice(2, 1, 3, 4)
    texts = [f"np.flip({{0}}, {axis})", f"np.roll({{0}}, {d.choice(1, -2, 5, 32)}, {axis})", "np.tril({0})"]
    texts += [f"np.repeat({{0}}, {n}, {axis})", f"np.tile({{0}}, {n})", f"np.expand_dims({{0}}, {axis})"]
    texts += [f"np.broadcast_to({{0}}, ({n}, *{{0}}.shape))", f"np.triu({{0}}, {n})", f"np.diagonal({{0}}, {n - 2})"]
    texts += [f"windows({{0}}, {n}, {axis})", f"np.array_split({{0}}, {n}, {axis})[-1]", "np.roll({0}, 3)"]
    d.move(d.choice(*texts), x)


@move(2)
def stencil(d, x):
    rank = min(d.rank(x), d.choice(1, 2, 2))
    require(rank)
    if d.chance(0.3):
        x = d.move(
            f"np.pad({{0}}, {[(0, 0)] * (d.rank(x) - rank) + [(1, 1)] * rank}, {d.choice('constant', 'edge')!r})", x
        )
    keys = [", ".join(d.choice(":-2", "1:-1", "2:") for _ in range(rank)) for _ in range(d.choice(2, 3, 5))]
    terms = [f"{{0}}[..., {key}]" for key in keys]
    d.let(" + ".join(terms), x, scale=" + ".join(terms))


@move(2)
def padded(d, x):
    require(d.rank(x))
    widths = [(d.choice(0, 0, 1, 3, 4), d.choice(0, 0, 1, 2, 8)) for _ in range(d.rank(x))]
    mode = d.choice("'constant'", "constant_values=1", "'edge'", "'reflect'", "'symmetric'", "'wrap'")
    d.move(f"np.pad({{0}}, {widths}, {mode})", x)


@move(2)
def joined(d, x):
    axis, parts, stacks = an_axis(d, x), [x], d.chance(0.3)
    for _ in range(d.choice(1, 1, 2, 4)):
        alike = [name for name in d.arrays if d.shapes(name) == d.shapes(x) and d.dtype(name) == d.dtype(x)]
        size = d.choice(1, 0, 3, 4, 16, 33)
        shapes = d.shapes(x) if stacks else [(*shape[:axis], size, *shape[axis + 1 :]) for shape in d.shapes(x)]
        parts.append(d.choice(*alike) if d.chance(0.4) else d.argument(shapes, d.dtype(x).name))
    d.random.shuffle(parts)
    listed = ", ".join(f"{{{n}}}" for n in range(len(parts)))
    d.move(f"np.{'stack' if stacks else 'concatenate'}([{listed}], {axis})", *parts)


@move(2)
def gathered(d, x):
    axis, along = an_axis(d, x), d.chance(0.4)
    least, count = min(shape[axis] for shape in d.shapes(x)), d.choice(5, 1, 0, 32, 67)
    require(least)
    shapes = [(*shape[:axis], count, *shape[axis + 1 :]) if along else (count,) for shape in d.shapes(x)]
    places = d.argument(shapes, d.choice("int64", "int32"), "uniform", least)
    if along and d.chance(0.3):
        places = d.let(f"{{0}}.argmax({axis}, keepdims=True)", x)
    texts = [
        f"np.take({{0}}, {{1}}, {axis})",
        f"{{0}}[{':, ' * axis}{{1}}]",
        f"np.take({{0}}, {{1}}, {axis}, mode='clip')",
    ]
    text = f"np.take_along_axis({{0}}, {{1}}, {axis})" if along else d.choice(*texts)
    d.let(text, x, places)
