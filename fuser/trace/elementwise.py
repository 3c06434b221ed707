"""What all operations share: operands, their promotion and broadcasting, and `out=`."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fuser.graph.nodes import Constant, Shape, Tensor, compute
from fuser.ir import index, scalar
from fuser.ir.dtypes import BY_NAME, C_TYPES, ELEMENTS, FLOAT32, DType, dtype_name, is_half
from fuser.ir.expr import Expr, intern
from fuser.trace.array import Array, Scalar, fresh, result
from fuser.trace.dispatch import is_traced, leaves
from fuser.trace.numbers import Number, expression, is_number, peek
from fuser.trace.state import refusal
from fuser.trace.views import View, axes_in, common_order

_broadcast_shapes = lru_cache(maxsize=256)(np.broadcast_shapes)


def supported(dtype: Any) -> DType:
    return _supported(np.dtype(dtype))


@lru_cache(maxsize=256)
def _supported(dtype: DType) -> DType:
    native = dtype.newbyteorder("=")
    if native not in C_TYPES:
        raise refusal(f"the dtype {native} is not supported", f"use one of {', '.join(ELEMENTS)}")
    return BY_NAME[dtype_name(native)]


def wide(dtype: DType) -> DType:
    """The dtype in which arithmetic on `dtype` happens."""
    return FLOAT32 if is_half(dtype) else dtype


def constant(data: Any) -> Tensor:
    dtype = supported(data.dtype)
    held = np.array(data, dtype, order="C")
    bits = held.reshape(-1).view(f"u{dtype.itemsize}")
    if (bits == bits[:1]).all():
        return compute(held.shape, lambda *_: scalar.const(held.flat[0] if held.size else 0, dtype))
    held.flags.writeable = False
    key = (Constant, held.shape, dtype, hashlib.blake2b(bits.data).digest())
    return intern(key, lambda: Constant(held.shape, dtype, held))


def asarray(value: Any, dtype: Any = None) -> Array:
    """`np.asarray`, for traced values, real ones and nested lists of both."""
    if isinstance(value, Array):
        array = fresh(value.tensor) if type(value) is Scalar else value
        return array if dtype is None else converted(array, supported(dtype))
    if type(value) is Number:
        return fresh(
            compute((), lambda: expression(value, supported(_default_dtype(value) if dtype is None else dtype)))
        )
    if not is_traced(value):
        data = np.asarray(value, dtype)
        return fresh(constant(data), View(data.shape, data.strides).order)
    if dtype is None:
        dtype = np.result_type(*{_default_dtype(leaf) for leaf in leaves(value)})
    rows = [asarray(item, dtype) for item in value]
    if len({row.shape for row in rows}) > 1:
        raise ValueError(
            f"setting an array element with a sequence: the rows' shapes are {[row.shape for row in rows]}"
        )
    return fresh(np.concatenate([row[None] for row in rows]).tensor)  # type: ignore[attr-defined]


def _default_dtype(value: Any) -> DType:
    return value.dtype if isinstance(value, Array) else np.asarray(peek(value)).dtype


def converted(array: Array, dtype: DType) -> Array:
    """`astype`, without a copy if the dtype is right."""
    if array.dtype == dtype:
        return array
    tensor = array.tensor
    return fresh(compute(array.shape, lambda *at: scalar.cast(tensor[at], dtype)), array.window.order)


def operand(value: Any) -> Any:
    """A number, which may be weakly typed, or else an `Array`."""
    return value if isinstance(value, Array) or is_number(value) else asarray(value)


def specimen(value: Any) -> Any:
    """Something that NumPy promotes as it would the operand."""
    return np.ones((), value.dtype) if isinstance(value, Array) else type(peek(value))(1)


def stretched(tensor: Tensor, at: Sequence[Expr]) -> Expr:
    """The element that broadcasting puts at `at`."""
    if len(at) == len(tensor.shape) and 1 not in tensor.shape:
        return tensor[at]
    last = at[len(at) - len(tensor.shape) :]
    return tensor[[i if size != 1 else index.const(0) for i, size in zip(last, tensor.shape, strict=True)]]


def element(value: Any, dtype: DType, at: Sequence[Expr]) -> Expr:
    return scalar.cast(stretched(value.tensor, at), dtype) if isinstance(value, Array) else expression(value, dtype)


def apply(formula: Callable[..., Expr], operands: Sequence[Any], dtypes: Sequence[DType], order: str = "K") -> Array:
    """`formula` on each element of the operands, once they are broadcast and cast."""
    views = [x.window for x in operands if isinstance(x, Array)]
    shapes = dict.fromkeys([view.shape for view in views])
    shape = views[0].shape if len(shapes) == 1 else _broadcast_shapes(*shapes)
    pairs = list(zip(operands, dtypes, strict=True))
    tensor = compute(shape, lambda *at: formula(*[element(x, dtype, at) for x, dtype in pairs]))
    return result(tensor, layout(order, views, len(shape)))


def layout(order: str | None, views: Sequence[View], rank: int) -> Shape | None:
    """The axes of a new array, outermost first, for NumPy's `order` and the views that it is made from."""
    if order in ("K", "k", None):
        return common_order(views, rank)
    np.empty(0).copy(order)  # type: ignore[arg-type]
    if str(order).upper() == "A":
        order = "F" if views and all(view.is_contiguous("F") and not view.is_contiguous("C") for view in views) else "C"
    return axes_in(str(order).upper(), rank)


def copy_layout(order: str | None, view: View) -> Shape | None:
    """As `layout`, for a copy, which puts broadcast axes innermost."""
    return view.order if order in ("K", "k", None) else layout(order, [view], len(view.shape))


def assigned(value: Any, like: Array | View, dtype: DType) -> Array:
    """`value` as an assignment sees it: cast, and broadcast to the shape of `like`."""
    source = asarray(value, dtype)
    while source.ndim > len(like.shape) and source.shape[0] == 1:
        source = source[0, ...]
    if source.shape == like.shape:
        return source
    try:
        return source.like(np.broadcast_to(source.ghost(), like.shape))
    except ValueError:
        raise ValueError(f"could not broadcast input array from shape {source.shape} into shape {like.shape}") from None


def destination(out: Any) -> Array:
    if type(out) is np.ndarray:
        raise refusal(
            "traced values cannot be written to a real NumPy array", "pass it as an argument, or make it with np.empty"
        )
    if type(out) is not Array:
        raise TypeError(f"return arrays must be of ArrayType, not {out.__class__.__name__}")
    return out


def mask(where: Any) -> Array:
    """The `where=` of a ufunc or a reduction."""
    if isinstance(where, Array | np.ndarray) and where.dtype != bool:
        raise TypeError(f"Cannot cast array data from {where.dtype!r} to dtype('bool') according to the rule 'safe'")
    return asarray(where, bool)


def deliver(value: Array, out: Any, casting: str = "unsafe") -> Array:
    """`value`, or `out` once it holds it."""
    if out is None:
        return value
    target = destination(out[0] if type(out) is tuple else out)
    if target.shape != value.shape:
        raise ValueError(f"the output array has shape {target.shape}, but the result has shape {value.shape}")
    np.empty(0, value.dtype).astype(target.dtype, casting=casting)  # type: ignore[call-overload]
    target.store(converted(value, target.dtype).tensor)
    return target
