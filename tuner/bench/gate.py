"""Gives the device to one worker at a time."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fuser.runtime import Backend


class Gate:
    """The system opens it when its holder dies, and wakes the next worker without polling."""

    def __init__(self, path: Path, backend: Backend) -> None:
        self._path, self._backend = path, backend
        self._inside = False

    @contextmanager
    def held(self) -> Iterator[None]:
        """May be nested. The next holder finds this one's work done."""
        if self._inside:
            yield
            return
        with self._path.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            self._inside = True
            try:
                yield
                self._backend.wait(self._backend.memory.stream())
            finally:
                self._inside = False
