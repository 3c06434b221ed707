"""Running sums."""

import numpy as np

from workloads.case import Workload
from workloads.formulas import f32


def cumsum(x: np.ndarray, *, axis: int | None) -> np.ndarray:
    return np.cumsum(f32(x), axis=axis).astype(x.dtype)


WORKLOADS = (
    Workload("scan", cumsum, (11, 523), {"axis": 1}),
    Workload("scan", cumsum, (139, 36), {"axis": 0}),
    Workload("scan", cumsum, (10007,), {"axis": None}),
)
