"""`tuner check` for pytest and other test runners."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from fuser import runtime
from fuser.errors import FuserError
from tuner.check.findings import Report, Status
from tuner.check.running import Scope, run
from tuner.targets import read_fields
from workloads import cases_of, select
from workloads.own.declaring import several

__all__ = ["CouldNotRun", "check"]

FAILURES_SHOWN = 10


class CouldNotRun(FuserError):
    """Something that was to be checked was not, and nothing was found wrong."""


def check(
    workload: Callable[..., Any] | str,
    /,
    *,
    shapes: Any = None,
    dtypes: Any = None,
    layouts: str | Sequence[str] = (),
    device: str | None = None,
    seed: int = 0,
    edges: int | None = None,
    draws: int = 1,
    results: str | os.PathLike[str] | None = None,
    kernel: int | None = None,
    params: Mapping[str, int] | str | None = None,
    timeout: float | None = None,
) -> Report:
    """Holds a function's kernels against NumPy, at its shapes and at edge shapes and layouts around them.

    `workload` is a function, plain or jitted, a schedule or CUDA kernel by hand, or a name that `tuner check` takes.
    The keywords are that command's options. Raises AssertionError if anything is wrong, and else a FuserError if
    anything could not be checked. The message says how to reproduce each failure.
    """
    __tracebackhide__ = True
    backend = runtime.backend(device)
    choose = partial(select, [workload]) if isinstance(workload, str) else partial(cases_of, workload)
    cases, named = choose(several(shapes), several(dtypes), small=backend.gpu is None), isinstance(workload, str)
    scope = Scope(
        seed=seed,
        edges=edges,
        draws=draws,
        layouts=several(layouts or None),
        results=None if results is None else Path(results),
        kernel=kernel,
        pinned=read_fields(params) if isinstance(params, str) else params or {},
        timeout=timeout,
        at_hand=not named,
    )
    report = run(cases, backend, scope)
    if report.status is Status.PASSED:
        return report
    lines = [str(report)]
    for failure in report.failures[:FAILURES_SHOWN]:
        lines += [str(failure), f"  reproduce it: {(failure.command if named else failure.call)(report.device, seed)}"]
    raise (AssertionError if report.status is Status.WRONG else CouldNotRun)("\n".join(lines))
