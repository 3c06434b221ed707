import numpy as np
import pytest
from ml_dtypes import bfloat16

from fuser import runtime
from fuser.graph.nodes import Tensor
from fuser.ir.dtypes import C_TYPES
from fuser.runtime import ArrayError, describe


def grid(dtype=np.float32):
    return np.arange(1, 61).reshape(6, 10).astype(dtype)


def unaligned():
    array = np.ndarray((6, 10), np.float32, np.zeros(241, np.uint8), offset=1)
    array[...] = grid()
    return array


def field():
    records = np.zeros((6, 10), [("value", np.float32), ("flag", np.uint8)])
    records["value"], records["flag"] = grid(), 7
    return records["value"]


WRITABLE = {
    "plain": grid,
    "transposed": lambda: grid().T,
    "reversed": lambda: grid()[::-1, ::-3],
    "offset": lambda: grid()[1:, 3:],
    "big-endian": lambda: grid(">f4").T[::-2],
    "unaligned": unaligned,
    "field": field,
    "0-d": lambda: grid()[2, 3, ...],
}
LAYOUTS = WRITABLE | {
    "broadcast": lambda: np.broadcast_to(grid()[0], (4, 10)),
    "windows": lambda: np.lib.stride_tricks.sliding_window_view(grid()[0], 3),
    "read-only": lambda: np.frombuffer(grid().tobytes(), np.float32),
    "empty": lambda: grid()[:0],
    "scalar": lambda: np.float32(3),
    "large": lambda: np.arange(5000, dtype=np.float32)[1:],
}


@pytest.mark.parametrize("make", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_goes_in_and_a_contiguous_array_comes_out(backend, hand, make):
    x = make()
    (y,) = hand.copier(backend, x)([x])
    np.testing.assert_array_equal(y, np.asarray(x, np.float32), strict=True)
    assert type(y) is (np.ndarray if x.ndim else np.float32)
    assert y.flags.c_contiguous
    assert not np.shares_memory(x, y)


@pytest.mark.parametrize("dtype", C_TYPES, ids=str)
def test_every_dtype(backend, hand, dtype):
    x = grid(dtype)[::2, 1:]
    np.testing.assert_array_equal(hand.copier(backend, x)([x])[0], x, strict=True)


@pytest.mark.parametrize("make", LAYOUTS.values(), ids=LAYOUTS)
def test_transfers_keep_strides_and_phase(backend, make):
    x = make()
    there = backend.to_device(x)
    back = backend.to_host(there)
    assert isinstance(there, backend.xp.ndarray)
    assert describe(x)[1:5] == describe(there)[1:5] == describe(back)[1:5]
    np.testing.assert_array_equal(back, x)
    assert not np.shares_memory(back, x)


def test_uploads_overlap_as_the_originals_do(backend):
    base = np.arange(100.0)
    arrays = [base[40:70], base[:0], np.ones(3), base[49::-1], base[60:]]
    copies = backend.upload(arrays)
    assert len({runtime.address(copies[i]) - runtime.address(arrays[i]) for i in (0, 3, 4)}) == 1
    for copy, array in zip(copies, arrays, strict=True):
        np.testing.assert_array_equal(backend.to_host(copy), array)


@pytest.mark.parametrize("make", WRITABLE.values(), ids=WRITABLE)
def test_an_update_changes_the_view_and_nothing_around_it(backend, hand, make):
    x, expected = make(), make()
    expected *= 2
    assert hand.doubler(backend, x)([x]) == []
    np.testing.assert_array_equal(x, expected)
    assert x.base.tobytes() == expected.base.tobytes() if x.base is not None else x.flags.owndata


def test_a_write_through_one_argument_shows_in_another(backend, hand):
    base = np.arange(8, dtype=np.float32)
    a, b = base[:5], base[3:]
    written, seen = hand.argument(a), Tensor((5,), base.dtype)
    steps = [hand.strided("y = 2 * x;", written, written), hand.strided("y = x;", hand.argument(b, 1), seen)]
    (y,) = hand.executable(backend, steps, [seen], [written])([a, b])
    assert y.tolist() == [6, 8, 5, 6, 7]
    assert base.tolist() == [0, 2, 4, 6, 8, 5, 6, 7]


@pytest.mark.parametrize("name", ["broadcast", "read-only", "scalar"])
def test_an_update_of_a_read_only_array_raises(backend, hand, name):
    x = LAYOUTS[name]()
    with pytest.raises(ValueError, match="read-only"):
        hand.doubler(backend, x)([x])


def test_an_update_that_a_private_copy_would_hide_is_refused(backend, hand):
    x = grid(">f4")
    with pytest.raises(ArrayError, match="native byte order"):
        hand.doubler(backend, x)([x, x[1:]])
    np.testing.assert_array_equal(x, grid())


def test_layout():
    x = runtime.backend("emulator").empty((4, 1, 6), bfloat16)[::-1, :, 1::2]
    layout = describe(x)
    assert layout[:5] == ("numpy", np.dtype(bfloat16), (4, 1, 3), (-6, 0, 2), 38 % 16)
    assert layout.extent == (-36, 10)
    assert len({layout, describe(x.view())}) == 1


def test_what_is_an_array():
    assert all(map(runtime.is_array, [grid(), np.float64(1), np.True_, bfloat16(1), np.ma.array([1])]))
    assert not any(map(runtime.is_array, [1, 1.0, True, None, [1], "a", np.str_("a"), np.dtype(int)]))


@pytest.mark.parametrize("dtype", [complex, object, "M8[s]", "m8[s]", "U3", np.longdouble, "i4,i4", "V2"])
def test_unsupported_dtypes_are_refused(dtype):
    with pytest.raises(ArrayError, match="not supported; convert"):
        describe(np.zeros(3, dtype))


def test_subclasses_that_mean_more_are_refused(tmp_path):
    with pytest.raises(ArrayError, match="MaskedArray"):
        describe(np.ma.array([1.0]))
    with pytest.raises(ArrayError, match="matrix"):
        describe(grid().view(np.matrix))
    with pytest.raises(ArrayError, match="expected a NumPy"):
        describe([1.0])
    assert describe(np.memmap(tmp_path / "mapped", np.int8, "w+", shape=3)).shape == (3,)
