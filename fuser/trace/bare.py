"""Captured objects that the function sees as they are, because no proxy could take their place.

These are enums, named tuples, subclasses of `str` and `float`, and instances that the function makes. Nothing records
what is read from them. So their classes are watched whole, and they themselves for the names that the code spells.
"""

from __future__ import annotations

import builtins
import dataclasses
import dis
import math
import sys
from collections.abc import Callable, Iterator
from copy import copy
from enum import EnumType
from functools import lru_cache, partial
from operator import attrgetter
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from fuser.ir.expr import ordered
from fuser.trace.guards import Guards
from fuser.trace.namespace import module_of
from fuser.trace.numbers import fingerprint
from fuser.trace.state import give_up, is_library
from fuser.trace.trees import NUMBER, VALUE, Identity, kind_of

_PROBES = {"getattr", "hasattr", "vars", "dir", "__dict__", "attrgetter", "eval", "exec", "format", "case"}
"""With these, code can ask for an attribute that it does not spell."""
_OPENINGS = {"random", "open", "input", "globals", "eval", "exec", "import"}
"""With these, code can reach state through no global of its own."""
_STATEMENTS = {"try": "PUSH_EXC_INFO", "import": "IMPORT_NAME", "case": "MATCH_CLASS"}
_OF_FUNCTIONS = {"__name__", "__qualname__", "__doc__", "__annotations__", "__defaults__", "__kwdefaults__"}
_OF_LOGGERS = {"level", "disabled", "isEnabledFor", "getEffectiveLevel"}
_OF_DECIMALS = attrgetter("prec", "rounding", "Emin", "Emax", "clamp")
_HOLDERS = ("fget", "fset", "fdel", "func", "__func__", "__wrapped__")
"""Where descriptors and decorators keep the functions that they call."""


class Bare:
    """Those of one trace."""

    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._spelled: set[str] = set()
        self._classes: set[type] = set()
        self._outlined: set[type] = set()
        self._instances: dict[int, Any] = {}
        self._functions: list[FunctionType] = []
        self._loggers: list[Any] = []
        self._before: list[tuple[str, Callable[[], Any], Any]] = []

    def function(self, function: FunctionType) -> None:
        """One that runs as a copy."""
        self._functions.append(function)
        self._spelled |= _names(function.__code__)

    def instance(self, value: Any) -> None:
        self.cls(type(value))
        if id(value) in self._instances:
            return
        self._instances[id(value)] = value
        if hasattr(value, "__dict__"):
            self._keep(f"a {type(value).__name__}", partial(_attributes, value))
        if isinstance(value, np.void):  # the one kind of NumPy scalar that can change
            self._guards.equal(partial(fingerprint, value))
            self._keep("a structured scalar", partial(fingerprint, value))
            if value.dtype.hasobject:
                give_up("it reads a structured scalar that holds objects")
        if isinstance(dtype := value.dtype if isinstance(value, np.void) else value, np.dtype) and dtype.names:
            self._guards.equal(partial(getattr, dtype, "names"))

    def _keep(self, name: str, state: Callable[[], Any]) -> None:
        """To tell whether the function changes it."""
        self._before.append((name, state, state()))

    def library(self, value: Any, package: str) -> None:
        """Two libraries have settings that a result can depend on, and `getattr` may go by another name."""
        if package == "builtins":
            self._spelled |= {getattr(value, "__name__", "")} & _PROBES
        elif package == "logging":
            self._loggers.append(value)
        elif package == "decimal":
            decimal = sys.modules["decimal"]
            self._guards.equal(lambda: _OF_DECIMALS(value if type(value) is decimal.Context else decimal.getcontext()))

    def outline(self, cls: type) -> None:
        """Notices a new attribute, which may be a special method or hide a base's."""
        self._outlined.update(_bases(cls))

    def cls(self, cls: type) -> type:
        """Its methods run as they are, so the trace is kept only if those can read nothing that may change."""
        if cls in self._classes:
            return cls
        self._classes.add(cls)
        self.outline(cls)
        for base in _bases(cls):
            self._keep(base.__name__, partial(_attributes, base))
            for name, member in list(vars(base).items()):
                if not _is_bookkeeping(name, member) and not self._member(cls, base, name, member):
                    give_up(f"it uses {cls.__name__}.{name}, which cannot be watched")
        for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
            factory: Any = field.default_factory
            if isinstance(factory, type):
                self.cls(factory)
            elif factory is not dataclasses.MISSING and not (is_users(factory) and self._is_closed(factory, cls)):
                give_up(f"it uses the default of {cls.__name__}.{field.name}, which cannot be watched")
        for member in cls.__members__.values() if isinstance(cls, EnumType) else ():
            self.instance(member)
        return cls

    def _member(self, cls: type, base: type, name: str, member: Any) -> bool:
        """Watches a class's attribute. Returns whether that is enough."""
        functions, is_data = list(_functions(member)), not hasattr(member, "__get__")
        if is_data or not all(map(_is_generated, functions)):
            self._guards.watch(partial(vars(base).get, name), member)
        if is_data or not is_library(type(member).__module__):
            return is_data and self._is_steady(member)
        return all(self._is_closed(function, cls) for function in functions)

    def _is_closed(self, function: FunctionType, cls: type) -> bool:
        """Whether it reads no global or closure cell but its class, NumPy and `math`, and no default that changes."""
        if not self._is_steady((*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())):
            return False
        if _is_generated(function):
            return True
        self._spelled |= (names := _names(function.__code__))
        read = [function.__globals__[name] for name in names if name in function.__globals__]
        harmless = all(value is cls or value is np or value is math for value in read)
        return harmless and not names & _OPENINGS and set(function.__code__.co_freevars) <= {"__class__"}

    def _is_steady(self, value: Any) -> bool:
        """Whether nothing can change in it unnoticed, from here on."""
        if isinstance(value, tuple | frozenset) or kind_of(type(value)) in (NUMBER, VALUE):
            self.instance(value)
            return not isinstance(value, tuple | frozenset) or all(map(self._is_steady, value))
        return module_of(value) == "dataclasses" or (callable(value) and _is_plain_function(value))

    def finish(self) -> None:
        """Only now is all the code known that ran."""
        for name, state, before in self._before:
            if state() != before:
                give_up(f"it changes {name}")
        done = 0
        while done < len(self._instances):  # their attributes may add more
            waiting, done = list(self._instances.values())[done:], len(self._instances)
            for value in waiting:
                self._watch_attributes(value)
        for base in self._outlined:
            self._guards.equal(partial(len, vars(base)))
        for function in self._functions:
            if self._may_miss and not vars(function):
                self._guards.watch(partial(getattr, function, "__dict__"), vars(function))
                self._guards.equal(partial(len, vars(function)))
            for name in self._spelled & _OF_FUNCTIONS:
                self._guards.equal(partial(_snapshot, function, name))
        if self._spelled & _OF_LOGGERS:
            self._watch_loggers()

    @property
    def _may_miss(self) -> bool:
        """Whether the code could have asked for an attribute that is not there, and gone on."""
        return bool(self._spelled & {*_PROBES, "try"})

    def _watch_attributes(self, value: Any) -> None:
        held, probed = getattr(value, "__dict__", None), bool(self._spelled & _PROBES)
        if held is None:
            return
        if self._may_miss:
            self._guards.equal(partial(len, held))
        for name, member in held.items():
            if name == "_value_":  # an enum's, which cannot be assigned
                steady = not (probed or self._spelled & {"value", name}) or self._is_steady(member)
            elif not _is_bookkeeping(name, member) and (probed or name in self._spelled):
                self._guards.watch(partial(held.get, name), member)
                steady = self._is_steady(member)
            else:
                continue
            if not steady:
                give_up(f"it uses the attribute {name} of a {type(value).__name__}, which cannot be watched")

    def _watch_loggers(self) -> None:
        for value in self._loggers:
            if isinstance(value, sys.modules["logging"].Logger):
                self._guards.equal(partial(_levels, value))
            elif self._spelled & {"getLogger", "root"}:
                give_up("it reads the level of a logger that it looks up")


def is_users(function: Any) -> bool:
    return type(function) is FunctionType and not is_library(function.__globals__.get("__name__", ""))


def is_generated(code: CodeType) -> bool:
    """By `dataclass`."""
    return code.co_qualname.startswith("__create_fn__")


def _is_generated(function: FunctionType) -> bool:
    return is_generated(function.__code__) or "_tuple_new" in function.__globals__


def _is_plain_function(value: Any) -> bool:
    """Such as `np.tanh`, `np.float32` or `float`."""
    name = getattr(value, "__name__", "")
    return any(vars(module).get(name) is value for module in (np, math, builtins)) and name not in _OPENINGS


def _is_bookkeeping(name: str, member: Any) -> bool:
    """Whether Python put it there, as it does `__doc__`, an enum's `_member_map_` and a named tuple's `_fields`."""
    if name.startswith("_") and name.endswith("_"):
        return not any(_functions(member))
    return name in ("_fields", "_field_defaults", "_abc_impl", "_is_protocol", "_is_runtime_protocol")


def _bases(cls: type) -> list[type]:
    """The user's, from which it or its instances take attributes."""
    metaclass: type = type(cls)
    return [base for base in (*cls.__mro__, *metaclass.__mro__) if not is_library(base.__module__)]


def _functions(member: Any) -> Iterator[FunctionType]:
    """The user's, that using a class's attribute may run."""
    if is_users(member):
        yield member
    elif hasattr(member, "__get__") and is_library(type(member).__module__):
        for holder in _HOLDERS:
            yield from _functions(getattr(member, holder, None))


@lru_cache(maxsize=4096)
def _names(code: CodeType) -> frozenset[str]:
    """The globals and attributes that it spells, and those of `_STATEMENTS` that it has."""
    codes = list(ordered([code], lambda outer: [c for c in outer.co_consts if isinstance(c, CodeType)]))
    names = {name for inner in codes for name in inner.co_names}
    operations = {dis.opname[byte] for inner in codes for byte in inner.co_code[::2]}
    return frozenset(names | {word for word, operation in _STATEMENTS.items() if operation in operations})


def _attributes(value: Any) -> dict[str, Identity]:
    return {name: Identity(member) for name, member in vars(value).items() if not _is_bookkeeping(name, member)}


def _snapshot(function: FunctionType, name: str) -> Any:
    return copy(getattr(function, name))


def _levels(logger: Any) -> tuple[int, ...]:
    return logger.level, logger.disabled, logger.getEffectiveLevel(), logger.manager.disable
