"""`x[mask]`, whose length depends on data. It is held at full size, so that it can be computed on and assigned back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fuser.errors import TraceError
from fuser.graph.nodes import Tensor
from fuser.trace.array import Array
from fuser.trace.elementwise import asarray, assigned, operand
from fuser.trace.state import refusal, users_line
from fuser.trace.views import dense


@dataclass(frozen=True, eq=False)
class Selection(NDArrayOperatorsMixin):
    """The elements of `values` where `mask`, which covers the axes from `axis` on, is true."""

    values: Array
    mask: Tensor
    axis: int
    line: str

    def refused(self) -> TraceError:
        return refusal(
            "the shape of x[mask] depends on data, so it can only be assigned back through that mask",
            "keep the shape, with np.where(mask, x, 0) or a reduction's where=mask",
            self.line,
        )

    def aligned(self, value: Any) -> Any:
        """An operand, laid over the axes of `values`."""
        if type(value) is Selection:
            if (value.mask, value.axis, value.values.ndim) != (self.mask, self.axis, self.values.ndim):
                raise value.refused()
            return value.values
        array = operand(value)
        after = self.values.ndim - self.axis - len(self.mask.shape)
        if not isinstance(array, Array) or array.ndim <= after:
            return array
        if array.shape[-after - 1] != 1:
            raise self.refused()
        return array[(..., *[None] * (len(self.mask.shape) - 1), *[slice(None)] * after)]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.get("out", ())
        if method != "__call__" or ufunc.signature or ufunc.nout != 1 or any(type(x) is not Selection for x in out):
            raise self.refused()
        if out:
            options["out"] = tuple(map(self.aligned, out))
        return replace(self, values=ufunc(*map(self.aligned, inputs), **options))

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def astype(self, dtype: Any) -> Selection:
        return replace(self, values=self.values.astype(dtype))

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else self.refused()

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self.refused()

    __array__ = __array_function__ = __bool__ = __getitem__ = __iter__ = __len__ = __setitem__ = _refuse


def select(array: Array, mask: Array, axis: int) -> Selection:
    return Selection(array.copy(), mask.tensor, axis, users_line())


def assign(array: Array, mask: Array, axis: int, value: Any) -> None:
    new = assigned(
        select(array, mask, axis).aligned(value if type(value) is Selection else asarray(value, array.dtype)),
        dense(array.shape),
        array.dtype,
    )
    condition = mask[(..., *[None] * (array.ndim - axis - mask.ndim))]
    array[...] = np.where(condition, new, array)
