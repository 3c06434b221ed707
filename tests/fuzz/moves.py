"""The ways to extend a draft. Each takes it and one of its arrays, and adds a step or a pattern of them."""

import math

import numpy as np

from fuser.ir.dtypes import is_half, kind
from tests.fuzz.bounds import magnitude, require
from tests.fuzz.drafts import DTYPES

MOVES = []
_SUM_ERRORS = "{e0} + {e1}"


def move(weight):
    def register(function):
        MOVES.extend([function] * weight)
        return function

    return register


def _spelled(dtype):
    return {"bfloat16": "bfloat16", "bool": "bool"}.get(dtype, f"np.{dtype}")


def _axis(d, x):
    require(d.rank(x))
    return d.rank(x) - 1 - d.random.randrange(d.rank(x))


def _axes(d, x):
    if d.chance(0.4):
        return tuple(axis for axis in range(d.rank(x)) if d.chance(0.6))
    return None if d.chance(0.1) else _axis(d, x)


def _broadcasts(shape, onto):
    return len(shape) <= len(onto) and all(a in (1, b) for a, b in zip(shape[::-1], onto[::-1], strict=False))


def _partner(d, shapes, dtype=None):
    """An array that broadcasts to the shapes: one that stands, or a new argument."""
    fitting = [name for name in d.arrays if all(map(_broadcasts, d.shapes(name), shapes))]
    if fitting and d.chance(0.55):
        return d.choice(*fitting)
    kept = [not d.chance(0.3) for _ in shapes[0]]
    first = kept.index(True) if any(kept) else len(kept)
    shapes = [tuple(n if keep else 1 for n, keep in zip(shape, kept, strict=True))[first:] for shape in shapes]
    return d.argument(shapes, None if dtype is None or d.chance(0.25) else dtype.name)


def _beside(d, x):
    return _partner(d, d.shapes(x), d.dtype(x))


def _floats(d, x):
    return x if kind(d.dtype(x)) == "f" else d.let("{0}.astype(np.float32)", x)


def _without_infinities(d, *names):
    """Beside an infinity, an error that moves a zero or a sign has no bound."""
    require(not any(np.isinf(value).any() for name in names for value in d.each(name)))


def _multiply(d, x, y):
    if not (d.exact(x) and d.exact(y)):
        _without_infinities(d, x, y)
    return d.let("{0} * {1}", x, y, carry="{0} * {e1} + {1} * {e0} + {e0} * {e1}")


def _divide(d, x, y):
    _without_infinities(d, y)
    require(not any((value == 0).any() for value in d.each(y)))
    for reference in d.references:
        require(np.all(2 * reference.slack.get(y, 0) <= magnitude(reference.values[y])))
    return d.let("{0} / {1}", x, y, carry="np.nan_to_num(({e0} + r * {e1}) / ({1} - {e1}))", ulps=4)


def _sum(d, x, axes, keepdims, name="sum"):
    """NumPy adds 16-bit floats in their own precision, so an exact sum asks for float32."""
    options = f"{axes}" + ", keepdims=True" * keepdims
    wide = ", dtype=np.float32" * (is_half(d.dtype(x)) and d.exact(x) and d.chance(0.7))
    call = f"np.{name}({{}}, {options}"
    return d.let(call.format("{0}") + f"{wide})", x, carry=call.format("{e0}") + ")", scale=call.format("{0}") + ")")


def _extreme(d, x, axes, keepdims, name="max"):
    options = f"({axes}" + ", keepdims=True" * keepdims + ")"
    return d.let(f"{{0}}.{name}{options}", x, carry=f"{{e0}}.max{options}", rounds=False)


def _mean(d, x, axes, keepdims):
    call = f".mean({axes}" + ", keepdims=True" * keepdims + ")"
    carry, scale = (f"np.nan_to_num({of}{call})" for of in ("{e0}", "{0}"))
    return d.let("{0}" + call, x, carry=carry, ulps=32, scale=scale)


def _variance(d, x, axes, keepdims, ddof=0):
    options = f"({axes}" + ", keepdims=True" * keepdims
    scale = f"np.nan_to_num(({{0}} ** 2).mean{options}))"
    return d.let(f"{{0}}.var{options}" + f", ddof={ddof}" * ddof + ")", x, ulps=128, scale=scale)


@move(6)
def arithmetic(d, x):
    y = _beside(d, x)
    x, y = (y, x) if d.chance(0.3) else (x, y)
    match d.choice("+", "-", "*", "+", "maximum", "minimum"):
        case "*":
            _multiply(d, x, y)
        case "+" | "-" as sign:
            d.let(f"{{0}} {sign} {{1}}", x, y, carry=_SUM_ERRORS)
        case name:
            d.let(f"np.{name}({{0}}, {{1}})", x, y, carry=_SUM_ERRORS)


@move(2)
def exact_binary(d, x):
    texts = ["{0} < {1}", "{0} == {1}", "{0} >= {1}", "{0} // (abs({1}) + 1)", "{0} % (abs({1}) + 1)", "{0} & {1}"]
    texts += ["{0} ^ {1}", "{0} >> ({1} & 3)", "np.fmax({0}, {1})", "np.logical_or({0}, {1})"]
    d.let(d.choice(*texts), x, _beside(d, x))


@move(1)
def select(d, x):
    d.let("np.where({0} > 0, {1}, {2})", _beside(d, x), x, _beside(d, x))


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
    x = _floats(d, x)
    if d.chance(0.3):
        _divide(d, x, d.let("abs({0}) + 1", _beside(d, x)))
    else:
        d.let(d.choice("np.tanh({0})", "np.exp({0})", "np.sqrt({0})", "np.sin({0})", "np.log1p({0})"), x, ulps=8)


@move(2)
def cast(d, x):
    dtype = d.choice(*DTYPES)
    if kind(d.dtype(x)) == "f" and "int" in dtype:
        limits = np.iinfo(dtype)
        require(all(((v >= limits.min) & (v < limits.max)).all() for v in (v.astype(float) for v in d.each(x))))
    d.let(f"{{0}}.astype({_spelled(dtype)})", x, carry="{e0}")


@move(1)
def constructed(d, x):
    axis = _axis(d, x)
    ramp = f"np.arange({{0}}.shape[{axis}], dtype=np.int32).reshape(-1{', 1' * (d.rank(x) - 1 - axis)})"
    table = d.choice(ramp, f"{ramp} % 3", "np.ones_like({0})", "np.eye(*{0}.shape[-2:], dtype=np.int8)")
    d.let("{0} + {1}", x, d.let(table, x))


def _key(d, x):
    """Basic indexing."""
    parts = []
    for sizes in zip(*d.shapes(x), strict=True):
        least = min(sizes)
        if d.chance(0.5):
            parts.append(":")
        elif least and d.chance(0.2):
            places = [d.random.randrange(-least, least) for _ in sizes]
            parts.append(d.number(places) if d.chance(0.5) else str(places[0]))
        else:
            step = d.choice("", "", "", ":2", ":-1", ":3", ":-2")
            ends = [d.choice("", 1, 2, least // 2, 4), d.choice("", -1, -3, least // 2 + 1, "")]
            parts.append("{}:{}{}".format(*ends[:: -1 if "-" in step else 1], step))
    return ", ".join(parts) or "..."


@move(3)
def sliced(d, x):
    d.move(f"{{0}}[{_key(d, x)}]", x)


@move(4)
def transposed(d, x):
    order = list(range(d.rank(x)))[::-1]
    require(len(order) > 1)
    if len(order) > 2:
        d.random.shuffle(order)
    d.move(f"{{0}}.transpose{tuple(order)}", x)


@move(3)
def reshaped(d, x):
    axis, rank = _axis(d, x), d.rank(x)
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
    axis, n = _axis(d, x), d.choice(2, 1, 3, 4)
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
    axis, parts, stacks = _axis(d, x), [x], d.chance(0.3)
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
    axis, along = _axis(d, x), d.chance(0.4)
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


@move(8)
def reduced(d, x):
    axes, keepdims = _axes(d, x), d.chance(0.3)
    options = f"{axes}" + ", keepdims=True" * keepdims
    for _ in range(d.choice(1, 1, 1, 2, 3)):
        match d.choice("sum", "sum", "sum", "max", "min", "mean", "var", "arg", "product", "other"):
            case "sum":
                _sum(d, x, axes, keepdims)
            case "max" | "min" as name:
                _extreme(d, x, axes, keepdims, name)
            case "mean":
                _mean(d, x, axes, keepdims)
            case "var":
                _variance(d, x, axes, keepdims, d.choice(0, 0, 1))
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
    axes = _axes(d, x)
    for _ in range(d.choice(1, 1, 2, 3)):
        folded = _sum(d, x, axes, True) if d.chance(0.5) else _extreme(d, x, axes, True, d.choice("max", "min"))
        x = d.let("{0} - {1}", _multiply(d, x, _beside(d, x)) if d.chance(0.3) else x, folded, carry=_SUM_ERRORS)


@move(2)
def softmax(d, x):
    x, axes = _floats(d, x), _axes(d, x)
    wide = d.let("{0}.astype(np.float32)", x, carry="{e0}") if is_half(d.dtype(x)) and d.chance(0.7) else x
    shifted = d.let("{0} - {1}", wide, _extreme(d, wide, axes, True), carry=_SUM_ERRORS)
    e = d.let("np.exp({0})", shifted, carry="2 * r * np.expm1({e0})", ulps=8)
    # Joined with its maximum, the sum is rescaled, by factors as inexact as its terms.
    total = f".sum({axes}, keepdims=True)"
    total = d.let("{0}" + total, e, carry="{e0}" + total, ulps=64, scale="{0}" + total)
    y = _divide(d, e, total) if d.chance(0.7) else total
    if wide != x:
        d.let("{0}.astype({1}.dtype)", y, x, carry="{e0}")


@move(2)
def standardized(d, x):
    x, axes = _floats(d, x), _axes(d, x)
    centred = d.let("{0} - {1}", x, _mean(d, x, axes, True), carry=_SUM_ERRORS)
    spread = d.let("{0} + 1", _variance(d, x, axes, True), carry="{e0}")
    y = _divide(d, centred, d.let("np.sqrt({0})", spread, carry="{e0}", ulps=2))
    if d.chance(0.5):
        _multiply(d, y, _beside(d, x))


@move(3)
def rows_and_columns(d, x):
    require(d.rank(x) > 1)
    cut = d.random.randint(1, d.rank(x) - 1)
    outer, inner = tuple(range(cut)), tuple(range(cut, d.rank(x)))
    product = _multiply(d, x, _beside(d, x)) if d.chance(0.5) else x
    y = rows = _sum(d, product, inner, True) if d.chance(0.7) else _extreme(d, product, inner, True)
    if d.chance(0.7):
        y = d.let("{0} - {1}", x, rows, carry=_SUM_ERRORS)
    for _ in range(d.choice(1, 1, 2)):
        d.choice(_sum, _sum, _extreme, _mean)(d, d.choice(product, x, y), outer, False)


@move(4)
def scanned(d, x):
    axis = None if d.chance(0.1) else _axis(d, x)
    match d.choice("cumsum", "cumsum", "cumsum", "cumprod", "maximum", "bitwise_xor"):
        case "cumsum":
            _sum(d, x, axis, False, "cumsum")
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


@move(3)
def written_back(d, x):
    """Results replace the arguments that they came from."""
    y = x if d.chance(0.5) else _beside(d, x)
    d.choice(spread_back, scanned, rows_and_columns, arithmetic, rearranged, reduced)(d, x)
    for target in dict.fromkeys((y, x)):
        fitting = [name for name in d.arrays if all(map(_broadcasts, d.shapes(name), d.shapes(target)))]
        value = d.choice(*fitting[::-1][:3])
        require(kind(d.dtype(value)) != "f" or kind(d.dtype(target)) == "f")
        d.do("{0}[...] = {1}", target, value)


@move(2)
def accumulated(d, x):
    """An argument gathers a reduction, as running statistics do."""
    axes = _axes(d, x)
    folded = _sum(d, x, axes, True) if d.chance(0.6) else _extreme(d, x, axes, True)
    for _ in range(d.choice(1, 1, 2)):
        d.do("{0} += {1}", d.argument(d.shapes(folded), d.dtype(folded).name), folded)
    if d.chance(0.6):
        d.let("{0} - {1}", x, folded)


@move(2)
def within(d, x):
    """One part of an array changes another."""
    x = d.arrays[0] if d.chance(0.6) else x
    before, half = ":, " * (axis := _axis(d, x)), f"{{0}}.shape[{axis}] // 2"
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
    key = _key(d, x) if d.chance(0.6) else "..."
    shapes = [np.shape(reference.evaluate(f"{x}[{key}]")) for reference in d.references]
    y = _partner(d, shapes, d.dtype(x))
    require(kind(d.dtype(y)) != "f" or kind(d.dtype(x)) == "f")
    texts = [f"{{0}}[{key}] {sign} {{1}}" for sign in ("=", "=", "+=", "-=")]
    texts += [f"np.maximum({{0}}[{key}], {{1}}, out={{0}}[{key}])", f"{{0}}[{key}] = np.flip({{0}}[{key}]) + {{1}}"]
    d.do(d.choice(*texts, "{0}[{0} > 1] = 1"), x, y)
