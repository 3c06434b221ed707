"""What `np`, `cupy` and `math` mean in a trace. They see `np.zeros` and `np.asarray`, as no protocol does."""

from __future__ import annotations

import importlib.util
import math
import sys
from collections.abc import Callable
from functools import lru_cache, partial, update_wrapper
from types import MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from fuser.trace import dispatch
from fuser.trace.elementwise import asarray
from fuser.trace.functions.ufuncs import SPECIAL, special
from fuser.trace.numbers import calculate, is_number, pin
from fuser.trace.state import CURRENT, refusal

_ARRAY_MODULES = ("numpy", "cupy")


def module_of(value: Any) -> str:
    """The name of the module that defines a function, a class or an object's class; or a module's own."""
    if isinstance(value, ModuleType):
        return value.__name__
    owner = getattr(value, "__self__", None) if type(value) in (MethodType, type(len)) else None
    if owner is not None:
        return module_of(owner)
    return (getattr(value, "__module__", None) if _is_named(value) else None) or type(value).__module__


def _is_named(value: Any) -> bool:
    """Whether it is a class or some kind of function, and no object with a state of its own."""
    return callable(value) and hasattr(value, "__name__") and not isinstance(value, np.vectorize)


def belongs_to_numpy(value: Any) -> bool:
    """Whether it is a module, function, class or generator of NumPy or CuPy, and so has a `stand_in`."""
    module = module_of(value)
    if module.partition(".")[0] not in _ARRAY_MODULES:
        return type(value) is np.ufunc
    return _is_random(module) or isinstance(value, ModuleType) or (_is_named(value) and not is_bound(value))


def is_bound(function: Any) -> bool:
    """Whether it is a method of an object, and so may read that object's state."""
    return not isinstance(getattr(function, "__self__", None), ModuleType | type | str | None)


def _is_random(module: str) -> bool:
    return module.split(".")[1:2] == ["random"]


class Namespace(ModuleType):
    """A module whose members are replaced by their stand-ins. A trace watches those that it reads."""

    def __init__(self, module: ModuleType, extras: dict[str, Any] | None = None) -> None:
        super().__init__(module.__name__)
        vars(self).update(extras or {}, _Namespace__module=module)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__module, name)
        if module_of(value).startswith(_ARRAY_MODULES) and not belongs_to_numpy(value):  # such as `np.s_`
            return value
        if (trace := CURRENT.get()) and name in vars(self.__module):
            return trace.capture.read(partial(vars(self.__module).get, name, None), name)
        return stand_in(value) if belongs_to_numpy(value) else value


class _Random:
    """Any part of `np.random`. Its numbers would be drawn once, and be the same in every call."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(
            "np.random would draw only once, while the function is traced",
            "use fuser.random.uniform or fuser.random.normal, or pass the numbers as an argument",
        )


class _Ufunc:
    """A ufunc that also finds traced arrays inside lists, as in `np.maximum.reduce([a, b])`."""

    def __init__(self, real: np.ufunc) -> None:
        self.real = real

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ufunc

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._run("__call__", *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.real, name)
        return partial(self._run, name) if name in ("reduce", "accumulate", "outer") else member

    def _run(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        count = self.real.nin if method in ("__call__", "outer") else 1
        inputs = [asarray(x) if type(x) in (list, tuple) else x for x in args[:count]]
        if self.real is np.power and inputs and issubclass(type(inputs[0]), np.generic):
            inputs[0] = np.asarray(inputs[0])  # a scalar base tells `Scalar` that the user wrote `**`
        return dispatch.adopted(getattr(self.real, method)(*inputs, *args[count:], **kwargs))


class _Indexer:
    """`np.r_` and its kin, whose bounds must be real numbers."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __getitem__(self, key: Any) -> Any:
        return dispatch.in_numpy(getattr(np, self.name).__getitem__, self.name, (key,), {})


def stand_in(value: Any) -> Any:
    return _Random() if _is_random(module_of(value)) else _stand_in(value)


@lru_cache(maxsize=4096)
def _stand_in(value: Any) -> Any:
    if module_of(value).startswith("cupy"):
        return _for_cupy(value)
    if isinstance(value, ModuleType):
        indexers = {name: _Indexer(name) for name in ("r_", "c_", "mgrid", "ogrid")}
        return Namespace(value, {**_CUPY_ONLY, **indexers} if value is np else None)
    if isinstance(value, np.ufunc):
        return _Ufunc(value)
    if isinstance(value, type) and value is not np.broadcast:
        return value
    return update_wrapper(lambda *args, **kwargs: dispatch.call(value, args, kwargs), value, updated=())


def _for_cupy(value: Any) -> Any:
    """NumPy's member of the same name."""
    if isinstance(value, ModuleType):
        name = value.__name__.replace("cupy", "numpy", 1)
        if name not in sys.modules and not importlib.util.find_spec(name):
            raise refusal(f"{value.__name__} has no counterpart in NumPy", "use it outside the jitted function")
        return stand_in(importlib.import_module(name))
    cupy = sys.modules["cupy"]
    if isinstance(value, cupy.ufunc) and (name := value.name.rpartition("_")[2]) in SPECIAL:
        return partial(special, name)
    for theirs, ours in ((cupy, np), (cupy.linalg, np.linalg), (cupy.lib.stride_tricks, np.lib.stride_tricks)):
        for name, member in vars(theirs).items():
            if member is value and hasattr(stand_in(ours), name):
                return getattr(stand_in(ours), name)
    raise refusal(f"CuPy's {getattr(value, '__name__', value)} is not supported", "call it outside the jitted function")


_CUPY_ONLY = {"get_array_module": lambda *arrays: stand_in(np)}


def _at_each_call(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs or not all(map(is_number, args)):
            return function(*args, **kwargs)
        return function(*map(pin, args)) if function in (math.frexp, math.modf) else calculate(function, *args)

    return call


MATH = {member: _at_each_call(member) for name, member in vars(math).items() if callable(member) and name[0] != "_"}
"""With these, `math.sqrt(lr)` stays a run-time number."""
