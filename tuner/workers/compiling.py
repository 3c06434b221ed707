"""Building and compiling one candidate."""

import pickle
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from typing import Any

from fuser.cuda.kernel import Kernel
from fuser.device import Device
from fuser.errors import CompileError, LimitError, ScheduleError
from fuser.runtime import Binary, compile_kernel
from tuner.errors import reason
from tuner.outcomes import Crashed, Failure, OutOfMemory, Rejected, Uncompiled


@dataclass(frozen=True)
class Compiled:
    kernel: Kernel
    binary: Binary

    @property
    def code(self) -> str:
        """Equal for candidates that are the same program, launched the same way."""
        return sha256(repr(self.kernel).encode()).hexdigest()[:12]


def compiled_by(builder: bytes, candidate: Any, backend_name: str, device: Device) -> Compiled | Failure:
    """The builder comes pickled, so that a worker opens it once and keeps what it has worked out."""
    build = _opened(builder)
    try:
        kernel = build(candidate)
    except (ScheduleError, LimitError) as error:
        return Rejected(str(error))
    except MemoryError as error:
        return OutOfMemory(reason(error))
    except Exception as error:  # a bug that one candidate meets must not cost the others their turn
        return Crashed(repr(error))
    try:
        return Compiled(kernel, compile_kernel(kernel, backend_name, device, disk=False))
    except CompileError as error:
        return Uncompiled(str(error))


_opened = lru_cache(maxsize=32)(pickle.loads)
