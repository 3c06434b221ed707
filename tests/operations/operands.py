"""The operands of the table's calls, by parameter name."""

import ml_dtypes
import numpy as np

from fuser.ir.dtypes import kind


def edge_values(dtype):
    if kind(dtype) == "b":
        return np.array([False, True])
    if kind(dtype) == "f":
        info = ml_dtypes.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.smallest_normal, 0.1, 0.5, 1, 1.5, 2.5, 3, 7, 90, info.max, np.inf]
        return np.array([np.nan, *map(float, sizes), *(-float(size) for size in sizes)]).astype(dtype)
    info = np.iinfo(dtype)
    values = [
        0,
        1,
        2,
        3,
        6,
        7,
        info.bits - 1,
        info.bits,
        100,
        info.max - 1,
        info.max,
        -1,
        -2,
        -7,
        info.min + 1,
        info.min,
    ]
    return np.array([value for value in values if value >= info.min], dtype)


def edge_rows(dtype):
    """Rows whose sums and products are exact, with ties, and with NaN and infinities in each place."""
    rows = [[3, 1, 3, 2, 1], [0, 0, 0, 0, 0], [0, 2, 0, 5, 4], [-2, 1, -2, 4, -3]]
    if kind(dtype) == "f":
        nan, inf = np.nan, np.inf
        rows = [[nan] * 5, *rows, [1, nan, 2, nan, 4], [nan, 1, 3, 3, 0], [inf, 1, 2, inf, 3], [2, inf, -inf, 1, 1]]
        return np.array([*rows, [-inf] * 5, [inf] * 5, [-0.0, 0.5, -1.5, 0.25, 2]]).astype(dtype)
    if kind(dtype) == "b":
        return np.array(rows).astype(dtype)
    info = np.iinfo(dtype)
    return np.vstack([np.array(rows).astype(dtype), np.array([[info.max, 0, 0, 1, 0], [info.min] * 5], dtype)])


def operands(dtype):
    rng = np.random.default_rng(0)

    def small(*shape):
        """Exact in every dtype, as are their short sums and products."""
        values = rng.integers(-3, 4, shape) / 2 if kind(dtype) == "f" else rng.integers(-3, 4, shape)
        return (abs(values) if kind(dtype) == "u" else values).astype(dtype)

    edges = edge_values(dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(edges, edges))
    return {
        "a": a,
        "b": b,
        "shift": rng.choice(np.array([-3000, -140, -20, -1, 0, 1, 20, 140, 3000], np.int32), a.size),
        "e": edge_rows(dtype),
        "x": small(3, 4, 5),
        "y": small(3, 4, 5),
        "m": small(4, 5),
        "v": np.array([2, 1, 3, 0, 1]).astype(dtype),
        "mask": rng.random((3, 4, 5)) < 0.6,
        "i": np.array([2, -1, 0, -3], np.int32),
    }
