"""NumPy arrays at chosen addresses."""

import ctypes
import math
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from fuser.graph.nodes import Shape
from fuser.ir.dtypes import DType
from fuser.runtime.layout import Layout

HostArray: TypeAlias = np.ndarray[Any, Any]

ALIGNMENT = 256
"""Of every array that a plan makes, as on a GPU."""


def address(array: HostArray) -> int:
    return array.ctypes.data


def copy(target: int, source: int, size: int) -> None:
    ctypes.memmove(target, source, size)


def empty(shape: Shape, dtype: DType) -> HostArray:
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -address(memory) % ALIGNMENT)


def view(first: int, dtype: DType, shape: Shape, strides: Shape, owner: object = None) -> HostArray:
    """The array whose first element is at address `first`. It keeps `owner` alive."""
    if 0 in shape:
        return empty(shape, dtype)
    interface = {
        "version": 3,
        "data": (first, False),
        "typestr": f"=u{dtype.itemsize}",  # bfloat16 has no type string
        "shape": shape,
        "strides": tuple(stride * dtype.itemsize for stride in strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(dtype)


def laid_out(layout: Layout) -> HostArray:
    """An uninitialised array with the layout's strides and phase."""
    start, stop = layout.extent
    memory = empty((stop - start + ALIGNMENT,), np.dtype(np.uint8))
    first = address(memory) + (layout.phase + start) % ALIGNMENT - start
    return view(first, layout.dtype, layout.shape, layout.strides, memory)


def copied(array: HostArray | np.generic, layout: Layout) -> HostArray:
    copy = laid_out(layout)
    copy[...] = array
    return copy


def native(array: HostArray, layout: Layout) -> HostArray:
    """The array itself, or the copy that its layout describes."""
    return copied(array, layout) if layout.repacked else array
