"""Reductions whose result is broadcast back."""

import numpy as np

from fuser.graph.nodes import Shape
from fuser.ir.dtypes import BFLOAT16, FLOAT32, DType
from workloads.case import Workload, arrays, rank, with_rows
from workloads.formulas import EPS, f32, mean
from workloads.inputs import Array


def standardize(z: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    centred = z - mean(z, axis)
    return centred / np.sqrt(mean(centred * centred, axis) + EPS)


def softmax(x: np.ndarray, *, axis: int) -> np.ndarray:
    z = f32(x)
    e = np.exp(z - np.max(z, axis=axis, keepdims=True))
    return (e / np.sum(e, axis=axis, keepdims=True)).astype(x.dtype)


def softmax_bwd(g: np.ndarray, y: np.ndarray) -> np.ndarray:
    gy = f32(g) * f32(y)
    return (gy - f32(y) * np.sum(gy, axis=-1, keepdims=True)).astype(y.dtype)


def logsumexp(x: np.ndarray) -> np.ndarray:
    z = f32(x)
    top = np.max(z, axis=-1, keepdims=True)
    return np.log(np.sum(np.exp(z - top), axis=-1)) + top[..., 0]


def layer_norm(x: np.ndarray, w: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (standardize(f32(x), -1) * f32(w) + f32(b)).astype(x.dtype)


def rms_norm(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    z = f32(x)
    return (z / np.sqrt(mean(z * z, -1) + EPS) * f32(w)).astype(x.dtype)


def add_rms_norm(x: np.ndarray, residual: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    z = f32(x) + f32(residual)
    y = z / np.sqrt(mean(z * z, -1) + EPS) * f32(w)
    return y.astype(x.dtype), z.astype(x.dtype)


def feature_norm(x: np.ndarray, w: np.ndarray, b: np.ndarray, *, axis: tuple[int, ...]) -> np.ndarray:
    """Batch, instance or group norm, by the axes reduced."""
    return (standardize(f32(x), axis) * w + b).astype(x.dtype)


def _feature_norm(small: Shape, axis: Shape, channels: Shape) -> Workload:
    """The scale and the shift vary along the axes `channels`."""

    def inputs(shape: Shape, dtype: DType) -> list[Array]:
        weights = tuple(shape[a] if a in channels else 1 for a in range(channels[0], len(shape)))
        return [Array(shape, dtype), *[Array(weights, FLOAT32)] * 2]

    return Workload("norm", feature_norm, small, {"axis": axis}, inputs, BFLOAT16, rank(4))


WORKLOADS = (
    Workload("norm", softmax, (13, 397), {"axis": 1}),
    Workload("norm", softmax, (2, 3, 19, 37), {"axis": 3}, dtype=BFLOAT16),
    Workload("norm", softmax, (139, 36), {"axis": 0}),
    Workload("norm", softmax_bwd, (11, 392), inputs=arrays(2), dtype=BFLOAT16),
    Workload("norm", logsumexp, (7, 1003), dtype=BFLOAT16),
    Workload("norm", layer_norm, (19, 264), inputs=with_rows(1, 2), dtype=BFLOAT16),
    Workload("norm", rms_norm, (11, 521), inputs=with_rows(1, 1), dtype=BFLOAT16),
    Workload("norm", add_rms_norm, (13, 328), inputs=with_rows(2, 1), dtype=BFLOAT16),
    _feature_norm((7, 11, 6, 6), axis=(0, 2, 3), channels=(1,)),
    _feature_norm((5, 7, 7, 24), axis=(0, 1, 2), channels=(3,)),
    _feature_norm((3, 5, 3, 88), axis=(2, 3), channels=(1, 2)),
)
