"""Draws what a move works on: axes, keys and further arrays."""

from fuser.ir.dtypes import kind
from tests.fuzz.bounds import require


def an_axis(d, x):
    require(d.rank(x))
    return d.rank(x) - 1 - d.random.randrange(d.rank(x))


def some_axes(d, x):
    if d.chance(0.4):
        return tuple(axis for axis in range(d.rank(x)) if d.chance(0.6))
    return None if d.chance(0.1) else an_axis(d, x)


def a_key(d, x):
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


def broadcasts(shape, onto):
    return len(shape) <= len(onto) and all(a in (1, b) for a, b in zip(shape[::-1], onto[::-1], strict=False))


def partner(d, shapes, dtype=None):
    """An array that broadcasts to the shapes: one that stands, or a new argument."""
    fitting = [name for name in d.arrays if all(map(broadcasts, d.shapes(name), shapes))]
    if fitting and d.chance(0.55):
        return d.choice(*fitting)
    kept = [not d.chance(0.3) for _ in shapes[0]]
    first = kept.index(True) if any(kept) else len(kept)
    shapes = [tuple(n if keep else 1 for n, keep in zip(shape, kept, strict=True))[first:] for shape in shapes]
    return d.argument(shapes, None if dtype is None or d.chance(0.25) else dtype.name)


def beside(d, x):
    return partner(d, d.shapes(x), d.dtype(x))


def floats(d, x):
    return x if kind(d.dtype(x)) == "f" else d.let("{0}.astype(np.float32)", x)
