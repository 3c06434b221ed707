"""The array that the user's function gets. It reports the logical dtype, and has NumPy's views and writes."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tuner.verify.reference.elementwise import unknown_operation
from tuner.verify.reference.interval import Interval, cast, point
from tuner.verify.reference.value import History, Trait, Value, held

Move = Callable[[np.ndarray], np.ndarray]

HANDLERS: dict[Any, Callable[..., Any]] = {}
"""By NumPy function, or by the name of a ufunc's method. That of `np` itself gives the module's stand-in."""

_METHODS = "all any argmax argmin clip conj conjugate cumprod cumsum diagonal dot max mean min prod ravel repeat round"
_METHODS += " squeeze std sum swapaxes take trace var"


def handles(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(handler: Callable[..., Any]) -> Callable[..., Any]:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def share(handler: Callable[..., Any], *functions: Any) -> None:
    """One handler for several functions. It gets the function first."""
    HANDLERS.update({function: functools.partial(handler, function) for function in functions})


class Bounded(NDArrayOperatorsMixin):
    """A write gives the array that owns the memory a new value. A view repeats its `moves` on the owner's value."""

    device = "cpu"

    def __init__(self, value: Value, owner: Bounded | None = None, moves: tuple[Move, ...] = ()) -> None:
        self._value, self._owner, self._moves = value, owner, moves
        self._seen = None if owner is None else owner.value
        self.shape, self.dtype = value.shape, value.dtype
        self.scalar = not value.shape and owner is None
        """It stands for a NumPy scalar, so `+=` makes a new one."""

    @property
    def value(self) -> Value:
        if self._owner is not None and self._seen is not self._owner.value:
            self._seen = self._owner.value
            self._value = held(self._seen.whole().map(self._viewed), self._seen.history)
        return self._value

    def _viewed(self, array: np.ndarray) -> np.ndarray:
        return functools.reduce(lambda moved, move: move(moved), self._moves, array)

    def viewed_as(self, value: Value, move: Move) -> Bounded:
        return Bounded(value, self if self._owner is None else self._owner, (*self._moves, move))

    def write(self, key: Any, new: Value) -> None:
        """`self[key] = new`, for a key of plain indices and a value of this dtype."""
        owner = self if self._owner is None else self._owner
        if owner is self and key is Ellipsis and new.shape == self.shape:
            self._value = new
            return
        old, given = owner.value.whole(), new.whole()
        pairs = [(old.low, given.low), (old.high, given.high)][: 1 if old.exact and given.exact else 2]
        ends = [end.copy("K") for end, _ in pairs]
        for end, (_, source) in zip(ends, pairs, strict=True):
            self._viewed(end)[key] = source
        owner._value = held(Interval(ends[0], ends[-1]), owner.value.history | new.history)

    def known(self) -> np.ndarray:
        """The elements, if they depend on no argument."""
        if Trait.DATA in self.value.history.traits:
            raise unknown_operation("a conversion of an array's values to plain NumPy or Python")
        ends = self.value.whole()
        return ends.low if ends.exact else cast(point((ends.low + ends.high.astype(np.float64)) / 2), self.dtype).low

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: self._value.size)
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    T = property(np.transpose)
    mT = property(np.matrix_transpose)
    real = property(np.real)
    imag = property(np.imag)
    flags = property(lambda self: self.value.whole().low.flags)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS.split():
            return functools.partial(getattr(np, name), self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        raise unknown_operation(f"ndarray.{name}")

    def astype(self, dtype: Any, order: str = "K", *ignored: Any, copy: bool = True, **checks: Any) -> Bounded:
        return HANDLERS[np.array](self, np.dtype(dtype), order=order, copy=copy or None)

    def copy(self, order: str = "C") -> Bounded:
        return self.astype(self.dtype, order)

    def reshape(self, shape: Any, /, *more: Any, **options: Any) -> Any:
        return HANDLERS[np.reshape](self, (shape, *more) if more else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return HANDLERS[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Bounded:
        return self.ravel(order).copy()

    def view(self) -> Bounded:
        return self[...]

    def fill(self, value: Any) -> None:
        self[...] = value

    def item(self, *at: Any) -> Any:
        return self.known().item(*at)

    def tolist(self) -> Any:
        return self.known().tolist()

    def __getitem__(self, key: Any) -> Any:
        return HANDLERS[operator.getitem](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        HANDLERS[operator.setitem](self, key, value)

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))

    def __iter__(self) -> Iterator[Bounded]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.known())

    def __index__(self) -> int:
        return operator.index(self.known())

    def __int__(self) -> int:
        return int(self.known())

    def __float__(self) -> float:
        return float(self.known())

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.known(), dtype)

    def __repr__(self) -> str:
        return f"<bounded {self.dtype.name}{list(self.shape)}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method not in HANDLERS:
            raise unknown_operation(f"{ufunc.__name__}.{method}")
        out, handler = options.pop("out", None), HANDLERS.get(ufunc) if method == "__call__" else None
        mask = options.pop("where", True) if method == "__call__" else True
        results = handler(*inputs, **options) if handler else HANDLERS[method](ufunc, *inputs, **options)
        if isinstance(results, tuple):
            return tuple(_into(*pair, mask) for pair in zip(out or (None, None), results, strict=True))
        return _into(out[0] if out else None, results, mask)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        return call(function, *args, **kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return HANDLERS[np]()


@functools.cache
def _positional(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # older NumPy has none for its C functions
        return []
    return [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A function with no handler runs in plain NumPy, if its operands depend on no argument.

    Handlers never see `out`, and get the arguments that follow it by name.
    """
    if "out" in (names := _positional(function)):
        place = names.index("out")
        args, kwargs = args[:place], dict(zip(names[place:], args[place:], strict=False)) | kwargs
    out = kwargs.pop("out", None)
    if function in HANDLERS:
        return _into(out, HANDLERS[function](*args, **kwargs), True)
    if any(Trait.DATA in x.value.history.traits for x in bounded_in((args, kwargs))):
        raise unknown_operation(function.__name__)
    plain_args, plain_kwargs = replaced((args, kwargs), Bounded.known)
    return _into(out, function(*plain_args, **plain_kwargs), True)


def _into(out: Any, result: Any, mask: Any) -> Any:
    if out is None or (isinstance(out, Bounded) and out.scalar):
        return result
    target = wrap(out)
    target[...] = result if mask is True else np.where(mask, wrap(result).astype(target.dtype), target)
    return target


def wrap(x: Any) -> Bounded:
    """An array or a number of the function's own, as an exact constant."""
    if isinstance(x, Bounded):
        return x
    if bounded_in(x):
        return HANDLERS[np.array](x)
    array = np.array(x)
    whole = array.dtype.kind in "biu" or bool((np.rint(array) == array).all())
    return Bounded(held(point(array), History(Trait.NONE if whole else Trait.FRACTIONAL)))


def replaced(tree: Any, change: Callable[[Bounded], Any]) -> Any:
    """The arguments of a NumPy call, with `change` applied to each Bounded in them."""
    if isinstance(tree, Bounded):
        return change(tree)
    if isinstance(tree, tuple | list):
        return (tuple if isinstance(tree, tuple) else list)(replaced(item, change) for item in tree)
    return {key: replaced(item, change) for key, item in tree.items()} if isinstance(tree, dict) else tree


def bounded_in(tree: Any) -> list[Bounded]:
    found: list[Bounded] = []
    replaced(tree, found.append)
    return found
