"""Holds a peer's results against the verifier's bounds, and where they miss, against looser ones."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fuser
from fuser.ir.dtypes import DType, kind
from fuser.runtime import Backend, describe
from fuser.runtime.layout import c_strides
from tuner.bench.table import Status
from tuner.verify import Verifier
from tuner.verify.comparison import Gauge, as_bits
from workloads.formulas import wide

TOLERANCES = {2: 2.0**-6, 4: 2.0**-10, 8: 2.0**-30}
"""By the bytes of a float: how far a peer may be out of the bounds, over the element's size plus the mean size."""


def check(verifier: Verifier, backend: Backend, results: Callable[[], Sequence[Any]]) -> tuple[Status, str]:
    """`results` calls the peer on the verifier's arguments, and gives arrays of the back end."""

    def run(arrays: Sequence[Any], scalars: Sequence[Any], outputs: Sequence[Any]) -> None:
        given = results()
        found = [(layout.shape, layout.strides) for layout in map(describe, given)]
        if found != [(output.shape, c_strides(output.shape)) for output in outputs]:
            raise ValueError(f"its results must be C-contiguous and of NumPy's shapes, but are laid out as {found}")
        for result, output in zip(given, outputs, strict=True):
            same = result if result.dtype == output.dtype else cast(result.reshape(-1), output.dtype, backend)
            as_bits(backend, output.reshape(-1))[...] = as_bits(backend, same.reshape(-1))
        backend.wait(backend.memory.stream())  # before the peer takes its memory back

    if verifier.passes(run):
        return Status.OK, ""
    misses = [(_miss(gauge, backend), gauge) for gauge in verifier.gauges]
    beyond = [(miss, gauge) for miss, gauge in misses if not miss <= _tolerance(gauge.array.dtype)]
    miss, gauge = max(beyond or misses, key=lambda pair: pair[0])
    cause = f"{gauge.expectation.name} is out of the verifier's bounds by {miss:.2g} of its size"
    return Status.WRONG if beyond else Status.CLOSE, cause


def cast(array: Any, dtype: DType, backend: Backend) -> Any:
    """A C-contiguous copy. CuPy cannot be relied on for bfloat16."""
    return fuser.jit(_cast, backend.name)(array, dtype)


def _cast(x: np.ndarray, dtype: DType) -> np.ndarray:
    return x.astype(dtype)


def _tolerance(dtype: DType) -> float:
    return TOLERANCES[dtype.itemsize] if kind(dtype) == "f" else 0


def _miss(gauge: Gauge, backend: Backend) -> float:
    got = gauge.array.reshape(-1)
    if not got.size:
        return 0
    low, high = (end.reshape(-1).view(got.dtype) for end in gauge.ends)
    return float(backend.to_host(fuser.jit(_largest_miss, backend.name)(got, low, high)))


def _largest_miss(got: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """One NaN among the bounds admits anything, and two admit only NaN."""
    got, low, high = wide(got), wide(low), wide(high)
    size = np.where(np.isfinite(low), np.abs(low), 0)
    distance = np.where(got < low, low - got, np.where(got > high, got - high, 0))
    miss = np.where(distance > 0, distance / (size + np.mean(size)), 0)
    miss = np.where(np.isnan(got) != np.isnan(low), math.inf, miss)
    return np.max(np.where(np.isnan(low) != np.isnan(high), 0, miss))
