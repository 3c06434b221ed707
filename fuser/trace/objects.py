"""Stand-ins for captured objects, classes and modules. They record each attribute that is read."""

from __future__ import annotations

import builtins
import inspect
import sys
from functools import lru_cache, partial
from types import FunctionType, MethodType, MethodWrapperType
from typing import TYPE_CHECKING, Any, NoReturn

from fuser.trace.state import is_library, refusal

if TYPE_CHECKING:
    from fuser.trace.capture import Capture

_ABSENT: Any = object()
_ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor", "lshift", "rshift"]
_SPECIAL = [
    f"__{name}__"
    for name in (
        *["call", "getitem", "setitem", "delitem", "len", "iter", "next", "reversed", "contains", "bool", "int", "float", "index", "enter", "exit"],
        *["eq", "ne", "lt", "le", "gt", "ge", "hash", "neg", "pos", "abs", "invert", "round", "str", "format", "array"],
        *_ARITHMETIC,
        *(side + name for name in _ARITHMETIC for side in "ri"),
    )
]


def is_routine(value: Any) -> bool:
    return inspect.isroutine(value) or type(value) is MethodWrapperType


def _is_users(function: Any) -> bool:
    return type(function) is FunctionType and not is_library(function.__globals__.get("__name__", ""))


@lru_cache(maxsize=1024)
def _has_users_methods(cls: type) -> bool:
    """Those that `dataclass` and `namedtuple` generate do not count."""
    members = (member for base in cls.__mro__ for member in vars(base).values())
    functions = (getattr(member, "fget", None) or getattr(member, "__func__", member) for member in members)
    return any(_is_users(f) and not f.__code__.co_qualname.startswith(("__create_fn__", "<lambda>")) for f in functions)


def as_it_is(capture: Capture, value: Any) -> Any:
    """For an object that gets no proxy. If its class has methods of the user's, what they read is not seen."""
    if _has_users_methods(type(value)):
        capture.give_up(f"it uses a {type(value).__name__}, whose methods cannot be watched")
    return value


class Proxy:
    """Methods and properties of the user's run as copies, with the proxy as `self`."""

    __slots__ = ("parts",)

    def __getattribute__(self, name: str) -> Any:
        capture, target, label = _parts(self)
        if name == "__class__":  # `isinstance` needs the real class, and code that spells `.__class__` its stand-in
            return capture.adopt(type(target)) if name in sys._getframe(1).f_code.co_names else type(target)
        found = inspect.getattr_static(target, name, _ABSENT)
        if isinstance(found, property) and _is_users(found.fget) and not isinstance(target, type):
            return _method(self, name, "fget")()
        if found is _ABSENT and _is_users(getattr(type(target), "__getattr__", None)):
            capture.guards.equal(partial(inspect.getattr_static, target, name, None))
            return _method(self, "__getattr__")(name)
        value = capture.read(partial(getattr, target, name, _ABSENT), f"{label}_{name}".lstrip("_"))
        return getattr(target, name) if value is _ABSENT else value

    def __setattr__(self, name: str, value: Any) -> None:
        capture, target, label = _parts(self)
        capture.assign(partial(setattr, target, name), getattr(target, name, _ABSENT), value, f"{label}.{name}")

    def __delattr__(self, name: str) -> None:
        capture, target, label = _parts(self)
        capture.give_up(f"it deletes {label}.{name}")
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
        if is_library(cls.__module__) or _has_users_methods(cls):
            capture.give_up(f"it makes a {cls.__name__}, whose methods cannot be watched")
        return cls(*args, **kwargs)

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


def _method(stand_in: Proxy, name: str, part: str = "") -> Any:
    """A member of the target's class, bound."""
    capture, target, _ = _parts(stand_in)
    fetch = partial(getattr, type(target), name)
    member = fetch()
    capture.guards.same(fetch, member)
    function = getattr(member, part) if part else member
    return (
        MethodType(capture.adopt(function), stand_in) if _is_users(function) else capture.adopt(getattr(target, name))
    )


@lru_cache(maxsize=1024)
def _proxy_class(cls: type) -> type:
    """Python looks special methods up on the class, so it has those of the target's."""

    def forward(name: str) -> Any:
        return lambda self, /, *args, **kwargs: _method(self, name)(*args, **kwargs)

    own = [name for name in _SPECIAL if getattr(cls, name, None) not in (None, getattr(object, name, None))]
    own = [name for name in own if any(name in vars(base) for base in cls.__mro__)]
    return type(
        cls.__name__, (Proxy,), {"__slots__": (), "__hash__": Proxy.__hash__, **{name: forward(name) for name in own}}
    )


def proxy(capture: Capture, target: Any, label: str) -> Proxy:
    made: Proxy = object.__new__(ClassProxy if isinstance(target, type) else _proxy_class(type(target)))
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


def overrides(capture: Capture) -> dict[str, Any]:
    """The builtins that would otherwise see through a stand-in, or reach past it."""

    def traced_import(*args: Any, **kwargs: Any) -> Any:
        return capture.adopt(builtins.__import__(*args, **kwargs))

    def traced_super(*args: Any) -> Any:
        frame = sys._getframe(1)
        cls, instance = args or (frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]])
        return proxy(capture, super(capture.original(cls), capture.original(instance)), "")

    return {
        "__import__": traced_import,
        "super": traced_super,
        "type": _Type(capture),
        "open": capture.impure(open),
    }


class _Type:
    """`type`, for which a stand-in has the class of what it stands for."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture

    def __call__(self, value: Any, *rest: Any) -> Any:
        if rest:
            return type(value, *rest)
        return self._capture.adopt(type(_parts(value)[1]) if issubclass(type(value), Proxy) else value.__class__)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(self._capture.original(value), type)
