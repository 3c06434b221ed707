"""Numbers that describe a kernel whatever its parameters are, and how far apart two kernels are by them."""

import math
from collections.abc import Sequence

from fuser.device import WIDEST, Device
from fuser.ir import index
from fuser.ir.dtypes import BOOL, FLOAT64, INDEX
from fuser.ir.expr import Op, loads, walk
from fuser.ir.ops import OPS
from fuser.loops.fusion import Access, Fusion
from fuser.loops.nodes import Loop
from fuser.schedulers.common import bytes_read
from fuser.schedulers.folding import contiguous_run, main_access
from fuser.schedulers.turning import LINE

MOST_STREAMS = 12
"""So many speak for all."""
KIND = 16.0
"""The weight of a trait that decides what the parameters mean. Kernels that differ in one are never near."""
WEIGHTS = {
    "size": 0.6,
    "itemsize": 0.7,
    "read": 0.3,
    "cost": 0.6,
    "double": 1.0,
    "written": 1.0,
    "aligned": 0.3,
    "strided": 1.5,
    "guarded": 1.0,
    "run": 0.15,
    "last": 0.1,
    "inner": KIND,
    "across": KIND,
    "crossed": KIND,
    "single": 1.0,
    "turned": 2.0,
    "rows": 0.15,
    "length": 0.6,
    "state": 0.3,
    "odd": 1.0,
    "wraps": 1.0,
    "pieces": 1.0,
    "paired": 0.7,
    "periodic": 1.0,
    "stencil": 2.0,
    "broken": 1.5,
    "shared_loop": 1.5,
    "extent_in": 0.15,
    "aligned_in": 0.3,
    "aligned_out": 0.5,
}
"""What a difference of 1 in a trait adds to the distance between two kernels. Most traits are logarithms to base 2."""


def alignment(access: Access, run: Sequence[Loop]) -> int:
    """The bytes, up to a cache line, on a multiple of which the access's runs along these loops start."""
    offset = index.terms(access.address)[1] * access.itemsize % WIDEST
    length = contiguous_run(access, run)
    steps = (abs(access.stride(loop) or 0) for loop in access.loops)
    outer = [step for loop, step in zip(access.loops, steps, strict=True) if loop not in run or step >= length]
    return math.gcd(LINE, offset, *(step * access.itemsize for step in outer))


def traits(fusion: Fusion, device: Device) -> dict[str, float]:
    """Those of every scheduler."""
    streams, last, main = fusion.streams, fusion.loops[-1], main_access(fusion)
    read, written = fusion.read_bytes, fusion.written_bytes
    point = sum(access.itemsize for access in streams)
    operations = [e for e in walk(*(value for s in fusion.statements for value in s.values)) if type(e) is Op]
    costs = [(OPS[e.name].cost if e.name in OPS else 1, e.args[0].dtype) for e in operations if e.args]
    return {
        "size": math.log2(max(read + written, 1) / device.processors),
        "output": math.log2(max(written, 1) / device.l2_bytes),
        "written": written / max(read + written, 1),
        "itemsize": math.log2(max(access.itemsize for access in streams)),
        "narrowest": math.log2(min(access.itemsize for access in streams)),
        "read": math.log2(bytes_read(fusion)),
        "streams": math.log2(len(streams)),
        "operands": math.log2(1 + len(fusion.accesses) - len(streams)),
        "cost": math.log2(fusion.cost / point),
        "operations": math.log2(fusion.cost),
        "double": any(dtype == FLOAT64 for _, dtype in costs),
        "double_cost": math.log2(1 + sum(cost for cost, dtype in costs if dtype == FLOAT64)),
        "dearest": math.log2(max((cost for cost, _ in costs), default=1)),
        "guarded": any(e.dtype == BOOL and e.args[0].dtype == INDEX and not loads(e) for e in operations),
        "statements": math.log2(len(fusion.statements)),
        "loops": len(fusion.loops),
        "last": math.log2(last.extent.hi),
        "run": math.log2(contiguous_run(main, fusion.loops) * main.itemsize),
        "aligned": math.log2(min(alignment(access, [last]) for access in streams[:MOST_STREAMS])),
        "strided": sum(access.stride(last) != 1 for access in streams) / len(streams),
        "gather": bool(loads(*(access.address for access in streams))),
    }
