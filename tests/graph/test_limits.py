import numpy as np
import pytest

import fuser
from fuser import limits
from fuser.cuda import nvrtc
from tests.graph.planning import blank, calls_made, plan_of, whole

STEPS = {
    "arithmetic": (2500, lambda y, x, n: (y + x) % (n + 2)),
    "reductions": (48, lambda y, x, n: y - y.max(n % 2, keepdims=True)),
    "row reductions": (64, lambda y, x, n: y - y.max(1, keepdims=True) + n),
    "stencils": (100, lambda y, x, n: np.roll(y, 1, 0) + np.roll(y, -1, 1) - y),
    "reshapes": (200, lambda y, x, n: y.T.reshape(x.shape)),
    "pads": (200, lambda y, x, n: np.pad(y, 1, "reflect")[2:, :-2]),
    "gathers": (200, lambda y, x, n: np.take(x, y + n, mode="wrap")),
}


def chain(step, length):
    def chained(x):
        y = x
        for n in range(length):
            y = step(y, x, n)
        return y

    return chained


@pytest.mark.parametrize("name", STEPS)
def test_a_long_chain_takes_linear_work(name):
    (length, step), x = STEPS[name], blank(6, 35, dtype=np.int32)
    short, long = (calls_made(lambda n=n: plan_of(chain(step, n), x)) for n in (length // 2, length))
    assert long < 2.6 * short


@pytest.mark.parametrize("name", STEPS)
def test_a_long_chain_is_right(name):
    (length, step), x = STEPS[name], whole(6, 35, dtype=np.int32)
    function = chain(step, length if name == "arithmetic" else length // 2)
    np.testing.assert_array_equal(fuser.jit(function)(x), function(x))


def test_a_concatenation_of_200_arrays_takes_linear_work_and_is_right():
    pieces = [whole(1 + n % 3, 5, seed=n) for n in range(200)]
    short, long = (calls_made(lambda n=n: plan_of(lambda xs: np.concatenate(xs), pieces[:n])) for n in (100, 200))
    assert long < 2.6 * short
    np.testing.assert_array_equal(fuser.jit(lambda xs: np.concatenate(xs))(pieces), np.concatenate(pieces))


def test_as_many_arrays_as_a_call_takes_can_be_joined():
    pieces = [np.full(2, n, np.int16) for n in range(limits.ARGUMENTS)]
    np.testing.assert_array_equal(fuser.jit(lambda xs: np.concatenate(xs))(pieces), np.concatenate(pieces))


def test_the_highest_rank_compiles():
    x = whole(*[2] * 10, *[1] * (limits.RANK - 10))
    np.testing.assert_array_equal(fuser.jit(lambda x: x.T.sum((-1, -4)) + 1)(x), x.T.sum((-1, -4)) + 1)


def test_too_many_operations_are_refused_before_planning(monkeypatch):
    monkeypatch.setattr(limits, "OPERATIONS", 500)
    with pytest.raises(fuser.LimitError, match="more than 500 array operations"):
        plan_of(chain(lambda y, x, n: y + x, 10**9), blank(3))


NAMES = ["int", "threadIdx", "α", "a b", 'say "x"', "one\ntwo", "*/ #error", "end\\", "9", "\0", "x" * 5000]
NAMES += ["i", "t1", "out", "sum", "size", "max", "expf", "f16", "NULL", "__device__", "shared", "scratch", "main"]


def test_names_are_harmless():
    def f(arrays, numbers):
        y = sum(fuser.stage(name, x * numbers[name]) for name, x in arrays.items())
        return {name: fuser.stage(name, y - y.max(1, keepdims=True) + x) for name, x in arrays.items()}

    arrays = {name: whole(3, 5, seed=n) for n, name in enumerate(NAMES)}
    numbers = {name: float(n) for n, name in enumerate(NAMES)}
    np.testing.assert_equal(fuser.jit(f)(arrays, numbers), f(arrays, numbers))
    for step in plan_of(f, arrays, numbers).kernels:
        assert nvrtc.compile_cubin(step.kernel.source, 90).image


@pytest.mark.parametrize("name", NAMES, ids=lambda name: ascii(name[:12]))
def test_a_name_is_harmless_on_a_function_and_its_argument(name):
    def f(x, y):
        return np.exp2(x) - y.sum(1, keepdims=True)

    f.__name__, f.__code__ = name, f.__code__.replace(co_varnames=(name, "y"))
    x, y = whole(3, 5), whole(3, 5, seed=1)
    np.testing.assert_allclose(fuser.jit(f)(x, y), f(x, y), rtol=1e-6, atol=1e-4)
