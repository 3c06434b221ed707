"""How an array lies in memory, whichever library owns it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from fuser.device import WIDEST
from fuser.errors import FuserError
from fuser.graph.nodes import Shape, dense_strides
from fuser.ir.dtypes import BY_NAME, ELEMENTS, DType, dtype_name

PHASE = WIDEST
"""Kernels are specialized on addresses modulo this."""


class ArrayError(FuserError, TypeError):
    """An array, or a mix of arrays, that no kernel can take."""


class Layout(NamedTuple):
    """An array as a kernel sees it. Strides count elements, and are 0 where they cannot matter."""

    library: str
    """numpy, cupy, torch or jax."""
    dtype: DType
    shape: Shape
    strides: Shape
    phase: int
    """The address of the first element, modulo 16."""
    gpu: int | None = None
    """The number of the GPU that holds it; None for the host."""
    repacked: bool = False
    """A host array that is byte-swapped or misaligned. Kernels get a copy, which the other fields describe."""

    @property
    def extent(self) -> tuple[int, int]:
        return extent(self.dtype, self.shape, self.strides)


def c_strides(shape: Shape) -> Shape:
    return _significant(shape, dense_strides(shape))


def _significant(shape: Shape, strides: Sequence[int]) -> Shape:
    return tuple(stride if size > 1 and 0 not in shape else 0 for size, stride in zip(shape, strides, strict=True))


def extent(dtype: DType, shape: Shape, strides: Shape) -> tuple[int, int]:
    """The bytes [start, stop) that hold every element, counted from the first element."""
    if 0 in shape:
        return 0, 0
    reaches = [(size - 1) * stride * dtype.itemsize for size, stride in zip(shape, strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + dtype.itemsize


def element_type(name: str) -> DType:
    if name not in ELEMENTS:
        raise ArrayError(f"arrays of dtype {name} are not supported; convert to one of {', '.join(ELEMENTS)}")
    return BY_NAME[name]


@lru_cache(maxsize=4096)
def from_bytes(library: str, given: DType, shape: Shape, byte_strides: Shape, phase: int, gpu: int | None) -> Layout:
    """The layout of an array whose strides count bytes."""
    dtype = element_type(dtype_name(given))
    steps = _significant(shape, byte_strides)
    whole = not any(step % dtype.itemsize for step in steps)
    strides = tuple(step // dtype.itemsize for step in steps) if whole else c_strides(shape)
    if 0 in shape:
        return Layout(library, dtype, shape, strides, 0, gpu)
    if whole and given.isnative and phase % dtype.itemsize == 0:
        return Layout(library, dtype, shape, strides, phase, gpu)
    if gpu is not None:
        raise ArrayError(f"this {library} array is byte-swapped or not aligned to its elements; pass a native copy")
    return Layout(library, dtype, shape, strides, 0, repacked=True)


def overlapping(spans: Sequence[tuple[int, int]]) -> list[tuple[int, int, list[int]]]:
    """Merges the ranges [start, stop) that overlap, and numbers the members of each. Empty ones are left out."""
    groups: list[tuple[int, int, list[int]]] = []
    for number in sorted(range(len(spans)), key=spans.__getitem__):
        start, stop = spans[number]
        if start == stop:
            continue
        if groups and start < groups[-1][1]:
            first, last, members = groups.pop()
            groups.append((first, max(last, stop), [*members, number]))
        else:
            groups.append((start, stop, [number]))
    return groups
