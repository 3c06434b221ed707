"""Assignment and `out=` follow NumPy's views, on intermediates and on arguments."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import fuser

VIEWS_OR_COPIES = [
    lambda y: y[::-2, 1:],
    lambda y: y.T.reshape(-1),
    lambda y: y.reshape(-1)[2:9],
    lambda y: y[:, ::2].reshape(-1),
    lambda y: y[:, ::2].ravel(),
    lambda y: y.T.ravel("K")[::5],
    lambda y: y.reshape(2, 3, 2)[:, 1],
    lambda y: np.einsum("ii->i", y[:, 1:]),
    lambda y: np.split(y, 2, 1)[1],
    lambda y: y.reshape(-1)[:10].reshape(2, 5)[:, :3],
    lambda y: y[[0, 1]],
    lambda y: y[1, 2],
    lambda y: y[1, 2, ...],
    lambda y: np.asarray(y),
    lambda y: y.astype(y.dtype),
]


@pytest.mark.parametrize("order", "CF")
def test_a_write_reaches_the_base_where_numpys_does(x, agrees, order):
    def f(x):
        results = []
        for take in VIEWS_OR_COPIES:
            y = x * 2
            part = take(y)
            part += 100
            results.append(y)
        return results

    agrees(f, np.asarray(x, order=order))


def test_results_of_a_broadcast_array_are_laid_out_as_numpys(x):
    def f(x):
        results = x + 1, np.array(x), np.zeros_like(x), x.cumsum(2), x.sum(1), np.roll(x, 1, 1), np.concatenate([x, x])
        return [y.strides for y in results]

    stretched = np.broadcast_to(x, (2, 3, 4))
    assert fuser.jit(f)(stretched) == f(stretched)


def test_a_view_sees_later_writes_and_a_result_does_not(x, agrees):
    def f(x):
        row, element, copy = x[0], x[0, 0], x + 0
        x[:, 1:] = x[:, :-1]
        x[x > 2] *= -1
        np.add(x, x[::-1], out=x, where=x < 0)
        return row, element, copy

    agrees(f, x)


def test_a_sum_is_a_scalar_that_never_changes(agrees):
    def f(x):
        total = before = x.sum()
        total /= 4
        return total, before

    agrees(f, np.arange(5))


def test_out_is_returned_and_cast(x, agrees):
    def f(x, out):
        assert x.sum(0, out=out[0]).shape == (4,)
        np.divmod(x[0], 3, out=(x[0], x[1]))
        np.cumsum(x, 1, out=x)
        np.clip(x[2], 0, 9, out=out[1])

    agrees(f, x, np.zeros((2, 4)))


def test_an_updated_argument_is_returned_itself(x):
    assert fuser.jit(lambda x: np.negative(x, out=x))(x) is x


def test_arrays_in_containers_are_updated(x, agrees):
    def step(params, grads, lr):
        for name in params:
            params[name] -= lr * grads[name]

    agrees(step, {"w": x, "b": x[0] + 1}, {"w": x * 3, "b": x[1] + 1}, 0.5)


@pytest.mark.parametrize(
    ("keys", "shapes"),
    [
        ([np.s_[5]], [(64,)]),
        ([np.s_[2:4, ::-8], np.s_[40, 3:5]], [(2, 8), (2,)]),
        ([np.s_[row] for row in range(10, 30)], [(20, 64)]),
        ([np.s_[:4, :4], np.s_[2:6, 2:6]], [(6, 6)]),
    ],
)
def test_only_what_was_written_is_updated(keys, shapes, agrees, traces):
    def f(cache):
        for key in keys:
            cache[key] += 1

    agrees(f, np.zeros((64, 64), np.float32))
    assert [view.shape for view, _ in traces[0].updates] == shapes


OVERLAPS = [
    lambda m: (m[:6].copy(), m[:6].copy()),
    lambda m: (m[:6], m[:6]),
    lambda m: (m[:6], m[1:7]),
    lambda m: (m[2:8], m[1:7]),
    lambda m: (m[:6], m[5::-1]),
    lambda m: (m[::2], m[1::2]),
    lambda m: (m[::2], m[3:9]),
]


def test_overlapping_arguments_see_each_others_writes():
    @fuser.jit
    def f(a, b):
        a += b
        b[1:] *= 2
        return a * 10 + b

    for pick in OVERLAPS * 2:
        ours, theirs = np.arange(12.0), np.arange(12.0)
        np.testing.assert_array_equal(f(*pick(ours)), f.function(*pick(theirs)))
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("reader", [lambda m: np.broadcast_to(m[2:5], (2, 3)), lambda m: sliding_window_view(m, 3)])
def test_an_argument_that_repeats_elements_sees_writes(reader):
    def f(a, b):
        a[3:] = -a[3:]
        return b + 0

    ours, theirs = np.arange(6.0), np.arange(6.0)
    np.testing.assert_array_equal(fuser.jit(f)(ours, reader(ours)), f(theirs, reader(theirs)))


def test_one_element_a_row_is_assigned_through_data(x, agrees):
    def f(x, labels, row):
        x[np.arange(len(x)), labels] -= 1
        x[row] = 7

    agrees(f, x, np.array([3, -4, 1]), np.array(1))


@pytest.mark.parametrize("bad", [4, -5, 2**32, -(2**63)])
def test_an_index_out_of_range_raises_before_any_argument_changes(x, bad):
    @fuser.jit
    def f(x, columns):
        x += 1
        return x[:, columns]

    before = x.copy()
    with pytest.raises(IndexError, match=r"(?s)out of bounds for axis 1 with size 4.*return x\[:, columns\]"):
        f(x, np.array([0, bad]))
    np.testing.assert_array_equal(x, before)
    np.testing.assert_array_equal(f(x, np.array([-4, 3])), before[:, [0, 3]] + 1)


def test_indices_that_are_known_need_no_check(x, traces):
    fuser.jit(lambda x: (x[np.arange(3), [1, -1, 0]], x.take(x.argmax(0), mode="clip"))).bind(x)
    assert not traces[0].checks
