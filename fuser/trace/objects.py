"""Stand-ins for captured objects, classes and modules. They record each attribute that is read."""

from __future__ import annotations

import builtins
import dataclasses
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from types import MethodType, MethodWrapperType
from typing import TYPE_CHECKING, Any, NoReturn

from fuser.trace.bare import is_generated, is_users
from fuser.trace.copies import Globals
from fuser.trace.state import CURRENT, current, give_up, is_library, refusal

if TYPE_CHECKING:
    from fuser.trace.capture import Capture

_ABSENT: Any = object()
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_OTHERS = (
    "call", "getitem", "setitem", "delitem", "len", "iter", "next", "reversed", "contains", "int", "float",
    "index", "enter", "exit", "eq", "ne", "lt", "le", "gt", "ge", "hash", "neg", "pos", "abs", "invert", "round",
    "array",
)  # fmt: skip
_SPECIAL = [f"__{name}__" for name in (*_OTHERS, *(side + name for name in _ARITHMETIC for side in ("", "r", "i")))]
_PATTERNS: dict[Any, int] = {Sequence: 1 << 5, Mapping: 1 << 6}
"""The flags of a class by which `match` tells these."""


def is_routine(value: Any) -> bool:
    return inspect.isroutine(value) or type(value) is MethodWrapperType


class Proxy:
    """Methods and properties of the user's run as copies, with the proxy as `self`."""

    __slots__ = ("parts",)

    def __getattribute__(self, name: str) -> Any:
        capture, target, label = _parts(self)
        if name == "__class__":  # `isinstance` needs the real class, and code that spells `.__class__` its stand-in
            code = sys._getframe(1).f_code
            return capture.adopt(_class(self)) if name in code.co_names and not is_generated(code) else _class(self)
        found = inspect.getattr_static(target, name, _ABSENT)
        if isinstance(found, property) and is_users(found.fget) and not isinstance(target, type):
            return capture.read(partial(getattr, _class(self), name))(self)
        if found is _ABSENT and is_users(getattr(type(target), "__getattr__", None)):
            capture.guards.watch(partial(inspect.getattr_static, target, name, _ABSENT), _ABSENT)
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
        return _converted(self, repr)

    def __str__(self) -> str:
        return _converted(self, str)

    def __format__(self, spec: str) -> str:
        return _converted(self, format, spec)

    def __bool__(self) -> bool:
        return _converted(self, bool)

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
        return capture.bare.cls(cls)(*args, **kwargs)

    def __instancecheck__(self, instance: Any) -> bool:
        capture, cls, _ = _parts(self)
        if issubclass(type(instance), Proxy):
            return capture.read(partial(isinstance, capture.original(instance), cls))
        return isinstance(capture.original(instance), cls)

    def __subclasscheck__(self, other: Any) -> bool:
        capture, cls, _ = _parts(self)
        return capture.read(partial(issubclass, capture.original(other), cls))

    def __or__(self, other: Any) -> Any:
        capture, cls, _ = _parts(self)
        return cls | capture.original(other)

    __ror__ = __or__


def _parts(stand_in: Proxy) -> tuple[Capture, Any, str]:
    return object.__getattribute__(stand_in, "parts")


def _class(stand_in: Proxy) -> type:
    """The target's. An object of the user's can be given another."""
    capture, target, _ = _parts(stand_in)
    if CURRENT.get() and not is_library(type(target).__module__):
        capture.read(partial(type, target))
    return type(target)


def _converted(stand_in: Proxy, builtin: Callable[..., Any], *args: Any) -> Any:
    """`repr`, `str`, `format` or `bool`. Unless the user's own method gives the answer, each call asks again."""
    capture, target, _ = _parts(stand_in)
    if CURRENT.get() is None:  # for a traceback or a log
        return builtin(target, *args)
    names = (f"__{builtin.__name__}__", *(["__len__"] if builtin is bool else []))
    name = next((name for name in names if hasattr(type(target), name)), names[0])
    if is_users(getattr(type(target), name, None)):
        return builtin(_method(stand_in, name)(*args)) if builtin is bool else _method(stand_in, name)(*args)
    return capture.read(partial(builtin, target, *args))


def _method(stand_in: Proxy, name: str) -> Any:
    """A special method of the target's class, bound."""
    capture, target, _ = _parts(stand_in)
    if is_users(getattr(type(target), name)):
        return MethodType(capture.read(partial(getattr, _class(stand_in), name)), stand_in)
    return capture.adopt(getattr(target, name))


def _special_methods(cls: type) -> tuple[str, ...]:
    defined = set().union(*map(vars, cls.__mro__)).intersection(_SPECIAL)
    return tuple(
        name for name in sorted(defined) if getattr(cls, name, None) not in (None, getattr(object, name, None))
    )


@lru_cache(maxsize=1024)
def _proxy_class(cls: Any, own: tuple[str, ...]) -> type:
    """Python looks special methods up on the class, so it has those of the target's."""

    def forward(name: str) -> Any:
        return lambda self, /, *args, **kwargs: _method(self, name)(*args, **kwargs)

    members = {"__slots__": (), "__hash__": Proxy.__hash__, **{name: forward(name) for name in own}}
    if dataclasses.is_dataclass(cls):
        members["__dataclass_fields__"] = cls.__dataclass_fields__
    made = type(cls.__name__, (Proxy,), members)
    for pattern, flag in _PATTERNS.items():
        if cls.__flags__ & flag:
            pattern.register(made)
    return made


def proxy(capture: Capture, target: Any, label: str) -> Proxy:
    cls: Any = type(target)
    capture.bare.outline(cls)
    made: Proxy = object.__new__(ClassProxy if isinstance(target, type) else _proxy_class(cls, _special_methods(cls)))
    object.__setattr__(made, "parts", (capture, target, label))
    return made


class Unusable:
    """Something that the function can reach, and is refused if it uses."""

    def __init__(self, cause: str, way_out: str) -> None:
        self._message = cause, way_out

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(*self._message)

    __getattr__ = __array_ufunc__ = __array_function__ = _refuse


for _name in (*_SPECIAL, "__bool__", "__str__", "__format__"):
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
        return current().capture.adopt(_class(value) if issubclass(type(value), Proxy) else value.__class__)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, type)

    def __getitem__(cls, item: Any) -> Any:
        return type[item]


class _Builtins(dict[str, Any]):
    """`eval` and class bodies pass over the globals that have not been fetched yet, and come here."""

    def __getitem__(self, name: str) -> Any:
        names = sys._getframe(1).f_globals
        return names[name] if isinstance(names, Globals) else super().__getitem__(name)


BUILTINS = _Builtins(vars(builtins), __import__=_import, super=_super, open=_open, type=_Type("type", (), {}))
"""With our own of those that would see through a stand-in, or reach past it."""
