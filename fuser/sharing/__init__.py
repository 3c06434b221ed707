"""One binary for many shapes.

A fusion that is seen once gets a kernel for exactly its sizes. When a relative turns up, with one extent or some
offsets changed, the numbers in which they differ become arguments of a kernel that serves a whole class of sizes. What
that kernel assumes of each (its sign, a bound, a divisor) is part of its key, and is checked for each member.
"""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from fuser.cuda.kernel import Kernel, Link
from fuser.device import WIDEST, Device
from fuser.heuristics import table
from fuser.heuristics.choice import tuned, untuned
from fuser.loops.encoding import Encoded
from fuser.loops.fusion import Fusion, volume
from fuser.schedulers import Params, check
from fuser.sharing.classes import LAST, Choice, SizeClass
from fuser.sharing.families import Family, Shared, family_of
from fuser.sharing.recipes import Recipe, cooked

_ATTEMPTS = 3
"""Choices that are tried, since a schedule may need the extent as a constant."""
_ROOMY, _ROOMIEST = 2**26, 2**30
"""Elements that a class's kernel serves even before they have come, and that the last class does."""

_lock = threading.RLock()


class Built(NamedTuple):
    kernel: Kernel
    params: Params
    origin: str


@dataclass(frozen=True)
class Request:
    fusion: Fusion
    names: tuple[str, ...]
    """The encoded names of this fusion or of one with its structure. Relatives have the same."""
    device: Device
    link: Link
    allowed: int
    """Classes that its family may have."""

    def automatic(self) -> Built:
        """A tuned winner always gets an exact kernel."""
        if winner := tuned(self.fusion, self.device):
            return self._exact(winner, "table")
        with _lock:
            shared = (family := family_of(self.fusion, self.names)) and self._of_class(family)
        return shared or self._exact(*untuned(self.fusion, self.device))

    def pinned(self, params: Params) -> Built:
        fusion = self.fusion
        check(fusion, params, self.device)
        with _lock:
            family = family_of(fusion, self.names)
            reach = params.reach(fusion, fusion.loops[family.axis]) if family else 0
            if family and reach >= family.extent(self._member.numbers):
                divisors = family.divisors | dict.fromkeys(family.aligning(fusion), WIDEST)
                recipe = self._recipe(family, Choice(self._member, params, "pinned", reach), divisors, 0)
                if general := cooked(recipe):
                    return Built(general.bound(recipe.sizes(self._member.numbers)), params, "pinned")
        return self._exact(params, "pinned")

    @cached_property
    def _member(self) -> Encoded:
        return replace(self.fusion.encoded, names=self.names)

    def _exact(self, params: Params, origin: str) -> Built:
        special = cooked(Recipe.of(self._member, (), params, self.device, self.link))
        assert special
        return Built(special.bound(), params, origin)

    def _recipe(self, family: Family, choice: Choice, divisors: Mapping[int, int], room: int) -> Recipe:
        facts = family.facts(self.fusion, choice.params, divisors, choice.reach, room)
        return Recipe.of(choice.example, facts, choice.params, self.device, self.link)

    def _of_class(self, family: Family) -> Built | None:
        numbers, size = self._member.numbers, SizeClass.of(self.fusion, family, self.allowed)
        key = size, self.device, self.link, table.generation
        recipe = family.classes.get(key)
        if not (recipe and recipe.serves(numbers)):
            if not (recipe := self._found(family, size)):
                return None
            family.classes = {old: kept for old, kept in family.classes.items() if old[-1] == key[-1]} | {key: recipe}
        general, origin, _ = family.kernels[recipe]
        return Built(general.bound(recipe.sizes(numbers)), recipe.params, f"{origin}, for similar sizes")

    def _found(self, family: Family, size: SizeClass) -> Recipe | None:
        """Once the allowance is used up but for the last class, a member takes the nearest kernel that is valid."""
        numbers, extent = self._member.numbers, family.extent(self._member.numbers)
        own = [recipe for recipe in family.kernels if (recipe.device, recipe.link) == (self.device, self.link)]
        if size is LAST or sum(not family.kernels[recipe].last for recipe in own) + 1 < self.allowed:
            return self._first_built(family, size)
        if valid := [recipe for recipe in own if recipe.serves(numbers)]:
            return min(valid, key=lambda recipe: abs(math.log(family.extent(recipe.example.numbers) / extent)))
        return self._first_built(family, LAST)

    def _first_built(self, family: Family, size: SizeClass) -> Recipe | None:
        fusion, numbers, last = self.fusion, self._member.numbers, size is LAST
        room = _ROOMIEST if last else min(volume(fusion.loops) * size.top // family.extent(numbers), _ROOMY)
        for choice in itertools.islice(size.choices(fusion, self._member, family, self.device), _ATTEMPTS):
            recipe = self._recipe(family, choice, size.divisors(fusion, family), room)
            if recipe.serves(numbers) and (general := cooked(recipe)):
                family.kernels.setdefault(recipe, Shared(general, choice.origin, last))
                return recipe
        return None
