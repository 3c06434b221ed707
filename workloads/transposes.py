"""Permutations of axes, alone and with elementwise work."""

import numpy as np

from fuser.graph.nodes import Shape
from fuser.ir.dtypes import BFLOAT16, FLOAT32, DType
from workloads.case import Workload, rank
from workloads.formulas import f32
from workloads.inputs import Array, positive


def permute(x: np.ndarray, *, axes: tuple[int, ...]) -> np.ndarray:
    return np.copy(np.transpose(x, axes), order="C")


def add_transposed(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.copy(np.maximum(x + np.transpose(y, (1, 0)), 0.0), order="C")


def image_to_planes(x: np.ndarray, mu: np.ndarray, scale: np.ndarray) -> np.ndarray:
    z = (f32(np.transpose(x, (0, 3, 1, 2))) - mu) * scale
    return np.copy(z.astype(np.float16), order="C")


def permutation(small: Shape, axes: Shape, dtype: DType = FLOAT32) -> Workload:
    return Workload("transpose", permute, small, {"axes": axes}, dtype=dtype, ranks=rank(len(axes)), kinds="biuf")


def _with_transposed(shape: Shape, dtype: DType) -> list[Array]:
    return [Array(shape, dtype), Array(shape[::-1], dtype)]


def _image(shape: Shape, dtype: DType) -> list[Array]:
    channels = (shape[3], 1, 1)
    return [Array(shape, dtype), Array(channels, FLOAT32), Array(channels, FLOAT32, positive)]


WORKLOADS = (
    permutation((67, 100), (1, 0)),
    permutation((2, 7, 37, 4, 5), (3, 4, 2, 0, 1)),
    permutation((3, 19, 10, 10), (0, 2, 3, 1)),
    permutation((3, 5, 2, 7, 3, 11), (5, 3, 1, 4, 0, 2)),
    permutation((2, 3, 2, 2, 11, 12), (0, 1, 4, 2, 5, 3), BFLOAT16),
    permutation((3, 19, 5, 24), (0, 2, 1, 3), BFLOAT16),
    Workload("transpose", add_transposed, (70, 88), inputs=_with_transposed, dtype=BFLOAT16, ranks=rank(2)),
    Workload("transpose", image_to_planes, (3, 22, 26, 3), {}, _image, np.dtype(np.uint8), rank(4), "iuf"),
)
