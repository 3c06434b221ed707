"""What it costs that one binary serves many row counts. It needs a GPU: `python benchmarks/sharing.py`.

Each function is called with 300 ascending row counts. For some of them, the shared kernel is timed beside the same
parameters compiled for that shape, and beside the kernel that the shape would get as a function's first.
"""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fuser
from fuser import runtime
from fuser.heuristics.choice import untuned
from fuser.plan import Plan
from tuner.timing.clock import running_clock
from tuner.timing.samples import Subject, race
from workloads import select

NAMES = (
    "bias_gelu",
    "total-ax1",
    "total-ax0",
    "squared_error",
    "softmax-ax1",
    "layer_norm",
    "softmax-ax0",
    "layer_norm_bwd",
    "permute-ax10",
    "cumsum-ax1",
    "cumsum-ax0",
)
CHAINS = (
    ("layer_norm", "softmax-ax0"),
    ("cumsum-ax1", "cumsum-ax0", "total-ax1"),
    ("softmax-ax1", "cumsum-ax0", "softmax-ax1", "cumsum-ax0"),
    ("cumsum-ax1", "softmax-ax0", "cumsum-ax1", "permute-ax10"),
)
"""Functions of several kernels: each workload's result is the next one's first argument."""
COLUMNS = 1024
ROWS = [int(rows) for rows in np.geomspace(100, 60_000, 300)]
TIMED = ROWS[14::30]


def _timed(plan: Plan, call: Any) -> Callable[[], object]:
    backend = call.backend
    run = runtime.Executable(plan, backend).runner(tuple(map(runtime.describe, call.arrays)))
    return partial(run, call.arrays, call.scalars, [backend.empty(t.shape, t.dtype) for t in plan.outputs])


def _contenders(call: Any) -> list[Subject]:
    """Empty if the shared parameters would be illegal for this shape alone."""
    plan = same = own = call.plan
    for number, step in enumerate(plan.kernels):
        if not step.params.legal(step.fusion, plan.device):
            return []
        same, own = same.with_params(number, step.params), own.with_params(number, untuned(step.fusion, plan.device)[0])
    return [Subject(_timed(one, call)) for one in (plan, same, own)]


def measure(names: tuple[str, ...], ready: Any, turn: Any) -> list[tuple[int, float, float]]:
    first, *others = (select([name], [(ROWS[-1], COLUMNS)], ["float32"])[0] for name in names)
    functions = [case.function for case in (first, *others)]

    def chain(*args: Any) -> Any:
        for function in functions:
            args = (function(*args),)
        return args[0]

    backend, name = runtime.backend("cuda"), ", ".join(names)
    jitted, whole = fuser.jit(chain, "cuda"), [backend.to_device(x) for x in first.arguments()]
    backend.empty((12 * ROWS[-1], COLUMNS), np.float32)  # The pool keeps it, so no call waits for the driver's memory.
    sources, host_ms, subjects = set(), [], {}
    for rows in ROWS:
        args = [x[:rows] if len(x) == ROWS[-1] else x for x in whole]
        compiles, start = runtime.compile_count(), time.perf_counter()
        jitted(*args)
        host_ms += [(time.perf_counter() - start) * 1e3] * (runtime.compile_count() == compiles)
        call = jitted.bind(*args)
        sources |= {step.kernel.source for step in call.plan.kernels}
        if rows in TIMED and (contenders := _contenders(call)):
            subjects[rows] = contenders
    with running_clock(backend) as clock:
        assert clock
        for subject in (subject for some in subjects.values() for subject in some):
            subject.call()
        backend.wait(backend.memory.stream())
        ready.wait(300)
        with turn:
            times = {rows: [t.median_us for t in race(clock.sample, some)] for rows, some in subjects.items()}
    ratios = [(rows, shared / same, shared / own) for rows, (shared, same, own) in times.items()]
    print(f"{name}: {len(sources)} kernels, {statistics.median(host_ms):.1f} ms for a new row count")
    print("   ", *(f"{n}: {times[n][0]:.1f} µs {same:.2f}/{own:.2f}" for n, same, own in ratios), sep="  ", flush=True)
    return ratios


def _spread(ratios: list[float]) -> str:
    return f"{statistics.geometric_mean(ratios):.3f} (at most {max(ratios):.3f})"


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    for title, chains in (("one kernel", [(name,) for name in NAMES]), ("several kernels", CHAINS)):
        with context.Manager() as manager, context.Pool(len(chains)) as pool:
            task = partial(measure, ready=manager.Barrier(len(chains)), turn=manager.Lock())
            every = [ratio for ratios in pool.imap_unordered(task, chains) for ratio in ratios]
        print(f"{title}, {len(every)} shapes, over the same parameters: {_spread([ratio[1] for ratio in every])}")
        print(f"over the shape's own default: {_spread([ratio[2] for ratio in every])}")
