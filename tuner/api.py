"""Tuning one function from Python."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import fuser
from fuser.runtime import describe
from tuner.jobs import Job, Labels
from tuner.sweep import sweeping
from tuner.tables.reader import load
from tuner.tables.rows import Row
from tuner.tuning import TRIALS
from tuner.verify import Verifier
from workloads import shape_text


def tune(function: Callable[..., Any], /, *args: Any, trials: int = TRIALS, **kwargs: Any) -> pd.DataFrame:
    """Tries up to `trials` candidates for each kernel of `function(*args, **kwargs)`, and returns a row for each.

    The function may be jitted or plain, and its arguments are never changed. On a GPU the winners are installed:
    later calls with arrays laid out like these use them, also in other processes. Without one, candidates are
    only verified. The columns are those of `tuner.load`.
    """
    if not isinstance(trials, int) or trials < 1:
        raise ValueError(f"trials must be a positive integer, not {trials!r}")
    given: Any = function
    jitted = fuser.jit(given.function, given.device) if hasattr(given, "with_params") else fuser.jit(given)
    call = jitted.bind(*args, **kwargs)
    with tempfile.TemporaryDirectory() as folder:
        with sweeping(call.backend, Path(folder)) as sweep:
            # In this thread, whose stream the arguments are ordered on. The workers start meanwhile.
            verifier = Verifier(jitted.function, args, call.backend, kwargs)
            job = Job(_labels(call.plan.program.name, call.arrays), call.plan, lambda: verifier)
            for result in sweep.run(job.targets(), trials, on_row=lambda row: None):
                if result.error:
                    raise result.error
                if bugs := result.standing.bugs:
                    warnings.warn(_report(bugs), RuntimeWarning, stacklevel=2)
        return load(folder)


def _report(bugs: Sequence[Row]) -> str:
    row = bugs[0]
    return (
        f"fuser has a bug: {len(bugs)} candidates of {row.workload} failed. One is {row.status} ({row.cause}); "
        f"reproduce it with .with_params({row.params.replace(' ', ', ')}, kernel={row.kernel})"
    )


def _labels(name: str, arrays: Sequence[Any]) -> Labels:
    """A function is known by its first array."""
    if not arrays:
        return Labels(name, "", "")
    first = describe(arrays[0])
    return Labels(name, shape_text(first.shape), first.dtype.name)
