"""Tells when a user's function has been edited, so that its winners and its rows no longer count."""

import dis
import sysconfig
from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

import fuser
from fuser.trace.capture import CACHED

_LIBRARIES = (sysconfig.get_path("stdlib"), *fuser.__path__)


def digest(*values: Any) -> str:
    """Of plain data and of functions, with the data and the helpers that they name. Comments and files do not count."""
    return sha256(repr([_content(value, set(), root=True) for value in values]).encode()).hexdigest()[:24]


def _content(value: Any, seen: set[int], root: bool = False) -> Any:
    if value is None or isinstance(value, int | float | str | bytes | range | np.generic | np.dtype):
        return repr(value)
    if id(value) in seen:
        return "again"
    inner = partial(_content, seen=seen | {id(value)})
    match value:
        case tuple() | list():
            return list(map(inner, value))
        case set() | frozenset():
            return sorted(repr(inner(item)) for item in value)
        case dict():
            return list(map(inner, value.items()))
        case np.ndarray():
            return sha256(value.tobytes()).hexdigest()
        case partial():
            return inner((value.func, value.args, value.keywords))
        case fuser.Jitted():
            return inner(value.function, root=root)
        case MethodType():
            return inner(value.__func__, root=root)
        case CodeType():
            return inner((value.co_code, value.co_consts, value.co_names, value.co_varnames))
        case FunctionType() if root or _is_own(value.__code__.co_filename):
            attributes = set(_names(value.__code__, "LOAD_ATTR", "LOAD_METHOD"))
            named = [_used(value.__globals__.get(name), attributes) for name in _names(value.__code__, "LOAD_GLOBAL")]
            cells = [_used(cell.cell_contents, attributes) for cell in value.__closure__ or ()]
            return inner((value.__code__, value.__defaults__, value.__kwdefaults__, cells, named))
        case _ if type(value) is CACHED:
            return inner(value.__wrapped__, root=root)
    return type(value).__name__


def _is_own(file: str) -> bool:
    path = Path(file)
    return not any(map(path.is_relative_to, _LIBRARIES)) and not {"site-packages", "dist-packages"} & set(path.parts)


def _used(value: Any, attributes: set[str]) -> Any:
    """A module of the user's stands for those of its members that a function names."""
    if not (isinstance(value, ModuleType) and (file := vars(value).get("__file__")) and _is_own(file)):
        return value
    return {name: _used(vars(value)[name], attributes - {name}) for name in sorted(attributes & vars(value).keys())}


def _names(code: CodeType, *operations: str) -> Iterator[str]:
    """Those that it reads by these operations. `co_names` would not tell globals from attributes."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant, *operations)
