"""Further arguments, on which a fault that rounding would hide becomes plain. They follow from the function's folds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fuser.graph.nodes import Shape
from fuser.integers import ceildiv
from fuser.ir.dtypes import DType, kind
from fuser.runtime import describe, host
from tuner.verify.reference import tiles
from tuner.verify.reference.value import Fold, Value
from workloads.inputs import Array
from workloads.threads import in_threads

ROWS_PER_POSITION = 16
"""With so many rows for each position in a row, every position decides some result even in random data."""

SPIKES = 16, -12
BACKGROUND = 2.0**-8
"""So low that a spike shows in the sum of squares of millions of elements."""

SPIKED_ELEMENTS = 2**23
SPIKED_PROBES = 16
"""Few rows cannot have spikes at many places at once, so a small case gets up to this many probes."""


@dataclass(frozen=True)
class Probe:
    name: str
    arrays: Sequence[np.ndarray]
    counted: bool = False
    """Its floats are small integers with random signs."""


def further_probes(arrays: Sequence[np.ndarray], results: Sequence[Value]) -> Iterator[Probe]:
    """`results` are those of the function on `arrays`. Integer arguments may be indices, so they stay as they are."""
    floats = [kind(array.dtype) == "f" and array.size > 0 for array in arrays]
    folds = [
        (fold, fold.countable and (fold.running or result.size <= fold.rows))
        for result in results
        for fold in result.history.folds
        if fold.count > 1 and fold.rows and fold.rows < ROWS_PER_POSITION * fold.count
    ]
    if any(floats) and any(counted for _, counted in folds):
        integers = [_cancelling(array, place) if floats[place] else array for place, array in enumerate(arrays)]
        yield Probe("small integers that cancel", integers, counted=True)
    spiked = sorted({fold for fold, counted in folds if not counted}, key=str)
    if any(floats) and spiked:
        wanted = max(ceildiv(len(_edges(fold.count)), fold.rows) for fold in spiked)
        affordable = SPIKED_ELEMENTS // max(array.size for array in arrays)
        for turn in range(max(1, min(wanted, affordable, SPIKED_PROBES))):
            given = [_spiked(array, spiked, turn) if floats[place] else array for place, array in enumerate(arrays)]
            yield Probe("spikes at the ends of rows and tiles", given)


def _small_integers(rng: np.random.Generator, count: int, dtype: DType) -> np.ndarray:
    """-2, -1, 1 or 2."""
    odd = (np.frombuffer(rng.bytes(count), np.int8) >> 6).astype(np.int8)
    return odd + (odd >= 0)


def _cancelling(like: np.ndarray, seed: int) -> np.ndarray:
    """Along each long axis the second half is minus the first, shifted. So sums along any of them stay tiny."""
    array = host.laid_out(describe(like))
    halves = [size // 2 if size >= 8 and stride else 0 for size, stride in zip(like.shape, like.strides, strict=True)]
    drawn = [size - half for size, half in zip(like.shape, halves, strict=True)]
    filled = [slice(size) for size in drawn]
    _copy(tiles.part(array, tuple(filled)), Array(tuple(drawn), like.dtype, _small_integers).generate(seed))
    for axis, half in reversed(list(enumerate(halves))):
        shift = half // 3 | 1
        for source, start in ((slice(shift, half), 0), (slice(0, shift), half - shift)) if half else ():
            target = slice(drawn[axis] + start, drawn[axis] + start + source.stop - source.start)
            _negate(*(array[(*filled[:axis], cut, *filled[axis + 1 :])] for cut in (target, source)))
        filled[axis] = slice(None)
    return array


def _copy(target: np.ndarray, source: np.ndarray) -> None:
    in_threads(lambda boxes: target.__setitem__(boxes[0], source[boxes[0]]), tiles.tiles(target.shape))


def _negate(target: np.ndarray, source: np.ndarray) -> None:
    in_threads(lambda boxes: np.negative(source[boxes[0]], out=target[boxes[0]]), tiles.tiles(target.shape))


def _edges(count: int) -> np.ndarray:
    """Positions in a row, those where kernels go wrong most often first."""
    widths = [2**power for power in reversed(range(1, count.bit_length()))]
    cuts = [cut for width in widths for cut in (count // width * width, width)]
    cuts += [count * part // 8 for part in range(1, 8)]
    ends = [at for step in range(8) for at in (count - 1 - step, step)]
    wanted = [*ends[:2], *(at for cut in cuts for at in (cut, cut - 1)), *ends]
    return np.array([at for at in dict.fromkeys(wanted) if 0 <= at < count])


def _spiked(like: np.ndarray, folds: Sequence[Fold], turn: int) -> np.ndarray:
    """A faint copy, with one high and one low element in each row. Arguments that no fold runs along stay."""
    groups = dict.fromkeys(axes for fold in folds if (axes := _axes_in(like.shape, fold)))
    if not groups:
        return like
    array = host.laid_out(describe(like))

    def fade(boxes: list[tiles.Box]) -> None:
        array[boxes[0]] = like[boxes[0]].astype(np.float32, copy=False) * BACKGROUND

    in_threads(fade, tiles.tiles(like.shape))
    for axes in groups:
        rows = np.moveaxis(array, axes, range(-len(axes), 0))
        outer, inner = rows.shape[: -len(axes)], rows.shape[-len(axes) :]
        number, edges = np.arange(math.prod(outer)), _edges(math.prod(inner))
        for lag, height in reversed(list(enumerate(SPIKES))):
            step = number + turn * number.size
            places = edges[(step ^ lag) % edges.size]
            rows[(*(np.unravel_index(number, outer) if outer else ()), *np.unravel_index(places, inner))] = height
    return array


def _axes_in(shape: Shape, fold: Fold) -> Shape:
    """The axes of an argument that a fold most likely runs along, through any transpose, slice or reshape."""
    if 2 * math.prod(shape) < math.isqrt(fold.rows) * fold.count or not shape:
        return ()
    if shape != fold.shape and sorted(shape) == sorted(fold.shape):
        ranks = np.argsort(np.argsort(fold.shape))
        return tuple(sorted(int(np.argsort(shape)[ranks[axis]]) for axis in fold.axes))
    if len(shape) == len(fold.shape):
        return fold.axes if all(shape[axis] > 1 or fold.shape[axis] == 1 for axis in fold.axes) else ()
    return tuple(range(len(shape))) if fold.rows == 1 else (len(shape) - 1,)
