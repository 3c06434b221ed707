"""The stand-in for an ndarray: a view of a storage. Its methods and operators are NumPy's functions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fuser import limits
from fuser.errors import LimitError
from fuser.graph.nodes import Shape, Tensor
from fuser.ir.dtypes import DType
from fuser.trace import known
from fuser.trace.numbers import is_number, peek
from fuser.trace.state import CURRENT, escaped, refusal, users_line
from fuser.trace.storage import Storage
from fuser.trace.views import View, dense

_METHODS = {
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "clip", "conj", "conjugate", "cumprod",
    "cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "ravel", "repeat", "round", "searchsorted",
    "squeeze", "std", "sum", "swapaxes", "take", "trace", "var",
}  # fmt: skip
"""Those that are NumPy's function of the same name."""


class Array(NDArrayOperatorsMixin):
    __slots__ = ("storage", "window", "writeable")
    device = "cpu"

    def __init__(self, storage: Storage, view: View, writeable: bool = True) -> None:
        self.storage, self.window, self.writeable = storage, view, writeable
        storage.trace.operations += 1
        if storage.trace.operations > limits.OPERATIONS:
            raise LimitError(
                f"the function runs more than {limits.OPERATIONS:,} array operations; call it in a loop, "
                f"or replace its loop by operations on whole arrays\n  {users_line()}"
            )
        if len(view.shape) > limits.RANK:
            raise LimitError(
                f"an array has {len(view.shape)} axes; merge them into at most {limits.RANK}\n  {users_line()}"
            )

    @property
    def tensor(self) -> Tensor:
        """The elements as they are now."""
        if self.storage.trace is not CURRENT.get():
            raise escaped()
        return self.storage.read(self.window)

    def store(self, value: Tensor) -> None:
        """Replaces the elements by those of a tensor of this shape and dtype."""
        if not self.writeable:
            raise ValueError(f"assignment destination is read-only\n  {users_line()}")
        if self.size:
            if self.window.repeats:
                raise refusal(
                    "several elements of this array share their memory, so a write is ambiguous", "write to a copy"
                )
            self.storage.write(self.window, value)

    def ghost(self) -> Any:
        return self.window.ghost(self.writeable)

    def like(self, ghost: Any) -> Array:
        """The view that NumPy made of this array's ghost."""
        return Array(self.storage, self.window.like(ghost), ghost.flags.writeable)

    def concrete(self, use: str, way_out: str) -> Any:
        """The elements as a read-only ndarray, if they depend on no array argument."""
        if not known.is_known(self.tensor):
            raise refusal(f"{use} needs an array's values, which are not known until the kernels run", way_out)
        return known.evaluate(self.tensor)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    @property
    def dtype(self) -> DType:
        return self.storage.contents.dtype

    @property
    def shape(self) -> Shape:
        return self.window.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        self.window = self.reshape(shape, copy=False).window

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: self.window.size)
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    strides = property(lambda self: tuple(stride * self.itemsize for stride in self.window.strides))
    T = property(np.transpose)
    mT = property(np.matrix_transpose)
    real = property(np.real)
    imag = property(np.imag)

    @property
    def flags(self) -> _Flags:
        c, f = self.window.is_contiguous("C"), self.window.is_contiguous("F")
        return _Flags(c_contiguous=c, contiguous=c, f_contiguous=f, fortran=f, writeable=self.writeable, aligned=True)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)
        if name.startswith("_") or not (hasattr(np.ndarray, name) or name in ("get", "set")):
            raise AttributeError(f"an array has no attribute {name!r}")
        raise refusal(f"ndarray.{name} is not supported", "use it outside the jitted function")

    def astype(
        self, dtype: Any, order: str = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> Array:
        if (order, casting) != ("K", "unsafe"):
            np.empty(0, self.dtype).astype(dtype, order, casting)  # type: ignore[call-overload]
        return self._alike(dispatch.IMPLEMENTATIONS[np.array](self, np.dtype(dtype), order=order, copy=copy or None))

    def copy(self, order: str = "C") -> Array:
        return self.astype(self.dtype, order)

    def _alike(self, array: Array) -> Array:
        return array

    def __copy__(self, memo: Any = None) -> Array:
        return self.copy("K")

    __deepcopy__ = __copy__

    def reshape(self, shape: Any, /, *more: Any, **options: Any) -> Array:
        return dispatch.call(np.reshape, (self, (shape, *more) if more else shape), options)

    def transpose(self, *axes: Any) -> Array:
        return dispatch.call(np.transpose, (self, axes[0] if len(axes) == 1 else axes or None), {})

    def flatten(self, order: str = "C") -> Array:
        return self.ravel(order).copy()

    def view(self, dtype: Any = None) -> Array:
        if dtype is not None and np.dtype(dtype) != self.dtype:
            raise refusal("a view with another dtype is not supported", "take it outside, and pass it as an argument")
        return Array(self.storage, self.window, self.writeable)

    def fill(self, value: Any) -> None:
        if np.ndim(value):
            raise ValueError("fill takes one number; assign an array with x[...] = value")
        self[...] = value

    def item(self, *at: Any) -> Any:
        return self.concrete("item()", _KEEP_AN_ARRAY).item(*at)

    def tolist(self) -> Any:
        return self.concrete("tolist()", _KEEP_AN_ARRAY).tolist()

    def __getitem__(self, key: Any) -> Any:
        return dispatch.IMPLEMENTATIONS[operator.getitem](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        dispatch.IMPLEMENTATIONS[operator.setitem](self, key, value)

    def __len__(self) -> int:
        return len(self.ghost())

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __bool__(self) -> bool:
        way_out = "select with np.where, np.maximum or np.minimum, and combine conditions with & and |"
        return bool(self.concrete("a branch (if, while, and, or, max, min)", way_out))

    def __index__(self) -> int:
        return operator.index(self.concrete("a size, an axis or a slice's bound", "pass it as a Python int"))

    def __int__(self) -> int:
        return int(self.concrete("int()", _KEEP_AN_ARRAY))

    def __float__(self) -> float:
        return float(self.concrete("a conversion to a float", _KEEP_AN_ARRAY))

    def __round__(self, digits: Any = None) -> Any:
        return round(self.concrete("round()", "use np.round")[()]) if digits is None else self.round(digits)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        way_out = "convert with astype, and call np.asarray and np.zeros from the jitted function or its helpers"
        return np.array(self.concrete("a real NumPy array or scalar", way_out), dtype, copy=copy)

    def __pow__(self, exponent: Any) -> Any:
        """NumPy's operator has shortcuts, of which these two differ from `np.power`."""
        if self.dtype == bool and type(peek(exponent)) is int and exponent == 2:
            return np.square(self, dtype=(np.ones(1, bool) ** 2).dtype)
        if self.dtype == np.float16 and type(peek(exponent)) is float and exponent == 0.5:
            return np.sqrt(self)
        return super().__pow__(exponent)

    def __repr__(self) -> str:
        return self._text(repr)

    def __str__(self) -> str:
        return self._text(str)

    def _text(self, convert: Callable[[Any], str]) -> str:
        if CURRENT.get() is self.storage.trace and known.is_known(self.tensor):
            return convert(dispatch.static(self))
        return f"<traced {self.dtype.name}{list(self.shape)}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return dispatch.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch.call(function, args, kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        from fuser.trace.namespace import stand_in

        return stand_in(np)


_KEEP_AN_ARRAY = "keep it a 0-d array (convert with astype), or return it and convert outside"


class Scalar(Array):
    """Stands for a NumPy scalar, such as a whole array's sum. It never changes, so `s += 1` makes a new one."""

    __slots__ = ()

    def __init__(self, storage: Storage, view: View) -> None:
        super().__init__(storage, view, writeable=False)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.dtype.type

    def _alike(self, array: Array) -> Array:
        return Scalar(array.storage, array.window)

    def __hash__(self) -> int:
        return hash(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or known.is_known(self.tensor) else repr(self)

    def __pow__(self, exponent: Any) -> Any:
        if type(exponent) is Scalar or is_number(exponent):
            return dispatch.IMPLEMENTATIONS[operator.pow](self, exponent)
        return NDArrayOperatorsMixin.__pow__(self, exponent)

    def __rpow__(self, base: Any) -> Any:
        if is_number(base):
            return dispatch.IMPLEMENTATIONS[operator.pow](base, self)
        return NDArrayOperatorsMixin.__rpow__(self, base)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """A NumPy scalar's `**` comes this way, and not to `__rpow__`."""
        if (ufunc, method) == (np.power, "__call__") and issubclass(type(inputs[0]), np.generic) and not options:
            return dispatch.IMPLEMENTATIONS[operator.pow](*inputs)
        return super().__array_ufunc__(ufunc, method, *inputs, **options)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    setattr(Scalar, f"__i{_name}__", getattr(Scalar, f"__{_name}__"))


class _Flags(SimpleNamespace):
    def __getitem__(self, name: str) -> bool:
        return getattr(self, {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable"}.get(name, name.lower()))


def fresh(tensor: Tensor, order: Shape | None = None) -> Array:
    """A new array. `order` lists its axes from outermost to innermost in memory."""
    view = dense(tensor.shape, order)
    return Array(Storage(tensor, view), view)


def result(tensor: Tensor, order: Shape | None = None) -> Array:
    """As `fresh`, but a scalar where NumPy's ufuncs and reductions give one."""
    return fresh(tensor, order) if tensor.shape else Scalar(Storage(tensor, dense(())), dense(()))


from fuser.trace import dispatch  # noqa: E402  (the methods above call through it)
