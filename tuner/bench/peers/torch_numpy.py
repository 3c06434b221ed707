"""What the workloads use of NumPy, on tensors."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

Axes = int | tuple[int, ...] | None

inf, float16, float32 = math.inf, torch.float16, torch.float32
abs, exp, log, sqrt, tanh, where = torch.abs, torch.exp, torch.log, torch.sqrt, torch.tanh, torch.where
transpose = torch.permute


def maximum(x: Tensor, floor: Any) -> Tensor:
    return torch.clamp_min(x, floor)


def sum(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return torch.sum(x, axis, keepdims)


def mean(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return torch.mean(x, axis, keepdims)


def var(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return torch.var(x, axis, correction=0, keepdim=keepdims)


def max(x: Tensor, axis: int, keepdims: bool = False) -> Tensor:
    return torch.amax(x, axis, keepdims)


def min(x: Tensor, axis: int, keepdims: bool = False) -> Tensor:
    return torch.amin(x, axis, keepdims)


def prod(x: Tensor, axis: int) -> Tensor:
    return torch.prod(x, axis)


def any(x: Tensor, axis: int) -> Tensor:
    return torch.any(x, axis)


def argmax(x: Tensor, axis: int) -> Tensor:
    return torch.argmax(x, axis)


def argmin(x: Tensor, axis: int) -> Tensor:
    return torch.argmin(x, axis)


def cumsum(x: Tensor, axis: int | None) -> Tensor:
    return torch.cumsum(x.flatten(), 0) if axis is None else torch.cumsum(x, axis)


def concatenate(arrays: Sequence[Tensor], axis: int) -> Tensor:
    return torch.cat(arrays, axis)


def take_along_axis(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return torch.gather(x, axis, indices.long())


def pad(x: Tensor, widths: Sequence[tuple[int, int]], mode: str = "constant") -> Tensor:
    """PyTorch counts from the last axis, and reflects only if the leading ones are left out."""
    flat = [width for pair in reversed(widths) for width in pair]
    while flat[-2:] == [0, 0]:
        flat = flat[:-2]
    return torch.nn.functional.pad(x, flat, mode)


def copy(x: Tensor, order: str) -> Tensor:
    """Free for a result that is contiguous already."""
    return x.contiguous()
