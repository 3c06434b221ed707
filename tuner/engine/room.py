"""Keeps the jobs that run together within the memory of the host and of their device."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from fuser.errors import LimitError
from tuner.targets import Target

APPETITE = 8
"""Times the bytes that a kernel moves: the arguments, results and two bounds of a few probes, and temporaries."""


class Room:
    """So many bytes, for which threads wait."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._taken = 0
        self._changed = threading.Condition()

    @contextmanager
    def taken(self, need: int) -> Iterator[None]:
        """Waits until the need fits, or is the only one."""
        with self._changed:
            self._changed.wait_for(lambda: not self._taken or self._taken + need <= self.size)
            self._taken += need
        try:
            yield
        finally:
            with self._changed:
                self._taken -= need
                self._changed.notify_all()


def housed(targets: Sequence[Target], room: Room, owner: str) -> AbstractContextManager[None]:
    """Takes room for the targets of a job. Raises LimitError if they cannot fit even alone."""
    if (least := max(target.read_bytes + 2 * target.written_bytes for target in targets)) > room.size:
        raise LimitError(
            f"its arrays and its reference take at least {least / 2**30:,.1f} GiB, "
            f"and {owner} has {room.size / 2**30:,.1f}; use a smaller shape"
        )
    return room.taken(APPETITE * max(target.read_bytes + target.written_bytes for target in targets))
