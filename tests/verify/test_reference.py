"""The reference holds NumPy's own result and little else, whole and in tiles."""

import dataclasses
import inspect
import types

import ml_dtypes
import numpy as np
import pytest
import scipy.special as special

import fuser
from fuser.runtime import backend
from tests.operations.operands import operands
from tests.operations.table import TABLE as OPERATIONS
from tuner.verify import Unverifiable
from tuner.verify.comparison import Expectation
from tuner.verify.reference import tiles
from tuner.verify.reference.array import wrap
from tuner.verify.reference.elementwise import RULES
from tuner.verify.reference.running import Invocation, leaves
from workloads import SMALL

TABLE = np.linspace(0, 1, 7, dtype=np.float32)


def rand(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def bounds_and_plain(function, *args):
    arrays = [x for x in args if isinstance(x, np.ndarray)]
    invocation = Invocation(function, args, {}, arrays, backend("emulator"))
    (bounded, finals), (plain, changed) = invocation.bounded(arrays, counted=False), invocation.plain(arrays)
    values = [wrap(x).value for _, x in leaves(bounded) if x is not None] + finals
    with np.errstate(all="ignore"):
        intervals = [value.whole() for value in values]
    return zip(intervals, [np.asarray(x) for _, x in leaves(plain) if x is not None] + changed, strict=True)


def assert_holds(function, *args, width=1e-3):
    for interval, want in bounds_and_plain(function, *args):
        assert (interval.low.shape, interval.dtype) == (want.shape, want.dtype)
        assert not Expectation("", interval, signed_zero=False).misses(want).any()
        if width is not None and want.size:
            low, high, value = (x.astype(np.float64) for x in (interval.low, interval.high, want))
            finite = np.isfinite(value)
            tight = (high[finite] - low[finite]) <= width * np.abs(value[finite]).max(initial=1)
            assert tight.mean() > 0.98 if finite.any() else True


@pytest.fixture(params=["whole", "tiled"])
def pieces(request, monkeypatch):
    if request.param == "tiled":
        monkeypatch.setattr(tiles, "TILE", 96)
        monkeypatch.setattr(tiles, "RUN", 8)


def assigned(x, y):
    z = np.zeros((13, 29), x.dtype)
    row = z[3]
    z[1:] = np.exp(x[:-1])
    row *= 2
    z[x > 1] = 0.5
    z.T[::2] += y.T[::2]
    np.add(z, 1, out=z, where=y > 0)
    return z, row


def updated(x, y):
    before = x.copy()
    x[::2, 1:] *= np.tanh(y[::2, 1:])
    y -= 0.1 * x
    total = alias = x.sum()
    total += 1
    return before, total, alias


@dataclasses.dataclass
class Pair:
    first: np.ndarray
    rest: dict


class Layer:
    def __init__(self):
        self.weight = rand(29, seed=5)

    def __call__(self, x, y):
        z = np.zeros_like(self.weight, shape=x.shape)
        z[1:] = np.asarray(x * np.exp(self.weight) + y)[1:]
        return z


def keyed(x, y):
    return x * GAINS[np.sum] * GAINS[keyed]


GAINS = {np.sum: 2, keyed: 3}

PROGRAMS = {
    "arithmetic": lambda x, y: (x * y + 2, x / (y * y + 1), x**2 - y**3, -abs(x) % 0.7, x // 0.3, 2.0**x),
    "choices": lambda x, y: (
        np.where(x * y > 0.1, x, 0),
        np.select([x > 1, y > 0], [x, y], 3),
        np.clip(x / 3, -0.2, y),
    ),
    "rounding": lambda x, y: (np.floor(x * y), x.round(2), (x * y * 9).astype(np.int16), *np.modf(x), *divmod(x, y)),
    "special values": lambda x, y: (np.nan_to_num(np.log(x)), np.isclose(x, y, atol=0.5), np.isnan(np.sqrt(x * y))),
    "sums": lambda x, y: (
        x.sum(),
        (x * y).sum(0),
        x.sum(1, keepdims=True, initial=2),
        x.sum(0, np.float64, where=y > 0),
    ),
    "moments": lambda x, y: (x.mean(1), x.var(0, ddof=1), x.std(), np.average(x, 0, y * y), x.mean(0, where=y > -1)),
    "extremes": lambda x, y: (np.exp(x).max(0), x.min(), np.ptp(x, 1), x.max(1, where=y > 2, initial=-1)),
    "positions": lambda x, y: ((x * y).argmax(0), x.argmin(1, keepdims=True), x.argmax(), np.floor(x).argmax(1)),
    "logic": lambda x, y: ((x > 2).any(1), np.all(x * y < 1, 0), np.count_nonzero(x > y), np.logical_xor.reduce(x > 0)),
    "nan forms": lambda x, y: [
        f(np.log(x + 1), 1) for f in (np.nansum, np.nanmean, np.nanstd, np.nanmax, np.nanargmin)
    ],
    "nan rows": lambda x, y: [f(np.log(x + 2), 1) for f in (np.sum, np.var, np.max, np.argmax, np.cumsum)],
    "products": lambda x, y: (
        (1 + x / 9).prod(0),
        (1 + x / 9).cumprod(1),
        np.logaddexp.reduce(x),
        np.hypot.reduce(x, 1),
    ),
    "scans": lambda x, y: (x.cumsum(), np.cumsum(x * y, 0), np.maximum.accumulate(x, 1), (x > 0).cumsum(1)),
    "norms": lambda x, y: [np.linalg.norm(x, order, 1) for order in (None, 0, 1, 3, np.inf)] + [np.linalg.norm(x)],
    "matrix norms": lambda x, y: [
        np.linalg.norm(x, order, axes) for order in (1, -1, np.inf, -np.inf) for axes in (None, (1, 0))
    ],
    "out by position": lambda x, y: (
        x.max(0, None, True),
        x.var(0, None, None, 1, True),
        np.clip(x, 0, 1, x.copy()),
        x.cumsum(0, None, y.copy()),
    ),
    "other spellings": lambda x, y: (
        x.__array_namespace__().ones(29) * x.view(),
        x.astype(None),
        np.ascontiguousarray(x[0, 0]),
    ),
    "keys": keyed,
    "dots": lambda x, y: (x @ y.T, x @ y[0], np.dot(x[:, 0], y), np.outer(x[0], y[1]), np.vecdot(x, y), np.trace(x)),
    "einsum": lambda x, y: (np.einsum("ij,kj->ki", x, y), np.einsum("ii", x[:, :13]), np.einsum("...j,...j", x, y)),
    "views": lambda x, y: (x[::-2, None, 3:], x.T.reshape(-1), np.flip(x * y), np.split(x / y, [3, 3], 1), x[2, 3]),
    "joins": lambda x, y: (np.concatenate([x, np.exp(y)]), np.stack([x, y], -1), np.array([x[0], y[0] * 3])),
    "copies": lambda x, y: (
        np.pad(x * y, 2, "reflect"),
        np.roll(x, 3),
        np.tril(x),
        np.tile(y, 2),
        np.diff(x, 2, prepend=0),
    ),
    "cut padding": lambda x, y: fuser.pad(fuser.stage("e", np.exp(x)), ((1, -2), (-1, 3))),
    "windows": lambda x, y: np.lib.stride_tricks.sliding_window_view(x, 3, 1).mean(-1),
    "gathers": lambda x, y: (
        np.take_along_axis(x, (x * y).argmax(1)[:, None], 1),
        TABLE[(x > 0) * 3],
        np.take(TABLE, (y > 0) * 6),
        x[np.arange(13), np.arange(13) * 2],
    ),
    "constants": lambda x, y: (
        np.cos(np.arange(29) * 0.1) * x,
        np.linspace(0, 1, 29) + x,
        np.full_like(x, 3),
        np.eye(3),
    ),
    "sizes": lambda x, y: x.reshape(int(np.prod(x.shape))) / np.sqrt(x.shape[1]),
    "empty": lambda x, y: (x[:0].sum(0), x[:, :0].max(1, initial=3), x[:0] * y[:0], x[:0].argmax(1)),
    "random": lambda x, y: (
        x * fuser.random.uniform(x.shape, high=3.0),
        np.exp(fuser.random.normal((13, 1), scale=2.0)),
    ),
    "nested": lambda x, y: Pair(x + y, {"a": [x * y], "b": (y.sum(),)}),
    "assigned": assigned,
    "updated": updated,
    "object": Layer(),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", PROGRAMS)
def test_bounds_hold_numpy_and_are_tight(name, dtype, pieces):
    x, y = rand(13, 29, dtype=dtype), rand(13, 29, dtype=dtype, seed=1)
    assert_holds(PROGRAMS[name], x, y)
    np.testing.assert_array_equal([x, y], [rand(13, 29, dtype=dtype), rand(13, 29, dtype=dtype, seed=1)])


@pytest.mark.parametrize("case", SMALL, ids=lambda case: case.name)
def test_workloads(case, monkeypatch):
    monkeypatch.setattr(tiles, "TILE", 1500)
    monkeypatch.setattr(tiles, "RUN", 16)
    assert_holds(case.function, *case.arguments(), width=2**-7)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_what_compiles_has_a_bound_that_holds_numpy(dtype):
    given, unbounded = operands(np.dtype(dtype)), set()
    for name, call in [(key, call) for rows in OPERATIONS.values() for key in rows for call in rows[key]]:
        args = [given[parameter] for parameter in inspect.signature(call.function).parameters]
        try:
            call.function(*args)
        except (TypeError, ValueError, OverflowError):
            continue
        try:
            assert_holds(call.function, *args, width=None)
        except Unverifiable:
            unbounded.add(name)
    assert unbounded == {"linspace", "ufunc.reduce"}  # between arrays; of a list, or by subtract


def ufunc_named(name):
    return getattr(np, name, None) or getattr(special, name)


def test_every_real_ufunc_has_a_rule():
    ufuncs = {f.__name__ for f in vars(np).values() if isinstance(f, np.ufunc) and f.signature is None}
    assert ufuncs - set(RULES) == {"divmod", "isnat"}


@pytest.mark.parametrize("name", RULES)
def test_each_rule_holds_every_value_of_inexact_operands(name):
    """A sum of three terms is an interval, and each order of the terms gives one of its values."""
    ufunc = ufunc_named(name)
    edges = np.array([0, -0.0, 1, -1, 2, 0.5, np.pi / 2, 1e-3, 3, -7, 30, np.inf, -np.inf, np.nan], np.float32)
    grid = np.stack([x.ravel() for x in np.meshgrid(edges, edges)])[: ufunc.nin]
    terms = np.stack([grid, np.full_like(grid, 10.1), np.full_like(grid, -10.1)])
    loop = next(t for t in ufunc.types if t[0] == "f") if any(t[0] == "f" for t in ufunc.types) else "ii"

    def applied(sums):
        return ufunc(*(x if c == "f" else np.clip(x, 0, 9).astype(np.int32) for x, c in zip(sums, loop, strict=False)))

    intervals = [interval for interval, _ in bounds_and_plain(lambda t: applied(t.sum(0)), terms)][:-1]
    with np.errstate(all="ignore"):
        for sums in (grid, terms.sum(0), terms[0] + terms[2] + terms[1]):
            for interval, (_, want) in zip(intervals, leaves(applied(sums)), strict=True):
                assert not Expectation("", interval, signed_zero=False).misses(want).any()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_round_at_each_operation(dtype):
    x, y = rand(500, dtype=dtype), rand(500, dtype=dtype, seed=1)
    interval, want = next(bounds_and_plain(lambda x, y: x * y + x - y, x, y))
    assert interval.exact
    np.testing.assert_array_equal(interval.low, want)
    assert_holds(lambda x, y: (np.exp(x) / y, x.max(), x.astype(np.float32).sum().astype(dtype)), x, y, width=2**-7)


def test_integers_are_exact():
    x = np.arange(-60, 60, dtype=np.int8).reshape(8, 15)
    for interval, want in bounds_and_plain(lambda x: (x * x, x // 7, x < 300, x.sum(0), ~x >> 1, x.prod(1)), x):
        assert interval.exact
        np.testing.assert_array_equal(interval.low, want, strict=True)


def test_a_long_chain_needs_no_recursion(monkeypatch):
    def chain(x):
        for _ in range(1500):
            x = x + 1
        return x

    monkeypatch.setattr(tiles, "TILE", 50)
    monkeypatch.setattr(tiles, "RUN", 8)
    assert_holds(chain, rand(100), width=0)


def test_captured_state_is_not_changed():
    state = types.SimpleNamespace(weights=[rand(5)])

    def step(x):
        state.weights[0] -= x

    list(bounds_and_plain(step, rand(5, seed=1)))
    np.testing.assert_array_equal(state.weights[0], rand(5))


@pytest.mark.parametrize(
    ("function", "name"),
    [(lambda x: np.sort(x), "sort"), (lambda x: special.j0(x), "j0"), (lambda x: np.pad(x, 1, "mean"), "mean")],
)
def test_an_unknown_operation_is_named(function, name):
    with pytest.raises(Unverifiable, match=name):
        bounds_and_plain(function, rand(5))
