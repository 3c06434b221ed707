"""What one trace collects, and how it refuses."""

from __future__ import annotations

import linecache
import sys
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from fuser.errors import TraceError
from fuser.graph.nodes import Check, Tensor
from fuser.ir.expr import Var

if TYPE_CHECKING:
    from fuser.trace.capture import Capture
    from fuser.trace.numbers import Term

_LIBRARIES = sys.stdlib_module_names | {
    "cupy",
    "cupyx",
    "fuser",
    "jax",
    "ml_dtypes",
    "numpy",
    "pandas",
    "scipy",
    "torch",
}


@dataclass
class Trace:
    capture: Capture
    code: CodeType | None = None
    """The function's, for errors that none of its lines is running for."""
    operations: int = 0
    checks: dict[Check, None] = field(default_factory=dict)
    scalars: dict[Var, Term] = field(default_factory=dict)
    """The kernels' run-time numbers, and how each call computes them."""
    answers: dict[Term, Any] = field(default_factory=dict)
    """What the function asked about its number arguments, in order. The trace holds for equal answers."""
    draws: int = 0
    unguarded: str = ""
    """Why the trace cannot serve another call, if so."""
    sources: dict[Var | Tensor, Callable[[], Any]] = field(default_factory=dict)
    """For each run-time number and small captured array, a function that specializes on it and returns it."""
    knowable: dict[Tensor, int] = field(default_factory=dict)
    known: dict[Tensor, Any] = field(default_factory=dict)


CURRENT: ContextVar[Trace | None] = ContextVar("trace", default=None)


def current() -> Trace:
    trace = CURRENT.get()
    if trace is None:
        raise escaped()
    return trace


def give_up(reason: str) -> None:
    """Makes the trace good for this call only."""
    trace = current()
    trace.unguarded = trace.unguarded or f"{reason}\n  {users_line()}"


def escaped() -> TraceError:
    return refusal("a traced value is used outside the call or the thread that made it", "return it from the function")


def is_library(module: str) -> bool:
    """Whether a module's code runs as it is. All other code is the user's, and is traced."""
    return module.partition(".")[0] in _LIBRARIES


def users_line() -> str:
    """The innermost line of the user's that is running. Once the function has returned, its first."""
    frame: FrameType | None = sys._getframe()
    while frame and is_library(module := frame.f_globals.get("__name__", "")):
        if module == "fuser.trace.tracer" and (trace := CURRENT.get()) and trace.code:
            return _line(trace.code, trace.code.co_firstlineno)
        frame = frame.f_back
    return _line(frame.f_code, frame.f_lineno) if frame else ""


def raising_line(error: Exception) -> str:
    *_, (frame, number) = traceback.walk_tb(error.__traceback__)
    return _line(frame.f_code, number)


def _line(code: CodeType, number: int) -> str:
    return f"{code.co_filename}:{number}: {linecache.getline(code.co_filename, number).strip()}"


def refusal(cause: str, way_out: str, line: str = "") -> TraceError:
    return TraceError(f"{cause}; {way_out}\n  {line or users_line()}")
