"""Stand-ins for captured objects, classes and modules. They record each attribute that is read."""

from __future__ import annotations

import builtins
import dataclasses
import inspect
import math
import sys
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType, MethodWrapperType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fuser.ir.expr import ordered
from fuser.trace.state import current, give_up, is_library, refusal
from fuser.trace.trees import NUMBER, VALUE, kind_of

if TYPE_CHECKING:
    from fuser.trace.capture import Capture

_ABSENT: Any = object()
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_OTHERS = (
    "call", "getitem", "setitem", "delitem", "len", "iter", "next", "reversed", "contains", "bool", "int", "float",
    "index", "enter", "exit", "eq", "ne", "lt", "le", "gt", "ge", "hash", "neg", "pos", "abs", "invert", "round", "str",
    "format", "array",
)  # fmt: skip
_SPECIAL = [f"__{name}__" for name in (*_OTHERS, *(side + name for name in _ARITHMETIC for side in ("", "r", "i")))]


def is_routine(value: Any) -> bool:
    return inspect.isroutine(value) or type(value) is MethodWrapperType


def _is_users(function: Any) -> bool:
    return type(function) is FunctionType and not is_library(function.__globals__.get("__name__", ""))


def unwatched(capture: Capture, cls: type) -> type:
    """For a class whose instances get no proxy: named tuples, enums, and objects that the function makes.

    Their methods run as they are, so the trace is kept only if those can read nothing that may change.
    """
    for base in (base for base in cls.__mro__ if not is_library(base.__module__)):
        for name, member in vars(base).items():
            function = getattr(member, "fget", None) or getattr(member, "__func__", member)
            if _is_users(function):
                steady = _is_closed(function, cls)
            elif name.startswith("_") or hasattr(member, "__get__"):
                continue
            else:
                capture.guards.watch(partial(getattr, base, name), member)
                steady = kind_of(type(member)) in (NUMBER, VALUE)
            if not steady:
                give_up(f"it uses {cls.__name__}.{name}, which cannot be watched")
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        factory: Any = field.default_factory
        if isinstance(factory, type):
            unwatched(capture, factory)
        elif factory is not dataclasses.MISSING and not (_is_users(factory) and _is_closed(factory, cls)):
            give_up(f"it uses the default of {cls.__name__}.{field.name}, which cannot be watched")
    return cls


def _is_generated(code: CodeType) -> bool:
    """By `dataclass`."""
    return code.co_qualname.startswith("__create_fn__")


def _is_closed(function: FunctionType, cls: type) -> bool:
    """Whether it reads no global or closure cell but its class, NumPy and `math`."""
    if _is_generated(function.__code__):
        return True
    codes = ordered([function.__code__], lambda code: [c for c in code.co_consts if isinstance(c, CodeType)])
    names = {name for code in codes for name in code.co_names}
    read = [function.__globals__[name] for name in names if name in function.__globals__]
    harmless = all(value is cls or value is np or value is math or value is tuple.__new__ for value in read)
    return harmless and "random" not in names and set(function.__code__.co_freevars) <= {"__class__"}


class Proxy:
    """Methods and properties of the user's run as copies, with the proxy as `self`."""

    __slots__ = ("parts",)

    def __getattribute__(self, name: str) -> Any:
        capture, target, label = _parts(self)
        if name == "__class__":  # `isinstance` needs the real class, and code that spells `.__class__` its stand-in
            code = sys._getframe(1).f_code
            return capture.adopt(type(target)) if name in code.co_names and not _is_generated(code) else type(target)
        found = inspect.getattr_static(target, name, _ABSENT)
        if isinstance(found, property) and _is_users(found.fget) and not isinstance(target, type):
            return capture.read(partial(getattr, type(target), name))(self)
        if found is _ABSENT and _is_users(getattr(type(target), "__getattr__", None)):
            capture.guards.equal(partial(inspect.getattr_static, target, name, None))
            return _method(self, "__getattr__")(name)
        value = capture.read(partial(getattr, target, name, _ABSENT), f"{label}_{name}".lstrip("_"))
        return getattr(target, name) if value is _ABSENT else value

    def __setattr__(self, name: str, value: Any) -> None:
        capture, target, label = _parts(self)
        capture.assign(partial(setattr, target, name), getattr(target, name, _ABSENT), value, f"{label}.{name}")

    def __delattr__(self, name: str) -> None:
        _, target, label = _parts(self)
        give_up(f"it deletes {label}.{name}")
        delattr(target, name)

    def __repr__(self) -> str:
        return repr(_parts(self)[1])

    def __hash__(self) -> int:
        return hash(_parts(self)[1])

    def __eq__(self, other: object) -> bool:
        capture, target, _ = _parts(self)
        return target is capture.original(other)


class ClassProxy(Proxy):
    __slots__ = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        capture, cls, _ = _parts(self)
        if is_library(cls.__module__):
            return capture.impure(cls)(*args, **kwargs)
        return unwatched(capture, cls)(*args, **kwargs)

    def __instancecheck__(self, instance: Any) -> bool:
        capture, cls, _ = _parts(self)
        return isinstance(capture.original(instance), cls)

    def __subclasscheck__(self, other: Any) -> bool:
        capture, cls, _ = _parts(self)
        return issubclass(capture.original(other), cls)

    def __or__(self, other: Any) -> Any:
        capture, cls, _ = _parts(self)
        return cls | capture.original(other)

    __ror__ = __or__


def _parts(stand_in: Proxy) -> tuple[Capture, Any, str]:
    return object.__getattribute__(stand_in, "parts")


def _method(stand_in: Proxy, name: str) -> Any:
    """A special method of the target's class, bound."""
    capture, target, _ = _parts(stand_in)
    if _is_users(getattr(type(target), name)):
        return MethodType(capture.read(partial(getattr, type(target), name)), stand_in)
    return capture.adopt(getattr(target, name))


@lru_cache(maxsize=1024)
def _proxy_class(cls: Any) -> type:
    """Python looks special methods up on the class, so it has those of the target's."""

    def forward(name: str) -> Any:
        return lambda self, /, *args, **kwargs: _method(self, name)(*args, **kwargs)

    own = [name for name in _SPECIAL if getattr(cls, name, None) not in (None, getattr(object, name, None))]
    own = [name for name in own if any(name in vars(base) for base in cls.__mro__)]
    members = {"__slots__": (), "__hash__": Proxy.__hash__, **{name: forward(name) for name in own}}
    if dataclasses.is_dataclass(cls):
        members["__dataclass_fields__"] = cls.__dataclass_fields__
    return type(cls.__name__, (Proxy,), members)


def proxy(capture: Capture, target: Any, label: str) -> Proxy:
    cls: Any = type(target)
    made: Proxy = object.__new__(ClassProxy if isinstance(target, type) else _proxy_class(cls))
    object.__setattr__(made, "parts", (capture, target, label))
    return made


class Unusable:
    """Something that the function can reach, and is refused if it uses."""

    def __init__(self, cause: str, way_out: str) -> None:
        self._message = cause, way_out

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(*self._message)

    __getattr__ = __array_ufunc__ = __array_function__ = _refuse


for _name in _SPECIAL:
    setattr(Unusable, _name, Unusable._refuse)


def _import(*args: Any, **kwargs: Any) -> Any:
    return current().capture.adopt(builtins.__import__(*args, **kwargs))


def _super(*args: Any) -> Any:
    frame, capture = sys._getframe(1), current().capture
    cls, instance = args or (frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]])
    return proxy(capture, super(capture.original(cls), capture.original(instance)), "")


def _open(*args: Any, **kwargs: Any) -> Any:
    return current().capture.impure(open)(*args, **kwargs)


class _Type(type):
    """The class of a `type` that gives a stand-in the class of what it stands for."""

    def __call__(cls, value: Any, *rest: Any) -> Any:
        if rest:
            return type(value, *rest)
        return current().capture.adopt(type(_parts(value)[1]) if issubclass(type(value), Proxy) else value.__class__)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, type)

    def __getitem__(cls, item: Any) -> Any:
        return type[item]


BUILTINS = {**vars(builtins), "__import__": _import, "super": _super, "open": _open, "type": _Type("type", (), {})}
"""With our own of those that would see through a stand-in, or reach past it."""
