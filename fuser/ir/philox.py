"""Philox4x32-10 (Salmon et al., 2011) in NumPy: the twin of `philox` in `cuda/prelude/math.cuh`."""

from typing import Any

import numpy as np

_LOW = np.uint64(0xFFFFFFFF)


def block_words(key: Any, draw: Any, block: Any) -> tuple[Any, ...]:
    """The four 32-bit words of the counter draw·2⁶⁴ + block, encrypted with `key`. All are held in uint64."""
    a, b, c, d = block & _LOW, block >> 32, draw & _LOW, draw >> 32
    low, high = key & _LOW, key >> 32
    for _ in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = q >> 32 ^ b ^ low, q & _LOW, p >> 32 ^ d ^ high, p & _LOW
        low, high = low + 0x9E3779B9 & _LOW, high + 0xBB67AE85 & _LOW
    return a, b, c, d


def philox(key: Any, draw: Any, block: Any, word: Any) -> Any:
    return np.choose(word, block_words(key, draw, block), mode="wrap").astype(np.uint32)
