"""`ufunc.reduce`, `ufunc.accumulate` and the functions that are one of them. 16-bit floats accumulate in float32."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fuser.graph import nodes
from fuser.graph.nodes import Shape, Tensor, compute
from fuser.ir import scalar
from fuser.ir.dtypes import BOOL, DType
from fuser.ir.reducers import REDUCERS
from fuser.trace.array import Array, fresh, result
from fuser.trace.dispatch import implements, static
from fuser.trace.elementwise import apply, asarray, converted, deliver, destination, supported, wide
from fuser.trace.functions.common import miniature, rounded, selected, with_axis
from fuser.trace.state import refusal
from fuser.trace.views import common_order

UNSET: Any = np._NoValue
_LOGICAL = {"logical_and": "bitwise_and", "logical_or": "bitwise_or", "logical_xor": "bitwise_xor"}
_CHANGES_ONE_ELEMENT = ("gcd", "hypot")
_SERIAL_STEPS = 256


def axes_of(array: Array, axis: Any) -> Shape:
    if axis is None or (not array.ndim and axis in (0, -1)):
        return tuple(range(array.ndim))
    return tuple(sorted(normalize_axis_tuple(static(axis), array.ndim)))


def folded(tensor: Tensor, source: Array, axes: Shape, keepdims: Any) -> Array:
    """The array for a tensor that is `source` without `axes`."""
    kept = [axis for axis in range(source.ndim) if axis not in axes]
    order = common_order([source.window], source.ndim)
    if keepdims and axes:
        shape = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
        return fresh(compute(shape, lambda *at: tensor[[at[axis] for axis in kept]]), order)
    return result(tensor, order and tuple(kept.index(axis) for axis in order if axis in kept))


@lru_cache(maxsize=1024)
def _loop_dtype(ufunc: np.ufunc, given: DType, wanted: DType | None, out: DType | None) -> DType:
    signature = (wanted, None, None)
    return supported(ufunc.resolve_dtypes((out, given, None), signature=signature, casting="unsafe", reduction=True)[0])


def _dtype(ufunc: np.ufunc, array: Array, dtype: Any, out: Any) -> DType:
    target = None if out is None else destination(out[0] if type(out) is tuple else out).dtype
    return _loop_dtype(ufunc, array.dtype, None if dtype is None else supported(dtype), target)


def _reducer(ufunc: np.ufunc) -> str | None:
    name = _LOGICAL.get(ufunc.__name__, ufunc.__name__)
    return name if name in REDUCERS else None


@implements("reduce")
def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = UNSET,
    where: Any = True,
) -> Array:
    a = asarray(array)
    has_initial = initial is not UNSET and initial is not None
    options: Any = {"initial": 1 if has_initial else initial, "where": where is True or np.ones((), bool)}
    ufunc.reduce(miniature(a), static(axis), dtype, **options)
    axes, loop, name = axes_of(a, axis), _dtype(ufunc, a, dtype, out), _reducer(ufunc)
    values = converted(a, loop)
    if name is None:
        if where is not True or len(axes) != 1:
            raise refusal(
                f"{ufunc.__name__}.reduce runs serially, along one axis and without where=", "call it outside"
            )
        *_, last = _serially(ufunc, values, axes[0], asarray(initial, loop) if has_initial else None)
        shape = [size for axis, size in enumerate(a.shape) if axis not in axes]
        return deliver(folded(np.broadcast_to(last, shape).tensor, a, axes, keepdims), out)  # type: ignore[attr-defined]
    values = converted(values, wide(loop))
    (identity,) = REDUCERS[name].identity(values.dtype)
    if where is not True:
        operands = [selected(where, a), values]
        values = apply(lambda keep, x: scalar.where(keep, x, identity), operands, [BOOL, values.dtype])
    total = folded(nodes.reduce(name, values.tensor, axes), a, axes, keepdims)
    single = all(a.shape[axis] == 1 for axis in axes)
    if has_initial:
        start = converted(asarray(initial, loop), total.dtype)
        total = apply(partial(scalar.op, name), [start, total], [total.dtype] * 2)
    elif single and initial is UNSET and (name in _CHANGES_ONE_ELEMENT or (name == "add" and loop.kind == "f")):
        total = apply(partial(scalar.op, name, identity), [total], [total.dtype])  # 0.0 + -0.0 is 0.0
    return deliver(rounded(total, loop), out)


def _serially(ufunc: np.ufunc, array: Array, axis: int, initial: Array | None = None) -> Sequence[Array]:
    """The running results of a ufunc that is not associative."""
    if array.shape[axis] > _SERIAL_STEPS:
        raise refusal(
            f"{ufunc.__name__} has no parallel reduction, and is unrolled for at most {_SERIAL_STEPS} elements",
            "express it with sum, prod, max or min",
        )
    rows = array.transpose(axis, *(other for other in range(array.ndim) if other != axis))
    if not len(rows) and initial is None:
        initial = asarray(ufunc.identity, array.dtype)
    return list(itertools.accumulate(rows, lambda a, b: rounded(ufunc(a, b), array.dtype), initial=initial))


@implements("accumulate")
def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Array:
    a = asarray(array)
    ufunc.accumulate(miniature(a), static(axis), dtype)
    (along,), loop, name = axes_of(a, axis), _dtype(ufunc, a, dtype, out), _reducer(ufunc)
    values = converted(a, loop)
    if not a.size:
        return deliver(values.copy(), out)
    if name is None:
        return deliver(np.stack(_serially(ufunc, values, along), along), out)  # type: ignore[arg-type]
    running = fresh(nodes.scan(name, converted(values, wide(loop)).tensor, along), common_order([a.window], a.ndim))
    if name in _CHANGES_ONE_ELEMENT:
        first = (slice(None),) * along + (0,)
        running[first] = values[first]
    return deliver(converted(running, loop), out)


def _with_dtype(ufunc: np.ufunc, a: Any, axis: Any = None, *args: Any, **options: Any) -> Array:
    return reduce(ufunc, a, axis, *args, **options)


def _extreme(ufunc: np.ufunc, a: Any, axis: Any = None, *args: Any, **options: Any) -> Array:
    return reduce(ufunc, a, axis, None, *args, **options)


def _truth(
    ufunc: np.ufunc, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Array:
    return reduce(ufunc, a, axis, bool, out, keepdims, UNSET, where)


def _running(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Array:
    return accumulate(ufunc, *with_axis(a, axis), dtype, out)


def _cumulative(
    ufunc: np.ufunc, x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: Any = False
) -> Any:
    array: Any = np.atleast_1d(asarray(x))
    if axis is None and array.ndim > 1:
        raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
    if include_initial:
        widths = [(along in axes_of(array, axis or 0), 0) for along in range(array.ndim)]
        array = np.pad(array, np.array(widths, int), constant_values=ufunc.identity)
    return accumulate(ufunc, array, axis or 0, dtype, out)


def _position(name: str, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Array:
    array = asarray(a)
    getattr(miniature(array), name)(static(axis))
    axes = axes_of(array, axis)
    tensor = nodes.reduce(name, converted(array, wide(array.dtype)).tensor, axes)
    return deliver(folded(tensor, fresh(array.tensor), axes, keepdims), out)


implements(np.sum)(partial(_with_dtype, np.add))
implements(np.prod)(partial(_with_dtype, np.multiply))
implements(np.max, np.amax)(partial(_extreme, np.maximum))
implements(np.min, np.amin)(partial(_extreme, np.minimum))
implements(np.nanmax)(partial(_extreme, np.fmax))
implements(np.nanmin)(partial(_extreme, np.fmin))
implements(np.any)(partial(_truth, np.logical_or))
implements(np.all)(partial(_truth, np.logical_and))
implements(np.cumsum)(partial(_running, np.add))
implements(np.cumprod)(partial(_running, np.multiply))
implements(np.cumulative_sum)(partial(_cumulative, np.add))
implements(np.cumulative_prod)(partial(_cumulative, np.multiply))
implements(np.argmax)(partial(_position, "argmax"))
implements(np.argmin)(partial(_position, "argmin"))
