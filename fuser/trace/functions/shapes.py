"""Views and reshaping. NumPy makes each view from the array's ghost, and raises its own errors."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fuser.trace.array import Array, fresh
from fuser.trace.dispatch import implements, static
from fuser.trace.elementwise import asarray, layout
from fuser.trace.numbers import Number
from fuser.trace.views import axes_in

_VIEWS = (
    np.array_split, np.broadcast_to, np.diagonal, np.dsplit, np.expand_dims, np.fliplr, np.flipud, np.hsplit,
    np.linalg.diagonal, np.linalg.matrix_transpose, np.matrix_transpose, np.moveaxis, np.rollaxis, np.rot90, np.split,
    np.squeeze, np.swapaxes, np.transpose, np.vsplit, sliding_window_view,
)  # fmt: skip


def _view(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    array = asarray(args[0] if args else kwargs.pop(next(iter(inspect.signature(function).parameters))))
    made = function(array.ghost(), *static(args[1:]), **{name: static(value) for name, value in kwargs.items()})
    return array.like(made) if type(made) is np.ndarray else type(made)(map(array.like, made))


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    views = tuple(_view(function, array) for array in arrays)
    return views[0] if len(views) == 1 else views


for _function in _VIEWS:
    implements(_function, constructor=_function is np.broadcast_to)(partial(_view, _function))
for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    implements(_function)(partial(_each, _function))

implements(np.shape)(lambda a: asarray(a).shape)
implements(np.ndim)(lambda a: asarray(a).ndim)
implements(np.size)(lambda a, axis=None: np.size(asarray(a).ghost(), static(axis)))
implements(np.iterable)(lambda y: not isinstance(y, Array | Number) or np.ndim(y) > 0)
implements(np.real)(lambda val: val if isinstance(val, Array) else asarray(val))


@implements(np.imag)
def _imag(val: Any) -> Array:
    zeros: Any = np.zeros_like(asarray(val))
    zeros.writeable = False
    return zeros


@implements(np.flip)
def _flip(m: Any, axis: Any = None) -> Any:
    array = asarray(m)
    return _view(np.flip, array, axis) if array.ndim else array[()]


@implements(np.broadcast)
def _broadcast(*args: Any) -> Any:
    """Its shape, without the elements."""
    shape = np.broadcast_shapes(*(asarray(arg).shape for arg in args))
    return SimpleNamespace(shape=shape, ndim=len(shape), size=math.prod(shape))


@implements(np.broadcast_arrays)
def _broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Array, ...]:
    arrays = [asarray(arg) for arg in args]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return tuple(array if array.shape == shape else _view(np.broadcast_to, array, shape) for array in arrays)


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Array:
    array, sizes = asarray(a), static(shape)
    order = (order or "C").upper()
    if order == "A":
        order = "C" if layout(order, [array.window], array.ndim) == axes_in("C", array.ndim) else "F"
    if not copy:
        try:
            return array.like(array.ghost().reshape(sizes, order=order, copy=False))
        except ValueError:
            if copy is False:
                raise
    packed = fresh(array.tensor, axes_in(order, array.ndim))
    return packed.like(packed.ghost().reshape(sizes, order=order, copy=False))


@implements(np.ravel)
def _ravel(a: Any, order: Any = "C") -> Array:
    """Unlike `reshape(-1)`, a copy unless the array is contiguous."""
    array = asarray(a)
    ordered = array.transpose(layout(order or "C", [array.window], array.ndim) or tuple(range(array.ndim)))
    return reshape(ordered, -1, copy=not ordered.window.is_contiguous("C"))
