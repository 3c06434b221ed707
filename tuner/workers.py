"""A pool of processes that build and compile candidates. They import this module, so it stays light."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256

import loky

from fuser.cuda.kernel import Kernel
from fuser.device import Device
from fuser.errors import CompileError, DeviceError, LimitError, ScheduleError
from fuser.runtime import Backend, Binary, compile_kernel
from tuner.outcomes import Crashed, Failure, Rejected, Uncompiled


@dataclass(frozen=True)
class Compiled:
    kernel: Kernel
    binary: Binary

    @property
    def code(self) -> str:
        """Equal for candidates that are the same program, launched the same way."""
        return sha256(repr(self.kernel).encode()).hexdigest()[:12]


class Workers:
    """They start at once, and need no `__main__` guard in the user's script."""

    def __init__(self, backend: Backend) -> None:
        self.count: int = max(loky.cpu_count() - 1, 2)
        self._target = backend.name, backend.device
        self.pool = loky.ProcessPoolExecutor(
            self.count, initializer=_settle, initargs=(os.getpid(),), env={"OPENBLAS_NUM_THREADS": "1"}
        )
        self.pool.submit(int)

    def compile(self, build: Callable[[], Kernel]) -> Future[Compiled | Failure]:
        return self.pool.submit(_compile, build, *self._target)


@contextmanager
def running_workers(backend: Backend) -> Iterator[Workers]:
    workers = Workers(backend)
    try:
        yield workers
    except BrokenExecutor as error:
        raise DeviceError("a compile worker was killed, perhaps for lack of memory; run again to go on") from error
    finally:
        workers.pool.shutdown()


def _compile(build: Callable[[], Kernel], backend_name: str, device: Device) -> Compiled | Failure:
    try:
        kernel = build()
    except (ScheduleError, LimitError) as error:
        return Rejected(str(error))
    except Exception as error:  # a bug that one candidate meets must not cost the others their turn
        return Crashed(repr(error))
    try:
        return Compiled(kernel, compile_kernel(kernel, backend_name, device, disk=False))
    except CompileError as error:
        return Uncompiled(str(error))


def _settle(parent: int) -> None:
    """A worker yields the CPU to the process that measures."""
    os.nice(5)
    follow(parent)


def follow(parent: int) -> None:
    """This process leaves Ctrl-C to its parent, and ends with it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_after, args=(parent,), daemon=True).start()


def _end_after(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
