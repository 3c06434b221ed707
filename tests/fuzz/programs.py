"""Draws whole cases. `random` is a seeded `random.Random`, or the one through which Hypothesis draws and shrinks."""

import contextlib

from hypothesis import strategies

from tests.fuzz.bounds import Unfit, quietly
from tests.fuzz.drafts import Draft
from tests.fuzz.moves import MOVES

_SIZES = (
    2,
    3,
    4,
    5,
    6,
    7,
    8,
    12,
    13,
    16,
    17,
    24,
    31,
    32,
    33,
    48,
    49,
    63,
    64,
    65,
    96,
    127,
    128,
    129,
    197,
    255,
    256,
    257,
)
_LONG = (511, 512, 513, 768, 1023, 1024, 1025, 2048, 4095, 4099, 8192, 10007, 16385, 32768, 65537, 131072)
_ELEMENTS = (60, 300, 300, 1500, 1500, 1500, 1500, 5000, 5000, 5000) * 3 + (20_000, 20_000, 20_000, 140_000)


def _size(random, most):
    if random.randrange(100) >= 92:
        return random.choice((1, 1, 1, 0))
    return random.choice([size for size in (*_SIZES, *_LONG) if size <= most] or [1])


def _shapes(random, growing):
    """Of the first argument in each call. They differ along one axis at most."""
    rank, room, shape = random.choice((1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 5) * 3 + (0,)), random.choice(_ELEMENTS), []
    for left in reversed(range(rank)):
        sizes = [_size(random, room // 2**left) for _ in range(1 if left else 3)]
        shape.append(max(sizes))
        room //= shape[-1] or 1
    random.shuffle(shape)
    shapes = [tuple(shape)] * (1 + (growing and not rank))
    if rank and (growing or random.randrange(100) >= 85):
        axis = random.choice((0, 0, 0, rank - 1, rank // 2))
        if growing:
            return [*shapes, (*shape[:axis], 2 * shape[axis], *shape[axis + 1 :])]
        for _ in range(random.randint(1, 3)):
            old = shape[axis]
            size = random.choice((old + 1, old + 16, 2 * old, old // 2, _size(random, 2 * old), old))
            shapes.append((*shape[:axis], size, *shape[axis + 1 :]))
    return shapes


def generate(random, growing=False):
    """With `growing` there are two calls, and one axis is twice as long in the second."""
    shapes = _shapes(random, growing)
    draft = Draft(random, len(shapes))
    with quietly():
        while not draft.arrays:
            with contextlib.suppress(Unfit):
                draft.argument(shapes)
        wanted = random.choice((1, 1, 2, 2, 2, 3, 3, 4, 6))
        for _ in range(4 * wanted):
            with contextlib.suppress(Unfit):
                random.choice(MOVES)(draft, draft.pick())
                wanted -= 1
            if not wanted:
                break
    return draft.case()


cases = strategies.randoms(use_true_random=False).map(generate)
