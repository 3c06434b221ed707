"""Spreads NumPy work over the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")

THREADS = min(len(os.sched_getaffinity(0)), 16)
"""More would only queue for the interpreter's lock."""


def in_threads(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` on each item, in order, with floating-point warnings off."""
    quiet = np.errstate(all="ignore")(work)
    if len(items) <= 1:
        return [quiet(item) for item in items]
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(quiet, items))
