"""Arrays that are contiguous along other loops than the threads are. They pass through a tile in shared memory."""

from collections.abc import Sequence

from fuser.device import WIDEST
from fuser.ir import index
from fuser.loops.fusion import Access, Fusion
from fuser.loops.nest import LoopNest
from fuser.loops.nodes import Loop
from fuser.schedulers.common import deal_copy, remembered

LINE = 128
"""Bytes in a cache line."""


@remembered
def own_order(access: Access) -> list[Loop]:
    """The access's loops, fastest first."""
    return sorted(access.loops, key=lambda loop: abs(access.stride(loop) or 0))


def _scattered(fusion: Fusion, access: Access, least: int) -> bool:
    if len(access.loops) < 2 or fusion.loops[-1] not in access.loops or None in map(access.stride, access.loops):
        return False
    run = access.itemsize
    for own, walked in zip(own_order(access), reversed(access.loops), strict=True):
        if own is not walked:
            short = run < least or (run < 4 * least and run % WIDEST != 0)
            return short and abs(access.stride(own) or 0) * access.itemsize <= max(run, WIDEST)
        run *= own.extent.hi
    return False


def turned(fusion: Fusion, accesses: Sequence[Access], least: int) -> list[Access]:
    """Of the accesses that the loops' own order walks in runs under `least` bytes, and another order in longer ones:
    the largest, those that are contiguous the same way, and all other accesses to their arrays."""
    scattered = sorted((a for a in accesses if _scattered(fusion, a, least)), key=lambda a: -a.nbytes)
    arrays = {a.buffer.array for a in scattered if own_order(a)[0] is own_order(scattered[0])[0]}
    arrays -= {a.buffer.array for a in fusion.accesses if not a.written and a.buffer.array and a.buffer.array.written}
    return [a for a in dict.fromkeys((*scattered, *fusion.accesses)) if a.buffer.array in arrays]


def through_tiles(
    nest: LoopNest, accesses: Sequence[Access], at: Loop, ahead: int | None = None
) -> tuple[LoopNest, dict[str, Access]]:
    """Caches the accesses inside `at`. Returns the stages that copy, whose inner loops are their own."""
    at, copies = nest.current(at), dict[str, Access]()
    for access in {(a.buffer.name, a.written): a for a in accesses}.values():
        before = nest.stages
        if not access.written:
            if any(read.source.name == access.buffer.name for s in nest.statements_in(at) for read in s.reads):
                nest = nest.cache(access.buffer.name, at, "shared", ahead=ahead)
            copies |= {stage: access for stage in nest.stages if stage not in before}
            continue
        for stage in [s.stage for s in nest.statements_in(at) if s.targets[0].array is access.buffer.array]:
            nest, copies = nest.cache_write(stage, at, "shared"), copies | {stage: access}
    return nest, copies


def turn(nest: LoopNest, accesses: Sequence[Access], at: Loop, threads: int) -> LoopNest:
    """Caches the accesses inside `at`, and copies each in the order of its own memory."""
    nest, copies = through_tiles(nest, accesses, at)
    for stage, access in copies.items():
        copy = nest.statement(stage)
        buffer, indices = (
            (copy.targets[0], copy.indices) if access.written else (copy.reads[-1].source, copy.reads[-1].args)
        )
        address, own = buffer.address(indices), [x for x in copy.loops if x.live and len(nest.statements_in(x)) == 1]
        own.sort(key=lambda loop: abs(index.stride(address, loop) or 0), reverse=True)
        widest, fastest = WIDEST // access.itemsize, own_order(access)[0]
        steps = [access.address.lo, *(access.stride(loop) or 0 for loop in access.loops if loop is not fastest)]
        aligned = own and all(n % widest == 0 for n in (*steps, own[-1].extent.hi))
        nest = deal_copy(nest, own, threads, widest if aligned else 1)
    return nest
