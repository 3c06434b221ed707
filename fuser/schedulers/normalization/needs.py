"""What a normalization's parameters ask of a processor: estimates of registers and shared memory."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from fuser.device import WARP, Device
from fuser.integers import ceildiv
from fuser.loops.fusion import Access, Fusion, volume
from fuser.loops.reusing import reused_term
from fuser.schedulers.common import bytes_read, remembered
from fuser.schedulers.folding import is_inner, main_access, shifts, state_bytes

if TYPE_CHECKING:
    from fuser.schedulers.normalization import Normalization

REGISTERS, SHARED, REREAD, STAGED = range(4)
_SPARE_REGISTERS = 24
"""For addresses and the values in work."""


@remembered
def wide_operands(fusion: Fusion) -> list[Access]:
    """Broadcast operands that vary along the innermost loop, such as weights."""
    return [a for a in fusion.accesses if not a.written and a not in fusion.streams and fusion.loops[-1] in a.loops]


@remembered
def pairs(fusion: Fusion) -> list[str]:
    """The stages that sum exponentials which a later pass needs again."""
    return [s.stage for s in fusion.reductions if s.reducer.term and reused_term(fusion.statements, s) is not None]


@remembered
def row_length(fusion: Fusion, vector: int) -> int:
    """With room for the shift that aligns it."""
    main = main_access(fusion)
    steps = [main.stride(loop) for loop in fusion.kept]
    if (
        not shifts(fusion)
        or math.gcd(vector, main.address.lo, *(1 if step is None else step for step in steps)) == vector
    ):
        return volume(fusion.reduced)
    return volume(fusion.reduced) + vector - 1


def registers(params: Normalization, fusion: Fusion) -> int:
    """Of one thread."""
    each, least = params.vector * params.unroll, 4 if params.vector == 1 else 1
    element = sum(max(access.itemsize, least) for access in fusion.streams if not access.written)
    held = each * params.batch * max(element, 4 * params.unpaired) * (params.hold != SHARED)
    operands = sum(access.itemsize for access in wide_operands(fusion)) * params.early
    held += operands * (each if is_inner(fusion) else params.vector)
    held += each * sum(target.dtype.itemsize for s in fusion.across for target in s.targets)
    held += state_bytes(fusion) * (params.batch if is_inner(fusion) else params.vector)
    return _SPARE_REGISTERS + held // 4


def shared_bytes(params: Normalization, fusion: Fusion) -> int:
    copies = params.steps(fusion) if params.hold == SHARED else params.parked + (params.ahead + 1) * (params.ahead > 0)
    data = copies * params.threads * params.vector * params.unroll * params.batch * bytes_read(fusion)
    along, beside = params.sides(fusion)
    if is_inner(fusion):
        columns = sum(target.dtype.itemsize for s in fusion.across for target in s.targets) * (beside > 1)
        results = 2 * state_bytes(fusion) * (params.cluster + ceildiv(along, WARP)) * (beside * params.batch + 1)
        return (
            data
            + results
            + params.uneven_bytes(fusion, params.batch) * len(fusion.reductions)
            + 512 * len(fusion.reductions)
            + (along * params.vector * params.unroll + WARP) * (beside + 1) * columns
        )
    in_warp = WARP // params.lanes if WARP % params.lanes == 0 else 1
    parts = ceildiv(along, in_warp) * (1 + (params.split > 1)) + params.cluster + 2
    return data + (ceildiv(beside * params.vector, WARP) * WARP + 16) * parts * state_bytes(fusion)


def most_resident(params: Normalization, fusion: Fusion, device: Device, spare: int = 0) -> int:
    """The blocks that fit one processor, with `spare` more registers for each thread."""
    return device.resident_blocks(params.threads, shared_bytes(params, fusion), registers(params, fusion) + spare)
