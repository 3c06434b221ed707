"""One generated function for each kind of call that comes again. It checks all that the trace assumed, and launches.

A shortcut only ever accepts calls for which the cache would find the same plan. All others go the long way.
"""

from __future__ import annotations

import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from fuser.runtime.libraries import library_for
from fuser.script import Items, Script, spread
from fuser.trace.guards import GONE
from fuser.trace.state import CURRENT
from fuser.trace.trees import NUMBER, OBJECT, VALUE, items_of, kind_of

MISSED: Any = object()

_SHAPES = 512
"""That have shortcuts, in one function. The oldest goes first."""
_ALIKE = 4
"""Shortcuts for one shape of the first array."""


class Shortcut(NamedTuple):
    """Two copies of one function. For a call that is not theirs, one goes the long way and the other gives MISSED."""

    entry: Callable[..., Any]
    trial: Callable[..., Any]


def shortcut(
    args: Sequence[Any],
    kwargs: dict[str, Any],
    rest: Callable[[Script, Items, Items], str],
    long_way: Callable[..., Any],
) -> Shortcut:
    """For calls with the key of this one. `rest` takes their arrays and numbers, and writes what follows."""
    script, arrays, numbers = Script("*args", "**kwargs"), list[str](), list[str]()

    def match(name: str, value: Any) -> None:
        cls, kind = type(value), kind_of(type(value))
        library = library_for(cls) if kind is OBJECT else None
        if kind is OBJECT and not library:
            script.require(f"{name} is {script.bind(value)}")
            return
        script.require(f"type({name}) is {script.bind(cls)}")
        if library:
            script.call(library.matcher(value), name)
            arrays.append(name)
        elif kind is NUMBER:
            numbers.append(name)
        elif kind is VALUE:
            script.require(f"{name} in {script.bind((value,))}")
        else:
            match_items(name, value)

    def match_items(name: str, container: Any) -> None:
        """Unpacking raises ValueError for another length."""
        if type(container) is defaultdict:
            script.require(f"{name}.default_factory is {script.bind(container.default_factory)}")
        if isinstance(container, dict):
            for key, own in zip(container, _unpacked(script, name, len(container)), strict=True):
                script.require(f"{own} {'==' if type(key) is str else 'is'} {script.bind(key)}")
            source, values = f"{name}.values()", list(container.values())
        else:
            source, values = script.call(items_of, name) if type(container) is slice else name, items_of(container)
        for own, value in zip(_unpacked(script, source, len(values)), values, strict=True):
            match(own, value)

    if torch := sys.modules.get("torch"):  # the long way keeps Dynamo out
        script.add(f"if {script.call(torch.compiler.is_dynamo_compiling)}: return onward(*args, **kwargs)")
    with script.attempt():
        script.require(f"{script.bind(CURRENT.get)}() is None")
        with script.failing_on(GONE):
            match_items("args", args)
            if kwargs:
                match_items("kwargs", kwargs)
            else:
                script.require("not kwargs")
        script.add(f"return {rest(script, Items(arrays), Items(numbers))}")
    finished = partial(script.returning, "onward(*args, **kwargs)")
    return Shortcut(finished(onward=long_way), finished(onward=lambda *args, **kwargs: MISSED))


def _unpacked(script: Script, sequence: str, count: int) -> list[str]:
    names = [script.fresh() for _ in range(count)]
    script.add(f"({spread(Items(names))}) = {sequence}")
    return names


class Shortcuts:
    """Those of one function, by the shape of the first array, so that a call tries few of them."""

    def __init__(self) -> None:
        self._found: dict[Hashable, tuple[Shortcut, ...]] = {}
        self._lock = threading.Lock()

    def near(self, args: Sequence[Any]) -> Sequence[Shortcut]:
        return self._found.get(_first_shape(args), ())

    def add(self, args: Sequence[Any], made: Shortcut) -> None:
        shape = _first_shape(args)
        with self._lock:
            self._found[shape] = (made, *self._found.pop(shape, ())[: _ALIKE - 1])
            if len(self._found) > _SHAPES:
                del self._found[next(iter(self._found))]


def _first_shape(args: Sequence[Any]) -> Hashable:
    for value in args:
        if library_for(type(value)):
            try:
                return value.shape
            except GONE:  # it will be refused
                break
    return None
