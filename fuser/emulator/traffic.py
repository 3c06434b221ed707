"""How efficiently a kernel uses memory, counted without a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Traffic:
    """Sums over all warp requests of one run. All are 0 outside `counting`."""

    read_sectors: int = 0
    """32-byte sectors of global memory."""
    ideal_read_sectors: int = 0
    """If each request's bytes were contiguous and aligned."""
    written_sectors: int = 0
    ideal_written_sectors: int = 0
    wavefronts: int = 0
    """Passes through the banks of shared memory."""
    ideal_wavefronts: int = 0

    @property
    def bank_conflicts(self) -> int:
        return self.wavefronts - self.ideal_wavefronts


COUNTS: ContextVar[list[Traffic] | None] = ContextVar("counts", default=None)


@contextmanager
def counting() -> Iterator[list[Traffic]]:
    """Gives a list that gains the traffic of each kernel that this thread runs meanwhile."""
    counts: list[Traffic] = []
    token = COUNTS.set(counts)
    try:
        yield counts
    finally:
        COUNTS.reset(token)
