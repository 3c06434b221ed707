"""A device, as something that a worker can be sent to."""

from __future__ import annotations

import os
import tempfile
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np

from fuser import runtime
from fuser.runtime import Backend, Layout
from tuner.timing.clock import Clock, running_clock
from tuner.workers.turns import taking_turns

HOST_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@dataclass(frozen=True)
class Station:
    gpu: int | None = None
    """None for the emulator."""
    timed: bool = False
    memory_bytes: int = HOST_BYTES
    lock: Path | None = None
    """The file by which all of this user's workers take turns on the GPU."""

    @classmethod
    def of(cls, backend: Backend, timed: bool = True) -> Station:
        if backend.gpu is None:
            return cls()
        gpu = backend.xp.cuda.Device(backend.gpu)
        lock = Path(tempfile.gettempdir(), f"tuner-{os.getuid()}-{gpu.pci_bus_id}.lock")
        return cls(backend.gpu, timed, gpu.mem_info[1], lock)

    def backend(self) -> Backend:
        return runtime.backend("emulator") if self.gpu is None else gpu_backend(self.gpu)

    def open(self, stack: ExitStack) -> tuple[Backend, Clock | None]:
        """In a worker. Several may start at once, but not while another one is timing."""
        if self.gpu is not None:
            import_module("cupy")
        with self._locked(alone=False):
            backend = self.backend()
            stack.enter_context(backend.current())
            clock = stack.enter_context(running_clock(backend)) if self.timed else None
            backend.wait(backend.memory.stream())
        return backend, clock

    def turn(self) -> AbstractContextManager[None]:
        """Whoever times has the GPU alone."""
        return self._locked(alone=self.timed)

    def _locked(self, alone: bool) -> AbstractContextManager[None]:
        return taking_turns(self.lock, alone=alone) if self.lock else nullcontext()


def gpu_backend(number: int) -> Backend:
    return runtime.backend("cuda", [Layout("cupy", np.dtype(np.uint8), (), (), 0, number)])
