"""From a call of a NumPy function to its traced form. What has none runs in NumPy, if its operands are known."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from fuser.ir.dtypes import C_TYPES
from fuser.trace import array as arrays
from fuser.trace.numbers import Number, pin
from fuser.trace.state import give_up, refusal

F = TypeVar("F", bound=Callable[..., Any])

IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}
"""By NumPy function, or by the name of a ufunc's method. One that returns NotImplemented leaves the call to NumPy."""

CONSTRUCTORS: set[Any] = set()
"""Traced even with no traced operand, so that their results take no memory."""

_SHAPED_BY_DATA = {
    "argwhere",
    "bincount",
    "compress",
    "extract",
    "flatnonzero",
    "nonzero",
    "trim_zeros",
    "unique",
    "where",
}
_NEVER = {
    "as_strided", "at", "fill_diagonal", "may_share_memory", "place", "put", "put_along_axis", "putmask",
    "shares_memory",
}  # fmt: skip
"""They work on memory, which a known value does not have."""
_READS_FILES = {"fromfile", "genfromtxt", "load", "loadtxt"}
_READS_SETTINGS = {"get_printoptions", "getbufsize", "geterr", "geterrcall"}


def implements(*functions: Any, constructor: bool = False) -> Callable[[F], F]:
    def register(implementation: F) -> F:
        IMPLEMENTATIONS.update(dict.fromkeys(functions, implementation))
        CONSTRUCTORS.update(functions if constructor else ())
        return implementation

    return register


def leaves(value: Any) -> Iterator[Any]:
    if type(value) in (tuple, list):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def is_traced(value: Any) -> bool:
    """Whether there is a traced array or number in it, at any depth."""
    cls = type(value)
    return any(map(is_traced, value)) if cls in (tuple, list) else cls is Number or issubclass(cls, arrays.Array)


def static(value: Any, use: str = "a size or an axis", way_out: str = "pass it as a Python int or tuple") -> Any:
    """`value` with real numbers and arrays in place of traced ones."""
    if type(value) in (tuple, list):
        return type(value)(static(item, use, way_out) for item in value)
    if type(value) is slice:
        return slice(*static((value.start, value.stop, value.step), "a slice's bound"))
    if isinstance(value, arrays.Array):
        held = value.concrete(use, way_out)
        return held[()] if type(value) is arrays.Scalar else held
    return pin(value)


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    given = {name: value for name, value in kwargs.items() if value is not np._NoValue}
    if function in IMPLEMENTATIONS and (function in CONSTRUCTORS or is_traced((*args, *given.values()))):
        outcome = IMPLEMENTATIONS[function](*args, **given)
        if outcome is not NotImplemented:
            return outcome
    return in_numpy(function, function.__name__, args, given)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: Mapping[str, Any]) -> Any:
    for operand in inputs:
        if not isinstance(operand, (arrays.Array, Number, np.ndarray)) and hasattr(operand, "__array_ufunc__"):
            return NotImplemented
    if method == "__call__" and ufunc in IMPLEMENTATIONS:
        return IMPLEMENTATIONS[ufunc](*inputs, **options)
    outcome = IMPLEMENTATIONS[method](ufunc, *inputs, **options) if method in IMPLEMENTATIONS else NotImplemented
    if outcome is not NotImplemented:
        return outcome
    return in_numpy(getattr(ufunc, method), f"{ufunc.__name__}.{method}".removesuffix(".__call__"), inputs, options)


def in_numpy(function: Callable[..., Any], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    use, way_out = f"{name} has no compiled form here, and NumPy's", "call it outside the jitted function"
    if name.partition("_")[0] in _SHAPED_BY_DATA:
        use, way_out = (
            f"the shape of {name}'s result",
            "keep the shape, with np.where(mask, x, 0) or a reduction's where=",
        )
    if (name.rpartition(".")[2] in _NEVER and is_traced(args)) or is_traced(kwargs.get("out")):
        raise refusal(f"{name} is not supported", way_out)
    if name in _READS_FILES:
        give_up(f"it reads a file with {name}")
    if name in _READS_SETTINGS:
        give_up(f"it reads NumPy's settings with {name}")
    values = {key: static(value, use, way_out) for key, value in kwargs.items()}
    return adopted(function(*static(tuple(args), use, way_out), **values))


def adopted(value: Any) -> Any:
    """NumPy's result, with arrays that traced values can be assigned to."""
    if type(value) in (tuple, list):
        return type(value)(map(adopted, value))
    if type(value) is np.ndarray and value.dtype in C_TYPES:
        return IMPLEMENTATIONS[np.asarray](value)
    return value
