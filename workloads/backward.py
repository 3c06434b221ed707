"""Gradients of normalizations: row and column reductions of the same data."""

import numpy as np

from fuser.graph.nodes import Shape
from fuser.ir.dtypes import BFLOAT16, FLOAT32, DType
from workloads.case import Workload, rank, with_rows
from workloads.formulas import f32, mean
from workloads.inputs import Array, positive


def layer_norm_bwd(
    g: np.ndarray, x: np.ndarray, w: np.ndarray, mu: np.ndarray, rstd: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    g, normed = f32(g), (f32(x) - mu) * rstd
    gw = g * f32(w)
    dx = (gw - mean(gw, -1) - normed * mean(gw * normed, -1)) * rstd
    return dx.astype(x.dtype), np.sum(g * normed, axis=0), np.sum(g, axis=0)


def rms_norm_bwd(g: np.ndarray, x: np.ndarray, w: np.ndarray, rstd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    g, normed = f32(g), f32(x) * rstd
    gw = g * f32(w)
    dx = (gw - normed * mean(gw * normed, -1)) * rstd
    return dx.astype(x.dtype), np.sum(g * normed, axis=0)


def _with_scale(shape: Shape, dtype: DType) -> list[Array | float]:
    return [*with_rows(2, 1)(shape, dtype), Array((shape[0], 1), FLOAT32, positive)]


def _with_mean_and_scale(shape: Shape, dtype: DType) -> list[Array | float]:
    *others, scale = _with_scale(shape, dtype)
    return [*others, Array((shape[0], 1), FLOAT32), scale]


WORKLOADS = (
    Workload("backward", layer_norm_bwd, (37, 136), inputs=_with_mean_and_scale, dtype=BFLOAT16, ranks=rank(2)),
    Workload("backward", rms_norm_bwd, (23, 203), inputs=_with_scale, dtype=BFLOAT16, ranks=rank(2)),
)
