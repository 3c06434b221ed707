"""Compiles memory-bound NumPy functions to fused CUDA kernels."""

from importlib import import_module
from typing import Any

from fuser.errors import CompileError, DeviceError, FuserError, LimitError, ScheduleError, TraceError

__all__ = ["CompileError", "DeviceError", "FuserError", "LimitError", "ScheduleError", "TraceError"]

_HOMES = {
    "jit": "jit",
    "Jitted": "jit",
    "Call": "jit",
    "pad": "trace.extras",
    "stage": "trace.extras",
    "random": "random",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    module = import_module(f"fuser.{_HOMES[name]}")
    globals()[name] = module if name == "random" else getattr(module, name)
    return globals()[name]
