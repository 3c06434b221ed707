"""Python numbers are weakly typed run-time values, until they decide a size, an axis or a branch."""

import math

import numpy as np
import pytest

import fuser


def test_a_new_number_is_not_traced_again(x, agrees, traces):
    @fuser.jit
    def step(x, lr, beta, t):
        assert isinstance(lr, float)
        assert type(t) is int
        if lr < 0:
            raise ValueError(lr)
        return x - lr * math.sqrt(1 - beta**t) * x.astype(np.float16) / t, np.sqrt(beta) * x, t + 1

    for t in range(1, 5):
        agrees(step, x, 0.5**t, 0.9 / t, t)
    assert len(traces) == 1
    with pytest.raises(ValueError, match="-1"):
        step(x, -1.0, 0.9, 1)


def test_sizes_axes_and_branches_are_specialized_on(x, agrees, traces):
    f = fuser.jit(lambda x, n, axis, gain: x[:n].sum(axis) * (gain if gain > 1 else -gain))
    for arguments in [(2, 0, 2.0), (2, 0, 3.0), (2, 1, 2.0), (3, 1, 2.0), (2, 0, 0.5), (2, 0, 0.25)] * 2:
        agrees(f, x, *arguments)
    assert len(traces) == 4


@pytest.mark.parametrize(
    "use",
    [
        lambda x, h: x * float(h),
        lambda x, h: x * np.float32(h),
        lambda x, h: x * {0.5: 1, 4.0: 2}[h],
        lambda x, h: x * len(f"{h * 10}"),
        lambda x, h: x * h.is_integer(),
        lambda x, h: x * max(h, 1.0),
        lambda x, h: x * pow(round(h), 3, 5),
        lambda x, h: x * np.sqrt(h).astype(dtype=np.float32),
        lambda x, h: x * h if np.iterable(x) and np.iterable([h]) and not np.iterable(h) else x,
        lambda x, h: x * np.sort(np.array([h, 1]))[0],
        lambda x, h: x * np.full(4, h) + np.clip(h, 1, 2),
    ],
)
def test_no_use_of_a_number_goes_stale(x, agrees, use):
    f = fuser.jit(use)
    agrees(f, x, 0.5)
    agrees(f, x, 4.0)


def test_signed_zeros_and_nan_are_told_apart(x, traces):
    f = fuser.jit(lambda x, h: x[0] * 0 + math.copysign(1, float(h)))
    assert [f(x, h)[0] for h in (0.0, -0.0, math.nan, float("nan"))] == [1, -1, 1, 1]
    assert len(traces) == 3


def test_a_power_may_change_its_type(agrees):
    f = fuser.jit(lambda x, n: x * 2**n)
    agrees(f, np.arange(3), 2)
    agrees(f, np.arange(3), -2)


def test_numpy_scalars_are_strong_and_python_numbers_weak(x, agrees):
    f = fuser.jit(lambda x, h: x * (h * 2))
    for h in (1.5, np.float64(1.5), np.float16(1.5), 3, np.int8(3)):
        agrees(f, x.astype(np.float16), h)


def test_an_int_that_does_not_fit(agrees):
    small = np.arange(3, dtype=np.uint8)
    add, less = fuser.jit(lambda x, n: x + n), fuser.jit(lambda x, n: (x < n, n == x, np.clip(x, 1, abs(n))))
    agrees(add, small, 255)
    for n in (256, -1, 2**70):
        with pytest.raises(OverflowError):
            add(small, n)
    for n in (1, 256, -1, 2**70):
        agrees(less, small, n)


def test_values_without_array_arguments_are_usable_while_tracing(x, agrees):
    def f(x, n):
        count = int(np.prod(x.shape))
        ends = np.cumsum(np.arange(1, 3))
        order = np.argsort(np.array([2, 0, 1]))
        flat = x.reshape(count)
        return flat[ends[0] : ends[1] + n], x[order] if np.arange(n).sum() > 2 else x * np.hanning(4), count

    f = fuser.jit(f)
    agrees(f, x, 2)
    agrees(f, x, 3)


def test_a_large_constructed_array_is_never_made():
    assert fuser.jit(lambda x: (np.arange(2**40) + np.ones(2**40))[-1] + x)(np.zeros(3))[0] == 2**40
    assert not fuser.jit(lambda x: np.zeros((2**20, 2**20))[0, :3] + x)(np.zeros(3)).any()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_power_of_one_half_is_a_root_only_where_it_is_in_numpy(dtype):
    def f(x, half, number):
        exponents = 0.5, number, np.float64(0.5), half[0], half[0, ...], half[:1], half, np.broadcast_to(half[0], 3)
        of_scalars = [x[place] ** y for place in range(3) for y in exponents[:5]]
        of_constants = [np.full(3, -np.inf, dtype) ** np.full(3, 0.5, dtype), (-np.inf) ** half[0]]
        of_constants += [power(dtype(base), half[0]) for base in (-np.inf, -0.0) for power in (pow, np.power)]
        return [*(x**y for y in exponents), *(np.power(x, y) for y in exponents), *of_scalars, *of_constants]

    args = np.array([-np.inf, -0.0, 4], dtype), np.full(3, 0.5, dtype), 0.5
    got, want = ([(y.dtype, repr(y.tolist())) for y in g(*args)] for g in (fuser.jit(f), f))
    assert got == want
