"""Fusions that differ only in one extent, or in offsets."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

from fuser.cuda.printer import Printed
from fuser.loops.encoding import INDEX_NAME, Encoded, Number
from fuser.loops.fusion import Fusion, volume
from fuser.schedulers import Params, scheduler_for
from fuser.sharing.recipes import KEPT, Fact, Recipe

_BOUNDS = (2**22, 2**26, 2**30, 2**46)
"""On the elements of a fusion. The smaller the bound, the narrower its indices and the fewer its accumulators."""
_FAMILIES = 4
"""With one structure and the same other extents. They differ in their strides."""
_ALIGNING = ("stride", "offset")


class Shared(NamedTuple):
    general: Printed
    origin: str
    """Of its parameters."""
    last: bool
    """It is that of the last class."""


@dataclass
class Family:
    axis: int
    """The loop whose extent may vary. Its extent has the same position among the numbers."""
    first: tuple[Number, ...]
    bytes_each: int
    """Moved for each step of the extent, as a power of two."""
    narrowest: int
    """Of the items that are streamed."""
    divisors: dict[int, int] = field(default_factory=dict)
    """For each number that has varied, what all its values have been multiples of."""
    slopes: dict[int, int] = field(default_factory=dict)
    """By how much the numbers that follow the extent grow with it."""
    kernels: dict[Recipe, Shared] = field(default_factory=dict)
    classes: dict[tuple[Hashable, ...], Recipe] = field(default_factory=dict)
    """The kernel of each class of sizes."""

    @staticmethod
    def of(fusion: Fusion, axis: int) -> Family:
        sizes = [access.itemsize for access in fusion.streams]
        each = sum(sizes) * volume(fusion.loops) / fusion.loops[axis].extent.hi
        return Family(axis, fusion.encoded.numbers, 1 << round(math.log2(each)), min(sizes))

    def extent(self, numbers: tuple[Number, ...]) -> int:
        return int(numbers[self.axis][2])

    def enter(self, numbers: tuple[Number, ...]) -> list[int] | None:
        """Where the numbers differ from the first member's.

        None for a stranger: a stride may change only in step with the extent, for contiguity must stay provable.
        """
        changed = [n for n, (old, new) in enumerate(zip(self.first, numbers, strict=True)) if old != new]
        before, now = self.extent(self.first), self.extent(numbers)
        for old, new in ((self.first[n], numbers[n]) for n in changed):
            if old[:2] != new[:2] or (new[0] == "stride" and int(old[2]) * now != int(new[2]) * before):
                return None
        for n in {*changed, *self.divisors}:
            values = [int(x[n][2]) for x in (self.first, numbers) if x[n][1] == INDEX_NAME]
            self.divisors[n] = math.gcd(self.divisors.get(n, 16), *values)
            if values and now != before and (values[1] - values[0]) % (now - before) == 0:
                self.slopes[n] = (values[1] - values[0]) // (now - before)
        return changed

    def resized(self, member: Encoded, extent: int) -> Encoded:
        """A likely member with this extent. It serves to choose parameters, and nothing is proved from it."""
        numbers, more = list(member.numbers), extent - self.extent(member.numbers)
        for n, slope in self.slopes.items():
            role, dtype, value = numbers[n]
            value = int(value) + slope * more
            numbers[n] = role, dtype, max(value, 1) if role == "extent" else value
        return replace(member, numbers=tuple(numbers))

    def aligning(self, fusion: Fusion) -> list[int]:
        """The varying numbers that decide whether vectors are whole and aligned."""
        innermost = self.axis == len(fusion.loops) - 1
        return [n for n in self.divisors if self.first[n][0] in _ALIGNING or (innermost and n == self.axis)]

    def facts(
        self, fusion: Fusion, params: Params, divisors: Mapping[int, int], reach: int, room: int = 0
    ) -> tuple[Fact, ...]:
        """What a kernel may assume of this member's numbers. It serves fusions of `room` elements too."""
        numbers, elements, extent = fusion.encoded.numbers, volume(fusion.loops), self.extent(fusion.encoded.numbers)
        equal: dict[tuple[str, int | str], list[int]] = {}
        for position in sorted(divisors):
            equal.setdefault(numbers[position][1:], []).append(position)
        largest = max(elements, room, *(abs(int(value)) for dtype, value in equal if dtype == INDEX_NAME))
        bound = next(bound for bound in (*_BOUNDS, largest) if bound >= largest)
        vector = max((value for name, value in params.values().items() if name.startswith("vector")), default=1)
        innermost, facts = self.axis == len(fusion.loops) - 1, []
        for (dtype, value), positions in equal.items():
            if dtype != INDEX_NAME:
                facts.append(Fact(tuple(positions)))
                continue
            roles = {numbers[n][0] for n in positions}
            matters = innermost or not roles.isdisjoint(_ALIGNING)
            factor = math.gcd(int(value), vector, max(divisors[n] for n in positions)) if matters else 1
            high = min(bound * extent // elements, reach) if self.axis in positions else bound
            facts.append(
                Fact(tuple(positions), -factor if int(value) < 0 else factor, int("extent" in roles), high // factor)
            )
        return tuple(facts)


@lru_cache(maxsize=KEPT)
def _families(structure: tuple[Any, ...], names: tuple[str, ...], extents: tuple[int | None, ...]) -> list[Family]:
    return []


def family_of(fusion: Fusion, names: tuple[str, ...]) -> Family | None:
    """Enters the fusion into its families, and returns the best in which it is not the first."""
    encoded, extents = fusion.encoded, [loop.extent.hi for loop in fusion.loops]
    best = None
    for axis in map(fusion.loops.index, scheduler_for(fusion).varying(fusion)):
        others = tuple(None if n == axis else extent for n, extent in enumerate(extents))
        families = _families(encoded.structure, names, others)
        for family in families:
            if (changed := family.enter(encoded.numbers)) is not None:
                best = family if changed and (not best or axis in changed) else best
                break
        else:
            families[:] = [Family.of(fusion, axis), *families[: _FAMILIES - 1]]
    return best
