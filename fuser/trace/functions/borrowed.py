"""Functions that NumPy writes in Python over others that we trace. We run NumPy's own code, with our `np`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from types import FunctionType
from typing import Any

import numpy as np

from fuser.trace.copies import Globals, copy_function
from fuser.trace.dispatch import implements
from fuser.trace.namespace import belongs_to_numpy, stand_in

_BORROWED = (
    np.column_stack, np.cross, np.diff, np.dstack, np.gradient, np.hstack, np.isneginf, np.isposinf, np.kron,
    np.linalg.outer, np.linalg.trace, np.meshgrid, np.outer, np.polyval, np.sinc, np.stack, np.tensordot, np.trapezoid,
    np.tril, np.triu, np.unstack, np.vstack,
)  # fmt: skip


@cache
def _copy(function: FunctionType) -> FunctionType:
    def read(name: str) -> Any:
        value = function.__globals__[name]
        if type(value) is FunctionType and name.startswith("_"):
            return _copy(value)
        return stand_in(value) if belongs_to_numpy(value) else value

    return copy_function(function, Globals(function.__globals__, read), function.__closure__)


def _run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return _copy(function.__wrapped__)(*args, **kwargs)  # type: ignore[attr-defined]


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    return _run(np.take_along_axis, arr.ravel() if axis is None else arr, indices, axis or 0)


for _function in _BORROWED:
    implements(_function)(partial(_run, _function))
