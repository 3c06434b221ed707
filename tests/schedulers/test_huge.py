"""More than 2³¹ elements, in each scheduler. The checks go piece by piece, so that they cannot share a fault."""

import numpy as np
import pytest

import fuser

pytestmark = pytest.mark.gpu

ROWS, COLUMNS = 66_000, 33_008


@pytest.fixture(scope="module")
def x():
    import cupy

    assert ROWS * COLUMNS > 2**31
    made = cupy.empty((ROWS, COLUMNS), np.int8)
    fill = cupy.ElementwiseKernel(
        "int64 first", "int8 x", "x = (unsigned long long)(first + i) * 0x9E3779B97F4A7C15ull >> 56"
    )
    for piece in pieces():
        fill(piece.start * COLUMNS, made[piece])
    return made


def pieces():
    return [slice(start, start + 6000) for start in range(0, ROWS, 6000)]


def run(function, x, scheduler):
    f = fuser.jit(function, device="cuda")
    assert [step.params.scheduler for step in f.bind(x).plan.kernels] == [scheduler]
    return f(x)


@pytest.mark.parametrize(
    ("scheduler", "function"),
    [
        ("pointwise", lambda x: x * 3 + 1),
        ("pointwise", lambda x: x[:, 1:] - x[:, :-1]),
        ("reduction", lambda x: x.sum(1)),
        ("normalization", lambda x: x - x.sum(1, keepdims=True).astype(np.int8)),
        ("scan", lambda x: x.cumsum(1, dtype=np.int8)),
    ],
)
def test_row_by_row(x, scheduler, function):
    got = run(function, x, scheduler)
    assert all((got[piece] == function(x[piece])).all() for piece in pieces())


def test_columns_and_the_whole(x):
    columns = sum(x[piece].sum(0) for piece in pieces())
    assert (run(lambda x: x.sum(0), x, "reduction") == columns).all()
    assert run(lambda x: x.sum(), x, "reduction") == columns.sum()


def test_a_position_past_32_bits(x):
    halved = fuser.jit(lambda x: x // 2, device="cuda")(x)
    halved[-2, -5] = 100
    assert run(lambda x: x.argmax(), halved, "reduction") == (ROWS - 1) * COLUMNS - 5


def test_one_long_scan(x):
    got, before = run(lambda x: x.cumsum(dtype=np.int8), x, "scan").reshape(x.shape), np.int8(0)
    for piece in pieces():
        want = x[piece].cumsum(dtype=np.int8) + before
        assert (got[piece].ravel() == want).all()
        before = want[-1]


def test_transpose(x):
    got = run(lambda x: x.T.copy(), x, "transpose")
    assert all((got[:, piece] == x[piece].T).all() for piece in pieces())
