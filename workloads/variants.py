"""Other programs of the suite's families. They compute in float64 where they are given float64."""

import numpy as np

from fuser.graph.nodes import Shape
from fuser.ir.dtypes import BOOL, FLOAT32, INT32, DType
from workloads.case import Inputs, Workload, arrays, rank, with_rows
from workloads.formulas import EPS, mean, wide
from workloads.inputs import Array, below, near_one, positive, rare

GROUP = 4
"""Channels that a group norm takes together."""


def swiglu(x: np.ndarray) -> np.ndarray:
    half = x.shape[-1] // 2
    gate, value = wide(x[..., :half]), wide(x[..., half : 2 * half])
    return (gate / (1 + np.exp(-gate)) * value).astype(x.dtype)


def leaky_residual(x: np.ndarray, residual: np.ndarray, b: np.ndarray) -> np.ndarray:
    z = wide(x) + wide(b)
    return (np.where(z > 0, z, 0.01 * z) + wide(residual)).astype(x.dtype)


def box_blur(x: np.ndarray) -> np.ndarray:
    z = wide(x)
    rows = z[:-2] + z[1:-1] + z[2:]
    return ((rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) * (1 / 9)).astype(x.dtype)


def laplacian(x: np.ndarray) -> np.ndarray:
    z, inner = wide(x), slice(1, -1)
    planes = z[:-2, inner, inner] + z[2:, inner, inner]
    around = z[inner, :-2, inner] + z[inner, 2:, inner] + z[inner, inner, :-2] + z[inner, inner, 2:]
    return (planes + around - 6 * z[inner, inner, inner]).astype(x.dtype)


def minimum(x: np.ndarray, *, axis: int) -> np.ndarray:
    return np.min(x, axis=axis)


def argmin(x: np.ndarray, *, axis: int) -> np.ndarray:
    return np.argmin(x, axis=axis)


def product(x: np.ndarray) -> np.ndarray:
    return np.prod(wide(x), axis=-1).astype(x.dtype)


def any_outlier(x: np.ndarray) -> np.ndarray:
    return np.any(np.abs(x) > 3.5, axis=-1)


def squared_error(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    difference = wide(x) - wide(y)
    return np.mean(difference * difference)


def row_dot(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    return np.sum(wide(x) * wide(w), axis=-1).astype(x.dtype)


def bias_grad(g: np.ndarray, *, axis: tuple[int, ...]) -> np.ndarray:
    return np.sum(wide(g), axis=axis)


def value_range(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.min(x, axis=0), np.max(x, axis=0)


def weighted_rows(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.sum(wide(x) * weights, axis=0).astype(x.dtype)


def softmax_by_log(x: np.ndarray) -> np.ndarray:
    z = wide(x)
    top = np.max(z, axis=-1, keepdims=True)
    return np.exp(z - (top + np.log(np.sum(np.exp(z - top), axis=-1, keepdims=True)))).astype(x.dtype)


def softmax_by_reciprocal(x: np.ndarray) -> np.ndarray:
    e = np.exp(wide(x) - wide(np.max(x, axis=-1))[..., None])
    return (e * (1 / np.sum(e, axis=-1))[..., None]).astype(x.dtype)


def masked_softmax(x: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    z = np.where(hidden, -np.inf, wide(x) * 0.125)
    e = np.exp(z - np.max(z, axis=-1, keepdims=True))
    return (e / np.sum(e, axis=-1, keepdims=True)).astype(x.dtype)


def log_softmax(x: np.ndarray, *, axis: int) -> np.ndarray:
    z = wide(x) - np.max(wide(x), axis=axis, keepdims=True)
    return (z - np.log(np.sum(np.exp(z), axis=axis, keepdims=True))).astype(x.dtype)


def l2_normalize(x: np.ndarray, *, axis: int) -> np.ndarray:
    z = wide(x)
    return (z / np.maximum(np.sqrt(np.sum(z * z, axis=axis, keepdims=True)), 1e-12)).astype(x.dtype)


def groups(x: np.ndarray) -> int:
    """Channels that do not divide into groups are normalized one by one."""
    return x.shape[1] if x.shape[1] % GROUP else x.shape[1] // GROUP


def group_norm(x: np.ndarray, w: np.ndarray, b: np.ndarray) -> np.ndarray:
    z = wide(x).reshape(x.shape[0], groups(x), -1)
    z = (z - mean(z, -1)) / np.sqrt(np.var(z, axis=-1, keepdims=True) + EPS)
    return (z.reshape(x.shape) * wide(w) + wide(b)).astype(x.dtype)


def cross_entropy(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    z = wide(x)
    top = np.max(z, axis=-1, keepdims=True)
    total = np.sum(np.exp(z - top), axis=-1, keepdims=True)
    return (np.log(total) + top - np.take_along_axis(z, labels, axis=-1))[:, 0]


def absmax_scale(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    z = wide(x)
    scale = np.max(np.abs(z), axis=-1, keepdims=True) * (1 / 127)
    return (z / scale).astype(x.dtype), scale


def log_softmax_bwd(g: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (wide(g) - np.exp(wide(y)) * np.sum(wide(g), axis=-1, keepdims=True)).astype(y.dtype)


def scale_shift_bwd(g: np.ndarray, x: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    z = wide(g)
    return (z * wide(w)).astype(x.dtype), np.sum(z * wide(x), axis=0), np.sum(z, axis=0)


def batch_norm_bwd(g: np.ndarray, normed: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    z, y = wide(g), wide(normed)
    shift, slope = mean(z, (0, 2, 3)), mean(z * y, (0, 2, 3))
    return ((z - shift - y * slope) * wide(scale)).astype(g.dtype), slope, shift


def split_heads(x: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.copy(np.transpose(wide(x) + wide(b), (0, 2, 3, 1)).astype(x.dtype), order="C")


def _per_channel(count: int, weights: int) -> Inputs:
    return lambda shape, dtype: [Array(shape, dtype)] * count + [Array((shape[1], 1, 1), dtype)] * weights


def _with_mask(shape: Shape, dtype: DType) -> list[Array]:
    """One mask for all heads."""
    return [Array(shape, dtype), Array((shape[0], 1, *shape[2:]), BOOL, rare)]


def _with_labels(shape: Shape, dtype: DType) -> list[Array]:
    return [Array(shape, dtype), Array((shape[0], 1), INT32, below(shape[1]))]


def _with_weights(shape: Shape, dtype: DType) -> list[Array]:
    return [Array(shape, dtype), Array((shape[0], 1), FLOAT32, positive)]


def _with_head_bias(shape: Shape, dtype: DType) -> list[Array]:
    return [Array(shape, dtype), Array(shape[2:], dtype)]


def _factors(shape: Shape, dtype: DType) -> list[Array]:
    return [Array(shape, dtype, near_one)]


WORKLOADS = (
    Workload("pointwise", swiglu, (29, 134)),
    Workload("pointwise", leaky_residual, (37, 131), inputs=with_rows(2, 1)),
    Workload("pointwise", box_blur, (43, 70), ranks=rank(2)),
    Workload("pointwise", laplacian, (9, 13, 38), ranks=rank(3)),
    Workload("inner", minimum, (13, 517), {"axis": 1}),
    Workload("inner", product, (131, 37), inputs=_factors),
    Workload("inner", any_outlier, (13, 1031)),
    Workload("inner", squared_error, (37, 271), inputs=arrays(2)),
    Workload("inner", row_dot, (13, 392), inputs=with_rows(1, 1)),
    Workload("outer", argmin, (211, 37), {"axis": 0}),
    Workload("outer", bias_grad, (9, 11, 6, 7), {"axis": (0, 2, 3)}),
    Workload("outer", bias_grad, (7, 37, 40), {"axis": (0, 1)}),
    Workload("outer", value_range, (263, 28)),
    Workload("outer", weighted_rows, (131, 44), inputs=_with_weights, ranks=rank(2)),
    Workload("norm", softmax_by_log, (13, 397)),
    Workload("norm", softmax_by_reciprocal, (11, 392)),
    Workload("norm", masked_softmax, (2, 3, 19, 37), inputs=_with_mask, ranks=rank(4)),
    Workload("norm", log_softmax, (7, 1003), {"axis": 1}),
    Workload("norm", l2_normalize, (19, 264), {"axis": 1}),
    Workload("norm", l2_normalize, (139, 36), {"axis": 0}),
    Workload("norm", group_norm, (3, 12, 9, 10), inputs=_per_channel(1, 2), ranks=rank(4)),
    Workload("norm", cross_entropy, (7, 1003), inputs=_with_labels, ranks=rank(2)),
    Workload("norm", absmax_scale, (13, 328)),
    Workload("backward", log_softmax_bwd, (11, 392), inputs=arrays(2)),
    Workload("backward", scale_shift_bwd, (37, 136), inputs=with_rows(2, 1), ranks=rank(2)),
    Workload("backward", batch_norm_bwd, (7, 11, 6, 6), inputs=_per_channel(2, 1), ranks=rank(4)),
    Workload("transpose", split_heads, (2, 37, 3, 24), inputs=_with_head_bias, ranks=rank(4)),
)
