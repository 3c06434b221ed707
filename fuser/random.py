"""Random numbers that can be fused. Outside a trace, NumPy computes the same ones.

They are Philox4x32-10, keyed by the seed and counted by the draw's number and the element's position in C order, so
they depend on no schedule. Each draw, traced or not, takes the next number.
"""

from __future__ import annotations

import itertools
import math
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from fuser.graph.nodes import Shape, compute
from fuser.integers import ceildiv
from fuser.ir import index, scalar
from fuser.ir.dtypes import C_TYPES, FLOAT64, DType, is_bfloat16, kind
from fuser.ir.philox import block_words
from fuser.trace.array import fresh
from fuser.trace.elementwise import wide
from fuser.trace.functions.creation import shape_from
from fuser.trace.numbers import applied, variable
from fuser.trace.state import CURRENT, refusal

_U32, _U64 = np.dtype(np.uint32), np.dtype(np.uint64)
_LANE = 2**60
"""An element that needs several words takes them from blocks this far apart."""

_CHUNK = 2**15
"""Blocks that NumPy computes at a time, so that its temporaries stay in the cache."""


class _Stream:
    def __init__(self, key: int) -> None:
        if not 0 <= operator.index(key) < 2**64:
            raise ValueError(f"a seed is from 0 to 2**64 - 1, not {key}")
        if CURRENT.get():
            raise refusal("the seed would be set only while the function is traced", "set it before the call")
        self.key, self.draws = operator.index(key), itertools.count()


_shared = _Stream(int.from_bytes(os.urandom(8)))
_private: ContextVar[_Stream | None] = ContextVar("stream", default=None)


def seed(n: int) -> None:
    """Restarts the process's stream. `n` is from 0 to 2⁶⁴ − 1."""
    global _shared
    _shared = _Stream(n)


@contextmanager
def seeded(n: int) -> Iterator[None]:
    """Within it this thread draws as after `seed(n)`, and leaves the process's stream alone."""
    token = _private.set(_Stream(n))
    try:
        yield
    finally:
        _private.reset(token)


def uniform(size: Any = (), dtype: Any = np.float32, *, low: Any = 0.0, high: Any = 1.0) -> Any:
    """An array of shape `size`, uniform in [0, 1) and then scaled to `low` and `high`."""
    final = _float_type(dtype)
    return _scaled(_unit(_draw(size), 0, final), low, high - low).astype(final, copy=False)


def normal(size: Any = (), dtype: Any = np.float32, *, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    """An array of shape `size`, normal by Box and Muller's method. Its last bits depend on the device's log and cos."""
    final, words = _float_type(dtype), _draw(size)
    radius = np.sqrt(-2 * np.log(1 - _unit(words, 0, wide(final))))
    return _scaled(radius * np.cos(2 * math.pi * _unit(words, 2, wide(final))), loc, scale).astype(final, copy=False)


def _float_type(dtype: Any) -> DType:
    if isinstance(dtype, int | float) or np.dtype(dtype) not in C_TYPES or kind(np.dtype(dtype)) != "f":
        raise TypeError(f"the arguments are a shape and a float dtype, not {dtype!r}; give the others by name")
    return np.dtype(dtype)


def _scaled(x: Any, offset: Any, factor: Any) -> Any:
    x = x if type(factor) is float and factor == 1 else x * factor
    return x if type(offset) is float and offset == 0 else x + offset


def _unit(words: Callable[[int], Any], lane: int, dtype: DType) -> Any:
    """Multiples of the dtype's spacing below 1."""
    bits = 8 if is_bfloat16(dtype) else np.finfo(dtype).nmant + 1
    if dtype == FLOAT64:
        return ((words(lane).astype(_U64) << 32 | words(lane + 1)) >> 64 - bits).astype(dtype) * 2.0**-bits
    return (words(lane) >> 32 - bits).astype(wide(dtype)) * 2.0**-bits


def _next_draw(place_in_call: int = 0) -> tuple[int, int]:
    """The place keeps the terms of two draws apart."""
    stream = _private.get() or _shared
    return stream.key, next(stream.draws)


def _host_words(key: int, number: int, shape: Shape, lane: int) -> Any:
    from concurrent.futures import ThreadPoolExecutor

    size = math.prod(shape)
    words = np.empty((ceildiv(size, 4), 4), _U32)

    def fill(start: int) -> None:
        blocks = np.arange(start, min(start + _CHUNK, len(words)), dtype=_U64) + lane * _LANE
        np.stack(
            block_words(np.uint64(key), np.uint64(number), blocks), 1, words[start : start + _CHUNK], casting="unsafe"
        )

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, range(0, len(words), _CHUNK)))
    return words.ravel()[:size].reshape(shape)


def _draw(size: Any) -> Callable[[int], Any]:
    """For each lane, one word for every element. Four neighbours share a block."""
    shape, trace = shape_from(size), CURRENT.get()
    if trace is None:
        return partial(_host_words, *_next_draw(), shape)
    drawn = applied(_next_draw, trace.draws)
    trace.draws += 1
    stream = [
        variable(applied(operator.getitem, drawn, part), _U64, name) for part, name in enumerate(("seed", "draw"))
    ]

    def word(lane: int, flat: Any) -> Any:
        block = scalar.cast(flat // 4, _U64)
        return scalar.op("philox", *stream, block + lane * _LANE if lane else block, scalar.cast(flat % 4, _U32))

    return lambda lane: fresh(compute(shape, lambda *at: word(lane, index.ravel(at, shape))))
