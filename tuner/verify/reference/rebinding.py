"""Copies a function so that it sees other arrays and another `np`, and the caller's objects stay as they are.

NumPy's protocols never see `np.zeros(n)[1:] = x` or `np.take(table, i)`, so the names themselves are replaced.
"""

import builtins
import copy
import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

import fuser.random
from fuser.runtime import is_array
from fuser.trace import trees
from fuser.trace.copies import Globals, copy_function
from fuser.trace.namespace import module_of
from fuser.trace.state import is_library


class _Module:
    def __init__(self, module: ModuleType, rebind: Callable[[Any], Any]) -> None:
        self._module, self._rebind = module, rebind

    def __getattr__(self, name: str) -> Any:
        if self._module is np and name == "get_array_module":
            return lambda *arrays: self
        return self._rebind(getattr(self._module, name))


class Rebinder:
    """`array` gives what stands for an array, and `routine` what stands for a function of NumPy or `fuser.random`."""

    def __init__(self, array: Callable[[Any], Any], routine: Callable[[Any], Any]) -> None:
        self._array, self._routine = array, routine
        self._made: dict[int, tuple[Any, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if id(value) not in self._made:
            self._keep(value, self._stand_in(value))
        return self._made[id(value)][1]

    def call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        try:
            return self(function)(*self(tuple(args)), **self(dict(kwargs)))
        finally:
            self._made.clear()  # the copies refer back to this object, and the cycle would keep gigabytes alive

    def _keep(self, value: Any, made: Any) -> Any:
        self._made[id(value)] = value, made
        return made

    def _key(self, value: Any) -> Any:
        return value if is_array(value) else self(value)

    def _stand_in(self, value: Any) -> Any:
        cls: Any = type(value)
        module = module_of(value)
        if (kind := trees.kind_of(cls)) is not trees.OBJECT:
            if kind in (trees.NUMBER, trees.VALUE):
                return value
            items = value.values() if kind is trees.MAPPING else trees.items_of(value)
            return trees.rekeyed(trees.rebuilt(value, map(self, items)), self._key)
        if cls is set:
            return trees.rekeyed(value.copy(), self._key)
        if is_array(value):
            return self._array(value)
        if isinstance(value, type | np.ufunc) and value is not np.broadcast:
            return value
        if module.startswith("cupyx") and cls is ModuleType:
            return _Module(value, self)
        if module.startswith("cupy") and getattr(value, "name", "").startswith("cupyx_scipy"):
            return getattr(importlib.import_module("scipy.special"), value.name.rpartition("_")[2])
        if module.startswith("cupy"):
            return self(np) if cls is ModuleType else getattr(self(np), value.__name__)
        if isinstance(value, ModuleType):
            return _Module(value, self) if module.startswith(("numpy", "fuser")) or not is_library(module) else value
        if isinstance(value, fuser.Jitted):
            return self(value.function)
        if cls is partial:
            return partial(self(value.func), *self(value.args), **self(value.keywords))
        if callable(value) and (module.startswith("numpy") or module == fuser.random.__name__):
            return self._routine(value)
        if is_library(module) and cls is not SimpleNamespace:
            return value
        if cls is MethodType:
            return MethodType(self(value.__func__), self(value.__self__))
        return self.copied(value) if cls is FunctionType else self._object(value)

    def copied(self, function: FunctionType) -> FunctionType:
        real, cells = function.__globals__, function.__closure__ or ()
        names = Globals(real, lambda name: self(real[name]) if name in real else vars(builtins)[name])
        made = self._keep(function, copy_function(function, names, tuple(CellType() for _ in cells) or None))
        made.__defaults__, made.__kwdefaults__ = self(function.__defaults__), self(function.__kwdefaults__)
        vars(made).update(self(vars(function)))
        for new, cell in zip(made.__closure__ or (), cells, strict=True):
            if cell != CellType():
                new.cell_contents = self(cell.cell_contents)
        return made

    def _object(self, value: Any) -> Any:
        """A copy with rebound attributes, of a subclass with rebound methods."""
        made = self._keep(value, copy.copy(value))
        if made is value:
            return value
        members = inspect.getmembers_static(type(value))
        slots = [name for name, member in members if type(member) is MemberDescriptorType and name != "__dict__"]
        for name in (*getattr(value, "__dict__", ()), *filter(partial(hasattr, value), slots)):
            object.__setattr__(made, name, self(getattr(value, name)))
        if methods := {name: self(member) for name, member in members if type(member) in (FunctionType, fuser.Jitted)}:
            subclass = type(type(value).__name__, (type(value),), {**methods, "__slots__": ()})
            object.__setattr__(made, "__class__", subclass)
        return made
