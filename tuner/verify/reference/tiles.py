"""Cuts an array into pieces that stay in a core's cache."""

import itertools
import math
from collections.abc import Collection

import numpy as np

from fuser.graph.nodes import Shape
from fuser.integers import ceildiv

Box = tuple[slice, ...]

TILE = 2**18
"""Elements in a piece. With fewer, threads spend their time waiting for the interpreter's lock."""

RUN = 2**10
"""Neighbours in memory that a piece keeps together."""


def tiles(shape: Shape, folded: Collection[int] = ()) -> list[list[Box]]:
    """The pieces, grouped where they differ only along the `folded` axes, which are cut last. All in C order."""
    kept = [axis for axis in range(len(shape)) if axis not in folded]
    order = [*kept, *sorted(folded)]
    extents = [max(size, 1) for size in shape]
    for axis in order:
        least = ceildiv(RUN, max(math.prod(shape[axis + 1 :]), 1))
        fitting = TILE * extents[axis] // math.prod(extents)
        extents[axis] = min(extents[axis], max(fitting, least))
    cuts = [
        [slice(at, at + step) for at in range(0, max(size, 1), step)] for size, step in zip(shape, extents, strict=True)
    ]
    places = np.argsort(order).tolist()
    return [
        [
            tuple((*outer, *inner)[place] for place in places)
            for inner in itertools.product(*(cuts[axis] for axis in sorted(folded)))
        ]
        for outer in itertools.product(*(cuts[axis] for axis in kept))
    ]


def part(array: np.ndarray, box: Box) -> np.ndarray:
    """The piece of an array that is broadcast to the boxed shape."""
    own = box[len(box) - array.ndim :]
    cuts = tuple(cut if size != 1 else slice(None) for cut, size in zip(own, array.shape, strict=True))
    return array[cuts] if cuts else array


def keep_freed_memory() -> None:
    """glibc returns freed blocks to the system until it has freed a larger one, and every piece would page anew."""
    np.empty(2**25 - 2**16, np.uint8)
