"""What the model needs to know of a scheduler. Candidates come many at a time, with an array for each parameter."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fuser.device import WIDEST, Device
from fuser.heuristics.traits import MOST_STREAMS, alignment
from fuser.integers import ceildiv
from fuser.loops.fusion import Fusion, volume
from fuser.loops.nodes import Loop
from fuser.schedulers.common import widest_vector
from fuser.schedulers.folding import contiguous_run

Columns = dict[str, Any]
"""By name, an array with one number for each candidate, or one number that holds for all."""


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """How each candidate occupies the machine. These are estimates, and only have to be consistent."""

    blocks: Any
    held: Any
    """Points of the loops that a thread works on at once."""
    steps: Any = 1
    """How many times in a row it does."""
    vector: Any
    """Elements in one access."""
    run: Any
    """Elements that a block's threads touch side by side."""
    accesses: Columns
    """As `Profile.accesses` gives them."""
    registers: Any = 0
    """Beyond those for the data in flight."""
    shared: Any = 0
    """Bytes of a block."""
    folding: Any = 0
    """Words that a thread exchanges with others to combine results."""
    meetings: Any = 0
    """What a block waits for: 1 for each barrier of its own threads, more for one with other blocks."""
    launches: Any = 0
    """After the first."""
    extras: Columns = field(default_factory=dict)
    """Features that only this scheduler has."""


class Profile(ABC):
    """One kernel, as its scheduler sees it."""

    def __init__(self, fusion: Fusion, device: Device) -> None:
        self.fusion, self.device = fusion, device

    def as_wide(self, vector: Any, itemsize: Any) -> Any:
        """The elements here that take as many bytes as vectors of elements of `itemsize`; 0 if one is too wide."""
        return vector * itemsize * widest_vector(self.fusion) // WIDEST

    def accesses(self, vector: Any, side: Sequence[Loop]) -> Columns:
        """How well vectors along these loops suit the streams. `accesses` are the instructions for one point."""
        kinds = Counter(
            (access.written, access.itemsize, contiguous_run(access, side), alignment(access, side))
            for access in self.fusion.streams[:MOST_STREAMS]
        )
        found: Columns = {"accesses": 0, "read_fit": 0, "write_fit": 0, "straddling": 0}
        for (written, itemsize, run, aligned), count in kinds.items():
            width, fit = vector * itemsize, "write_fit" if written else "read_fit"
            straddling = np.where((run % vector == 0) | (run == volume(side)), 0, np.minimum(vector / run, 1))
            whole = ceildiv(width, WIDEST) * (1 + (np.minimum(width, WIDEST) > aligned)) / vector
            found["accesses"] += count * np.where(straddling > 0, 1, whole)
            found |= {
                fit: np.maximum(found[fit], width / aligned),
                "straddling": np.maximum(found["straddling"], straddling),
            }
        return found

    @abstractmethod
    def traits(self) -> dict[str, float]:
        """Those that only this scheduler's kernels have."""

    @abstractmethod
    def footprint(self, params: Columns) -> Footprint: ...

    @abstractmethod
    def adapted(self, params: Columns, itemsize: Any, blocks: Any, steps: Any) -> Iterator[Columns]:
        """Parameters that were fast on other kernels, each resized for this one in one or more ways.

        There, they moved elements of `itemsize` bytes with so many `blocks` and `steps`. Some may be illegal here.
        """


def nearest_power(x: Any) -> Any:
    """Of two; at least 1."""
    return 1 << np.rint(np.log2(np.maximum(x, 1))).astype(np.int64)


def power_above(x: Any) -> Any:
    return 1 << np.ceil(np.log2(np.maximum(x, 1))).astype(np.int64)


def between(x: Any, low: Any, high: Any) -> Any:
    """`low` wins where the two cross. It takes a fraction of `np.clip`'s time."""
    return np.maximum(np.minimum(x, high), low)
