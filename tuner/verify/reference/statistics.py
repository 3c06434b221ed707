"""NumPy's reductions and scans on Bounded arrays."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fuser.ir.dtypes import BOOL, FLOAT64, DType, kind
from tuner.verify.reference import folds
from tuner.verify.reference.arithmetic import converted
from tuner.verify.reference.array import HANDLERS, Bounded, handles, wrap
from tuner.verify.reference.elementwise import unknown_operation
from tuner.verify.reference.interval import Interval, working
from tuner.verify.reference.movement import moved
from tuner.verify.reference.value import History, held

_EITHER = Bounded(held(Interval(np.array(False), np.array(True)), History()))
"""A condition that allows both branches."""


def _axes(x: Bounded, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None or not x.ndim else tuple(sorted(normalize_axis_tuple(axis, x.ndim)))


def _dropped(x: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    return x if keepdims else Bounded(x.squeeze(axes).value)


@handles("reduce")
def reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    averaged: bool = False,
) -> Any:
    x, axes = wrap(a), _axes(wrap(a), axis)
    initial = None if initial is np._NoValue else initial
    if not x.size:
        start = {} if initial is None else {"initial": initial}
        return moved(ufunc.reduce, x, axes, dtype, keepdims=keepdims, **start)
    result = ufunc.reduce(np.zeros(1, x.dtype), dtype=dtype).dtype
    x = converted(converted(x, result), working(result))
    first = None if initial is None else converted(converted(wrap(initial), result), x.dtype)
    if where is not True:
        x = HANDLERS[np.where](where, x, first if ufunc.identity is None else np.array(ufunc.identity).astype(x.dtype))
    folded = Bounded(folds.fold(ufunc, x.value, axes, averaged=averaged))
    return _dropped(converted(folded if first is None else ufunc(folded, first), result), axes, keepdims)


@handles("accumulate")
def _accumulate(ufunc: np.ufunc, a: Any, axis: Any = 0, dtype: Any = None) -> Bounded:
    x = a.ravel() if axis is None else a
    result = ufunc.accumulate(np.zeros(1, x.dtype), dtype=dtype).dtype
    axes = (normalize_axis_index(axis or 0, x.ndim),)
    return converted(Bounded(folds.fold(ufunc, converted(x, result).value, axes, running=True)), result)


def _count(x: Bounded, axes: tuple[int, ...], where: Any, dtype: DType) -> Any:
    if where is True:
        return math.prod(x.shape[axis] for axis in axes)
    return converted(reduce(np.add, np.broadcast_to(wrap(where), x.shape), axes, keepdims=True), dtype)


def _inexact(x: Bounded) -> bool:
    """NumPy's norms and NaN-skipping functions do not take bfloat16 for a float."""
    return np.issubdtype(x.dtype, np.inexact)


def _floated(x: Bounded, dtype: Any) -> tuple[Any, DType]:
    """The operand of an average in its working dtype, and the dtype of the result."""
    result = np.dtype(dtype) if dtype is not None else x.dtype if kind(x.dtype) == "f" else FLOAT64
    return converted(x, working(result)), result


@handles(np.mean)
def _mean(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
    (x, result), axes = _floated(a, dtype), _axes(a, axis)
    total = reduce(np.add, x, axes, keepdims=True, where=where, averaged=True)
    return _dropped(converted(total / _count(x, axes, where, x.dtype), result), axes, keepdims)


def _spread(
    root: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    (x, result), axes = _floated(a, dtype), _axes(a, axis)
    centre = _mean(x, axes, keepdims=True, where=where) if mean is None else mean
    squares = reduce(np.add, np.square(x - centre), axes, keepdims=True, where=where, averaged=True)
    freedom = _count(x, axes, where, x.dtype) - (ddof if correction is None else correction)
    variance = squares / (np.maximum(freedom, 0) if isinstance(freedom, Bounded) else max(freedom, 0))
    if root:  # of a 16-bit variance that is rounded or not
        variance = np.where(_EITHER, np.sqrt(variance), np.sqrt(converted(variance, result)))
    return _dropped(converted(variance, result), axes, keepdims)


def _position(greatest: bool, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    x, along = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    if not x.size:
        return moved(np.argmax, a, axis, keepdims=keepdims)
    found = Bounded(folds.position(x.value, along, greatest))
    return found.reshape((1,) * a.ndim) if axis is None and keepdims else _dropped(found, (along,), keepdims)


@handles(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    x = wrap(a)
    if weights is None:
        mean = _mean(x, axis, keepdims=keepdims)
        scale = wrap(np.array(math.prod(x.shape[at] for at in _axes(x, axis)), mean.dtype))
    else:
        w = wrap(weights)
        if w.shape != x.shape:
            given = normalize_axis_tuple(axis, x.ndim)
            w = w.transpose(np.argsort(given)).reshape([n if at in given else 1 for at, n in enumerate(x.shape)])
        dtype = np.result_type(x.dtype, w.dtype, *([] if kind(x.dtype) == "f" else [FLOAT64]))
        total = w.sum(axis, working(dtype), keepdims=keepdims)
        weighted = np.multiply(x, w, dtype=working(dtype)).sum(axis, keepdims=keepdims)
        mean, scale = converted(weighted / total, dtype), converted(total, dtype)
    return (mean, np.broadcast_to(scale, mean.shape)) if returned else mean


@handles(np.linalg.vector_norm)
def _vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    (z, result), along = _floated(x, None if _inexact(x) else FLOAT64), {"axis": axis, "keepdims": keepdims}
    size = np.abs(z)
    if ord in (np.inf, -np.inf):
        return converted(size.max(initial=0, **along) if ord > 0 else size.min(**along), result)
    if ord in (0, 1):
        return converted((size if ord else converted(size != 0, z.dtype)).sum(**along), result)
    total = (size**ord).sum(**along)
    return converted(np.sqrt(total) if ord == 2 else total ** (1 / ord), result)


@handles(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if ord in (None, "fro", "f") or len(axes) == 1:
        return _vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord in (None, "fro", "f") else ord)
    if ord not in (1, -1, np.inf, -np.inf):
        raise unknown_operation(f"the matrix norm of order {ord}")
    sums = _vector_norm(x, axis=axes[0] if abs(ord) == 1 else axes[1], keepdims=True, ord=1)
    return _vector_norm(sums, axis=axes, keepdims=keepdims, ord=np.inf if ord > 0 else -np.inf)


def _by(ufunc: np.ufunc, a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    return reduce(ufunc, a, axis, *args, **options)


def _nan_as(fill: float, function: Any, a: Any, *args: Any, **options: Any) -> Any:
    return function(np.where(np.isnan(a), fill, a) if _inexact(a) else a, *args, **options)


def _nan_left_out(function: Any, a: Any, *args: Any, where: Any = True, **options: Any) -> Any:
    return function(a, *args, where=~np.isnan(a) & where if _inexact(a) else where, **options)


HANDLERS.update(
    {
        np.sum: partial(_by, np.add),
        np.prod: partial(_by, np.multiply),
        np.max: partial(_by, np.maximum),
        np.amax: partial(_by, np.maximum),
        np.min: partial(_by, np.minimum),
        np.amin: partial(_by, np.minimum),
        np.nanmax: partial(_by, np.fmax),
        np.nanmin: partial(_by, np.fmin),
        np.any: partial(_by, np.logical_or, dtype=BOOL),
        np.all: partial(_by, np.logical_and, dtype=BOOL),
        np.var: partial(_spread, False),
        np.std: partial(_spread, True),
        np.argmax: partial(_position, True),
        np.argmin: partial(_position, False),
        np.cumsum: lambda a, axis=None, dtype=None: _accumulate(np.add, a, axis, dtype),
        np.cumprod: lambda a, axis=None, dtype=None: _accumulate(np.multiply, a, axis, dtype),
        np.ptp: lambda a, axis=None, keepdims=False: a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims),
        np.count_nonzero: lambda a, axis=None, keepdims=False: converted(a, BOOL).sum(axis, keepdims=keepdims),
        np.trace: lambda a, offset=0, axis1=0, axis2=1, dtype=None: a.diagonal(offset, axis1, axis2).sum(-1, dtype),
        np.nansum: partial(_nan_as, 0, np.sum),
        np.nanprod: partial(_nan_as, 1, np.prod),
        np.nancumsum: partial(_nan_as, 0, np.cumsum),
        np.nancumprod: partial(_nan_as, 1, np.cumprod),
        np.nanargmax: partial(_nan_as, -np.inf, np.argmax),
        np.nanargmin: partial(_nan_as, np.inf, np.argmin),
        np.nanmean: partial(_nan_left_out, np.mean),
        np.nanvar: partial(_nan_left_out, np.var),
        np.nanstd: partial(_nan_left_out, np.std),
    }
)
