"""Constructors, copies and casts. A constructed array is a formula, and takes no memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fuser.graph.nodes import Shape, compute
from fuser.ir import scalar
from fuser.ir.dtypes import C_TYPES, FLOAT64, INT64, kind
from fuser.trace.array import Array, fresh
from fuser.trace.dispatch import call, implements, is_traced, static
from fuser.trace.elementwise import asarray, assigned, converted, copy_layout, layout, specimen, supported, wide
from fuser.trace.functions.common import selected
from fuser.trace.numbers import calculate, is_number, peek
from fuser.trace.views import dense


def shape_from(shape: Any) -> Shape:
    """From a size or a sequence of them, with NumPy's errors."""
    return np.empty(static(shape), []).shape


def _filled(shape: Shape, value: Any, dtype: Any, order: Shape | None) -> Array:
    final = supported(asarray(value).dtype if dtype is None else dtype)
    if is_number(value):
        value = calculate(_filling, value, final)
    return fresh(assigned(value, dense(shape), final).tensor, order)


def _filling(value: Any, dtype: Any) -> Any:
    return np.full((), value, dtype)[()]


@implements(np.full, constructor=True)
def _full(
    shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    sizes = shape_from(shape)
    return _filled(sizes, fill_value, dtype, layout(order, [], len(sizes)))


@implements(np.full_like, constructor=True)
def _full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    like = asarray(a)
    sizes = like.shape if shape is None else shape_from(shape)
    axes = copy_layout(order, like.window) if len(sizes) == like.ndim else layout(order, [], len(sizes))
    return _filled(sizes, fill_value, like.dtype if dtype is None else dtype, axes)


def _uniform(
    value: int, shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    return _full(shape, value, np.dtype(dtype), order) if np.dtype(dtype) in C_TYPES else NotImplemented


for _plain, _like, _value in ((np.zeros, np.zeros_like, 0), (np.empty, np.empty_like, 0), (np.ones, np.ones_like, 1)):
    implements(_plain, constructor=True)(partial(_uniform, _value))
    implements(_like, constructor=True)(lambda a, *args, value=_value, **kwargs: _full_like(a, value, *args, **kwargs))


def _counting(count: int, dtype: Any) -> Any:
    return fresh(compute([count], lambda i: scalar.cast(i, dtype)))


@implements(np.arange, constructor=True)
def _arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None, like: Any = None
) -> Any:
    """NumPy converts the first two elements, and steps by their difference."""
    start, stop = static((0, start) if stop is None else (0 if start is None else start, stop))
    step = 1 if step is None else static(step)
    final = supported(np.result_type(INT64, *map(np.asarray, (start, stop, step))) if dtype is None else dtype)
    length = (stop - start) / step
    count = math.ceil(length) if math.isfinite(length) else 0
    if count <= 2 or kind(final) == "b":
        return NotImplemented
    first, second = (wide(final).type(final.type(value)) for value in (start, start + step))
    if kind(final) != "f":
        tensor = compute([count], lambda i: scalar.cast(i * (int(second) - int(first)) + int(first), final))
        return fresh(tensor)
    values = _counting(count, wide(final)) * (second - first) + first
    if first + (second - first) != second or (np.signbit(first) and first == 0):
        values[:2] = [first, second]
    return converted(values, final)


@implements(np.linspace, constructor=True)
def _linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
    *,
    device: Any = None,
) -> Any:
    count = operator.index(num)
    ends = [end if is_number(end) else asarray(end) for end in (start, stop)]
    working = np.linspace(specimen(ends[0]), specimen(ends[1]), min(count, 2)).dtype
    first, last = (asarray(end, working) for end in ends)
    steps = count - 1 if endpoint else count
    gap = last - first
    along = converted(_counting(count, FLOAT64), working)[(..., *[None] * gap.ndim)]
    step: Any = gap / steps if steps > 0 else np.nan
    values = (np.where((step == 0).any(), along / steps * gap, along * step) if steps > 0 else along * gap) + first
    if endpoint and count > 1:
        values[-1] = last
    values = np.moveaxis(values, 0, axis)
    if dtype is not None:
        values = (np.floor(values) if np.issubdtype(dtype, np.integer) else values).astype(dtype)
    return (values, step) if retstep else values


def _diagonals(
    keep: str, N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C", **placement: Any
) -> Array:
    shape, offset, final = shape_from((N, N if M is None else M)), operator.index(k), supported(dtype)
    tensor = compute(shape, lambda i, j: scalar.cast(scalar.op(keep, j, i + offset), final))
    return fresh(tensor, layout(order, [], 2))


implements(np.eye, constructor=True)(partial(_diagonals, "equal"))
implements(np.tri, constructor=True)(partial(_diagonals, "less_equal"))
implements(np.identity, constructor=True)(lambda n, dtype=None, *, like=None: _diagonals("equal", n, dtype=dtype))


@implements(np.indices, constructor=True)
def _indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    shape, final = shape_from(tuple(dimensions)), supported(dtype)
    axes = tuple(
        call(np.arange, [size], {"dtype": final})[(..., *[None] * (len(shape) - 1 - axis))]
        for axis, size in enumerate(shape)
    )
    if sparse:
        return tuple(array(axis, ndmin=len(shape)) for axis in axes)
    return np.stack([np.broadcast_to(axis, shape) for axis in axes]) if shape else NotImplemented


@implements(np.diag)
def _diag(v: Any, k: Any = 0) -> Any:
    x, offset = asarray(v), operator.index(k)
    if x.ndim != 1:
        np.diag(x.ghost())
        return x.diagonal(offset)
    row: Any = np.pad(x, (max(offset, 0), max(-offset, 0)))
    return np.where(_diagonals("equal", len(row), k=offset, dtype=bool), row, x.dtype.type(0))


@implements(np.array, constructor=True)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: Any = None,
) -> Any:
    if not is_traced(object):
        real = np.array(object, dtype, copy=copy, order=order, ndmin=ndmin)
        return asarray(real) if real.dtype in C_TYPES else real
    made = asarray(object, dtype)
    kept = made is object and (order in ("K", "A", None) or made.window.is_contiguous(order.upper()))
    if copy is False and not kept:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    if copy or not kept:
        made = fresh(made.tensor, copy_layout(order, made.window))
    return made[(None,) * (ndmin - made.ndim) + (...,)] if ndmin > made.ndim else made


@implements(np.asarray, np.asanyarray, constructor=True)
def _asarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None, like: Any = None
) -> Any:
    return array(a, dtype, copy=copy, order=order)


implements(np.ascontiguousarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1))
implements(np.asfortranarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1))
implements(np.copy)(lambda a, order="K", subok=False: array(a, order=order))


@implements(np.astype)
def _astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Array:
    return (x if isinstance(x, Array) else asarray(x)).astype(dtype, copy=copy)


@implements(np.copyto)
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    source = src if is_number(src) else asarray(src)
    np.copyto(np.empty((), dst.dtype), specimen(source), casting)
    value: Any = assigned(source, dst, dst.dtype)
    dst[...] = value if where is True else np.where(selected(where, dst), value, dst)


def _on_types(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """For functions that look only at the types of their operands."""
    typed = [specimen(arg) if isinstance(arg, Array) or is_number(arg) else arg for arg in args]
    return function(*typed, **kwargs)


for _function in (np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj, np.common_type):
    implements(_function)(partial(_on_types, _function))
implements(np.isscalar)(lambda element: isinstance(peek(element), np.generic | int | float))
