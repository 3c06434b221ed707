"""The element types, and their names in CUDA text."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

INDEX: DType = np.dtype(object)
"""Positions and sizes: integers that never wrap. Each gets the narrowest C type that its interval proves safe."""

C_TYPES: dict[DType, str] = {
    BOOL: "bool",
    **{np.dtype(f"int{bits}"): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{np.dtype(f"uint{bits}"): f"u{bits}" for bits in (8, 16, 32, 64)},
    FLOAT16: "f16",
    BFLOAT16: "bf16",
    FLOAT32: "float",
    FLOAT64: "double",
}

BY_NAME: dict[str, DType] = {dtype.name: dtype for dtype in (*C_TYPES, INDEX)}


def is_half(dtype: DType) -> bool:
    """16-bit floats are only stored, selected and cast; arithmetic on them happens in float32."""
    return dtype in (FLOAT16, BFLOAT16)


def kind(dtype: DType) -> str:
    """NumPy's kind letter (b, i, u or f), with bfloat16 as a float."""
    return "f" if dtype == BFLOAT16 else dtype.kind
