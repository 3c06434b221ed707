"""Short rows: a block's rows pass through shared memory as one flat span, in full vectors whatever their length."""

import itertools
import math
from collections.abc import Iterator

from fuser.device import WARP, WIDEST, Device
from fuser.integers import ceildiv
from fuser.loops.fusion import Access, Fusion, volume
from fuser.loops.nest import LoopNest
from fuser.schedulers.common import deal, deal_copy, load_first, powers, remembered
from fuser.schedulers.folding import contiguous_run, in_chunks, streamed
from fuser.schedulers.params import require
from fuser.schedulers.turning import through_tiles

LONGEST_ROW = 1024
_MOST_HELD = 128
"""Elements of one thread."""


@remembered
def flat_streams(fusion: Fusion) -> list[Access]:
    """For short rows: the streams in which each row starts where the last one ends."""
    if not fusion.kept or fusion.loops != (*fusion.kept, *fusion.reduced) or fusion.across:
        return []
    flat = [access for access in fusion.streams if contiguous_run(access, fusion.loops) == volume(fusion.loops)]
    others = {access.buffer.array for access in fusion.accesses if access not in flat}
    return [access for access in flat if access.buffer.array not in others]


def staged_shapes(fusion: Fusion, device: Device) -> Iterator[tuple[int, int, int]]:
    """Threads, lanes and batch, the most promising first: aligned spans, few lanes a row, and about 96 bytes a thread.

    A small array gives a thread less, so that all processors have work.
    """
    streams, length = flat_streams(fusion), volume(fusion.reduced)
    if not streams or length > LONGEST_ROW:
        return iter(())
    size = sum(access.itemsize for access in streams if not access.written) or streams[0].itemsize
    vector = WIDEST // min(access.itemsize for access in streams)

    each = min(96, max(8, volume(fusion.loops) * size / (device.processors * 512)))
    words, odd = divmod(length * streams[0].itemsize, 4)
    banks = 1 if odd else math.gcd(words, WARP)  # with fewer lanes a row, a warp's rows share banks

    def badness(shape: tuple[int, int, int]) -> tuple[bool, float]:
        threads, lanes, batch = shape
        off = abs(math.log2(ceildiv(length, lanes) * batch * size / each))
        conflicts = max(0, math.log2(banks / lanes))
        others = abs(math.log2(threads / 128)) / 4 + math.log2(lanes * batch) / 16
        return threads // lanes * batch * length % vector != 0, off + conflicts + others

    shapes = itertools.product((64, 128, 256, 512), powers(1, min(WARP, length // 2)), (1, 2, 4, 8))
    return iter(sorted(shapes, key=badness))


def staged_rows(nest: LoopNest, fusion: Fusion, threads: int, lanes: int, batch: int) -> LoopNest:
    column, streams = fusion.reduced[0], flat_streams(fusion)
    nest, (block, row) = deal(nest.merge(*fusion.kept).merge(*fusion.reduced), fusion.kept[0], threads // lanes * batch)
    span = threads // lanes * batch * volume(fusion.reduced)
    aligned = [a for a in streams if not a.written and math.gcd(span, a.address.lo) * a.itemsize % WIDEST == 0]
    nest, copies = through_tiles(nest.bind([block], "block"), aligned, block, ahead=0)
    nest, others = through_tiles(nest, [access for access in streams if access not in aligned], block)
    for stage, access in (copies | others).items():
        own = [loop for loop in nest.loops_of(stage) if loop.id != block.id]
        nest = deal_copy(nest, own, threads, WIDEST // access.itemsize, flat=True)
    nest, (row, beside) = deal(nest, row, threads // lanes)
    nest, (column, lane) = deal(nest, column, lanes)
    nest = nest.bind([beside, lane], "thread").unroll(column)
    for stage in (stage for stage, access in (copies | others).items() if not access.written):
        nest = nest.cache(stage, beside)
    fetched = [access.buffer.array for access in aligned]
    direct = [array for array in streamed(fusion) if array not in fetched]
    return in_chunks(load_first(nest.unroll(row), direct, block))


def check_staged(fusion: Fusion, device: Device, threads: int, lanes: int, batch: int) -> None:
    streams, length = flat_streams(fusion), volume(fusion.reduced)
    require(streams, "staging needs contiguous rows, one after the other")
    require(
        ceildiv(length, lanes) * batch <= _MOST_HELD,
        f"staging leaves each thread too much of rows of {length}; use more lanes",
    )
    needed = threads // lanes * batch * length * sum(access.itemsize for access in streams)
    require(
        2 * needed <= device.shared_per_block,
        f"the staged rows take {needed:,} bytes, over half of a block's shared memory",
    )
