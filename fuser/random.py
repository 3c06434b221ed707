"""Random numbers that can be fused. Outside a trace, NumPy computes the same ones.

They are Philox4x32-10, keyed by the seed and counted by the draw's number and the element's position in C order, so
they depend on no schedule. Each draw, traced or not, takes the next number.
"""

from __future__ import annotations

import math
import operator
import secrets
import threading
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from fuser.graph.nodes import Shape, compute
from fuser.ir import index, scalar
from fuser.ir.dtypes import FLOAT64, DType, kind
from fuser.ir.philox import philox
from fuser.trace.array import fresh
from fuser.trace.dispatch import static
from fuser.trace.elementwise import wide
from fuser.trace.numbers import applied, variable
from fuser.trace.state import CURRENT, refusal

_U32, _U64 = np.dtype(np.uint32), np.dtype(np.uint64)
_LANE = 2**60
"""An element that needs several words takes them from blocks this far apart."""

_lock = threading.Lock()
_key, _draws = secrets.randbits(64), 0


def seed(n: int) -> None:
    """Restarts the stream. `n` is from 0 to 2⁶⁴ − 1."""
    global _key, _draws
    if CURRENT.get():
        raise refusal("the seed would be set only while the function is traced", "call fuser.random.seed before it")
    if not 0 <= operator.index(n) < 2**64:
        raise ValueError(f"a seed is from 0 to 2**64 - 1, not {n}")
    with _lock:
        _key, _draws = operator.index(n), 0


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
    if isinstance(dtype, int | float) or kind(np.dtype(dtype)) != "f":
        raise TypeError(f"the arguments are a shape and a float dtype, not {dtype!r}; give the others by name")
    return np.dtype(dtype)


def _scaled(x: Any, offset: Any, factor: Any) -> Any:
    x = x if type(factor) is float and factor == 1 else x * factor
    return x if type(offset) is float and offset == 0 else x + offset


def _unit(words: Callable[[int], Any], lane: int, dtype: DType) -> Any:
    """Multiples of the dtype's spacing below 1."""
    bits = ml_dtypes.finfo(dtype).nmant + 1
    if dtype == FLOAT64:
        return ((words(lane).astype(_U64) << 32 | words(lane + 1)) >> 64 - bits).astype(dtype) * 2.0**-bits
    return (words(lane) >> 32 - bits).astype(wide(dtype)) * 2.0**-bits


def _next_draw(place_in_call: int = 0) -> tuple[int, int]:
    global _draws
    with _lock:
        _draws += 1
        return _key, _draws - 1


def _draw(size: Any) -> Callable[[int], Any]:
    """For each lane, one word for every element. Four neighbours share a block."""
    shape: Shape = np.empty(static(size), []).shape
    trace = CURRENT.get()
    if trace is None:
        key, number = map(np.uint64, _next_draw())
        flat = np.arange(math.prod(shape), dtype=_U64)
        blocks, words = flat[::4, None] // 4, np.arange(4)
        return lambda lane: philox(key, number, blocks + lane * _LANE, words).ravel()[: flat.size].reshape(shape)
    drawn = applied(_next_draw, trace.draws)
    trace.draws += 1
    stream = [
        variable(applied(operator.getitem, drawn, part), _U64, name) for part, name in enumerate(("seed", "draw"))
    ]

    def word(lane: int, flat: Any) -> Any:
        block = scalar.cast(flat // 4, _U64)
        return scalar.op("philox", *stream, block + lane * _LANE if lane else block, scalar.cast(flat % 4, _U32))

    return lambda lane: fresh(compute(shape, lambda *at: word(lane, index.ravel(at, shape))))
