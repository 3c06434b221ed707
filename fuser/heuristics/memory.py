"""The kernels of one scheduler that a model has learned from, and what was fast on each."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fuser.heuristics.features import Candidates, Subject
from fuser.heuristics.traits import WEIGHTS

SHORTLIST = 128
_NEAR = 6.0
"""A kernel is far from the data if no other is within this distance."""
_REACH = 8.0
"""No farther kernel lends its winners."""
_STEP = 0.15
"""Each place behind a kernel's fastest candidate counts as so much distance."""


@dataclass(frozen=True)
class Memory:
    places: NDArray[np.float32]
    """For each kernel, its weighted traits."""
    winners: NDArray[np.int32]
    """A row for each fast candidate: its kernel's number, its place there, the item size, its blocks and steps, and
    its parameters."""
    bounds: NDArray[np.float32]
    """The least and the greatest value of each feature, among the candidates that were timed."""

    def shortlist(self, subject: Subject) -> Candidates | None:
        """The rule's guesses, then the winners of the nearest kernels, resized. They are distinct, but unchecked.

        None if the kernel is far from the data.
        """
        distances = np.sqrt(np.square(self.places - place(subject)).sum(axis=1))
        if distances.min() > _NEAR:
            return None
        owner, behind = self.winners[:, :2].T
        lent = self.winners[_least(distances[owner] + behind * _STEP, SHORTLIST)].astype(np.int64)
        lent = lent[distances[lent[:, 0]] <= _REACH]
        ways = subject.profile.adapted(subject.columns(lent[:, 5:]), *lent[:, 2:5].T)
        resized = np.stack([subject.table(way, len(lent)) for way in ways], axis=1)
        every = np.concatenate([subject.guesses, resized.reshape(-1, len(subject.fields))])
        rows = every.view(f"V{every.itemsize * every.shape[1]}").ravel().tolist()
        return np.frombuffer(b"".join(dict.fromkeys(rows)), np.int64).reshape(-1, every.shape[1])[:SHORTLIST]


def _least(values: NDArray[np.floating], count: int) -> NDArray[np.intp]:
    """The start of a stable argsort, without sorting the rest."""
    near = np.flatnonzero(values <= np.partition(values, min(count, len(values)) - 1)[:count].max())
    return near[values[near].argsort(kind="stable")[:count]]


def place(subject: Subject) -> NDArray[np.float32]:
    return np.array([value * WEIGHTS[name] for name, value in subject.traits.items() if name in WEIGHTS], np.float32)
