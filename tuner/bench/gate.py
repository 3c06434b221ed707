"""Gives the device to one worker at a time."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from fuser.runtime import Backend
from tuner.workers.turns import taking_turns


class Gate:
    def __init__(self, path: Path, backend: Backend | None = None) -> None:
        self._path, self._backend = path, backend
        self._inside = False

    def shared(self) -> AbstractContextManager[None]:
        """For work that may run beside other such work, but would disturb a holder."""
        return taking_turns(self._path, alone=False)

    @contextmanager
    def held(self) -> Iterator[None]:
        """May be nested. The next holder finds this one's work on the back end done."""
        if self._inside:
            yield
            return
        with taking_turns(self._path, alone=True):
            self._inside = True
            try:
                yield
                if self._backend:
                    self._backend.wait(self._backend.memory.stream())
            finally:
                self._inside = False
