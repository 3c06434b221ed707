"""The reduction scheduler's rule and search space."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from fuser.device import WARP, Device
from fuser.integers import ceil_power, ceildiv, floor_power
from fuser.loops.fusion import Fusion, volume
from fuser.schedulers.common import bytes_read, powers, widest_vector
from fuser.schedulers.folding import (
    crossed_loop,
    fills,
    is_inner,
    main_access,
    run_length,
    state_bytes,
    turned_streams,
    whole_vector,
    wraps,
)
from fuser.schedulers.params import FLAG
from fuser.schedulers.staged import staged_shapes

if TYPE_CHECKING:
    from fuser.schedulers.reduction import Reduction

_WORTH_A_BLOCK = 64 * 1024
"""Bytes."""
_UNROLLED = 1024
"""Instructions, past which more warps hide latency better than more loads in each."""


def _is_odd(fusion: Fusion) -> bool:
    return len(fusion.loops) > 1 and run_length(fusion) % widest_vector(fusion) != 0


def _most_unroll(fusion: Fusion, vector: int) -> int:
    return max(1, min(16, 128 // (vector * bytes_read(fusion)), _UNROLLED // (vector * fusion.cost)))


def _evenly(count: int, most: int) -> int:
    """The unroll, at most `most`, that takes `count` vectors in the fewest steps and wastes the least."""
    return ceildiv(count, ceildiv(count, most)) if count < 8 * most else most


def _shared_out(params: Reduction, fusion: Fusion, device: Device, waves: int) -> Reduction:
    """Shares each result among enough blocks to fill the machine so many times."""
    kept, length, wrap = volume(fusion.kept), volume(fusion.reduced), params.wrap(fusion)
    blocks = ceildiv(kept * wrap, params.kept_each(fusion, params.batch))
    steps, full = ceildiv(length, params.span(fusion) * wrap), device.processors * 1024 // params.threads
    wanted = min(steps, waves * full // blocks)
    if blocks >= device.processors:  # all are at work, so more blocks must each have enough to do
        wanted = min(wanted, kept * length * bytes_read(fusion) // (blocks * _WORTH_A_BLOCK))
    if wanted < 2 or blocks >= 2 * full:
        return params
    if wanted <= 3 and steps <= 3 and is_inner(fusion) and not fills(fusion, device):  # sooner done than shared
        return params
    if not params.wrapped and device.max_cluster > 1 and wanted <= 4:
        return replace(params, cluster=min(device.max_cluster, floor_power(wanted)))
    return replace(params, split=wanted)


def _row_guesses(cls: type[Reduction], fusion: Fusion, device: Device) -> Iterator[Reduction]:
    rows, length, last = volume(fusion.kept), volume(fusion.reduced), fusion.loops[-1].extent.hi
    shifted = main_access(fusion).address.lo % widest_vector(fusion) and length <= 4 * widest_vector(fusion)
    if (_is_odd(fusion) or shifted) and length * bytes_read(fusion) <= 1024 and fills(fusion, device, 8 * 1024):
        yield from (cls(1, 1, *shape, staged=1) for shape in itertools.islice(staged_shapes(fusion, device), 4))
    if _is_odd(fusion) and wraps(fusion):
        for vector, threads in itertools.product((min(4, widest_vector(fusion)), widest_vector(fusion)), (256, 512)):
            if rows * math.gcd(last, vector) >= vector * device.processors:
                unroll = _most_unroll(fusion, vector) // 2 or 1
                yield cls(vector, unroll, threads, last // math.gcd(last, vector), wrapped=1)
    vector = min(whole_vector(fusion), ceil_power(length))
    count, most = ceildiv(length, vector), min(8, _most_unroll(fusion, vector))
    if any(statement.reducer.term for statement in fusion.reductions):  # the exponentials want more warps
        most = min(most, 32 // vector)
    few = not fills(fusion, device)
    for each, widest, waves in (
        (most, 512, 8),
        (most // 2, 512, 1),
        (most // 2, 256, 1),
        (most // 4, 1024, 4),
        (most, 1024, 1),
        (most, 128, 8),
    ):
        each, widest = (
            (max(1, each // 2), widest // 2 if rows > device.processors else widest) if few else (max(1, each), widest)
        )
        lanes = min(widest, ceil_power(ceildiv(count, each))) if fusion.kept else widest
        lanes = min(lanes, 8) if turned_streams(fusion) and fusion.kept else max(lanes, min(8, ceil_power(count) // 2))
        unroll = _evenly(ceildiv(count, lanes), each)
        batch = floor_power(min(4, each // unroll)) if fusion.kept and not few else 1
        yield _shared_out(
            cls(vector, unroll, max(lanes, 256 if lanes < WARP else 128), lanes, batch), fusion, device, waves
        )


def _column_guesses(cls: type[Reduction], fusion: Fusion, device: Device) -> Iterator[Reduction]:
    columns, length = volume(fusion.kept), volume(fusion.reduced)
    widest = min(widest_vector(fusion), floor_power(max(1, 48 // state_bytes(fusion))), ceil_power(columns))
    small = not fills(fusion, device)
    wrapped = _is_odd(fusion) and wraps(fusion) and length >= 64 and not small
    vector = widest if wrapped else min(widest, whole_vector(fusion))
    if small and 64 < length <= 4096:  # narrow strips, so that no partial result reaches memory
        strips = (64, 32) if columns * bytes_read(fusion) >= 32 * 64 else (32, 16)
        for threads, strip in itertools.product((1024, 512) if length > 1024 else (512, 256), strips):
            narrow = math.gcd(run_length(fusion), vector, 4, floor_power(8 // bytes_read(fusion)))
            lanes = min(ceildiv(columns, narrow), max(1, strip // (narrow * bytes_read(fusion))))
            threads = min(threads, ceil_power(max(WARP, lanes * length // 4)))
            params = cls(
                narrow, min(16, _most_unroll(fusion, narrow), ceildiv(length * lanes, threads)), threads, lanes
            )
            yield (
                params
                if length <= params.span(fusion) * (1 + (columns >= 64 * lanes * narrow))
                else _shared_out(params, fusion, device, 1)
            )
    for wide, threads, each, waves in (
        (32, 256, 8, 1),
        (16, 256, 8, 1),
        (64, 512, 8, 1),
        (32, 1024, 2, 4),
        (8, 1024, 4, 1),
        (128, 512, 2, 2),
        (16, 256, 16, 1),
    ):
        params = cls(vector, min(each, _most_unroll(fusion, vector), ceil_power(length)), threads, wrapped=int(wrapped))
        if wrapped and any(access.written for access in fusion.streams):
            params = replace(params, wrapped=4, unroll=min(2, params.unroll))
        count = ceildiv(columns * params.wrap(fusion), vector)
        lanes = 256 if length <= 64 and not small else wide
        yield _shared_out(
            replace(params, lanes=count if count < 2 * lanes and 2 * count <= threads else min(lanes, count)),
            fusion,
            device,
            waves,
        )


def guesses(cls: type[Reduction], fusion: Fusion, device: Device) -> Iterator[Reduction]:
    found: Iterator[Reduction] = (_row_guesses if is_inner(fusion) else _column_guesses)(cls, fusion, device)
    if crossed_loop(fusion) is not None:
        tiles = (cls(1, _most_unroll(fusion, 1) // 2 or 1, 512, lanes) for lanes in (16, 32))
        split = min(16 * device.processors, ceildiv(volume(fusion.reduced), 4096))
        found = itertools.chain((replace(params, split=split) for params in tiles), found)
    # An output that fits L2 stays there if the input is hinted to leave first.
    size = volume(fusion.kept) * max(access.itemsize for access in fusion.accesses if access.written)
    hint = device.l2_bytes // 64 <= size <= 2 * device.l2_bytes and not any(a.written for a in fusion.streams)
    for params in found:
        yield from (replace(params, streaming=int(on)) for on in ((hint, not hint) if params.vector > 1 else (False,)))
    yield cls(1, 1, WARP, WARP if is_inner(fusion) else 1)


def _sharings(params: Reduction, fusion: Fusion, device: Device) -> Iterator[Reduction]:
    """The ways to share results among blocks that leave the machine neither idle nor swamped."""
    steps = ceildiv(volume(fusion.reduced), params.span(fusion) * params.wrap(fusion))
    blocks, full = (
        params.kept_blocks(fusion) * params.wrap(fusion),
        device.processors * device.threads_per_processor // params.threads,
    )
    batches = powers(1, 8 // params.unroll) if is_inner(fusion) and steps == 1 else [1]
    ways = [replace(params, batch=batch) for batch in batches[:3] if 4 * blocks >= device.processors or steps <= 16]
    if blocks < 4 * full:
        ways += [
            replace(params, cluster=n)
            for n in powers(2, 16)
            if n <= steps and (8 * blocks * n >= device.processors or steps <= 16 * n)
        ]
        splits = {min(steps, full * n // 4 // blocks) for n in (1, 2, 3, 4, 8, 16)}
        ways += [replace(params, split=n) for n in sorted(splits) if n > 1 and 2 * n * blocks >= device.processors]
    yield from ways
    if params.unroll == 1:  # a short row is best read all at once
        yield from (
            replace(way, unroll=n) for way in ways if way.split == 1 and (n := ceildiv(steps, way.cluster)) <= 16
        )


def _shapes(cls: type[Reduction], fusion: Fusion, vector: int, threads: int) -> Iterator[Reduction]:
    length, turned = volume(fusion.reduced), bool(turned_streams(fusion))
    for wrapped in (0, 1, 2, 4) if _is_odd(fusion) and wraps(fusion) and not is_inner(fusion) else (0,):
        params = cls(vector, 1, threads, threads, wrapped=wrapped)
        if not is_inner(fusion):
            count = ceildiv(volume(fusion.kept) * params.wrap(fusion), vector)
            choices = sorted({min(count, lanes) for lanes in powers(8 if wrapped else 4, min(threads, 256))})
        else:
            count = ceildiv(length, vector)
            choices = powers(4 if turned else min(WARP, floor_power(count // 16)), min(threads, ceil_power(count)))
        for lanes, unroll in itertools.product(choices if fusion.kept else [threads], powers(1, 16)):
            params = replace(params, lanes=lanes, unroll=unroll)
            if (unroll == 1 or params.span(fusion) < 2 * length) and vector * unroll * bytes_read(fusion) <= 256:
                yield params


def space(cls: type[Reduction], fusion: Fusion, device: Device) -> Iterator[Reduction]:
    widest, last = widest_vector(fusion), fusion.loops[-1].extent.hi
    yield from (cls(1, 1, *shape, staged=1) for shape in staged_shapes(fusion, device))
    vectors = sorted(
        {
            widest,
            widest // 2 or 1,
            whole_vector(fusion),
            *([math.gcd(run_length(fusion), widest)] * (len(fusion.loops) > 1)),
        }
    )
    if crossed_loop(fusion) is not None:
        for vector, unroll, threads, lanes, n in itertools.product(
            vectors, powers(1, 16), (256, 512, 1024), (8, 16, 32), (8, 16)
        ):
            yield cls(vector, unroll, threads, lanes, split=n * device.processors)
        return
    for vector, threads in itertools.product(vectors, (128, 256, 512, 1024)):
        if is_inner(fusion) and _is_odd(fusion) and wraps(fusion):
            each = last // math.gcd(last, vector)
            yield from (
                cls(vector, unroll, threads, each * n, wrapped=1) for unroll in powers(2, 16) for n in (1, 2, 4)
            )
        for shape in _shapes(cls, fusion, vector, threads):
            for params in _sharings(shape, fusion, device):
                yield from (replace(params, streaming=hint) for hint in FLAG[: 1 + (vector == widest)])
