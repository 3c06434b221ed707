"""What cannot be traced raises with the user's line and a way out. What NumPy refuses raises as in NumPy."""

import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.random import rand

import fuser
from fuser import limits

RNG = np.random.default_rng(0)
STATE = types.SimpleNamespace(log=[])


def put(x, key, value):
    x[key] = value


REFUSED = [
    (lambda x: x if x.sum() > 0 else -x, "np.where"),
    (lambda x: max(x[0, 0], 0), "np.maximum"),
    (lambda x: x[: x.argmax()], "Python int"),
    (lambda x: np.zeros(x.argmax()), "Python int"),
    (lambda x: float(x.sum()), "0-d array"),
    (lambda x: int(x.sum()), "0-d array"),
    (lambda x: x.sum().item(), "0-d array"),
    (lambda x: x.tolist(), "return it"),
    (lambda x: round(x.sum()), "np.round"),
    (lambda x: np.float64(x), "astype"),
    (lambda x: x[x > 0], "np.where"),
    (lambda x: x[x > 0].sum(), "where=mask"),
    (lambda x: x[x > 0] + x[x < 0], "np.where"),
    (lambda x: x[x > 0] + np.ones(3), "np.where"),
    (lambda x: x[x[:, 0] > 0, 1], "only index"),
    (lambda x: np.nonzero(x), "keep the shape"),
    (lambda x: np.where(x), "keep the shape"),
    (lambda x: np.unique(x), "keep the shape"),
    (lambda x: np.repeat(x, x.argmax(1), 0), "Python ints"),
    (lambda x: np.sort(x), "outside"),
    (lambda x: np.fft.fft(x), "outside"),
    (lambda x: x.sort(), "outside"),
    (lambda x: x.view(np.int32), "outside"),
    (lambda x: np.pad(x, 1, "median"), "outside"),
    (lambda x: np.add.at(x, [0], 1), "outside"),
    (lambda x: np.fill_diagonal(np.zeros((2, 2)), 1), "outside"),
    (lambda x: np.putmask(np.zeros(2), [1, 0], 1), "outside"),
    (lambda x: np.r_[x[0], 1], "outside"),
    (lambda x: as_strided(x, (2,), (4,)), "outside"),
    (lambda x: np.subtract.reduce(np.tile(x, 99), 1), "sum, prod"),
    (lambda x: np.subtract.reduce(x, where=x > 0, initial=0), "outside"),
    (lambda x: x * 1j, "use one of"),
    (lambda x: x.astype(np.complex64), "use one of"),
    (lambda x: x + np.random.rand(4), "fuser.random"),
    (lambda x: x + np.random.default_rng(0).normal(), "fuser.random"),
    (lambda x: x + rand(), "fuser.random"),
    (lambda x: x + RNG.normal(), "fuser.random"),
    (lambda x: fuser.random.seed(1), "before the call"),
    (lambda x: np.add(x[0], 1, out=np.float32([0, 0, 0, 0])), "np.empty"),
    (lambda x: x.__setitem__(x.argmax(1) % 3, 0), "through a mask"),
    (lambda x: np.zeros(2**27).__setitem__([1, 2], 0), "slices or a mask"),
    (lambda x: setattr(STATE, "last", x + 1), "return it"),
    (lambda x: STATE.log.append(x + 1), "return it"),
    (lambda x: object(), "tuples, lists, dicts"),
]


@pytest.mark.parametrize(("function", "way_out"), REFUSED)
def test_a_refusal_gives_the_line_and_a_way_out(x, function, way_out):
    with pytest.raises(fuser.TraceError) as caught:
        fuser.jit(function)(x)
    message, line = str(caught.value).split("\n")
    assert way_out in message.partition("; ")[2]
    assert f"{__file__}:{function.__code__.co_firstlineno}: (lambda x:" in line
    assert vars(STATE) == {"log": []}


def test_a_changed_container_is_refused(x):
    with pytest.raises(fuser.TraceError, match=r"(?s)changes a list or dict.*return the new values.*def put"):
        fuser.jit(put)({"x": x}, "x", x)


@pytest.mark.parametrize("strides", [(0, 4), (4, 4)])
def test_a_write_to_elements_that_overlap_is_refused(x, strides):
    with pytest.raises(fuser.TraceError, match=r"(?s)ambiguous; write to a copy.*x\[key\] = value"):
        fuser.jit(put)(as_strided(x, (2, 3), strides), ..., 1)


def test_a_write_under_another_dtype_is_refused(x):
    with pytest.raises(fuser.TraceError, match=r"(?s)shares memory with value .* pass a copy.*x\[key\] = value"):
        fuser.jit(put)(x, ..., x.view(np.int32))


def test_a_traced_value_cannot_leave_its_thread(x):
    def f(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: x + 1).result()

    with pytest.raises(fuser.TraceError, match=r"(?s)outside the call or the thread.*x \+ 1"):
        fuser.jit(f)(x)


NUMPY_RAISES = [
    lambda x: x + x.T,
    lambda x: x.sum(2),
    lambda x: x.sum((0, 0)),
    lambda x: x.sum(1.0),
    lambda x: x[:0].max(),
    lambda x: x[:0].argmax(0),
    lambda x: x.max(where=x > 0),
    lambda x: x.sum(where=x),
    lambda x: x.sum(0, out=x[:, 0]),
    lambda x: x.reshape(5, -1),
    lambda x: x.T.reshape(-1, copy=False),
    lambda x: x[3],
    lambda x: x[0, 0, 0],
    lambda x: x[1.0],
    lambda x: x[::0],
    lambda x: x[[0, 3]],
    lambda x: x[x],
    lambda x: x[x[0] > 0],
    lambda x: x[[0, 1], [0, 1, 2]],
    lambda x: x[:0][x.argmax(0)],
    lambda x: np.clip(x, 0, 2, min=1),
    lambda x: x.fill(x[0]),
    lambda x: put(x, 0, x),
    lambda x: put(x.diagonal(), 0, 1),
    lambda x: put(x.sum(), ..., 1),
    lambda x: put(x.astype(np.int8), 0, 300),
    lambda x: np.add(x, 1, out=x[0]),
    lambda x: np.add(x, 1, out=x.astype(int)),
    lambda x: (x > 0) - (x > 1),
    lambda x: x.astype(np.uint8) + 256,
    lambda x: x.astype(int) ** x.astype(int),
    lambda x: np.concatenate([x, x.T]),
    lambda x: np.stack([x, x[1:]]),
    lambda x: np.array([x, x[0]]),
    lambda x: np.split(x, 2),
    lambda x: np.pad(x, -1),
    lambda x: np.pad(x[:0], 1, "edge"),
    lambda x: x @ x,
    lambda x: np.einsum("ii", x),
    lambda x: np.einsum("ij->k", x),
    lambda x: np.nanargmax(x * np.nan),
    lambda x: np.average(x, weights=x * 0),
    lambda x: np.linalg.norm(x[0], "fro"),
    lambda x: len(x.sum()),
    lambda x: x.nothing,
]


@pytest.mark.parametrize("function", NUMPY_RAISES)
def test_numpys_errors_keep_their_type(x, function):
    with pytest.raises(Exception) as numpys:
        function(x.copy())
    with pytest.raises(numpys.type):
        fuser.jit(function)(x)


def test_the_limit_on_rank(x):
    with pytest.raises(fuser.LimitError, match="33 axes"):
        fuser.jit(lambda x: x[(None,) * 31])(x)


def test_the_limit_on_arguments(x):
    cycle = []
    cycle.append(cycle)
    for arguments in ([1.0] * (limits.ARGUMENTS + 1), [1.0] * 10**6, cycle):
        with pytest.raises(fuser.LimitError, match="as arrays"):
            fuser.jit(lambda values: 0)(arguments)


def test_the_limit_on_operations(x, monkeypatch):
    monkeypatch.setattr(limits, "OPERATIONS", 500)

    def forever(x):
        while True:
            x = x + 1

    with pytest.raises(fuser.LimitError, match=r"(?s)more than 500 array operations.*x = x \+ 1"):
        fuser.jit(forever)(x)
