import numpy as np
import pytest

import fuser
from fuser.runtime import compile_count
from tests.graph.planning import blank, moved, plan_of, whole


def scale(x, y):
    x *= y


def centre(x, y):
    x -= x.max(1, keepdims=True)


def swap(x, y):
    x[...], y[...] = y.copy(), x.copy()


def momentum(x, y):
    y += x
    x -= y


def halves(x, y):
    x[:8] = x[8:]


def columns(x, y):
    x[:, :8] += x[:, 8:]


def pairs(x, y):
    x[:, ::2] *= x[:, 1::2]


def rotate(x, y):
    a, b = x[:, :8].copy(), x[:, 8:].copy()
    x[:, :8] = a * y[:, :8] - b * y[:, 8:]
    x[:, 8:] = b * y[:, :8] + a * y[:, 8:]


def swap_rows(x, y):
    x[2], x[9] = x[9].copy(), x[2].copy()


def used_afterwards(x, y):
    total = x.sum(1)
    x += 1
    return total, x * y


def shift(x, y):
    x[1:] += x[:-1]


def turn(x, y):
    x[...] = x.T


def needed_later(x, y):
    old = x.copy()
    x += 1
    return old - old.sum(1)


def swap_with_a_row(x, y):
    row = y[0].copy()
    y[0] = x[0] + 1
    x[...] = row


def swap_beside_a_sum(x, y):
    old = x.copy()
    x[...] = y - y.sum(1, keepdims=True)
    y[...] = old


DIRECT = [scale, centre, swap, momentum, halves, columns, pairs, rotate, swap_rows, used_afterwards]


def agree(function, make):
    """`make` gives the memory and the arguments in it."""
    (expected_memory, theirs), (memory, ours) = make(), make()
    np.testing.assert_equal(fuser.jit(function)(*ours), function(*theirs))
    np.testing.assert_array_equal(memory, expected_memory)


@pytest.mark.parametrize("function", DIRECT)
def test_a_safe_update_is_one_kernel_without_temporaries(function):
    assert len(plan_of(function, blank(16, 16), blank(16, 16)).kernels) == 1


@pytest.mark.parametrize("function", [*DIRECT, shift, turn, needed_later, swap_with_a_row, swap_beside_a_sum])
@pytest.mark.parametrize("distance", [256, 0, 1, 16, 100], ids="{} apart".format)
def test_updates_match_numpy_however_the_arguments_overlap(function, distance):
    def make():
        memory = whole(512)
        return memory, [memory[start : start + 256].reshape(16, 16) for start in (0, distance)]

    agree(function, make)


def test_arguments_in_the_same_memory_are_written_by_separate_kernels():
    def fill(x, y):
        x[...] = 1
        y[...] = 2

    def make():
        memory = whole(600)
        return memory, [memory[:400], memory[200:]]

    agree(fill, make)
    assert all(sum(a.written for a in step.fusion.arrays) == 1 for step in plan_of(fill, *make()[1]).kernels[1:])


def test_arrays_without_axes_swap():
    def make():
        memory = np.array([1.0, 2.0])
        return memory, [memory[0, ...], memory[1, ...]]

    agree(swap, make)


def test_an_update_shares_a_kernel_with_a_sum_that_takes_two_launches():
    def drain(x):
        total = x.sum(0)
        x -= x
        return total

    x = whole(700, 8)
    np.testing.assert_array_equal(fuser.jit(drain).with_params(split=3, cluster=1)(x), whole(700, 8).sum(0))
    assert not x.any()


def remember(cache, position, value):
    cache[:, position] = value


def test_writing_a_row_touches_only_that_row():
    value = blank(4, 128)
    assert moved(plan_of(remember, blank(4, 4096, 128), 77, value)) == 2 * value.nbytes


def test_rows_at_any_position_share_a_binary():
    f, cache, expected = fuser.jit(remember), whole(4, 40, 24), whole(4, 40, 24)
    for position in range(40):
        if position == 2:
            before = compile_count()
        f(cache, position, value := whole(4, 24, seed=position + 1))
        remember(expected, position, value)
        np.testing.assert_array_equal(cache, expected)
    assert compile_count() == before


def test_a_failed_check_leaves_the_arguments_as_they_were():
    def f(x, places):
        x += 1
        return x[places]

    x = whole(9)
    with pytest.raises(IndexError):
        fuser.jit(f)(x, np.array([0, 9]))
    np.testing.assert_array_equal(x, whole(9))
