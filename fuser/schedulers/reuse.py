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

from fuser.cuda.kernel import Kernel, Link
from fuser.cuda.printer import Printed
from fuser.device import Device
from fuser.errors import LimitError, ScheduleError
from fuser.ir import scalar
from fuser.ir.dtypes import BY_NAME, INDEX
from fuser.ir.expr import Const, Expr, Var, node
from fuser.loops.encoding import INDEX_NAME, Encoded, Number, constant, decode
from fuser.loops.fusion import Fusion, volume
from fuser.schedulers import Params, check, favourites, printed

_BOUNDS = (2**22, 2**26, 2**30, 2**46)
"""On the elements of a fusion. The smaller the bound, the narrower its indices and the fewer its accumulators."""
_KEPT = 1024
_MOST_EXACT = 2
_FAMILIES = 4
"""With one structure and the same other extents. They differ in their strides."""
_SMALL = 2**20
"""Bytes moved, below which a launch takes longer than they do."""
_ENOUGH_SMALL, _ENOUGH = 4, 6
"""Kernels of a family, past which a member takes one of them that is valid: a small member any, and another only one
that was made for between half and twice its extent."""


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
    kernels: dict[_Recipe, Printed] = field(default_factory=dict)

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
    link: Link
    example: Encoded = field(compare=False)

    def sizes(self, numbers: tuple[Number, ...]) -> list[int] | None:
        """The kernel's arguments for a fusion with these numbers; None if they break what it assumes."""
        if any(fixed not in (None, number) for fixed, number in zip(self.numbers, numbers, strict=True)):
            return None
        sizes = []
        for fact in self.facts:
            first, *others = (numbers[position] for position in fact.positions)
            sizes.append(_size(first, fact))
            whole = first[1] != INDEX_NAME or int(first[2]) % fact.factor == 0
            if not whole or not fact.low <= sizes[-1] <= fact.high or any(other[2] != first[2] for other in others):
                return None
        return sizes


_lock = threading.Lock()


@lru_cache(maxsize=_KEPT)
def _families(structure: tuple[Any, ...], names: tuple[str, ...], extents: tuple[int | None, ...]) -> list[_Family]:
    return []


@lru_cache(maxsize=_KEPT)
def _exact_extents(structure: tuple[Any, ...], names: tuple[str, ...], others: tuple[int, ...]) -> set[int]:
    return set()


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
    fusion = replace(decode(encoded, numbers), sizes=example)
    if recipe.facts and not recipe.params.accepts(fusion):
        return None
    try:
        return printed(fusion, recipe.params, recipe.device, recipe.link)
    except (ScheduleError, LimitError):
        if not recipe.facts:
            raise
        return None


def _relatives(fusion: Fusion, params: Params, names: tuple[str, ...]) -> tuple[int, _Family] | None:
    """Enters the fusion into its families. Returns the best in which it is not the first, and the loop that varies."""
    encoded, extents = fusion.encoded, [loop.extent.hi for loop in fusion.loops]
    best = None
    for axis in (n for n, loop in enumerate(fusion.loops) if params.reach(fusion, loop) >= extents[n]):
        others = tuple(None if n == axis else extent for n, extent in enumerate(extents))
        families = _families(encoded.structure, names, others)
        for family in families:
            if (changed := family.differences(encoded.numbers, axis)) is not None:
                for n in {*changed, *family.divisors}:
                    values = (int(x[n][2]) for x in (family.first, encoded.numbers) if x[n][1] == INDEX_NAME)
                    family.divisors[n] = math.gcd(family.divisors.get(n, 16), *values)
                best = (axis, family) if changed and (not best or axis in changed) else best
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


def _borrowed(fusion: Fusion, wish: _Recipe, axis: int, known: dict[_Recipe, Printed]) -> tuple[Kernel, Params] | None:
    small, numbers = fusion.read_bytes + fusion.written_bytes < _SMALL, wish.example.numbers
    if len(known) < (_ENOUGH_SMALL if small else _ENOUGH):
        return None

    def distance(other: _Recipe) -> float:
        return abs(math.log2(int(other.example.numbers[axis][2]) / int(numbers[axis][2])))

    for other in sorted(known, key=distance):
        alike = (type(other.params), other.device, other.link) == (type(wish.params), wish.device, wish.link)
        sizes = other.sizes(numbers) if alike and (small or distance(other) <= 1) else None
        if sizes and other.params.legal(fusion, other.device):
            return known[other].bound(sizes), other.params
    return None


def _shareable(fusion: Fusion, params: Params, device: Device, names: tuple[str, ...]) -> Params:
    """Parameters that need a constant outermost extent give way to the next best, once several extents have come."""
    extents = [loop.extent.hi for loop in fusion.loops]
    if not extents or params.reach(fusion, fusion.loops[0]) >= extents[0]:
        return params
    with _lock:
        seen = _exact_extents(fusion.encoded.structure, names, tuple(extents[1:]))
        if extents[0] in seen or len(seen) < _MOST_EXACT:
            seen.add(extents[0])
            return params
    return next((p for p in favourites(fusion, device) if p.reach(fusion, fusion.loops[0]) >= extents[0]), params)


def _general(fusion: Fusion, exact: _Recipe, insist: bool) -> tuple[Kernel, Params] | None:
    """A kernel that the fusion shares with its relatives, if it has any."""
    numbers = exact.example.numbers
    with _lock:
        if not (found := _relatives(fusion, exact.params, exact.names)):
            return None
        axis, family = found
        facts, known = _facts(fusion, exact.params, axis, family.divisors), dict(family.kernels)
        fixed = tuple(None if n in family.divisors else number for n, number in enumerate(numbers))
    recipe = replace(exact, numbers=fixed, facts=facts)
    if not insist and recipe not in known and (borrowed := _borrowed(fusion, recipe, axis, known)):
        return borrowed
    if not (general := known.get(recipe) or _printed(recipe)):
        return None
    if not insist and recipe not in known:
        with _lock:
            family.kernels[recipe] = general
    return general.bound([_size(numbers[fact.positions[0]], fact) for fact in facts]), recipe.params


def shared_kernel(
    fusion: Fusion, params: Params, origin: str, device: Device, names: tuple[str, ...], link: Link
) -> tuple[Kernel, Params]:
    """A kernel for the fusion, and its parameters, which may be a relative's unless they were pinned or tuned.

    `names` are the encoded names of this fusion or of one with its structure. Relatives have the same.
    """
    check(fusion, params, device)
    insist, encoded = origin in ("pinned", "table"), replace(fusion.encoded, names=names)
    params = params if insist else _shareable(fusion, params, device, names)
    recipe = _Recipe(encoded.structure, names, encoded.numbers, (), params, device, link, encoded)
    if origin != "table" and (general := _general(fusion, recipe, insist)):
        return general
    special = _printed(recipe)
    assert special
    return special.bound(), params
