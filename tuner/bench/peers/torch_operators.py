"""The programs for which a user of eager PyTorch would call one fused operator."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from workloads import normalizations, reductions, variants
from workloads.formulas import EPS


def _accumulator(x: torch.Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


OPERATORS: dict[Callable[..., Any], Callable[..., Any]] = {
    reductions.total: lambda x, axis: torch.sum(x, axis),
    normalizations.softmax: lambda x, axis: torch.softmax(x, axis),
    normalizations.softmax_bwd: lambda g, y: torch.ops.aten._softmax_backward_data(g, y, -1, y.dtype),
    normalizations.layer_norm: lambda x, w, b: functional.layer_norm(x, w.shape, w, b, EPS),
    normalizations.rms_norm: lambda x, w: functional.rms_norm(x, w.shape, w, EPS),
    variants.bias_grad: lambda g, axis: torch.sum(g, axis, dtype=_accumulator(g)),
    variants.softmax_by_log: lambda x: torch.softmax(x, -1),
    variants.softmax_by_reciprocal: lambda x: torch.softmax(x, -1),
    variants.log_softmax: lambda x, axis: torch.log_softmax(x, axis),
    variants.log_softmax_bwd: lambda g, y: torch.ops.aten._log_softmax_backward_data(g, y, -1, y.dtype),
    variants.group_norm: lambda x, w, b: functional.group_norm(x, variants.groups(x), w.flatten(), b.flatten(), EPS),
    variants.cross_entropy: lambda x, labels: functional.cross_entropy(x, labels[:, 0].long(), reduction="none"),
}
