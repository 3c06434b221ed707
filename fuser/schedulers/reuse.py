"""One binary for many shapes.

A fusion that is seen once gets a kernel for exactly its sizes. When a relative turns up, with one extent or some
offsets changed, the numbers in which they differ become arguments of a kernel that serves the whole family. What
that kernel assumes of each (its sign, a bound, a divisor) is part of its key, and is worked out anew for each member.
"""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fuser.cuda.kernel import Kernel
from fuser.cuda.printer import Printed
from fuser.device import Device
from fuser.errors import LimitError, ScheduleError
from fuser.ir import scalar
from fuser.ir.dtypes import BY_NAME, INDEX
from fuser.ir.expr import Const, Expr, Var, node
from fuser.loops.encoding import INDEX_NAME, Encoded, Number, constant, decode
from fuser.loops.fusion import Fusion, volume
from fuser.schedulers import Params, check, printed

_BOUNDS = (2**22, 2**26, 2**30, 2**46)
"""On the elements of a fusion. The smaller the bound, the narrower its indices and the fewer its accumulators."""
_KEPT = 1024
_FAMILIES = 4
"""With one structure and the same other extents. They differ in their strides."""


class Fact(NamedTuple):
    """The numbers at `positions` are `factor` times a size from `low` to `high`; or a size's bits, if no index."""

    positions: tuple[int, ...]
    factor: int = 1
    low: int = -(2**63)
    high: int = 2**63 - 1


@dataclass
class _Family:
    first: tuple[Number, ...]
    divisors: dict[int, int] = field(default_factory=dict)
    """For each number that has varied, what all its values have been multiples of."""

    def differences(self, numbers: tuple[Number, ...], axis: int) -> list[int] | None:
        """None for a stranger: a stride may change only in step with the extent, for contiguity must stay provable."""
        found = [n for n, (old, new) in enumerate(zip(self.first, numbers, strict=True)) if old != new]
        for old, new in ((self.first[n], numbers[n]) for n in found):
            if old[:2] != new[:2]:
                return None
            if new[0] == "stride" and int(old[2]) * int(numbers[axis][2]) != int(new[2]) * int(self.first[axis][2]):
                return None
        return found


@dataclass(frozen=True)
class _Recipe:
    """All that decides a kernel's text. `example` only carries the fusion to build it from."""

    structure: tuple[Any, ...]
    names: tuple[str, ...]
    numbers: tuple[Number | None, ...]
    facts: tuple[Fact, ...]
    params: Params
    device: Device
    example: Encoded = field(compare=False)


_lock = threading.Lock()


@lru_cache(maxsize=_KEPT)
def _families(structure: tuple[Any, ...], names: tuple[str, ...], extents: tuple[int | None, ...]) -> list[_Family]:
    return []


def _size(number: Number, fact: Fact) -> int:
    if number[1] == INDEX_NAME:
        return int(number[2]) // fact.factor
    value = constant(number)
    assert isinstance(value, Const)
    return int(np.asarray(value.value).astype(value.dtype).view(f"i{value.dtype.itemsize}"))


@lru_cache(maxsize=_KEPT)
def _printed(recipe: _Recipe) -> Printed | None:
    """None if the schedule needs a constant that the recipe leaves open."""
    encoded = recipe.example
    numbers: list[Expr] = [constant(number) for number in encoded.numbers]
    example: dict[Var, Expr] = {}
    for fact in recipe.facts:
        number, size = encoded.numbers[fact.positions[0]], Var("size", INDEX, fact.low, fact.high)
        value = size * fact.factor if number[1] == INDEX_NAME else node("from_bits", (size,), BY_NAME[number[1]])
        example[size] = scalar.const(_size(number, fact), INDEX)
        for position in fact.positions:
            numbers[position] = value
    try:
        return printed(replace(decode(encoded, numbers), sizes=example), recipe.params, recipe.device)
    except (ScheduleError, LimitError):
        if not recipe.facts:
            raise
        return None


def _relatives(fusion: Fusion, params: Params, names: tuple[str, ...]) -> tuple[int, dict[int, int]]:
    """Enters the fusion into its families. Returns the loop that varies in the best, and that family's divisors."""
    encoded, extents = fusion.encoded, [loop.extent.hi for loop in fusion.loops]
    best: tuple[int, dict[int, int]] = (0, {})
    for axis in (n for n, loop in enumerate(fusion.loops) if params.reach(fusion, loop) >= extents[n]):
        others = tuple(None if n == axis else extent for n, extent in enumerate(extents))
        families = _families(encoded.structure, names, others)
        for family in families:
            if (changed := family.differences(encoded.numbers, axis)) is not None:
                for n in {*changed, *family.divisors}:
                    values = (int(x[n][2]) for x in (family.first, encoded.numbers) if x[n][1] == INDEX_NAME)
                    family.divisors[n] = math.gcd(family.divisors.get(n, 16), *values)
                best = (axis, dict(family.divisors)) if changed and (not best[1] or axis in changed) else best
                break
        else:
            families[:] = [_Family(encoded.numbers), *families[: _FAMILIES - 1]]
    return best


def _facts(fusion: Fusion, params: Params, axis: int, divisors: dict[int, int]) -> tuple[Fact, ...]:
    numbers, loop = fusion.encoded.numbers, fusion.loops[axis]
    equal: dict[tuple[str, int | str], list[int]] = {}
    for position in sorted(divisors):
        equal.setdefault(numbers[position][1:], []).append(position)
    largest = max(volume(fusion.loops), *(abs(int(value)) for dtype, value in equal if dtype == INDEX_NAME), 1)
    bound = next(bound for bound in (*_BOUNDS, largest) if bound >= largest)
    vector = max(value for name, value in params.values().items() if name.startswith("vector"))
    facts = []
    for (dtype, value), positions in equal.items():
        if dtype != INDEX_NAME:
            facts.append(Fact(tuple(positions)))
            continue
        aligns = any(numbers[n][0] in ("stride", "offset") for n in positions)
        factor = math.gcd(int(value), vector) if aligns else math.gcd(*(divisors[n] for n in positions))
        high = (
            min(bound * loop.extent.hi // volume(fusion.loops), params.reach(fusion, loop))
            if axis in positions
            else bound
        )
        low = int(any(numbers[n][0] == "extent" for n in positions))
        facts.append(Fact(tuple(positions), -factor if int(value) < 0 else factor, low, high // factor))
    return tuple(facts)


def shared_kernel(
    fusion: Fusion, params: Params, device: Device, names: tuple[str, ...], exact: bool = False
) -> Kernel:
    """A kernel for the fusion, whose text is that of its relatives unless it must be `exact`.

    `names` are the encoded names of this fusion or of one with its structure. Relatives have the same.
    """
    check(fusion, params, device)
    encoded = replace(fusion.encoded, names=names)
    with _lock:
        axis, divisors = (0, {}) if exact else _relatives(fusion, params, names)
    recipe = _Recipe(encoded.structure, names, encoded.numbers, (), params, device, encoded)
    if divisors:
        facts = _facts(fusion, params, axis, divisors)
        fixed = tuple(None if n in divisors else number for n, number in enumerate(encoded.numbers))
        if general := _printed(replace(recipe, numbers=fixed, facts=facts)):
            return general.bound([_size(encoded.numbers[fact.positions[0]], fact) for fact in facts])
    special = _printed(recipe)
    assert special
    return special.bound()
