"""Gathering, joining and padding."""

import math

import numpy as np

from fuser.graph.nodes import Shape
from fuser.integers import ceildiv
from fuser.ir.dtypes import BFLOAT16, INT32, DType
from workloads.case import Workload, arrays, rank
from workloads.inputs import Array, below


def embedding(table: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    return table[tokens]


def concatenate(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.concatenate([x, y, z], axis=-1)


def pad_reflect(x: np.ndarray) -> np.ndarray:
    return np.pad(x, [(0, 0)] * (x.ndim - 2) + [(2, 2), (2, 2)], mode="reflect")


def _with_tokens(shape: Shape, dtype: DType) -> list[Array]:
    """A token for every fourth row, so that few rows are read twice."""
    return [Array(shape, dtype), Array((ceildiv(shape[0], 4),), INT32, below(shape[0]))]


def _rows_read(shape: Shape, dtype: DType) -> int:
    tokens = _with_tokens(shape, dtype)[1]
    return tokens.nbytes + math.prod(tokens.shape) * shape[1] * dtype.itemsize


WORKLOADS = (
    Workload("movement", embedding, (149, 72), {}, _with_tokens, BFLOAT16, rank(2), "biuf", reads=_rows_read),
    Workload("movement", concatenate, (37, 44), inputs=arrays(3), dtype=BFLOAT16, kinds="biuf"),
    Workload("movement", pad_reflect, (3, 29, 44), ranks=range(2, 33), kinds="biuf"),
)
