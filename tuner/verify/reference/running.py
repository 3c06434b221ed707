"""Runs one call of the user's function on the host: with bounds, or in plain NumPy."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

import fuser.random
from fuser.runtime import Backend
from fuser.trace import trees
from tuner.verify.reference import movement, products, statistics, tiles  # noqa: F401  (they register handlers)
from tuner.verify.reference.array import HANDLERS, Bounded, bounded_in, call, share, wrap
from tuner.verify.reference.elementwise import LIBRARY_ULPS
from tuner.verify.reference.interval import cast, pad, point, widen, working
from tuner.verify.reference.rebinding import Rebinder
from tuner.verify.reference.value import History, Trait, Value, held

SEED = 0x5EED
"""Of the random numbers in every run, and in the kernels under test."""


@dataclass(frozen=True)
class Invocation:
    """A call. Its runs take host arrays in place of the distinct arrays `originals`, and change neither."""

    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    originals: Sequence[Any]
    backend: Backend

    def bounded(self, arrays: Sequence[np.ndarray], counted: bool) -> tuple[Any, list[Value]]:
        """What the function returns, and what each array holds afterwards."""
        tiles.keep_freed_memory()
        given = [
            _data(array, Trait.NONE if counted and array.dtype.kind not in "iu" else Trait.ARBITRARY)
            for array in arrays
        ]
        return self._run(given, wrap, _bounded_routine), [array.value for array in given]

    def plain(self, arrays: Sequence[np.ndarray]) -> tuple[Any, list[np.ndarray]]:
        given = [array.copy("K") for array in arrays]
        return self._run(given, lambda array: array, lambda routine: routine), given

    def _run(self, given: Sequence[Any], constant: Callable[[Any], Any], routine: Callable[[Any], Any]) -> Any:
        known = dict(zip(map(id, self.originals), given, strict=True))

        def array(value: Any) -> Any:
            if id(value) in known:
                return known[id(value)]
            return constant(value.copy() if isinstance(value, np.ndarray) else self.backend.to_host(value))

        with np.errstate(all="ignore"), fuser.random.seeded(SEED):
            return Rebinder(array, routine).call(self.function, self.args, self.kwargs)


def _data(array: np.ndarray, traits: Trait) -> Bounded:
    made = Bounded(held(point(array), History(Trait.DATA | traits)))
    made.scalar = False
    return made


def _bounded_routine(routine: Any) -> Any:
    if routine in _STAND_INS:
        return _STAND_INS[routine]

    def adopted(*args: Any, **kwargs: Any) -> Any:
        """An array from NumPy becomes a Bounded: it may be assigned to, and kernels may do its arithmetic."""
        result = call(routine, *args, **kwargs) if bounded_in((args, kwargs)) else routine(*args, **kwargs)
        return movement.filled(np.asarray, result) if type(result) is np.ndarray else result

    return adopted


def _uniform(size: Any = (), dtype: Any = np.float32, *, low: Any = 0.0, high: Any = 1.0) -> Any:
    unit = _data(np.asarray(fuser.random.uniform(size, dtype)), Trait.FRACTIONAL)
    return _scaled(unit.astype(working(unit.dtype)), low, high - low).astype(dtype)


def _normal(size: Any = (), dtype: Any = np.float32, *, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    drawn = widen(point(fuser.random.normal(size, working(np.dtype(dtype)))), 2 * LIBRARY_ULPS)
    history = History(Trait.DATA | Trait.COMPUTED | Trait.FRACTIONAL)
    return _scaled(Bounded(held(drawn, history)), loc, scale).astype(dtype)


def _scaled(x: Any, offset: Any, factor: Any) -> Any:
    return x if type(offset) is type(factor) is float and (offset, factor) == (0, 1) else x * factor + offset


def _spaced(routine: Callable[..., np.ndarray], *args: Any, **kwargs: Any) -> Any:
    """A kernel computes each element from the start and the step, which rounds at the scale of the largest."""
    made = wrap(call(routine, *args, **kwargs))
    if Trait.FRACTIONAL not in made.value.history.traits:
        return made
    wide = made.known().astype(working(made.dtype))
    ends = pad(point(wide), 2 * np.finfo(wide.dtype).eps * np.abs(wide).max())
    return Bounded(held(cast(ends, made.dtype), History(Trait.COMPUTED | Trait.FRACTIONAL)))


def _in_numpys_words(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Runs the Python code in which NumPy spells a function with others that have bounds."""

    def routine(value: Any) -> Any:
        private = type(value) is FunctionType and value.__name__.startswith("_")
        return rebind.copied(value) if private else _bounded_routine(value)

    rebind = Rebinder(wrap, routine)
    return rebind.copied(function.__wrapped__)(*args, **kwargs)


_SPELLED = "cross cumulative_prod cumulative_sum diff gradient isneginf isposinf kron polyval sinc trapezoid"
share(_in_numpys_words, np.linalg.trace, *(getattr(np, name) for name in _SPELLED.split()))
HANDLERS[np] = lambda: Rebinder(wrap, _bounded_routine)(np)

_as_array = functools.partial(HANDLERS[np.array], copy=None)
_STAND_INS: dict[Any, Callable[..., Any]] = {
    fuser.random.uniform: _uniform,
    fuser.random.normal: _normal,
    np.broadcast: lambda *arrays: np.broadcast(*(np.broadcast_to(0, np.shape(x)) for x in arrays)),
    np.array: HANDLERS[np.array],
    np.asarray: _as_array,
    np.asanyarray: _as_array,
    np.ascontiguousarray: functools.partial(_as_array, order="C", ndmin=1),
    np.asfortranarray: functools.partial(_as_array, order="F", ndmin=1),
    np.full: functools.partial(movement.filled, np.full),
    np.empty: functools.partial(movement.filled, np.zeros),
    np.arange: functools.partial(_spaced, np.arange),
    np.linspace: functools.partial(_spaced, np.linspace),
}


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Everything in nested results, with the subscripts that reach it."""
    kind = trees.kind_of(type(tree))
    if kind in (trees.SEQUENCE, trees.MAPPING):
        for key, item in tree.items() if kind is trees.MAPPING else enumerate(trees.items_of(tree)):
            yield from leaves(item, f"{path}[{key!r}]")
    elif dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        for field in dataclasses.fields(tree):
            yield from leaves(getattr(tree, field.name), f"{path}.{field.name}")
    else:
        yield path, tree
