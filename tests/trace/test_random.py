"""Random numbers depend on the seed, the draw and the element, and on nothing else."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import fuser
from fuser.ir.dtypes import BFLOAT16
from fuser.ir.philox import block_words
from fuser.random import normal, seed, seeded, uniform


@pytest.mark.parametrize(
    ("key", "draw", "block", "words"),
    [
        (0, 0, 0, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        (2**64 - 1, 2**64 - 1, 2**64 - 1, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (0x299F31D0_A4093822, 0x03707344_13198A2E, 0x85A308D3_243F6A88, "d16cfe09 94fdcceb 5001e420 24126ea1"),
    ],
)
def test_philox_gives_the_known_answers_of_random123(key, draw, block, words):
    assert " ".join(f"{word:08x}" for word in block_words(*map(np.uint64, (key, draw, block)))) == words


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16, np.float32, np.float64])
def test_jitted_and_plain_functions_take_the_same_numbers(dtype):
    def f(x, high):
        uniform(3)
        return uniform(x.shape, dtype).T, uniform((), dtype, low=-1, high=high), normal(x.shape, dtype, scale=high)

    x, jitted = np.zeros((7, 9)), fuser.jit(f)
    seed(2**63 + 5)
    plain = [f(x, 2.0), f(x, 4.0), f(x, 2.0)]
    seed(2**63 + 5)
    jitted.explain(x, 2.0)
    for got, want in zip([jitted(x, 2.0), jitted(x, 4.0), f(x, 2.0)], plain, strict=True):
        np.testing.assert_array_equal(got[0], want[0], strict=True)
        np.testing.assert_array_equal(got[1], want[1], strict=True)
        assert got[2].dtype == dtype
        np.testing.assert_allclose(
            *(y[2].astype(float) for y in (got, want)), rtol=1e-2 if got[2].itemsize == 2 else 2e-6
        )


def test_draws_are_never_merged_and_one_draw_is_one_value():
    @fuser.jit
    def f(x):
        column = uniform((len(x), 1))
        return uniform(x.shape) - uniform(x.shape), column + x, column - column

    apart, stretched, cancelled = f(np.zeros((5, 40), np.float32))
    assert apart.all()
    assert (stretched == stretched[:, :1]).all()
    assert not cancelled.any()
    assert (f(np.zeros((5, 40), np.float32))[0] != apart).all()


def test_the_schedule_does_not_matter():
    x = np.ones((33, 100), np.float32)
    dropout = fuser.jit(lambda x: np.where(uniform(x.shape) < 0.5, x, 0))
    for function in (dropout, dropout.with_params(vector=1, threads=32), dropout.function):
        with seeded(1):
            got = function(x)
        with seeded(1):
            np.testing.assert_array_equal(got.ravel(), uniform(x.size) < 0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_distributions(dtype):
    with seeded(0):
        flat, bell = uniform(200_000, dtype), normal(200_000, dtype, loc=1, scale=2)
    assert stats.kstest(flat, "uniform").pvalue > 0.01
    assert stats.kstest(bell, stats.norm(1, 2).cdf).pvalue > 0.01
    assert abs(np.corrcoef(flat[1:], flat[:-1])[0, 1]) < 0.01


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_narrow_floats_stay_below_one(dtype):
    assert uniform(100_000, dtype).max() < 1


def test_a_private_stream_leaves_the_shared_one_alone():
    seed(3)
    first, second = uniform(4), uniform(4)
    seed(3)
    with seeded(3), ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(uniform(4), first)
        np.testing.assert_array_equal(pool.submit(uniform, 4).result(), first)
    np.testing.assert_array_equal(uniform(4), second)


def test_bad_arguments():
    for dtype in (1, np.int32, np.longdouble):
        with pytest.raises(TypeError, match="a shape and a float dtype"):
            uniform(0, dtype)
    with pytest.raises(ValueError, match="a seed is from 0"):
        seed(-1)
