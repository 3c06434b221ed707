"""Compiles memory-bound NumPy functions to fused CUDA kernels."""

from fuser import random
from fuser.errors import CompileError, DeviceError, FuserError, LimitError, ScheduleError, TraceError
from fuser.hand.formulas import compute
from fuser.jit import Call, Jitted, jit
from fuser.loops.nest import LoopNest
from fuser.trace.extras import pad, stage

__all__ = [
    "Call",
    "CompileError",
    "DeviceError",
    "FuserError",
    "Jitted",
    "LimitError",
    "LoopNest",
    "ScheduleError",
    "TraceError",
    "compute",
    "jit",
    "pad",
    "random",
    "stage",
]
