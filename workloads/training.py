"""Steps that change their arguments or draw random numbers."""

import numpy as np

import fuser
from fuser.graph.nodes import Shape
from fuser.ir.dtypes import BFLOAT16, DType
from workloads.case import Workload
from workloads.formulas import f32
from workloads.inputs import Array, positive


def adam_step(w: np.ndarray, g: np.ndarray, m: np.ndarray, v: np.ndarray, rate: float) -> None:
    m[...] = 0.9 * m + 0.1 * g
    v[...] = 0.999 * v + 0.001 * g * g
    w -= rate * m / (np.sqrt(v) + 1e-8)


def dropout(x: np.ndarray) -> np.ndarray:
    kept = fuser.random.uniform(x.shape) >= 0.1
    return np.where(kept, f32(x) * (1 / 0.9), 0.0).astype(x.dtype)


def _optimizer_state(shape: Shape, dtype: DType) -> list[Array | float]:
    return [*[Array(shape, dtype)] * 3, Array(shape, dtype, positive), 0.01]


WORKLOADS = (
    Workload("training", adam_step, (37, 131), inputs=_optimizer_state),
    Workload("training", dropout, (37, 131), dtype=BFLOAT16),
)
