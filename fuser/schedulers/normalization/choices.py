"""The normalization scheduler's rule and search space."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from fuser.device import RESERVED_BYTES, SECTOR, WARP, Device
from fuser.integers import ceil_power, ceildiv, floor_power
from fuser.loops.fusion import Fusion, volume
from fuser.schedulers.common import bytes_read, powers, widest_vector
from fuser.schedulers.folding import fills, is_inner, main_access, run_length, state_bytes, whole_vector
from fuser.schedulers.normalization.needs import (
    REGISTERS,
    REREAD,
    SHARED,
    STAGED,
    most_resident,
    pairs,
    row_length,
    shared_bytes,
    wide_operands,
)
from fuser.schedulers.params import FLAG
from fuser.schedulers.staged import staged_shapes

if TYPE_CHECKING:
    from fuser.schedulers.normalization import Normalization

_THREADS = (64, 128, 192, 256, 384, 512, 768, 1024)
_ROWS_A_BLOCK = 8


def _has_odd_rows(fusion: Fusion) -> bool:
    return volume(fusion.reduced) % widest_vector(fusion) != 0 or run_length(fusion) < volume(fusion.reduced)


def _with_blocks(params: Normalization, fusion: Fusion, device: Device, resident: int, rows: int) -> Normalization:
    """With column results: as many blocks as are resident together, while each has rows enough."""
    blocks = min(resident * device.processors // params.cluster, ceildiv(rows, 2 * params.kept_each(fusion)))
    return replace(params, resident=resident, split=max(1, blocks))


def _across_guesses(cls: type[Normalization], fusion: Fusion, device: Device) -> Iterator[Normalization]:
    rows, size = volume(fusion.kept), main_access(fusion).itemsize
    narrow, sums = min(whole_vector(fusion), 4), sum(len(statement.targets) for statement in fusion.across)
    most = 32 if sums == 1 else 24
    for vector, elements, ahead in itertools.product((narrow, whole_vector(fusion)), (most, 16, 48), (1, 2, 0)):
        lanes = min(512, ceil_power(ceildiv(row_length(fusion, vector), elements)))
        lanes = max(lanes, min(16, floor_power(ceildiv(row_length(fusion, vector), vector))))
        lanes = 384 if lanes == 512 and row_length(fusion, vector) % (384 * vector) == 0 and elements == 48 else lanes
        while not fills(fusion, device) and lanes < min(512, row_length(fusion, vector) // vector, 2**16 // rows):
            lanes *= 2  # latency decides, so each thread takes little
        shape = cls(vector, 1, 192 if lanes <= WARP else max(lanes, 128), lanes, ahead=ahead * (vector * size >= 4))
        ways = [replace(shape, early=early).covering(fusion) for early in (1, 0)]
        # More resident blocks have more rows in flight. The estimate leaves out the values in work.
        fitting = [
            min(most_resident(way, fusion, device, spare=4 + 28 * (lanes <= WARP)), 768 // way.threads) for way in ways
        ]
        way = ways[fitting[0] < max(1, fitting[1])]
        # Each block writes a row of partial results, which should stay few beside the rows that it reads.
        enough = max(rows // (_ROWS_A_BLOCK * device.processors), ceildiv(384, way.threads))
        yield _with_blocks(way, fusion, device, min(max(1, *fitting), enough), rows)
    yield _with_blocks(cls(1, 1, 1024, 1024).covering(fusion), fusion, device, 1, rows)


def _held(cls: type[Normalization], fusion: Fusion, vector: int, along: int, lanes: int, cluster: int) -> Normalization:
    """Rows in the registers of `along` threads in each block of a cluster."""
    threads = max(128, along if is_inner(fusion) else ceildiv(along * lanes, WARP) * WARP)
    params = cls(
        vector, 1, threads, (along if fusion.kept else threads) if is_inner(fusion) else lanes, cluster=cluster
    )
    apart = pairs(fusion) and main_access(fusion).itemsize >= 4 and (cluster == 1 or main_access(fusion).itemsize == 8)
    return replace(params.covering(fusion), unpaired=int(bool(apart)))


def _on_chip_guesses(cls: type[Normalization], fusion: Fusion, device: Device) -> Iterator[Normalization]:
    inner, vector, rows = is_inner(fusion), whole_vector(fusion), volume(fusion.kept)
    vector = vector if inner else min(vector, floor_power(48 // state_bytes(fusion)), ceil_power(rows))
    length, size = row_length(fusion, vector), vector * bytes_read(fusion)
    count, small = ceildiv(length, vector if inner else 1), not fills(fusion, device)
    strip = 1 if inner else min(ceildiv(rows, vector), max(1, 128 // (vector * main_access(fusion).itemsize)))
    while small and strip * vector * main_access(fusion).itemsize > SECTOR and rows < 64 * strip * vector:
        strip = ceildiv(strip, 2)  # more blocks matter more than long runs
    most = max(1, min(128 // size, 32 // vector * 2, 2048 // (vector * fusion.cost)))

    def in_registers(each: int, largest: int) -> Iterator[Normalization]:
        """With the smallest cluster whose blocks have at most `largest` threads."""
        for cluster in powers(1, device.max_cluster):
            along = max(ceil_power(ceildiv(count, max(each, 1) * cluster)), min(8, floor_power(count)) * inner)
            lanes = min(ceildiv(rows, vector), max(strip, 128 // along))
            if along * (1 if inner else lanes) <= largest:
                yield replace(
                    _held(cls, fusion, vector, along, lanes, cluster), early=int(small and bool(wide_operands(fusion)))
                )
                return

    def in_shared(room: int, threads: int) -> Iterator[Normalization]:
        cluster = ceil_power(ceildiv(count * strip * size, room))
        unroll = max(1, min(most, 4 if inner else 8))
        yield cls(vector, unroll, threads, threads if inner else strip, SHARED, cluster=cluster)

    if small:
        spread = rows * count // (device.processors * 512 * (1 if inner else vector))
        first = min(most, max(2 if inner or count <= 128 else 8, spread))
        for each, largest in (
            (first, 512),
            (1, 512),
            (2, 256),
            (1, 256),
            (most, 128),
            (most // 2, 512),
            (most, 512),
            (most, 256),
            (2, 1024),
        ):
            yield from in_registers(each, largest)
    near = [*in_registers(most * 3 // 4 if count * strip < 128 * most else most, 256), *in_registers(most, 512)]
    waiting = [*in_shared(64 * 1024, 256), *in_shared(64 * 1024, 128), *in_shared(104 * 1024, 256)] * (size >= 4)
    yield from waiting if not inner and count * strip * size > 32 * 1024 else ()
    yield from (params for params in near if params.cluster == 1)
    yield from (params for params in in_registers(2 * most, 256) if params.cluster <= 2 + 2 * params.unpaired and inner)
    yield from (params for params in in_registers(most, 1024) if params.cluster == 1)
    yield from waiting if count * strip * size > 16 * 1024 else ()
    for each, largest in (
        (most, 512),
        (most // 2, 256),
        (3 * most // 2, 128),
        (2 * most, 256),
        (most // 2, 1024),
        (2 * most, 1024),
    ):
        yield from in_registers(each, largest)
    yield from in_shared(device.shared_per_block * 7 // 8, 512) if size >= 4 else ()


def _parked(params: Normalization, fusion: Fusion, device: Device) -> Iterator[Normalization]:
    """With as many steps in shared memory as fit, if they are a good part of all."""
    room = min(device.shared_per_block, device.shared_per_processor // params.resident - RESERVED_BYTES)
    step = params.threads * params.vector * params.unroll * bytes_read(fusion)
    parked = min((room - shared_bytes(params, fusion)) // step, params.steps(fusion) - 1, 63)
    if parked > 0 and params.steps(fusion) <= 8 * parked:
        yield replace(params, parked=parked)


def _grid_guesses(cls: type[Normalization], fusion: Fusion, device: Device) -> Iterator[Normalization]:
    """For rows that no cluster holds."""
    rows, inner = volume(fusion.kept), is_inner(fusion)
    vector = whole_vector(fusion) if inner else min(whole_vector(fusion), floor_power(48 // state_bytes(fusion)))
    for threads, strip, resident in ((512, 128, 1), (256, 128, 1), (256, 64, 1), (512, 256, 2), (1024, 256, 1)):
        count, most = ceildiv(rows, vector), max(1, strip // (vector * main_access(fusion).itemsize))
        lanes = threads if inner else count if count < 2 * most else most
        params = cls(
            vector,
            max(1, min(8192 // threads, 128 // (vector * bytes_read(fusion)), 4096 // (vector * fusion.cost))),
            threads,
            lanes,
            REREAD,
        )
        blocks, steps = (
            ceildiv(rows, params.kept_each(fusion)),
            ceildiv(volume(fusion.reduced), params.span(fusion)),
        )
        spread = replace(params, split=max(1, min(steps, resident * device.processors // blocks)), resident=resident)
        together = resident == 1 and blocks <= device.processors and fusion.loops[0] in fusion.reduced
        for rounds in range(1, min(4, blocks) + 1) if together else ():
            if (split := min(steps, device.processors // ceildiv(blocks, rounds))) > 1:
                yield replace(params, hold=SHARED, split=split, rounds=rounds)
            yield from _parked(spread, fusion, device) if rounds == 1 else ()
        yield spread


def guesses(cls: type[Normalization], fusion: Fusion, device: Device) -> Iterator[Normalization]:
    if fusion.across:
        yield from _across_guesses(cls, fusion, device)
        return
    length, unpaired = volume(fusion.reduced), int(bool(pairs(fusion)))
    shapes = itertools.islice(staged_shapes(fusion, device), 4)
    staged = [cls(1, 1, threads, lanes, STAGED, batch, unpaired=unpaired) for threads, lanes, batch in shapes]
    # Lanes come in powers of two, and staging keeps them busy where a row's vectors do not.
    idle = 64 < length < 96
    early = (_has_odd_rows(fusion) and length * bytes_read(fusion) <= 2048) or (idle and fills(fusion, device))
    yield from staged if early else ()
    for params in _on_chip_guesses(cls, fusion, device):
        yield params
        if params.hold == REGISTERS and (resident := most_resident(params, fusion, device, spare=8)) in (2, 3, 4, 5, 6):
            yield replace(params, resident=resident)
    yield from staged
    yield from _grid_guesses(cls, fusion, device)
    yield cls(1, 1, WARP, WARP if is_inner(fusion) else 1, REREAD)


def _shapes(cls: type[Normalization], fusion: Fusion, device: Device) -> Iterator[Normalization]:
    inner, widest = is_inner(fusion), widest_vector(fusion)
    for vector in sorted({widest, whole_vector(fusion), widest // 2 or 1 if fusion.across or not inner else widest}):
        count = ceildiv(row_length(fusion, vector) if inner else volume(fusion.kept), vector)
        for threads, cluster in itertools.product(_THREADS, powers(1, 2 if fusion.across else device.max_cluster)):
            if inner:
                choices = [n for n in powers(1, WARP) if 16 * n >= count > n // 2 and cluster == 1 and fusion.kept]
                choices += [threads] * (2 * count > threads * cluster or threads == _THREADS[0])
            else:
                choices = sorted(
                    {min(count, n) for n in powers(2, min(threads, 128)) if threads == ceil_power(threads)}
                )
            yield from (cls(vector, 1, threads, lanes, cluster=cluster) for lanes in choices)


def _in_registers(held: Normalization, fusion: Fusion, device: Device) -> Iterator[Normalization]:
    size = held.unroll * held.vector * bytes_read(fusion)
    idle = held.span(fusion) * held.cluster > 1.5 * row_length(fusion, held.vector) and held.threads > _THREADS[0]
    if held.unroll > 32 or idle or (held.cluster > 1 and size * held.threads < 4096):
        return
    batches = powers(1, min(4, 64 // size)) if is_inner(fusion) and fusion.kept else [1]
    earlies, orders = FLAG[: 1 + bool(wide_operands(fusion))], FLAG[: 1 + bool(pairs(fusion))]
    for batch, early, unpaired in itertools.product(batches, earlies, orders):
        params = replace(held, batch=batch, early=early, unpaired=unpaired)
        most = most_resident(params, fusion, device)
        for resident in sorted({n for n in (1, most, most - 1, most * 3 // 4) if n > 0}):
            hints = FLAG[: 1 + (fusion.written_bytes < device.l2_bytes // 2 and held.vector > 1)]
            yield from (replace(params, resident=resident, streaming=hint) for hint in hints)


def _variants(shape: Normalization, fusion: Fusion, device: Device) -> Iterator[Normalization]:
    held = shape.covering(fusion)
    if fusion.across:
        for ahead, early in itertools.product(range(3), FLAG[: 1 + bool(wide_operands(fusion))]):
            params = replace(held, ahead=ahead, early=early)
            most = most_resident(params, fusion, device) if held.unroll <= 16 else 0
            for resident in sorted({n for n in (most, most - 1, most // 2, min(most, 1)) if n > 0}):
                yield _with_blocks(params, fusion, device, resident, volume(fusion.kept))
        return
    yield from _in_registers(held, fusion, device)
    size, blocks = held.unroll * held.vector * bytes_read(fusion), shape.kept_blocks(fusion)
    if shape.threads < 128 or shape.threads != ceil_power(shape.threads):
        return
    if size > 128:
        yield from (replace(shape, unroll=unroll, hold=SHARED) for unroll in powers(2, min(16, held.unroll // 2)))
    if size > 512 or (size > 128 and device.max_cluster == 1):
        yield from (replace(shape, unroll=unroll, hold=REREAD) for unroll in (2, 4, 8))
    for resident, rounds in itertools.product((1, 2), (1, 2, 3, 4, 8)) if shape.cluster == 1 else ():
        split = min(resident * device.processors // ceildiv(blocks, rounds), held.unroll)
        if split > 2 and shape.threads >= 256 and rounds <= blocks <= device.processors:
            spread = replace(shape, split=split, resident=resident, rounds=rounds)
            yield spread.covering(fusion)
            yield from (replace(spread, unroll=n, hold=hold) for n in (4, 8, 16) for hold in (SHARED, REREAD))
            for unroll in (8, 12, 16) if rounds == 1 else ():
                yield from _parked(replace(spread, unroll=unroll, hold=REREAD), fusion, device)


def space(cls: type[Normalization], fusion: Fusion, device: Device) -> Iterator[Normalization]:
    if _has_odd_rows(fusion) or volume(fusion.reduced) <= 256:
        unpaired = int(bool(pairs(fusion)))
        yield from (
            cls(1, 1, threads, lanes, STAGED, batch, unpaired=unpaired)
            for threads, lanes, batch in staged_shapes(fusion, device)
        )
    for shape in _shapes(cls, fusion, device):
        yield from _variants(shape, fusion, device)
