"""Seeded random arguments, generated in threads."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fuser.graph.nodes import Shape
from fuser.ir.dtypes import DType, kind
from workloads.threads import in_threads

Draw = Callable[[np.random.Generator, int, DType], np.ndarray]
"""So many random values, fit to be cast to the dtype."""

CHUNK = 2**19
"""Elements drawn from one generator. Each chunk has its own seed, so the values depend on no thread count."""


def normal(rng: np.random.Generator, count: int, dtype: DType) -> np.ndarray:
    """Standard normal floats, or integers that fill up to 16 bits."""
    if kind(dtype) == "f":
        return rng.standard_normal(count, np.float64 if dtype.itemsize == 8 else np.float32)
    if kind(dtype) == "b":
        return rng.integers(0, 2, count, np.uint8)
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -(2**15)), min(limits.max, 2**15), count, dtype, endpoint=True)


def positive(rng: np.random.Generator, count: int, dtype: DType) -> np.ndarray:
    """Values from 1/2 to 3/2, or the integers 1 to 3."""
    return rng.random(count, np.float32) + 0.5 if kind(dtype) == "f" else rng.integers(1, 4, count, np.uint8)


def below(limit: int) -> Draw:
    """Indices into an axis of this length."""
    return lambda rng, count, dtype: rng.integers(0, limit, count, dtype)


@dataclass(frozen=True)
class Array:
    """The description of one array argument."""

    shape: Shape
    dtype: DType
    draw: Draw = normal

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def generate(self, *seed: int) -> np.ndarray:
        array = np.empty(self.shape, self.dtype)
        flat = array.reshape(-1)

        def fill(start: int) -> None:
            part = flat[start : start + CHUNK]
            part[:] = self.draw(np.random.Generator(np.random.SFC64([*seed, start])), part.size, self.dtype)

        in_threads(fill, range(0, flat.size, CHUNK))
        return array
