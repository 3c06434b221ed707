"""Calls that only move elements. NumPy's own function moves both ends of the intervals."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fuser.ir.dtypes import BOOL
from tuner.verify.reference.arithmetic import converted, mapped, where
from tuner.verify.reference.array import HANDLERS, Bounded, bounded_in, handles, replaced, share, wrap
from tuner.verify.reference.elementwise import unknown_operation
from tuner.verify.reference.interval import Interval
from tuner.verify.reference.value import Trait, held, joined
from tuner.verify.verdicts import Unverifiable

_MOVES = """append array_split atleast_1d atleast_2d atleast_3d block broadcast_arrays broadcast_to column_stack
concatenate delete diag diagonal dsplit dstack expand_dims flip fliplr flipud hsplit hstack imag insert matrix_transpose
meshgrid moveaxis ravel real repeat reshape resize roll rollaxis rot90 split squeeze stack swapaxes tile transpose tril
triu unstack vsplit vstack"""


def moved(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    operands = bounded_in((args, kwargs))

    def run(pick: Callable[[Bounded], np.ndarray]) -> Any:
        plain_args, plain_kwargs = replaced((args, kwargs), pick)
        return function(*plain_args, **plain_kwargs)

    def result(low: Any, high: Any, pick: Callable[[Any], Any]) -> Bounded:
        ends = [np.asarray(pick(end)) for end in ((low,) if low is high else (low, high))]
        value = held(Interval(ends[0], ends[-1]), joined(x.value for x in operands))
        for source in operands:
            if np.may_share_memory(ends[0], source.value.whole().low):
                others = {id(x): x.value.whole().low for x in operands if x is not source}
                return source.viewed_as(value, lambda array: pick(run(lambda x: others.get(id(x), array))))  # noqa: B023
        return Bounded(value)

    low = run(lambda x: x.value.whole().low)
    high = low if all(x.value.whole().exact for x in operands) else run(lambda x: x.value.whole().high)
    if isinstance(low, tuple | list):
        return type(low)(result(low, high, operator.itemgetter(at)) for at in range(len(low)))
    return result(low, high, lambda end: end)


def _settled(index: Bounded) -> bool:
    ends = index.value.whole()
    return ends.exact or np.array_equal(ends.low, ends.high)


def _gathered(function: Callable[..., Any], /, source: Any, *args: Any, **kwargs: Any) -> Bounded:
    """An element whose index may fall either way is unknown."""
    source, indices = wrap(source), bounded_in((args, kwargs))
    ways = [replaced((args, kwargs), lambda x: x.value.whole().low)]
    result = moved(function, source, *ways[0][0], **ways[0][1])
    if not indices:
        return result
    ends = result.value.whole()
    if not all(map(_settled, indices)):
        if any(x.dtype == BOOL for x in indices):
            raise Unverifiable("the function selects by a mask that rounding can change; use np.where")
        ways.append(replaced((args, kwargs), lambda x: x.value.whole().high))
        places = np.arange(source.size).reshape(source.shape)
        first, last = (function(places, *more, **options) for more, options in ways)
        ends = ends.unknown_where(np.asarray(first != last))
    return Bounded(held(ends, joined(x.value for x in (source, *indices))))


@handles(operator.setitem)
def _assign(target: Bounded, key: Any, value: Any) -> None:
    new = converted(wrap(value if bounded_in(value) else np.array(value).astype(target.dtype)), target.dtype)
    if isinstance(key, Bounded) and key.dtype == BOOL and new.ndim <= target.ndim - key.ndim:
        mask = key if key.ndim == target.ndim else key[(..., *[None] * (target.ndim - key.ndim))]
        key, new = ..., where(mask, new, target)
    if not all(map(_settled, bounded_in(key))):
        raise Unverifiable("the function assigns at indices that rounding can change; use np.where")
    everything = isinstance(key, slice) and key == slice(None)
    target.write(... if everything else replaced(key, lambda x: x.value.whole().low), new.value)


@handles(np.copyto)
def _copyto(dst: Bounded, src: Any, casting: str = "same_kind", **mask: Any) -> None:
    dst[...] = where(mask["where"], converted(wrap(src), dst.dtype), dst) if mask else src


@handles(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap") or options.get("reflect_type") == "odd":
        raise unknown_operation(f"pad with mode={mode!r} and {options}")
    return moved(np.pad, array, pad_width, mode, **options)


@handles(np.array)
def _array(
    x: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = "K", ndmin: int = 0, **unused: Any
) -> Bounded:
    if not isinstance(x, Bounded):
        x = moved(np.array, x, dtype) if bounded_in(x) else wrap(np.array(x, dtype))
        x.scalar = False
    if x.ndim < ndmin:
        x = x.reshape((1,) * (ndmin - x.ndim) + x.shape)
    result = converted(x, x.dtype if dtype is None else dtype)
    stored = result.value.held
    if order in ("C", "F") and stored is not None and not stored.low.flags[order]:
        if order == "F":
            return Bounded(moved(np.asfortranarray, result).value)
        return mapped(
            lambda ends: ends.map(functools.partial(np.asarray, order="C")), [result], result.dtype, Trait.NONE
        )
    result.scalar = x.scalar
    return result if copy or result.dtype != x.dtype else x


def _like(function: Callable[..., np.ndarray], /, like: Bounded, *args: Any, **kwargs: Any) -> Bounded:
    return filled(function, np.broadcast_to(np.zeros((), like.dtype), like.shape), *args, **kwargs)


def filled(function: Callable[..., np.ndarray], /, *args: Any, **kwargs: Any) -> Bounded:
    """A constructor's result, which bounded values can be assigned to."""
    result = moved(function, *args, **kwargs) if bounded_in((args, kwargs)) else wrap(function(*args, **kwargs))
    result.scalar = False
    return result


def _of_shape(function: Callable[..., Any], /, x: Bounded, *args: Any, **kwargs: Any) -> Any:
    return function(np.broadcast_to(np.zeros((), x.dtype), x.shape), *args, **kwargs)


share(moved, *(getattr(np, name) for name in _MOVES.split()))
share(moved, np.lib.stride_tricks.sliding_window_view, np.linalg.matrix_transpose, np.linalg.diagonal)
share(_gathered, operator.getitem, np.take, np.take_along_axis)
share(_like, np.zeros_like, np.ones_like, np.full_like)
share(_of_shape, np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.can_cast, np.common_type)
HANDLERS.update(
    {
        np.empty_like: HANDLERS[np.zeros_like],
        np.copy: lambda a, order="K", subok=False: _array(a, order=order),
        np.astype: lambda x, dtype, copy=True, device=None: x.astype(dtype, copy=copy),
    }
)
