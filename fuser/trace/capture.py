"""Everything that the function reads besides its arguments: globals, closure cells, defaults and attributes.

The function and its helpers run as copies, on stand-ins for such objects, and every read leaves a guard. Where a
read cannot be guarded, or the function changes captured state, the trace is good for one call only.
"""

from __future__ import annotations

import builtins
import functools
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from operator import getitem, is_
from types import CellType, FunctionType, MethodType, MethodWrapperType
from typing import Any

import numpy as np

from fuser.ir.dtypes import C_TYPES
from fuser.runtime import is_array
from fuser.trace import objects
from fuser.trace.arguments import Arguments
from fuser.trace.array import Array
from fuser.trace.bare import Bare
from fuser.trace.copies import Globals, copy_function
from fuser.trace.dispatch import static
from fuser.trace.elementwise import asarray
from fuser.trace.guards import Fetch, Guards
from fuser.trace.namespace import MATH, belongs_to_numpy, is_bound, module_of, stand_in
from fuser.trace.numbers import Number, fingerprint, pin
from fuser.trace.state import current, give_up, is_library, refusal
from fuser.trace.trees import MAPPING, NUMBER, OBJECT, SEQUENCE, VALUE, items_of, kind_of, rebuilt, rekeyed

SMALL_ARRAY = 4096
"""Bytes of a captured NumPy array that each call can afford to compare."""

MISSING: Any = object()

_PURE = {
    "_abc", "_bisect", "_collections", "_functools", "_heapq", "_operator", "_warnings", "abc", "bisect", "builtins",
    "cmath", "collections", "contextlib", "copy", "enum", "functools", "heapq", "itertools", "json", "math",
    "ml_dtypes", "numbers", "operator", "scipy", "statistics", "string", "textwrap", "types", "warnings",
}  # fmt: skip
"""Libraries whose functions give results that depend on their arguments alone."""
_FIXED = {"dataclasses", "decimal", "fractions", "fuser", "logging", "re", "typing"}
"""Libraries whose objects the function sees as they are."""
CACHED = type(functools.cache(len))
"""The class of functions under `functools.cache` or `lru_cache`."""
_PYTHONS = dict(vars(builtins))


class Capture:
    """`on_host` says that the call's arrays are NumPy's, so that captured NumPy arrays can join them."""

    def __init__(self, arguments: Arguments, on_host: bool) -> None:
        self.arguments, self.on_host = arguments, on_host
        self.guards = Guards()
        self.bare = Bare(self.guards)
        self.arrays: list[Any] = []
        self._stand_ins: dict[Hashable, Any] = {}
        self._originals: dict[int, tuple[Any, Any]] = {}
        self._reads: dict[Hashable, tuple[Fetch, Any, Any]] = {}
        self._write_backs: list[Callable[[], None]] = []

    def read(self, fetch: partial[Any], name: str = "") -> Any:
        """The stand-in for what `fetch` gives, now and in each call that reuses the trace."""
        value = fetch()
        place = (fetch.func, *map(id, fetch.args), *fetch.keywords.items())
        if place in self._reads and (self._reads[place][1] is value or _is_same_method(self._reads[place][1], value)):
            return self._reads[place][2]
        if is_array(value) and not isinstance(value, np.generic):
            made = self._array(value, fetch, name)
        else:
            self.guards.watch(fetch, value)
            made = self.adopt(value, name)
        self._reads[place] = fetch, value, made
        return made

    def adopt(self, value: Any, name: str = "") -> Any:
        cls = type(value)
        if cls is object or id(value) in self._originals or issubclass(cls, Array | Number):
            return value
        if (kind_of(cls) in (NUMBER, VALUE) or issubclass(cls, int | float)) and not _holds_objects(value):
            self.bare.instance(value)
            return value
        if id(value) not in self._stand_ins:
            self.remember(value, self._stand_in(value, name))
        return self._stand_ins[id(value)]

    def key(self, value: Any) -> Any:
        """For a dict's key or a set's member. A tensor can be one, and its stand-in could not."""
        return value if is_array(value) else self.adopt(value)

    def remember(self, value: Any, made: Any) -> None:
        self._stand_ins[id(value)] = made
        self._originals[id(made)] = value, made

    def original(self, value: Any) -> Any:
        return self._originals.get(id(value), (value,))[0]

    def _stand_in(self, value: Any, name: str) -> Any:
        cls = type(value)
        if kind_of(cls) in (SEQUENCE, MAPPING) or cls is set:
            return self._container(value, name)
        if cls is frozenset:
            return frozenset(map(self.key, value))
        if is_array(value):
            return self._array(value, lambda: value, name)
        if cls is MethodType and not is_library(getattr(value.__func__, "__module__", None) or "builtins"):
            return MethodType(self.adopt(value.__func__), self.adopt(value.__self__))
        if cls is property and value.fget:
            return self.adopt(value.fget)
        if cls is partial:
            made = partial(self.adopt(value.func), *self.adopt(value.args, name), **self.adopt(value.keywords, name))
            made.__dict__ = self.read(partial(getattr, value, "__dict__"), name)
            return made
        if cls is FunctionType and id(value.__globals__) in self._originals:
            return value  # made by the copy of another
        if cls is FunctionType and (not is_library(value.__globals__.get("__name__", "")) or _decorates(value)):
            return self._function(value)
        if cls is CACHED or (cls.__module__.startswith("fuser.") and hasattr(value, "__wrapped__")):
            return objects.proxy(self, value, name)  # cached and jitted functions can have attributes
        if lookup := _lookup(value):
            return lambda *args, **kwargs: self.read(
                partial(lookup, *self.restored(args), **self.restored(kwargs)), name
            )
        package = module_of(value).partition(".")[0]
        if type(value).__module__.startswith("fuser.") or package in _FIXED:
            self.bare.library(value, package)
            return value
        if cls is ContextVar and value.name.startswith("numpy."):  # set by `np.errstate`, which kernels ignore
            return value
        if cls is np.ufunc and value.__name__.endswith("(vectorized)"):  # by `np.frompyfunc`
            give_up(f"it uses {name}, whose Python function cannot be watched")
        if belongs_to_numpy(value):
            return stand_in(value)
        if objects.is_routine(value):
            self.bare.library(value, package)
            owner = getattr(value, "__self__", None)
            if type(owner) is np.ufunc or (is_array(owner) and not isinstance(owner, np.generic)):
                return getattr(self.adopt(owner, name), value.__name__)
            return MATH.get(value, value) if package in _PURE and not is_bound(value) else self.impure(value)
        if isinstance(value, type) and package in _PURE and not _is_made_by_call(value):
            return value
        if isinstance(value, type) and (kind_of(value) is VALUE or issubclass(value, BaseException)):
            return self.bare.cls(value)
        return objects.proxy(self, value, name)

    def impure(self, function: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            give_up(f"it calls {getattr(function, '__qualname__', function)}, whose result may change")
            return function(*map(self._plain, args), **{key: self._plain(value) for key, value in kwargs.items()})

        return call

    def _plain(self, value: Any) -> Any:
        return value if isinstance(value, Array) else self.original(pin(value))

    def _array(self, value: Any, fetch: Fetch, name: str) -> Any:
        is_numpy = isinstance(value, np.ndarray)
        small = is_numpy and value.nbytes <= SMALL_ARRAY
        if is_numpy and value.dtype.newbyteorder("=") not in C_TYPES:
            give_up(f"it reads {name}, an array of {value.dtype}")
            return value
        if is_numpy and not self.on_host and not small:
            cause = f"the captured NumPy array {name} is not on the arguments' device, and is too large to compile in"
            return objects.Unusable(cause, "pass it as an argument, or convert it to the arguments' library")

        def pinned() -> Any:
            self.guards.equal(lambda: _contents(fetch()))
            return value.copy()

        if is_numpy and not self.on_host:
            made = asarray(pinned())
            made.writeable = False
        else:
            made = self.arguments.add(value, name or "captured")
            self.guards.array(fetch)
            self.arrays.append(value)
            if small and made.storage.base == made.window:
                current().sources[made.storage.input(made.window)] = pinned  # type: ignore[attr-defined]
        self._originals[id(made)] = value, made
        return made

    def _container(self, value: Any, name: str) -> Any:
        """A copy that holds stand-ins. What the function does to the copy is done to the original afterwards."""
        cls = self.bare.cls(type(value))
        if kind_of(cls) is SEQUENCE and cls is not list:
            items = items_of(value)
            made = rebuilt(value, [self.adopt(item, f"{name}_{place}") for place, item in enumerate(items)])
            if hasattr(value, "__dict__"):
                made.__dict__ = self.read(partial(getattr, value, "__dict__"), name)
            return made
        made = value.copy()
        self.remember(value, made)
        self.guards.equal(partial(len if cls is list else tuple, value))
        if cls is not list and not all(type(key) is str for key in value):  # 1 equals 1.0, and 0.0 equals -0.0
            self.guards.equal(lambda: tuple(map(id, value)))
        if cls is OrderedDict:
            made.__dict__ = self.read(partial(getattr, value, "__dict__"), name)
        if cls is defaultdict:
            self._attribute(made, value, "default_factory", name)
        for key in range(len(value)) if cls is list else () if cls is set else value:
            made[key] = self.read(partial(getitem if cls is list else dict.get, value, key), f"{name}_{key}")
        before = contents(rekeyed(made, self.key))

        def write_back() -> None:
            if not unchanged(made, before):
                give_up(f"it changes {name}")
                new = self.restored(made.copy())
                value.clear()
                (value.extend if cls is list else value.update)(new)

        self._write_backs.append(write_back)
        return made

    def _attribute(self, made: Any, value: Any, attribute: str, name: str) -> None:
        setattr(made, attribute, before := self.read(partial(getattr, value, attribute), name))

        def write_back() -> None:
            if (now := getattr(made, attribute)) is not before:
                self.assign(partial(setattr, value, attribute), getattr(value, attribute), now, f"{name}.{attribute}")

        self._write_backs.append(write_back)

    def _function(self, function: FunctionType) -> FunctionType:
        real = function.__code__
        cells = list(zip(real.co_freevars, function.__closure__ or (), strict=True))
        new = [name for name, cell in cells if name != "__class__" and id(cell) not in self._stand_ins]
        for name, cell in cells:
            if name in new:
                self.remember(cell, CellType())
        closure = tuple(self._stand_ins.get(id(cell), cell) for _, cell in cells)
        copy = copy_function(function, self._globals(function.__globals__), closure or None)
        self.remember(function, copy)
        self.bare.function(function)
        copy.__doc__, copy.__module__ = function.__doc__, function.__module__
        with suppress(NameError):  # since Python 3.14, reading them evaluates them
            copy.__annotations__ = function.__annotations__
        self.guards.watch(partial(getattr, function, "__code__"), real)
        for attribute in ("__defaults__", "__kwdefaults__", "__dict__"):
            if getattr(function, attribute):
                self._attribute(copy, function, attribute, function.__name__)

        def write_back() -> None:
            if vars(copy) and id(vars(copy)) not in self._originals:
                give_up(f"it gives {function.__name__} an attribute")
                vars(function).update(self.restored(vars(copy)))

        self._write_backs.append(write_back)
        for name, cell in cells:
            if name in new:
                self._fill(self._stand_ins[id(cell)], cell, name)
        return copy

    def _fill(self, made: CellType, cell: CellType, name: str) -> None:
        fetch = partial(_held, cell) if _held(cell) is MISSING else partial(getattr, cell, "cell_contents")
        if (before := self.read(fetch, name)) is not MISSING:
            made.cell_contents = before

        def write_back() -> None:
            if _held(made) is not before:
                self.assign(partial(setattr, cell, "cell_contents"), _held(cell), _held(made), name)

        self._write_backs.append(write_back)

    def _globals(self, real: dict[str, Any]) -> Globals:
        if (id(real), "globals") in self._stand_ins:
            return self._stand_ins[id(real), "globals"]
        seen: dict[str, Any] = {}

        def read(name: str) -> Any:
            value = self.read(partial(real.get, name, MISSING), name)
            if value is MISSING:
                builtin = partial(vars(builtins).get, name, MISSING)
                if name in _PYTHONS and builtin() is _PYTHONS[name]:
                    self.guards.watch(builtin, _PYTHONS[name])
                else:  # patched, or added as `_` is by `gettext.install`
                    value = self.read(builtin, name)
            seen[name] = objects.BUILTINS[name] if value is MISSING else value
            return seen[name]

        def write_back() -> None:
            for name, value in dict.items(made):
                if value is not seen.get(name, MISSING) and not name.startswith("__"):
                    self.assign(partial(real.__setitem__, name), real.get(name, MISSING), value, name)

        made = self._stand_ins[id(real), "globals"] = _Unlisted(real, read)
        self._originals[id(made)] = real, made
        made["__builtins__"] = objects.BUILTINS
        made["__package__"] = real.get("__package__")
        self._write_backs.append(write_back)
        return made

    def assign(self, store: Callable[[Any], None], old: Any, value: Any, name: str) -> None:
        """Does what the function did to a captured variable or attribute."""
        new = self.restored(value)
        if new is not old and not (kind_of(type(new)) in (NUMBER, VALUE) and fingerprint(new) == fingerprint(old)):
            give_up(f"it changes {name}")
            store(new)

    def restored(self, value: Any) -> Any:
        """What may outlive the trace: `value` without stand-ins or traced values."""
        if id(value) in self._originals:
            return self.original(value)
        if (kind := kind_of(type(value))) in (SEQUENCE, MAPPING):
            items = value.values() if kind is MAPPING else items_of(value)
            made = rekeyed(rebuilt(value, map(self.restored, items)), self.restored)
            if type(made) is defaultdict:
                made.default_factory = self.original(made.default_factory)
            return made
        if type(value) is set:
            return rekeyed(value.copy(), self.restored)
        kept = static(
            value, "storing it outside the function", "return it, or write into an existing array with x[...] = v"
        )
        return kept.copy() if type(kept) is np.ndarray and kept is not value else kept

    def finish(self) -> None:
        for write_back in self._write_backs:
            write_back()
        self.bare.finish()


class _Unlisted(Globals):
    """It holds only the names that were read, so the function must not list them."""


def _listing(method: Callable[..., Any]) -> Callable[..., Any]:
    def checked(names: Globals) -> Any:
        if isinstance(sys._getframe(1).f_globals, Globals):
            raise refusal("the function goes through all of globals()", "read each by its name, or keep them in a dict")
        return method(names)

    return checked


for _name in ("__iter__", "__len__", "keys", "values", "items", "copy"):
    setattr(_Unlisted, _name, _listing(getattr(dict, _name)))


def contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(items_of(container))


def unchanged(container: Any, before: list[Any]) -> bool:
    now = contents(container)
    return len(now) == len(before) and all(map(is_, now, before))


def _holds_objects(value: Any) -> bool:
    return type(value) is frozenset and any(kind_of(type(member)) is OBJECT for member in value)


def _lookup(value: Any) -> Any:
    """If calling it gives what a cache or a registry holds, the function that each call can ask again."""
    if type(value) is MethodWrapperType and type(value.__self__) is CACHED and value.__name__ == "__call__":
        return value.__self__
    return value if type(value) is FunctionType and value.__qualname__ == "singledispatch.<locals>.dispatch" else None


def _is_made_by_call(cls: type) -> bool:
    """As by `make_dataclass`. Then it has the name of a library that does not know it."""
    return cls.__module__ in ("abc", "types") and not hasattr(sys.modules[cls.__module__], cls.__name__)


def _is_same_method(a: Any, b: Any) -> bool:
    return type(a) is MethodType and a == b


def _held(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return MISSING


def _contents(array: Any) -> tuple[Any, ...]:
    return type(array), array.dtype, array.shape, array.tobytes()


def _decorates(function: Any) -> bool:
    """Whether it is a library's wrapper, such as `np.errstate`'s, around a function of the user's."""
    return hasattr(function, "__wrapped__") and not is_library(function.__module__ or "")
