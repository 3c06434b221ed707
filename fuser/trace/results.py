"""What the function returns: its arrays become the program's outputs, and each call rebuilds the rest around them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fuser.graph.nodes import Tensor
from fuser.script import Inline, Items, item, spread
from fuser.trace.arguments import ArgumentStorage
from fuser.trace.array import Array
from fuser.trace.capture import Capture
from fuser.trace.elementwise import asarray
from fuser.trace.functions.masks import Selection
from fuser.trace.numbers import Number
from fuser.trace.state import refusal
from fuser.trace.trees import MAPPING, NUMBER, SEQUENCE, VALUE, items_of, kind_of, rebuilt

Rebuild = Callable[[Sequence[Any], Sequence[Any], list[Any]], Any]
"""From a call's outputs, its array arguments and its number arguments."""


def rebuilder(value: Any, outputs: list[Tensor], capture: Capture) -> Rebuild:
    """Adds the arrays in `value` to `outputs`."""
    cls = type(value)
    if cls is Selection:
        raise value.refused()
    if (
        cls is Array
        and type(storage := value.storage) is ArgumentStorage
        and storage.written
        and value.window == storage.whole
    ):
        argument = storage.number
        return Inline(3, lambda script, outputs, arrays, numbers: item(arrays, argument))
    if issubclass(cls, Array | np.ndarray):
        place = len(outputs)
        outputs.append(asarray(value).tensor)
        return Inline(3, lambda script, outputs, arrays, numbers: item(outputs, place))
    if cls is Number:
        tape = value.term.tape
        return lambda outputs, arrays, numbers: tape(numbers)[0]
    kind, original = kind_of(cls), capture.original(value)
    if kind in (SEQUENCE, MAPPING):
        parts = [rebuilder(x, outputs, capture) for x in (value.values() if kind is MAPPING else items_of(value))]
        if cls in (tuple, list):
            spelled = "({})" if cls is tuple else "[{}]"
            return Inline(3, lambda script, *call: spelled.format(spread(Items(script.call(x, *call) for x in parts))))
        like = capture.restored(rebuilt(value, [None] * len(parts)))
        return lambda *call: rebuilt(like, [part(*call) for part in parts])
    if kind in (NUMBER, VALUE) or original is not value or isinstance(value, type | int | float):
        return Inline(3, lambda script, *call: script.bind(original))
    if dataclasses.is_dataclass(value):
        names = list(getattr(value, "__dict__", None) or [field.name for field in dataclasses.fields(value)])
        fields = rebuilder([getattr(value, name) for name in names], outputs, capture)
        return lambda *call: _instance(cls, names, fields(*call))
    way_out = "return arrays and numbers, in tuples, lists, dicts or dataclasses"
    raise refusal(f"the function returns a {cls.__name__}", way_out)


def _instance(cls: Any, names: Sequence[str], values: Sequence[Any]) -> Any:
    made = object.__new__(cls)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(made, name, value)
    return made
