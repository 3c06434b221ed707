"""Pieces that several programs share."""

import numpy as np

EPS = 1e-5


def f32(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float32)


def wide(x: np.ndarray) -> np.ndarray:
    """In float32 at least."""
    return f32(x) if x.dtype.itemsize < 4 else x


def mean(x: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    return np.mean(x, axis=axis, keepdims=True)
