"""Arithmetic and scheduling steps that several schedulers share."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from fuser.device import WIDEST
from fuser.integers import ceildiv
from fuser.ir import index
from fuser.ir.expr import Expr, loads
from fuser.ir.rewrite import substituter
from fuser.loops.fusion import Fusion, volume
from fuser.loops.nest import LoopNest
from fuser.loops.nodes import Array, Loop

MOST_CACHED = 24
"""Distinct reads that are all issued before their first use. Past that they would not fit in registers."""
_FLAT_MERIT = 0.75
"""What a busy thread is worth if it has to divide to find each address."""

remembered = lru_cache(maxsize=256)
"""For what every candidate asks of one fusion. Callers must not change the answer."""


def powers(low: int, high: int) -> list[int]:
    """The powers of two from `low` to `high`; at least `low`."""
    return [1 << n for n in range(low.bit_length() - 1, max(high, low).bit_length())]


@remembered
def widest_vector(fusion: Fusion) -> int:
    """Elements in one full access to the widest of the arrays that are streamed."""
    return WIDEST // max(access.itemsize for access in fusion.streams)


@remembered
def bytes_read(fusion: Fusion) -> int:
    """By one point of the loops, from the arrays that are streamed."""
    return sum(access.itemsize for access in fusion.streams if not access.written) or fusion.streams[0].itemsize


@remembered
def arrays_read(fusion: Fusion) -> list[Array]:
    """An array of indices comes before the array that it indexes."""
    return list(dict.fromkeys(a.buffer.array for a in fusion.accesses if a.buffer.array and not a.written))


def deal(nest: LoopNest, loop: Loop, *factors: int) -> tuple[LoopNest, tuple[Loop, ...]]:
    """Splits a loop, and also returns all its parts."""
    nest = nest.split_with_mask(loop, *factors)
    return nest, (nest.current(loop), *nest.inside(loop, len(factors)))


def deal_copy(nest: LoopNest, loops: Sequence[Loop], threads: int, vector: int, flat: bool = False) -> LoopNest:
    """Spreads a tile, with its loops in memory order, over the block's threads.

    Where few threads would idle, each keeps to its columns, so that its addresses differ by constants.
    """
    if not loops:
        return nest
    loops = [nest.current(loop) for loop in loops]

    def busy(way: tuple[int, int]) -> float:
        rows, run, lanes = volume(loops[: way[0]]), ceildiv(volume(loops[way[0] :]), vector), way[1]
        share = rows * run / (ceildiv(rows, threads // lanes) * ceildiv(run, lanes) * threads)
        return share * (1 if way[0] else _FLAT_MERIT) + lanes * 1e-6

    ways = [(0, min(threads, ceildiv(volume(loops), vector)))]
    for cut in (n for n in range(1, len(loops)) if not flat and volume(loops[n:]) % vector == 0):
        run = volume(loops[cut:]) // vector
        ways += [(cut, lanes) for lanes in (run, *powers(32, run)) if lanes <= min(threads, 2 * run)]
    cut, lanes = max(ways, key=busy)
    nest, (step, thread, lane) = deal(nest.reorder(*loops).merge(*loops[cut:]), loops[cut], lanes, vector)
    if not cut:
        return nest.bind([thread], "thread").unroll(step).vectorize(lane)
    nest, (row, beside) = deal(nest.merge(*loops[:cut]), loops[0], min(threads // lanes, volume(loops[:cut])))
    return nest.bind([beside, thread], "thread").unroll(row, step).vectorize(lane)


def load_first(nest: LoopNest, arrays: Iterable[Array], at: Loop | None) -> LoopNest:
    """Inside `at`, a thread issues all its reads of the arrays before it uses any."""
    names = [array.name for array in arrays]
    inside = nest.statements if at is None else nest.statements_in(nest.current(at))
    reads = {read for statement in inside for read in statement.reads if read.source.name in names}
    if len(reads) <= MOST_CACHED:
        for name in (name for name in names if any(read.source.name == name for read in reads)):
            nest = nest.cache(name, at)
    return nest


def misalignment(nest: LoopNest, array: Array, loop: Loop, vector: int, most: int = WIDEST) -> Expr | None:
    """By how many elements the array's rows along `loop` start past a whole vector, if they do and that can help."""
    loop = nest.current(loop)
    statements = nest.statements_in(loop)
    places = [(read.source, read.args) for s in statements for read in s.reads]
    places = [(target, s.indices) for s in statements for target in s.targets] + places
    buffer, indices = next(
        place for place in places if place[0].array is array and any(loop in at.free for at in place[1])
    )
    address = buffer.address(indices) + array.phase
    start, period = substituter({loop: index.const(0)})(address), min(vector, most // array.dtype.itemsize)
    if index.stride(address, loop) != 1 or index.residue(start, period) == (period, 0) or loads(start):
        return None
    return start % period
