"""Values that depend on no array argument, computed on the host where the function needs them while it is traced."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from fuser.graph.nodes import Compute, Constant, Input, Matmul, Reduced, Tensor, positions
from fuser.ir.dtypes import INDEX, INT64
from fuser.ir.expr import Affine, Const, Expr, Load, Op, Var, ordered, walk
from fuser.ir.ops import OPS
from fuser.trace.state import current

_QUICK = 2**20


class Knowable(IntEnum):
    AT_ONCE = 0
    """Small, and the same in every call."""
    AT_A_COST = 1
    """Large, or known only once the trace is specialized on numbers or captured arrays."""
    NEVER = 2


def is_known(tensor: Tensor) -> bool:
    return _classify(tensor) != Knowable.NEVER


def is_fixed(tensor: Tensor) -> bool:
    """Whether evaluating it is quick and specializes on nothing."""
    return _classify(tensor) == Knowable.AT_ONCE


def _classify(tensor: Tensor) -> int:
    done = current().knowable
    for t in ordered([tensor], lambda t: () if t in done else t.sources):
        if t not in done:
            done[t] = max([_knowable(t), *(done[source] for source in t.sources)])
    return done[tensor]


def _knowable(tensor: Tensor) -> Knowable:
    given: list[Var | Tensor] = [tensor] if type(tensor) is Input else []
    if type(tensor) is Compute:
        if any(type(e) is Op and e.name in OPS and not OPS[e.name].ufunc for e in walk(tensor.body)):
            return Knowable.NEVER
        given = [var for var in tensor.body.free if var.dtype is not INDEX]
    if not all(source in current().sources for source in given):
        return Knowable.NEVER
    return Knowable.AT_A_COST if given or tensor.size > _QUICK else Knowable.AT_ONCE


def evaluate(tensor: Tensor) -> Any:
    """A tensor that `is_known`, as a read-only ndarray."""
    done = current().known
    with np.errstate(all="ignore"):
        for t in ordered([tensor], lambda t: () if t in done else t.sources):
            if t not in done:
                done[t] = np.broadcast_to(_tensor(t, [done[source] for source in t.sources]), t.shape)
    return done[tensor]


def _tensor(tensor: Tensor, sources: Sequence[Any]) -> Any:
    match tensor:
        case Constant():
            return tensor.data
        case Compute():
            values: dict[Expr, Any] = dict(
                zip(positions(tensor.shape), np.indices(tensor.shape, sparse=True), strict=True)
            )
            for e in walk(tensor.body):
                if type(e) is not Var or e not in values:
                    values[e] = np.asarray(_element(e, [values[arg] for arg in e.args])).astype(
                        INT64 if e.dtype is INDEX else e.dtype, copy=False
                    )
            return values[tensor.body]
        case Reduced(reducer="argmax" | "argmin"):
            last = np.moveaxis(sources[0], tensor.axes, range(-len(tensor.axes), 0))
            return getattr(np, tensor.reducer)(last.reshape(math.prod(tensor.shape), -1), -1).reshape(tensor.shape)
        case Reduced():
            ufunc = getattr(np, tensor.reducer)
            return (ufunc.accumulate if tensor.running else ufunc.reduce)(sources[0], tensor.axes, tensor.dtype)
        case Matmul():
            return np.matmul(*sources).astype(tensor.dtype)
    return current().sources[tensor]()


def _element(e: Expr, args: Sequence[Any]) -> Any:
    match e:
        case Const(value):
            return value
        case Affine():
            return sum(arg * factor for arg, factor in zip(args, e.factors, strict=True)) + e.offset
        case Load(source):
            return current().known[source][
                tuple(np.clip(at, 0, n - 1) for at, n in zip(args, source.shape, strict=True))
            ]
        case Op("cast"):
            return args[0]
        case Op("where"):
            return np.where(*args)
        case Op(name) if ufunc := OPS[name].ufunc:
            return ufunc(*args)
    return current().sources[e]()  # type: ignore[index]
