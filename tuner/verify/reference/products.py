"""Dot and matrix products of Bounded arrays, as a multiplication and a sum."""

import functools
import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tuner.verify.reference.arithmetic import converted
from tuner.verify.reference.array import HANDLERS, handles, wrap
from tuner.verify.reference.interval import working
from tuner.verify.verdicts import Unverifiable

TERMS = 2**32
"""The most products in one contraction."""

Labels = Sequence[Hashable]


def _contract(operands: Sequence[Any], inputs: Sequence[Labels], output: Labels, dtype: Any = None) -> Any:
    result = np.dtype(dtype) if dtype is not None else np.result_type(*(wrap(x).dtype for x in operands))
    order = list(dict.fromkeys([*output, *(label for labels in inputs for label in labels)]))
    factors = [
        converted(converted(_aligned(wrap(x), list(labels), order), result), working(result))
        for x, labels in zip(operands, inputs, strict=True)
    ]
    if math.prod(np.broadcast_shapes(*(x.shape for x in factors))) > TERMS:
        raise Unverifiable(f"a product of more than {TERMS:,} terms is too large to verify; tune the code around it")
    terms = functools.reduce(lambda a, b: a * b, factors)
    return converted(terms.sum(tuple(range(len(output), len(order))), terms.dtype), result)


def _aligned(x: Any, labels: list[Hashable], order: Labels) -> Any:
    """With one axis for each label of `order`."""
    for label in set(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            x = x.diagonal(0, first, second)
            labels = [*(other for at, other in enumerate(labels) if at not in (first, second)), label]
    x = x.transpose([labels.index(label) for label in order if label in labels])
    return x[(*(slice(None) if label in labels else None for label in order), ...)]


@handles(np.einsum)
def _einsum(subscripts: str, *operands: Any, dtype: Any = None, **strategy: Any) -> Any:
    def labels(term: str, batch: int) -> list[Hashable]:
        before, dots, after = term.partition("...")
        return [*before, *range(-batch if dots else 0, 0), *after]

    terms, arrow, wanted = subscripts.replace(" ", "").partition("->")
    batches = [wrap(x).ndim - len(term.replace(".", "")) for term, x in zip(terms.split(","), operands, strict=True)]
    if not arrow:
        wanted = "..." + "".join(sorted(c for c, count in Counter(terms).items() if count == 1 and c.isalpha()))
    return _contract(operands, list(map(labels, terms.split(","), batches)), labels(wanted, max(batches)), dtype)


def _loop(ufunc: Any, a: Any, b: Any, dtype: Any = None) -> Any:
    return ufunc.resolve_dtypes((wrap(a).dtype, wrap(b).dtype, None))[-1] if dtype is None else dtype


@handles(np.matmul, np.linalg.matmul)
def _matmul(a: Any, b: Any, dtype: Any = None) -> Any:
    rows, columns = "i" * (np.ndim(a) > 1), "k" * (np.ndim(b) > 1)
    return _einsum(f"...{rows}j,...j{columns}->...{rows}{columns}", a, b, dtype=_loop(np.matmul, a, b, dtype))


@handles(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    x, y = wrap(a), wrap(b)
    ours, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    pairs = dict(zip(normalize_axis_tuple(theirs, y.ndim), normalize_axis_tuple(ours, x.ndim), strict=True))
    left, right = range(x.ndim), [pairs.get(axis, x.ndim + axis) for axis in range(y.ndim)]
    return _contract([x, y], [left, right], [label for label in (*left, *right) if label not in pairs.values()])


@handles(np.dot)
def _dot(a: Any, b: Any) -> Any:
    return _tensordot(a, b, (-1, max(np.ndim(b) - 2, 0)) if np.ndim(a) and np.ndim(b) else 0)


@handles(np.vecdot, np.linalg.vecdot)
def _vecdot(a: Any, b: Any, axis: int = -1, dtype: Any = None) -> Any:
    return _einsum("...j,...j", np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1), dtype=_loop(np.vecdot, a, b, dtype))


@handles(np.outer, np.linalg.outer)
def _outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


HANDLERS.update(
    {
        np.inner: lambda a, b: _tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0),
        np.vdot: lambda a, b: _dot(np.ravel(a), np.ravel(b)),
        np.matvec: lambda a, b: _einsum("...ij,...j", a, b, dtype=_loop(np.matvec, a, b)),
        np.vecmat: lambda a, b: _einsum("...i,...ij", a, b, dtype=_loop(np.vecmat, a, b)),
    }
)
