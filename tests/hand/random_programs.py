"""Small random programs. They work on integers, so that any order of a sum gives NumPy's bits."""

from dataclasses import dataclass

import numpy as np

import fuser

SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 8, 9, 12, 13, 16, 16, 20, 33, 40, 64)
DTYPES = ("int32", "int32", "int16", "int8", "int64")
MOST_ELEMENTS = 1500


def softmax(v, axis):
    v = (v % 7).astype(np.float32)
    e = np.exp(v - v.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def along(v, axis, start, stop=None, step=None):
    return v[(slice(None),) * axis + (slice(start, stop, step),)]


NAMES = {"np": np, "fuser": fuser, "softmax": softmax, "along": along}


@dataclass
class Program:
    source: str
    shape: tuple
    dtype: str
    offset: int

    @property
    def function(self):
        exec(self.source, names := dict(NAMES))
        return names["f"]

    def arguments(self):
        size, rng = int(np.prod(self.shape)), np.random.default_rng(0)
        x = rng.integers(-50, 50, size + self.offset).astype(self.dtype)[self.offset :].reshape(self.shape)
        return x, rng.integers(-50, 50, self.shape[-1]).astype(self.dtype)


def _formulas(rng, name, v, partner):
    """Ways to go on from the value `name`."""
    axis, dtype = rng.randrange(v.ndim), f"dtype='{v.dtype}'"
    size, fold = v.shape[axis], rng.choice([f"sum({dtype}, ", "max(", "min("])
    axes = tuple(sorted(rng.sample(range(v.ndim), rng.randint(1, v.ndim))))
    widths = [(rng.randint(0, 2), rng.randint(0, 2)) if n == axis else (0, 0) for n in range(v.ndim)]
    letters = ", ".join("ijk"[: v.ndim])
    yield from [
        f"{name}.copy()",
        f"{name} * 3 + 1",
        f"{name} + {partner}",
        f"{name} ^ {partner}",
        f"{name} * {partner}",
    ]
    yield from [f"{name}.{fold}axis={axis}, keepdims=True)"] * 2
    yield f"{name} - {name}.{fold}axis={axes}, keepdims=True)"
    yield f"np.atleast_1d({name}.{fold}axis={axes}))"
    yield f"{name}.argmax(axis={axis}, keepdims=True).astype({dtype})"
    yield from [f"np.cumsum({name}, {axis}, {dtype})", f"np.maximum.accumulate({name}, {axis})"]
    yield f"{name}.transpose({rng.sample(range(v.ndim), v.ndim)})"
    yield rng.choice([f"np.flip({name}, {axis})", f"np.roll({name}, 1, {axis})", f"along({name}, {axis}, 0, None, 2)"])
    yield rng.choice([f"{name}.reshape(-1)", f"{name}.reshape({v.shape[::-1]})"])
    yield f"along(np.pad({name}, {widths}), {axis}, 0, {size}) + {name}"
    drawn = v.shape[rng.randrange(v.ndim) :]
    yield f"{name} + fuser.stage('noise', (fuser.random.uniform({drawn}) * 64).astype({dtype}))"
    yield f"np.take({name}, w.astype(int) % {size}, {axis})"
    if size > 2:
        yield from [f"along({name}, {axis}, 2) - along({name}, {axis}, 1, -1) * along({name}, {axis}, 0, -2)"] * 2
        ranges = [range(1, n) if n > 1 else 1 for n in v.shape]
        earlier = ", ".join(f"{i} - {int(n > 1)}" for i, n in zip("ijk", v.shape, strict=False))
        yield f"fuser.compute('c', {ranges}, lambda {letters}: {name}[{letters}] - {name}[{earlier}])"


def _fits(a, b):
    return all(m == n or 1 in (m, n) for m, n in zip(a.shape[::-1], b.shape[::-1], strict=False))


def random_program(rng):
    shape = [rng.choice(SIZES) for _ in range(rng.choice((1, 2, 2, 2, 3)))]
    while np.prod(shape) > MOST_ELEMENTS:
        shape[shape.index(max(shape))] //= 2
    program = Program("", tuple(shape), rng.choice(DTYPES), rng.choice((0, 0, 0, 1)))
    values, lines = dict(zip("xw", program.arguments(), strict=True)), []
    made = ["x"]
    for n in range(rng.randint(2, 5)):
        name = rng.choice(made[-2:] + made[-1:])
        partner = rng.choice([other for other, v in values.items() if _fits(v, values[name])])
        formula = rng.choice(list(_formulas(rng, name, values[name], partner)))
        formula = f"fuser.stage('v{n}', {formula})" if rng.random() < 0.7 else formula
        value = eval(formula, NAMES | values)
        if value.size <= 2 * MOST_ELEMENTS:
            values[f"v{n}"] = value
            made.append(f"v{n}")
            lines.append(f"v{n} = {formula}")
    last, other = made[-1], rng.choice(made)
    axis = rng.randrange(values[last].ndim)
    endings = [f"{last} + 1"] * 3 + [f"{last} + 1, {other} * 2", f"+{last}, +{other}"]
    endings += [f"softmax({last}, {axis})", f"({last} % 7).astype(np.float32).var(axis={axis})"]
    endings += [f"{last} - {other}"] * 3 * _fits(values[last], values[other])
    lines.append(f"result = {rng.choice(endings)}")
    if values[last].shape == program.shape and rng.random() < 0.15:
        lines.append(f"x[1:] = {last}[:-1]")
    program.source = "\n    ".join(["def f(x, w):", *lines, "return result"])
    return program
