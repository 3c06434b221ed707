"""Reductions along rows (inner) and across them (outer)."""

import numpy as np

from fuser.ir.dtypes import BFLOAT16
from workloads.case import Workload, arrays
from workloads.formulas import f32


def total(x: np.ndarray, *, axis: int | None) -> np.ndarray:
    return np.sum(f32(x), axis=axis).astype(x.dtype)


def argmax(x: np.ndarray, *, axis: int) -> np.ndarray:
    return np.argmax(x, axis=axis)


def mean_var(x: np.ndarray, *, axis: int | tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    z = f32(x)
    return np.mean(z, axis=axis), np.var(z, axis=axis)


def exp_max_min(x: np.ndarray) -> np.ndarray:
    e = np.exp(x)
    return np.max(e, axis=-1) + np.min(e, axis=-1)


def distance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.sqrt(np.sum((x - y) * (x - y), axis=-1))


def relu_bwd_bias(g: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    dx = np.where(x > 0, f32(g), 0.0)
    return dx.astype(x.dtype), np.sum(dx, axis=0)


WORKLOADS = (
    Workload("inner", total, (13, 517), {"axis": 1}),
    Workload("inner", total, (10007,), {"axis": None}),
    Workload("inner", argmax, (11, 523), {"axis": 1}, dtype=BFLOAT16, kinds="biuf"),
    Workload("inner", mean_var, (13, 392), {"axis": 1}, dtype=BFLOAT16),
    Workload("inner", exp_max_min, (19, 260)),
    Workload("inner", distance, (1031, 3), inputs=arrays(2)),
    Workload("outer", total, (263, 28), {"axis": 0}),
    Workload("outer", argmax, (211, 37), {"axis": 0}, kinds="biuf"),
    Workload("outer", mean_var, (9, 11, 7, 7), {"axis": (0, 2, 3)}, dtype=BFLOAT16),
    Workload("outer", mean_var, (5, 7, 7, 24), {"axis": (0, 1, 2)}, dtype=BFLOAT16),
    Workload("outer", relu_bwd_bias, (131, 40), inputs=arrays(2), dtype=BFLOAT16),
)
