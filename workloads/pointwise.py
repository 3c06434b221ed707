"""Elementwise work, with broadcasting and resizing."""

import numpy as np

from fuser.graph.nodes import Shape
from fuser.ir.dtypes import BFLOAT16, FLOAT32, DType
from workloads.case import Workload, arrays, rank, with_rows
from workloads.formulas import f32
from workloads.inputs import Array


def bias_gelu(x: np.ndarray, b: np.ndarray) -> np.ndarray:
    z = f32(x) + f32(b)
    return (0.5 * z * (1 + np.tanh(0.79788456 * (z + 0.044715 * z * z * z)))).astype(x.dtype)


def silu_mul(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    z = f32(x)
    return (z / (1 + np.exp(-z)) * f32(y)).astype(x.dtype)


def scale_bias_relu(x: np.ndarray, s: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum(f32(x) * f32(s) + f32(b), 0.0).astype(x.dtype)


def rope(x: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> np.ndarray:
    z, half = f32(x), x.shape[-1] // 2
    turned = np.concatenate([-z[..., half:], z[..., :half]], axis=-1)
    return (z * cos + turned * sin).astype(x.dtype)


def pad_mul(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.pad(x, ((0, 3), (1, 2))) * y


def stencil(x: np.ndarray) -> np.ndarray:
    return 0.2 * (x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])


def _per_channel(shape: Shape, dtype: DType) -> list[Array]:
    """The channels are the second axis."""
    return [Array(shape, dtype), *[Array((shape[1], *[1] * (len(shape) - 2)), dtype)] * 2]


def _with_angles(shape: Shape, dtype: DType) -> list[Array]:
    return [Array(shape, dtype), *[Array(shape[-2:], FLOAT32)] * 2]


def _with_padded(shape: Shape, dtype: DType) -> list[Array]:
    return [Array(shape, dtype), Array((shape[0] + 3, shape[1] + 3), dtype)]


WORKLOADS = (
    Workload("pointwise", bias_gelu, (37, 136), inputs=with_rows(1, 1), dtype=BFLOAT16),
    Workload("pointwise", silu_mul, (29, 131), inputs=arrays(2), dtype=BFLOAT16),
    Workload("pointwise", scale_bias_relu, (5, 19, 7, 6), inputs=_per_channel, dtype=BFLOAT16, ranks=range(2, 33)),
    Workload("pointwise", rope, (2, 3, 19, 48), inputs=_with_angles, dtype=BFLOAT16, ranks=range(2, 33)),
    Workload("pointwise", pad_mul, (37, 69), inputs=_with_padded, ranks=rank(2)),
    Workload("pointwise", stencil, (43, 70), ranks=rank(2)),
)
