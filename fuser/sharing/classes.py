"""The classes of sizes into which a family's members fall. Each gets parameters, and a kernel, of its own."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuser.device import WIDEST, Device
from fuser.heuristics.choice import untuned
from fuser.integers import ceil_power
from fuser.loops.encoding import Encoded, decode
from fuser.loops.fusion import Fusion
from fuser.schedulers import Params, favourites
from fuser.schedulers.params import ENDLESS
from fuser.sharing.families import Family

_COMPILES = 12
"""For all row counts of a function. Two of each kernel's go to the first shape and to an extent of 1."""
_FINE = (2**16, 2**20, 2**22, 2**24, 2**26, 2**28, 2**32)
"""The classes' limits, in bytes moved. The first counts only for a folded loop, where a few threads do best."""
_COARSE = {4: (2**20, 2**23, 2**26), 2: (2**23,), 1: ()}
"""The same, by the allowance of a kernel that is one of several."""
_LARGE = 2**24
"""Bytes moved, from which a misaligned or a half-empty kernel costs enough to earn another compile."""
_TYPICAL = 2**27
"""Bytes moved, for which the last class is made. On less, its kernel loses microseconds; the reverse loses more."""
_BEYOND = 4
"""The last class's parameters must reach so many times as far. None do that keep the extent on the chip."""
_ALL = 1000
_LONG = 128
"""An extent too long to shape a tile."""


def allowances(fusions: Sequence[Fusion]) -> list[int]:
    """The classes, with the last one, that each kernel of a call may have."""
    count = len(fusions)
    each = _COMPILES // max(count, 1) - 2
    if each < 1:  # no sacrifice of speed would keep to the limit
        return [max(_COARSE)] * count
    if each > 1:
        return [each] * count
    # A kernel that folds the extent needs a second class most, and an extent of 1 folds nothing.
    folding = [n for n, f in enumerate(fusions) if f.across or (f.loops and f.loops[0] in f.reduced)]
    return [2 if n in folding[: count - 1] else 1 for n in range(count)]


class Choice(NamedTuple):
    example: Encoded
    params: Params
    origin: str
    reach: int


@dataclass(frozen=True)
class SizeClass:
    high: int
    """The last of its extents."""
    top: int
    """The power of two up to which parameters must reach, if those for the whole class cannot."""
    large: bool
    aligned: bool
    """The numbers that align vectors are whole ones, if not in the family's other classes."""

    @staticmethod
    def of(fusion: Fusion, family: Family, allowed: int) -> SizeClass:
        loop, numbers, each = fusion.loops[family.axis], fusion.encoded.numbers, family.bytes_each
        extent, limits = loop.extent.hi, _COARSE.get(allowed, _FINE[loop not in fusion.reduced :])
        high = next((limit // each for limit in limits if limit // each >= extent), 0)
        if allowed in _COARSE:
            return SizeClass(high, high, high * each > _LARGE, False) if high else LAST
        high = high or ceil_power(extent)
        vector, large = WIDEST // family.narrowest, high * each > _LARGE
        aligned = large and all(int(numbers[n][2]) % vector == 0 for n in family.aligning(fusion))
        return SizeClass(high, ceil_power(extent) if large else high, large, aligned)

    def divisors(self, fusion: Fusion, family: Family) -> dict[int, int]:
        if self is LAST:  # only those that hold for every extent
            return {n: math.gcd(divisor, family.slopes.get(n, 1)) for n, divisor in family.divisors.items()}
        return family.divisors | dict.fromkeys(family.aligning(fusion) * self.aligned, WIDEST)

    def choices(self, fusion: Fusion, member: Encoded, family: Family, device: Device) -> Iterator[Choice]:
        """The best first. They are made for half of the class's last extent, or for that extent if it is folded."""
        if family.axis not in family.divisors:
            yield from _choices(member, family, device, family.extent(member.numbers))
            return
        divisors = self.divisors(fusion, family)
        ragged = any(divisors[n] < WIDEST and family.slopes.get(n, 0) % WIDEST for n in family.aligning(fusion))
        odd = ragged * divisors[family.axis]
        if self is LAST:
            typical = max(_TYPICAL // family.bytes_each, _LONG, ceil_power(family.extent(member.numbers)))
            yield from _choices(family.resized(member, typical + odd), family, device, _BEYOND * typical)
            return
        # Parameters for a shorter folded loop would take more steps, one after the other.
        latent = fusion.loops[family.axis] in fusion.reduced and not self.large and not ragged
        middle = max(2, self.high if latent else self.high // 2) + odd
        yield from _choices(family.resized(member, middle), family, device, self.high, others=0)
        yield from _choices(family.resized(member, self.top), family, device, self.top)


LAST = SizeClass(ENDLESS, ENDLESS, True, False)
"""Its kernel is valid for every extent that its parameters reach."""


def _choices(example: Encoded, family: Family, device: Device, extent: int, others: int = _ALL) -> Iterator[Choice]:
    """Of the default and so many of the rule's favourites, those that reach the extent."""
    fusion = decode(example)

    def options() -> Iterator[tuple[Params, str]]:
        yield untuned(fusion, device)
        yield from ((params, "rule") for params in favourites(fusion, device, others))

    for params, origin in options():
        if (reach := params.reach(fusion, fusion.loops[family.axis])) >= extent:
            yield Choice(example, params, origin, reach)
