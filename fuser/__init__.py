"""Compiles memory-bound NumPy functions to fused CUDA kernels."""

from fuser import random
from fuser.errors import CompileError, DeviceError, FuserError, LimitError, ScheduleError, TraceError
from fuser.jit import Call, Jitted, jit
from fuser.trace.extras import pad, stage

__all__ = [
    "Call",
    "CompileError",
    "DeviceError",
    "FuserError",
    "Jitted",
    "LimitError",
    "ScheduleError",
    "TraceError",
    "jit",
    "pad",
    "random",
    "stage",
]
