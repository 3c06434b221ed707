"""Nested tuples, lists and dicts: taking a call's arguments apart, and putting its results together."""

from __future__ import annotations

import copy
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from enum import Enum
from functools import lru_cache
from types import EllipsisType, NoneType
from typing import Any, TypeVar

import numpy as np

from fuser import limits
from fuser.errors import LimitError
from fuser.runtime.libraries import library_for
from fuser.trace.numbers import fingerprint

T = TypeVar("T")

Kind = Enum("Kind", "NUMBER VALUE SEQUENCE MAPPING OBJECT")
NUMBER, VALUE, SEQUENCE, MAPPING, OBJECT = Kind

_VALUES = (NoneType, EllipsisType, bool, np.bool_, str, bytes, complex, range, frozenset, np.dtype, Enum)
_DEPTH = 100


def _classify(cls: type) -> Kind:
    if issubclass(cls, _VALUES):
        return VALUE
    if cls in (int, float) or issubclass(cls, np.generic):
        return NUMBER
    if cls in (tuple, list, slice) or (issubclass(cls, tuple) and hasattr(cls, "_make")):
        return SEQUENCE
    return MAPPING if cls in (dict, OrderedDict, defaultdict) else OBJECT


kind_of: Callable[[type], Kind] = lru_cache(maxsize=1024)(_classify)


def items_of(sequence: Any) -> Any:
    return (sequence.start, sequence.stop, sequence.step) if type(sequence) is slice else sequence


def rebuilt(like: Any, values: Iterable[Any]) -> Any:
    """A container like `like`, with other values."""
    cls = type(like)
    if kind_of(cls) is MAPPING:
        made = copy.copy(like)
        made.update(zip(like, values, strict=True))
        return made
    return slice(*values) if cls is slice else cls(values) if cls in (tuple, list) else cls._make(values)


def rekeyed(container: T, change: Callable[[Any], Any]) -> T:
    """Replaces a dict's keys or a set's members in place. Any other container stays as it is."""
    if isinstance(container, dict):
        items = [(change(key), value) for key, value in container.items()]
        container.clear()
        container.update(items)
    elif isinstance(container, set):
        changed = {old: new for old in container if (new := change(old)) is not old}  # the others keep their order
        container.difference_update(changed)
        container.update(changed.values())
    return container


class Identity:
    """Equal only for the same object, which it keeps alive."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return type(other) is Identity and other.value is self.value


def flatten(values: Iterable[Any], key: list[Any], arrays: list[Any], numbers: list[Any], depth: int = 0) -> None:
    """Adds to `key` all that a trace depends on, and to the other lists what it takes at run time."""
    for value in values:
        cls = type(value)
        if (kind := kind_of(cls)) is NUMBER:
            key.append(cls)
            numbers.append(value)
        elif kind is OBJECT and (library := library_for(cls)):
            key.append(library.describe(value))
            arrays.append(value)
        elif kind is OBJECT:
            key.append(Identity(value))
        elif kind is VALUE:
            key.append((cls, value))
        else:
            items = value.values() if kind is MAPPING else items_of(value)
            key.append((cls, tuple(map(fingerprint, value)) if kind is MAPPING else len(items)))
            if cls is defaultdict:
                key.append(Identity(value.default_factory))
            if depth > _DEPTH or len(key) + len(items) > 4 * limits.ARGUMENTS:
                raise too_many()
            flatten(items, key, arrays, numbers, depth + 1)


def too_many() -> LimitError:
    return LimitError(
        f"a call takes at most {limits.ARGUMENTS:,} arrays and numbers, nested at most {_DEPTH} deep; "
        "pass long lists of numbers as arrays, or split the call"
    )


def mapped(value: Any, name: str, leaf: Callable[[Any, str], Any], seen: Callable[[Any, Any], None]) -> Any:
    """`value` with each leaf replaced, in the order of `flatten`. `seen` gets each container and its copy."""
    kind = kind_of(type(value))
    if kind is not MAPPING and kind is not SEQUENCE:
        return leaf(value, name)
    pairs = value.items() if kind is MAPPING else enumerate(items_of(value))
    made = rebuilt(value, [mapped(item, f"{name}_{label}", leaf, seen) for label, item in pairs])
    seen(value, made)
    return made
