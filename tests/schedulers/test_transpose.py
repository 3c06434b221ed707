import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fuser
from fuser import emulator
from fuser.device import H100
from fuser.schedulers import candidates, default
from fuser.schedulers.transpose import HALO, LINES, RUNS
from tests.graph.planning import blank, plan_of
from tests.schedulers.strategies import BF16

DTYPES = [np.uint8, BF16, np.float32, np.float64]


def patterns(shape, dtype):
    """Every bit pattern may occur, NaNs among them."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(size).bytes(size), dtype).reshape(shape)


def same_bits(got, want):
    return got.shape == want.shape and got.tobytes() == want.tobytes()


def space(f, x):
    plan = f.bind(x).plan
    return candidates(plan.kernels[0].fusion, plan.device)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_any_permutation_with_any_parameters(data):
    sizes = st.sampled_from([2, 3, 4, 5, 7, 8, 16, 17, 31, 33, 64, 65, 100, 129])
    shape = data.draw(st.lists(sizes, min_size=2, max_size=6).filter(lambda shape: np.prod(shape) <= 60_000))
    axes = data.draw(st.permutations(range(len(shape))))
    x = patterns(shape, data.draw(st.sampled_from(DTYPES)))
    f = fuser.jit(lambda x: x.transpose(axes).copy(), device="emulator")
    assert same_bits(f.with_params(data.draw(st.sampled_from(space(f, x))))(x), x.transpose(axes))


def swap_twice(x):
    return x.swapaxes(1, 4).swapaxes(0, 3).copy()


def check_small_dimensions(device, middle, count):
    x, f = patterns((2, 7, middle, 4, 5), np.float32), fuser.jit(swap_twice, device=device)
    default, *others = space(f, x)
    tried = [default, *random.Random(0).sample(others, count - 1)]
    assert default.scheduler == "transpose" and any(p.vector_in == p.vector_out == 4 for p in tried)
    want = swap_twice(x)
    for params in tried:
        assert same_bits(f.with_params(params)(x), want), params


@pytest.mark.parametrize(("middle", "count"), [(102400, 1), (1026, 12), (100, 12)])
def test_small_dimensions_on_both_sides(middle, count):
    check_small_dimensions("emulator", middle, count)


@pytest.mark.gpu
def test_small_dimensions_on_the_gpu():
    check_small_dimensions("cuda", 102400, 24)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("side", [256, 1024])
def test_default_tiles_have_no_bank_conflicts_and_waste_no_sector(dtype, side):
    room = np.zeros(side * side * np.dtype(dtype).itemsize + 32, np.uint8)
    x = room[-room.ctypes.data % 32 :][: room.size - 32].view(dtype).reshape(side, side)
    with emulator.counting() as counts:
        fuser.jit(lambda x: x.T.copy(), device="emulator")(x)
    (traffic,) = counts
    assert traffic.wavefronts and traffic.bank_conflicts == 0
    assert traffic.read_sectors == traffic.written_sectors == x.nbytes // 32


@pytest.mark.parametrize(
    ("shape", "axes", "lines"),
    [((8191, 8193), (1, 0), HALO), ((413, 1343), (1, 0), RUNS), ((29, 115, 29, 16, 68), (3, 1, 0, 2, 4), LINES)],
    ids=["large", "small", "no halo is legal"],
)
def test_the_rule_shifts_misaligned_runs_only_where_that_pays(shape, axes, lines):
    (step,) = plan_of(lambda x: x.transpose(axes).copy(), blank(*shape, dtype=np.uint8)).kernels
    assert default(step.fusion, H100).lines == lines
