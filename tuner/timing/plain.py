"""Launches of the hand-written kernels in `plain.cu`, which read and write given numbers of bytes."""

from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np

from fuser.cuda.kernel import Kernel, Launch, Pointer
from fuser.device import WARP
from fuser.integers import ceildiv
from fuser.runtime import Backend, address, compile_kernel
from fuser.runtime.base import Bounds
from tuner.timing.samples import Call

SOURCE = files(__package__).joinpath("plain.cu").read_text(encoding="utf-8")
BYTE = np.dtype(np.uint8)
POINTERS = (Pointer("from", BYTE), Pointer("to", BYTE, written=True))
VECTOR_BYTES = 16


@dataclass(frozen=True)
class Variant:
    entry: str
    threads: int
    unroll: int


MOVES = tuple(
    Variant(f"move_{unroll}", threads, unroll) for unroll in (1, 2, 4, 8) for threads in (128, 256, 512, 1024)
)
FLUSH = Variant("tuner_flush_l2", 512, 4)
SENTINEL = Variant("tuner_sentinel", 32, 1)
_FILL = Variant("fill", 1024, 1)


class Transfer:
    """Device memory for reading so many bytes and writing so many, each rounded up to 16."""

    def __init__(self, backend: Backend, read_bytes: int, written_bytes: int) -> None:
        self._backend = backend
        self._reads, self._writes = ceildiv(read_bytes, VECTOR_BYTES), ceildiv(written_bytes, VECTOR_BYTES)
        self.source, self.target = (
            backend.empty((VECTOR_BYTES * (n or 1),), BYTE) for n in (self._reads, self._writes)
        )
        self._bind(_FILL, self.target, self.source, 0, self._reads)()

    def call(self, variant: Variant) -> Call:
        """It may be called for as long as this object lives."""
        return self._bind(variant, self.source, self.target, self._reads, self._writes)

    def _bind(self, variant: Variant, source: Any, target: Any, reads: int, writes: int) -> Call:
        """The longer side fills every block, and the shorter one is spread evenly over the same blocks."""
        backend = self._backend
        per_block = variant.threads * variant.unroll // WARP
        longer = ceildiv(max(reads, writes, 1), WARP)
        read_share, write_share = (ceildiv(ceildiv(n, WARP) * per_block << 32, longer) for n in (reads, writes))
        launch = Launch(variant.entry, ceildiv(longer, per_block), variant.threads)
        kernel = Kernel(SOURCE, (launch,), POINTERS, sizes=(reads, read_share, writes, write_share))
        binary = compile_kernel(kernel, backend.name, backend.device)
        start = backend.launcher(kernel, binary, [Bounds(0, source.size), Bounds(0, target.size)])
        return partial(start, (address(source), address(target)), backend.memory.stream())
