"""Running a plan: array libraries, compile caches, and the two back ends."""

from fuser.cuda.nvrtc import Binary
from fuser.runtime.base import Backend
from fuser.runtime.binaries import compile_count, compile_kernel
from fuser.runtime.choice import backend, has_gpu
from fuser.runtime.executable import Executable
from fuser.runtime.layout import ArrayError, Layout
from fuser.runtime.libraries import address, describe, is_array

__all__ = [
    "ArrayError",
    "Backend",
    "Binary",
    "Executable",
    "Layout",
    "address",
    "backend",
    "compile_count",
    "compile_kernel",
    "describe",
    "has_gpu",
    "is_array",
]
