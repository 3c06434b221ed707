"""Runs a function on stand-ins for one call's arguments, and gives its `Program`."""

from __future__ import annotations

import inspect
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from typing import Any

import numpy as np

import fuser.trace.functions  # noqa: F401  (registers them)
from fuser.graph.nodes import Program, Tensor
from fuser.runtime import is_array
from fuser.script import Items, Script, item
from fuser.trace import trees
from fuser.trace.arguments import Arguments
from fuser.trace.capture import Capture, contents, unchanged
from fuser.trace.guards import Guards
from fuser.trace.numbers import Number, Tape, Term, argument, tape_of
from fuser.trace.results import Rebuild, rebuilder
from fuser.trace.sharing import Sharing
from fuser.trace.state import CURRENT, Trace, give_up, raising_line, refusal


@dataclass(frozen=True)
class Traced:
    """A program, and the calls that it serves: those with the same key and `answers` that it `admits`."""

    program: Program
    answers: Mapping[Term, Any]
    scalars: Tape
    random: bool
    rebuild: Rebuild
    guards: Guards
    unguarded: str
    """Why it serves no other call, if so."""
    sharing: Sharing

    def write(self, script: Script, arrays: Items) -> Items:
        """Requires that it holds for a call's arrays. Returns the program's arguments, which include captured ones."""
        every = Items([*arrays.items, *self.guards.write(script)])
        self.sharing.write(script, every)
        return every

    @cached_property
    def admits(self) -> Callable[[list[Any]], list[Any] | None]:
        """The same as a function, which gives None if the call must be traced again."""
        script, count = Script("arrays"), len(self.sharing.layouts) - self.guards.array_count
        with script.attempt():
            script.add(f"return {self.write(script, Items(item('arrays', place) for place in range(count)))}")
        return script.returning("None")


def trace(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], arrays: list[Any]
) -> tuple[Traced, list[Any]]:
    """`arrays` are those that `trees.flatten` finds. They come back with the captured ones added."""
    arguments = Arguments()
    capture = Capture(arguments, on_host=all(isinstance(array, np.ndarray) for array in arrays))
    state = Trace(capture, _code(function))
    token = CURRENT.set(state)
    try:
        outputs: list[Tensor] = []
        rebuild = rebuilder(_run(function, args, kwargs, capture), outputs, capture)
        capture.finish()
        updates = arguments.updates()
    finally:
        CURRENT.reset(token)
    program = Program(name_of(function), tuple(outputs), updates, tuple(state.checks), tuple(state.scalars))
    scalars, sharing = tape_of(list(state.scalars.values())), arguments.sharing()
    traced = Traced(program, state.answers, scalars, state.draws > 0, rebuild, capture.guards, state.unguarded, sharing)
    return traced, arrays + capture.arrays


def _run(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], capture: Capture) -> Any:
    positions = itertools.count()
    containers: list[tuple[Any, list[Any]]] = []

    def stand_in(value: Any, name: str) -> Any:
        if trees.kind_of(type(value)) is trees.NUMBER:
            return Number(argument(next(positions)), value, name)
        if trees.kind_of(type(value)) is trees.OBJECT and is_array(value):
            return capture.arguments.add(value, name)
        if trees.kind_of(type(value)) is trees.VALUE and not isinstance(value, Enum):
            _check_attributes(value)
        return _Later(value, name)

    def seen(container: Any, copy: Any) -> None:
        capture.bare.cls(type(container))
        _check_attributes(container)

    names = [*_parameters(function, len(args)), *kwargs]
    given = [
        trees.mapped(value, name, stand_in, seen) for value, name in zip((*args, *kwargs.values()), names, strict=True)
    ]

    def watch(container: Any, copy: Any) -> None:
        if type(copy) is defaultdict:
            copy.default_factory = capture.adopt(copy.default_factory)
        containers.append((copy, contents(trees.rekeyed(copy, capture.key))))

    given = [
        trees.mapped(value, "", lambda x, _: capture.adopt(x.value, x.name) if type(x) is _Later else x, watch)
        for value in given
    ]
    try:
        returned = capture.adopt(function)(*given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True)))
    except TypeError as error:
        if not str(error).startswith("called match pattern must be a"):  # a class's stand-in is no class
            raise
        cause = "a class pattern in `match` can name only enums and built-in classes while the function is traced"
        raise refusal(cause, "test with isinstance", raising_line(error)) from None
    if not all(unchanged(*pair) for pair in containers):
        way_out = "return the new values, or write into the arrays with x[...] = v"
        raise refusal("the function changes a list or dict that it was given", way_out)
    return returned


def _check_attributes(value: Any) -> None:
    """Of an argument that goes by its contents, such as a subclass of `str`. An equal one may have others."""
    if getattr(value, "__dict__", None):
        give_up(f"an argument is a {type(value).__name__} with attributes of its own")


@dataclass(frozen=True)
class _Later:
    """An object argument. It is adopted after the arrays, since those that it holds are numbered after them."""

    value: Any
    name: str


def _code(function: Any) -> Any:
    while not hasattr(function, "__code__") and hasattr(function, "func"):
        function = function.func
    return getattr(inspect.unwrap(function), "__code__", None)


def name_of(function: Any) -> str:
    return getattr(function, "__name__", None) or getattr(_code(function), "co_name", type(function).__name__)


def _parameters(function: Any, count: int) -> list[str]:
    code = _code(function)
    bound = inspect.ismethod(function) + len(function.args if type(function) is partial else ())
    names = code.co_varnames[bound : code.co_argcount] if code else ()
    return [names[place] if place < len(names) else f"x{place}" for place in range(count)]
