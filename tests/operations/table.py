"""Every supported operation, with calls of it. docs/operations.md lists the same names under the same headings.

A call's parameters choose its operands from `operands.py`. Results must have NumPy's bits, unless marked otherwise.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from fuser.ir.dtypes import C_TYPES


@dataclass(frozen=True)
class Call:
    function: Callable
    ulps: int = 0
    narrow_ulps: int = 0
    zero_signs: bool = True
    moves: bool = False


def near(function, ulps=4):
    """The call rounds differently from NumPy's, which is itself up to a few ulp off."""
    return Call(function, ulps, ulps)


def library(function):
    """CUDA's math library and NumPy's are each within 4 ulp, which moves a 16-bit result by one step at most."""
    return Call(function, 8, 1)


def any_zero(function):
    """NumPy's choice between 0.0 and -0.0 depends on the processor or on its version."""
    return replace(function if isinstance(function, Call) else Call(function), zero_signs=False)


def moving(rows):
    """These calls only move elements, so one dtype of each size stands for the others."""
    return {name: [Call(function, moves=True) for function in calls] for name, calls in rows.items()}


def ufuncs(names, mark=Call, module=np, prefix=""):
    def call(ufunc):
        return mark((lambda a: ufunc(a)) if ufunc.nin == 1 else (lambda a, b: ufunc(a, b)))

    return {prefix + name: [call(getattr(module, name))] for name in names.split()}


def changed(x, change):
    copy = x.copy()
    change(copy)
    return copy


def assigned(x, key, value):
    return changed(x, lambda copy: copy.__setitem__(key, value))


UFUNCS = {
    **ufuncs("add subtract multiply divide floor_divide remainder fmod divmod negative positive conjugate absolute"),
    **ufuncs("fabs sign heaviside square reciprocal sqrt floor ceil trunc rint modf frexp"),
    **ufuncs("less less_equal greater greater_equal equal not_equal logical_and logical_or logical_xor logical_not"),
    **ufuncs("bitwise_and bitwise_or bitwise_xor invert left_shift right_shift bitwise_count gcd lcm"),
    **ufuncs("isnan isinf isfinite signbit copysign spacing"),
    **ufuncs("maximum minimum fmax fmin nextafter", any_zero),
    **ufuncs("exp exp2 expm1 log log2 log10 log1p cbrt hypot float_power", library),
    **ufuncs("sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh", library),
    **ufuncs("deg2rad radians rad2deg degrees", library),
    **ufuncs("erf erfc expit logit xlogy", library, special, "scipy.special."),
    # Between its poles gammaln has zeros, near which no library is accurate, and SciPy's overflows on subnormals.
    "scipy.special.gammaln": [library(lambda a: special.gammaln(np.where(a < 1e-30, np.trunc(a), a)))],
    # The operands keep the result away from 0, where its two terms cancel.
    "logaddexp": [library(lambda a, b: (np.logaddexp(abs(a), b), np.logaddexp(-2.0 - abs(a), -2.0 - abs(b))))],
    "logaddexp2": [library(lambda a, b: (np.logaddexp2(abs(a), b), np.logaddexp2(-2.0 - abs(a), -2.0 - abs(b))))],
    "ldexp": [lambda a, shift: np.ldexp(a, shift), lambda a, shift: np.ldexp(a, shift.astype(np.int64) << 33)],
    "power": [
        library(lambda a, b: np.power(a, b if b.dtype.kind != "i" else b & 127)),
        library(lambda a: (a**3, a**4, a**5, a**0.5, a**2.5, 2 ** (a if a.dtype.kind != "i" else a & 127))),
        lambda a: (a**0, a**1, a**2),
        lambda a: a**-1,
    ],
    "ufunc.outer": [lambda v: np.multiply.outer(v, v[:3])],
}

ELEMENTWISE = {
    "where": [lambda a, b: (np.where(a > b, a, b), np.where(a, b, 1), np.where(b, 0.5, a), np.where(a, 1, 0))],
    "clip": [
        lambda v: np.clip(v, 1.5, 2.5, dtype=int, casting="unsafe"),
        lambda v: (v.clip(1, max=2), np.clip(v, min=1, max=2)),
        any_zero(lambda a, b: (np.clip(a, 1, 3), a.clip(-1000, 1000), np.clip(a, b, 2.5), a.clip(max=b), a.clip(0))),
    ],
    "round": [lambda a: np.round(a), lambda x: (x.round(1), np.around(x * 5, -1))],
    "select": [lambda a, b: (np.select([a > b, a < b], [a, b]), np.select([a > 0], [1.5], default=b))],
    "nan_to_num": [lambda a: (np.nan_to_num(a), np.nan_to_num(a, nan=1, posinf=2, neginf=-2))],
    "isclose": [lambda a, b: (np.isclose(a, b), np.isclose(a, b, rtol=0.5, atol=1, equal_nan=True), np.isclose(a, 1))],
    "allclose": [lambda x, y: np.bool_(True) & np.allclose(x, y)],
    "array_equal": [lambda e: np.bool_(True) & np.array_equal(e, e, equal_nan=e.dtype.kind == "f")],
    "isposinf": [lambda a: np.isposinf(a)],
    "isneginf": [lambda a: np.isneginf(a)],
    "sinc": [near(lambda x: np.sinc(x / 16), 8)],
    "polyval": [lambda v: np.polyval([1, 0, 2], v)],
    "real": [lambda a: (np.real(a), a.real)],
    "imag": [lambda a: (np.imag(a), a.imag)],
    "astype": [
        lambda a: [a.astype(dtype) for dtype in C_TYPES if dtype.kind not in "iu" or a.dtype.kind in "biu"],
        lambda x: [np.astype(abs(x), dtype) for dtype in C_TYPES if dtype.kind in "iu"],
        lambda x: x.astype(np.int16),
        lambda x: x.astype(np.float16, casting="safe"),
    ],
}

REDUCTIONS = {
    "sum": [
        lambda e: e.sum(1),
        lambda x: np.sum(x, (0, 2), keepdims=True, initial=3),
        lambda x, mask: x.sum(-1, np.float64, where=mask),
        lambda x: (x * 0)[:, :1].sum(1),
    ],
    "prod": [lambda e: e[:, :3].prod(1)],
    "max": [any_zero(lambda e: e.max(1)), lambda x, mask: np.amax(x, -1, initial=1, where=mask)],
    "min": [any_zero(lambda e: e.min(1)), lambda x: np.amin(x, -1)],
    "ptp": [any_zero(lambda e: np.ptp(e, 1))],
    "any": [lambda e: e.any(1)],
    "all": [lambda e: e.all(1), lambda x, mask: np.all(x, -1, where=mask)],
    "count_nonzero": [lambda e: np.count_nonzero(e, axis=1)],
    "argmax": [lambda e: e.argmax(1), lambda x: np.argmax(x, -1, keepdims=True)],
    "argmin": [lambda e: e.argmin(1), lambda x: x.T.argmin()],
    "mean": [near(lambda e: e.mean(1), 2), near(lambda x, mask: np.mean(x, -1, np.float64, where=mask), 2)],
    "var": [near(lambda e: e.var(1)), near(lambda x, mask: np.var(x, -1, ddof=1, where=mask))],
    "std": [near(lambda e: np.std(e, 1, correction=1))],
    "average": [near(lambda x, v: np.average(x, -1, abs(v), returned=True))],
    "nansum": [lambda e: np.nansum(e, 1)],
    "nanprod": [lambda e: np.nanprod(e[:, :3], 1)],
    "nanmax": [any_zero(lambda e: np.nanmax(e, 1))],
    "nanmin": [any_zero(lambda e: np.nanmin(e, 1))],
    "nanmean": [near(lambda e: np.nanmean(e, 1), 2)],
    "nanvar": [near(lambda e: np.nanvar(e, 1, ddof=1))],
    "nanstd": [near(lambda e: np.nanstd(e, 1))],
    "nanargmax": [lambda e: np.nanargmax(e[1:], 1)],
    "nanargmin": [lambda e: np.nanargmin(e[1:], 1)],
    "linalg.norm": [near(lambda e: [np.linalg.norm(e, order, 1) for order in (None, 0, 1, 3, np.inf, -np.inf)])],
    "linalg.vector_norm": [near(lambda x: np.linalg.vector_norm(x, axis=-1))],
    "ufunc.reduce": [
        lambda e: (np.logical_xor.reduce(e, 1), np.subtract.reduce(e, 1, np.float64)),
        lambda e: np.logical_and.reduce([e > 0, e < 3]),
        lambda e: [ufunc.reduce(e, 1) for ufunc in (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.gcd)],
        near(lambda e: (np.hypot.reduce(e, 1, np.float64), np.logaddexp.reduce(e, 1, np.float64)), 8),
    ],
    "cumsum": [any_zero(lambda e: e.cumsum(1)), lambda m: np.cumsum(m)],
    "cumprod": [lambda e: e[:, :3].cumprod(1)],
    "nancumsum": [any_zero(lambda e: np.nancumsum(e, 1))],
    "nancumprod": [lambda e: np.nancumprod(e[:, :3], 1)],
    "cumulative_sum": [any_zero(lambda e: np.cumulative_sum(e, axis=1, include_initial=True))],
    "cumulative_prod": [lambda e: np.cumulative_prod(e[:, :3], axis=1)],
    "ufunc.accumulate": [any_zero(lambda e: np.maximum.accumulate(e, 1)), lambda e: np.gcd.accumulate(e, 1)],
    "trapezoid": [near(lambda x: np.trapezoid(x, dx=0.5))],
}

MOVES = {
    "reshape": [lambda x: (x.reshape(5, -1), np.reshape(x.T, (6, 10)), x[:, ::2].reshape(2, 15, order="F"))],
    "ravel": [lambda x: (x.T.ravel(), np.ravel(x.swapaxes(0, 1)[::-1], "K"), x.flatten("F"))],
    "transpose": [lambda x: (x.T, x.transpose(1, 2, 0), np.permute_dims(x, (0, 2, 1)))],
    "matrix_transpose": [lambda x: (x.mT, np.linalg.matrix_transpose(x))],
    "swapaxes": [lambda x: x.swapaxes(0, -1)],
    "moveaxis": [lambda x: np.moveaxis(x, (0, 1), (-1, 0))],
    "rollaxis": [lambda x: np.rollaxis(x, 2)],
    "squeeze": [lambda m: m[:1, None].squeeze()],
    "expand_dims": [lambda v: np.expand_dims(v, (0, 2))],
    "atleast_1d": [lambda v: np.atleast_1d(v[0])],
    "atleast_2d": [lambda v, m: np.atleast_2d(v, m)],
    "atleast_3d": [lambda v: np.atleast_3d(v)],
    "broadcast_to": [lambda v: np.broadcast_to(v, (2, 5))],
    "broadcast_arrays": [lambda v, m: np.broadcast_arrays(v, m[:, :1])],
    "flip": [lambda x: (np.flip(x), np.flip(x, (0, 2)))],
    "fliplr": [lambda m: np.fliplr(m)],
    "flipud": [lambda m: np.flipud(m)],
    "rot90": [lambda m: np.rot90(m, 3)],
    "diagonal": [lambda x: (x.diagonal(1, 1, 2), np.diagonal(x, -1), np.linalg.diagonal(x))],
    "lib.stride_tricks.sliding_window_view": [lambda m: sliding_window_view(m, (2, 3))[::2]],
    "split": [lambda m: np.split(m, [1, 1, 4], 1)],
    "array_split": [lambda v: np.array_split(v, 3)],
    "hsplit": [lambda m: np.hsplit(m, [2])],
    "vsplit": [lambda m: np.vsplit(m, 2)],
    "dsplit": [lambda x: np.dsplit(x, [4])],
    "unstack": [lambda m: np.unstack(m[:2])],
    "stack": [lambda v: np.stack([v, v[::-1]], -1)],
    "hstack": [lambda v: np.hstack([v, v[0]])],
    "vstack": [lambda v, m: np.vstack([m, v])],
    "dstack": [lambda m: np.dstack([m, m[::-1]])],
    "column_stack": [lambda v, m: np.column_stack([v, m.T])],
    "roll": [lambda m: (np.roll(m, 7), np.roll(m, (1, -2), (0, 1)))],
    "tile": [lambda v: np.tile(v, (2, 3))],
    "repeat": [lambda m: (m.repeat(2), np.repeat(m, [0, 2, 1, 3], 0))],
    "meshgrid": [lambda v: np.meshgrid(v, v[:2])],
}

SHAPES = {
    **moving(MOVES),
    "diag": [lambda v, m: (np.diag(v, -1), np.diag(m, 1))],
    "tril": [lambda x: np.tril(x, 1)],
    "triu": [lambda m: np.triu(m, -1)],
    "concatenate": [
        lambda x, y, v: (np.concatenate([x, y[:, :0], y[:, 1:]], 1), np.concat([v, [1, 2], x], axis=None)),
        lambda v: np.concatenate([v, 0.1], axis=None, dtype=float),
    ],
    "append": [lambda v: (np.append(v, [1]), np.append(v[None], v[None], 0), np.append(v, 0.1), np.append(300, v))],
    "pad": [
        lambda m: (np.pad(m, 1), np.pad(m, (1, 2), constant_values=((1, 2), (3, 4)))),
        lambda m: [np.pad(m[:3], ((7, 8), (1, 3)), mode) for mode in ("edge", "reflect", "symmetric", "wrap")],
    ],
    "diff": [lambda m, v: (np.diff(m, 2), np.diff(m, axis=0, prepend=v[None]))],
    "gradient": [near(lambda m: np.gradient(m, axis=1))],
}

INDEXING = {
    "x[slices]": [lambda x: (x[1], x[-1, 2, 3], x[::-2, None, 1:9:2], x[..., 3:0:-1], x[2:1])],
    "x[integers]": [
        lambda x, i: (x[i], x[:, i, 1], x[i[:, None], :, i], x[[2, 0], ..., [-1, 1]], x[np.arange(3), i[:3]])
    ],
    "take": [lambda x, i: (x.take(i), np.take(x, i, 1), x.take(i * 5, 2, mode="clip"), x.take(i * 5, 0, mode="wrap"))],
    "take_along_axis": [lambda m, i: (np.take_along_axis(m, i[:, None], 1), np.take_along_axis(m, i, None))],
    "x[slices] = y": [lambda x, v: (assigned(x, np.s_[1:, ::-2], v), assigned(x, np.s_[0, 1, 2], 1.5))],
    "x[mask] = y": [
        lambda x, mask, v: (assigned(x, mask, 1), assigned(x, mask[..., 0], v), assigned(x, mask, x[mask] * 2))
    ],
    "x[integers] = y": [lambda m, i, v: (assigned(m, [3, 0, 3], m[:3]), assigned(m, (np.arange(4), i), v[:4]))],
    "copyto": [lambda x, mask, v: changed(x, lambda copy: np.copyto(copy, v, where=mask))],
}

PRODUCTS = {
    "matmul": [any_zero(lambda x, m, v: (x @ m.T, m @ v, v @ m.T, np.linalg.matmul(v, v)))],
    "dot": [any_zero(lambda x, v, m: (x.dot(v), np.dot(x, m.T), np.dot(v, 2)))],
    "inner": [any_zero(lambda m, v: np.inner(m, v))],
    "vdot": [any_zero(lambda m: np.vdot(m, m.T))],
    "vecdot": [any_zero(lambda x, v: (np.vecdot(x, v), np.linalg.vecdot(x, x, axis=0)))],
    "matvec": [any_zero(lambda m, v: np.matvec(m, v))],
    "vecmat": [any_zero(lambda m, v: np.vecmat(v, m.T))],
    "outer": [lambda v, m: (np.outer(v, m[:2]), np.linalg.outer(v, v))],
    "kron": [lambda v, m: np.kron(m[:2], v)],
    "cross": [lambda m: np.cross(m[:, :3], m[0, 2:])],
    "tensordot": [any_zero(lambda x, m: np.tensordot(x, m))],
    "trace": [lambda x: (x.trace(1, 1, 2), np.linalg.trace(x))],
    "einsum": [any_zero(lambda x, m, v: (np.einsum("...jk,jk,k", x, m, v), np.einsum("ii->i", m[:, :4])))],
}

CONSTRUCTORS = {
    "zeros": [lambda v: np.zeros((2, 3), v.dtype)],
    "ones": [lambda v: np.ones(2, v.dtype)],
    "empty": [lambda v: assigned(np.empty(5, v.dtype), ..., v)],
    "full": [lambda v: (np.full(3, 2.5, v.dtype), np.full((2, 5), v))],
    "zeros_like": [lambda v: np.zeros_like(v)],
    "ones_like": [lambda v: np.ones_like(v, shape=(2, 2))],
    "empty_like": [lambda v: assigned(np.empty_like(v), ..., 1)],
    "full_like": [lambda v: np.full_like(v, 2.5)],
    "arange": [lambda v: np.arange(7, dtype=v.dtype), lambda v: np.arange(9.5, 1, -1.25, v.dtype)],
    "linspace": [lambda v: (np.linspace(0, 9, 7, dtype=v.dtype), np.linspace(v[0], v[1:], 4, endpoint=False))],
    "eye": [lambda v: np.eye(3, 4, 1, v.dtype)],
    "indices": [lambda v: (np.indices((2, 3), v.dtype), *np.indices((2, 3), v.dtype, sparse=True))],
    "identity": [lambda v: np.identity(2, v.dtype)],
    "tri": [lambda v: np.tri(3, k=-1, dtype=v.dtype)],
    "array": [
        lambda v: (np.array([[v[0], v[1]], v[2:4]]), np.array([v[0], 1.5]), np.array([1, 0, 3], v.dtype, ndmin=2))
    ],
    "asarray": [lambda v: (np.asarray(v, np.float32), np.asanyarray(v[0]))],
    "ascontiguousarray": [lambda m: np.ascontiguousarray(m.T).ravel("K")],
    "asfortranarray": [lambda m: np.asfortranarray(m).ravel("K")],
    "copy": [lambda m: (np.copy(m.T).ravel("K"), m.T.copy().ravel("K"))],
}

TABLE = {
    heading: {name: [c if isinstance(c, Call) else Call(c) for c in calls] for name, calls in rows.items()}
    for heading, rows in {
        "Ufuncs": UFUNCS,
        "Other elementwise functions": ELEMENTWISE,
        "Reductions and scans": REDUCTIONS,
        "Shapes": SHAPES,
        "Indexing and assignment": INDEXING,
        "Products": PRODUCTS,
        "Constructors": CONSTRUCTORS,
    }.items()
}
