"""The promises on rounding, infinities and NaN, under parameters that stress them."""

import os

import numpy as np
import pytest

import fuser
from fuser.schedulers import favourites
from tests.schedulers.strategies import BF16, softmax

ROUNDOFF = 2.0**-24
DEVICE = os.environ.get("FUSER_DEVICE", "emulator")


def variants(function, *args, count=4):
    f = fuser.jit(function, device=DEVICE)
    plan = f.bind(*args).plan
    return [f.with_params(params) for params in favourites(plan.kernels[0].fusion, plan.device)[:: 16 // count]]


@pytest.mark.parametrize("fields", [{}, {"threads": 32, "lanes": 4, "split": 1, "cluster": 1, "vector": 1}])
def test_a_long_sum_of_constants_stays_within_32_roundoffs(fields):
    """Equal terms round the same way at each step, which is the worst case for a serial sum."""
    values = np.random.default_rng(0).uniform(0.5, 1, 4).astype(np.float32)
    x = np.tile(values, (1_000_003, 1))
    f = fuser.jit(lambda x: (x.sum(0), x.mean(0)), device=DEVICE)
    total, mean = (f.with_params(**fields) if fields else f)(x)
    np.testing.assert_allclose(total, values.astype(float) * len(x), rtol=32 * ROUNDOFF)
    np.testing.assert_allclose(mean, values, rtol=32 * ROUNDOFF)


def test_a_long_running_sum_does_too():
    x = np.full(300_007, 0.1, np.float32)
    for f in variants(lambda x: x.cumsum(), x):
        np.testing.assert_allclose(f(x), np.cumsum(x, dtype=float), rtol=32 * ROUNDOFF)


@pytest.mark.parametrize(("shape", "axis"), [((3, 9001), 1), ((2001, 5), 0), ((40, 70), 1), ((9, 3000), 0)])
def test_a_running_sum_keeps_negative_zeros_until_a_positive_one_comes(shape, axis):
    x = np.full(shape, -0.0, np.float32)
    x[-1, -2] = x[-2, -1] = 0.0
    for f in variants(lambda x: x.cumsum(axis), x, count=16):
        np.testing.assert_array_equal(np.signbit(f(x)), np.signbit(x.cumsum(axis)))


@pytest.mark.parametrize("axis", [0, 1])
def test_variance_survives_a_large_mean(axis):
    x = (np.random.default_rng(1).standard_normal((301, 1003)) + 1000).astype(np.float32)
    for f in variants(lambda x: x.var(axis), x):
        np.testing.assert_allclose(f(x), x.astype(float).var(axis), rtol=1000 * ROUNDOFF)


def test_infinities_reach_a_mean_that_is_computed_with_its_variance():
    x = np.ones((4, 5003), np.float32)
    x[0, 17], x[1, 4000], x[2, [3, 5000]] = np.inf, -np.inf, [np.inf, -np.inf]
    for f in variants(lambda x: (x.mean(1), x.var(1)), x):
        np.testing.assert_array_equal(f(x), [[np.inf, -np.inf, np.nan, 1], [np.nan, np.nan, np.nan, 0]])


@pytest.mark.parametrize("dtype", [np.float32, BF16])
@pytest.mark.parametrize("length", [37, 9001])
def test_softmax_of_rows_with_infinities(dtype, length):
    x = np.zeros((5, length), dtype)
    x[0], x[1, :-1], x[2, 5], x[3, -1], x[4, 1::2] = -np.inf, -np.inf, np.inf, np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        want = softmax(x).astype(float)
    for f in variants(softmax, x):
        np.testing.assert_array_equal(f(x).astype(float), want)


def test_a_shared_divisor_gives_the_quotient_of_a_plain_division():
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 3e38, -1e-38, 2.0**-140, 41.0, 3.0, 2.0**127]
    rng = np.random.default_rng(2)
    values = np.concatenate([edges, rng.standard_normal(200)]).astype(np.float32)
    got = fuser.jit(lambda x, y: x / y, device=DEVICE)(np.tile(values, (len(values), 1)), values[:, None])
    with np.errstate(all="ignore"):
        want = values / values[:, None]
    np.testing.assert_array_equal(got[len(edges) :, len(edges) :], want[len(edges) :, len(edges) :])
    np.testing.assert_allclose(got, want, rtol=2 * ROUNDOFF, atol=2.0**-149)
    np.testing.assert_array_equal(np.signbit(got[~np.isnan(want)]), np.signbit(want[~np.isnan(want)]))


@pytest.mark.parametrize(
    ("function", "rough"),
    [
        (lambda x: np.exp(x.astype(np.float32)).astype(x.dtype), True),
        (lambda x: np.exp(x.astype(np.float32)), False),
        (lambda x: (np.exp(x.astype(np.float32)) - 1).astype(x.dtype), False),
        (lambda x: np.floor(np.exp(x.astype(np.float32))).astype(x.dtype), False),
    ],
)
def test_a_rough_exponential_is_used_only_where_rounding_hides_its_error(function, rough):
    assert ("rough_exp" in fuser.jit(function, device=DEVICE).explain(np.ones(64, BF16))) == rough
