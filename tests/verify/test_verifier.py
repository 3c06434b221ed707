"""Planted kernels, right and wrong. Each is a NumPy function that stands in for an Executable."""

import ml_dtypes
import numpy as np
import pytest
import scipy.special

import fuser
from fuser.runtime import backend
from tuner.verify import Inconclusive, Right, Unverifiable, Verifier, Wrong
from workloads import WORKLOADS

BF16 = ml_dtypes.bfloat16
MILLION = 1_000_003


@pytest.fixture(scope="module", params=["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return backend(request.param)


def rand(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def kernel(device, function):
    """Runs on the host. A result of None is left unwritten, and changes to the arguments are stored."""

    def store(target, value):
        bits = f"u{target.itemsize}"
        target.view(bits)[...] = device.xp.asarray(np.asarray(value).astype(target.dtype).view(bits))

    def run(arrays, scalars, out):
        given = [device.to_host(array) for array in arrays]
        with np.errstate(all="ignore"):
            results = function(*given)
            for target, value in zip(out, results if isinstance(results, tuple) else [results], strict=False):
                if value is not None:
                    store(target, value)
        for target, value in zip(arrays, given, strict=True):
            store(target, value)

    return run


def verdict(device, function, planted, *args):
    return Verifier(function, args, device).check(kernel(device, planted))


def strided_sum(x, lanes):
    z = x.astype(np.float32)
    return np.pad(z, (0, -z.size % lanes)).reshape(-1, lanes).sum(0).sum()


@pytest.mark.parametrize("dtype", [np.float32, BF16])
def test_one_element_of_a_million_counts(device, dtype):
    case = WORKLOADS["total-all"].case([MILLION], np.dtype(dtype))
    verifier = Verifier(case.function, case.arguments(), device)
    for lanes in (1024, 4099, 65536):
        assert verifier.check(kernel(device, lambda x, lanes=lanes: strided_sum(x, lanes))) == Right()
    for at in (0, 271_828, MILLION - 1):
        for change in (np.delete, lambda x, at: np.append(x, x[at])):
            planted = kernel(device, lambda x, at=at, change=change: strided_sum(change(x, at), 1024))
            assert isinstance(verifier.check(planted), Wrong)
    assert verifier.check(kernel(device, lambda x: strided_sum(x[::-1], 2048))) == Right()


def test_one_element_counts_in_a_transposed_product_a_mean_and_a_scan(device):
    x, y = rand(3, 70_001, dtype=BF16), rand(70_001, 3, dtype=BF16, seed=1)
    keep = np.arange(70_001) != 12_345
    programs = (
        lambda x, y, keep: (x.astype(np.float32) * keep).T.sum(0).astype(BF16),
        lambda x, y, keep: (x.astype(np.float32) * y.T * keep).sum(1),
        lambda x, y, keep: (x.astype(np.float32) * keep).mean(1).astype(BF16),
        lambda x, y, keep: (x.astype(np.float32) * keep).cumsum(1),
    )
    for program in programs:
        verifier = Verifier(lambda x, y, program=program: program(x, y, 1), (x, y), device)
        assert verifier.check(kernel(device, lambda x, y, program=program: program(x, y, 1))) == Right()
        assert isinstance(verifier.check(kernel(device, lambda x, y, program=program: program(x, y, keep))), Wrong)


def welford(x, lanes=64):
    """Serial updates in each lane, then Chan's merges."""
    steps = x.astype(np.float32).reshape(len(x), -1, lanes)
    mean, squares = np.zeros((2, len(x), lanes), np.float32)
    for count in range(1, steps.shape[1] + 1):
        gap = steps[:, count - 1] - mean
        mean = mean + gap / count
        squares = squares + gap * (steps[:, count - 1] - mean)
    while mean.shape[1] > 1:
        gap = mean[:, 1::2] - mean[:, ::2]
        mean, squares = mean[:, ::2] + gap / 2, squares[:, ::2] + squares[:, 1::2] + gap * gap * (count / 2)
        count *= 2
    return mean[:, 0], squares[:, 0] / count


@pytest.mark.parametrize("offset", [0, 3000])
@pytest.mark.parametrize("variance", [lambda x: x.var(1), lambda x: ((x - x.mean(1, keepdims=True)) ** 2).mean(1)])
def test_variance_may_be_merged_but_must_survive_a_large_mean(device, variance, offset):
    verifier = Verifier(lambda x: (x.mean(1), variance(x)), [rand(5, 4096) + offset], device)
    assert verifier.check(kernel(device, welford)) == Right()
    naive = kernel(device, lambda x: (x.mean(1), (x * x).mean(1) - x.mean(1) ** 2))
    assert isinstance(verifier.check(naive), Wrong if offset else Right)


def online_softmax(x, exp, stop=None):
    z = x.astype(np.float32)
    top, total = np.full((len(x), 1), -np.inf, np.float32), np.float32(0)
    for part in np.array_split(z[:, :stop], 24, axis=1):
        new = np.maximum(top, part.max(1, keepdims=True))
        top, total = new, total * exp(top - new) + exp(part - new).sum(1, keepdims=True)
    return exp(z - top) * (1 / total)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_softmax_may_rescale_but_not_lose_its_tail(device, dtype):
    case = WORKLOADS["softmax-ax1"].case((3, 20_011), dtype)
    verifier = Verifier(case.function, [(case.arguments()[0] * 3).astype(case.dtype)], device)
    for exp in (np.exp, lambda z: np.exp2(z * np.float32(np.log2(np.e))) * np.float32(1 + 2**-22)):
        assert verifier.check(kernel(device, lambda x, exp=exp: online_softmax(x, exp))) == Right()
    assert isinstance(verifier.check(kernel(device, lambda x: online_softmax(x, np.exp, stop=-1))), Wrong)


@pytest.mark.parametrize("lost", [0, 16384, 20_010])
@pytest.mark.parametrize(
    "program",
    [
        lambda x, kept: kept(x).max(1),
        lambda x, kept: kept(x).min(1),
        lambda x, kept: kept(x.T.copy().T).argmax(1),
        lambda x, kept: (x / np.sqrt((kept(x) ** 2).mean(1, keepdims=True))).astype(BF16),
    ],
    ids=["max", "min", "argmax", "norm"],
)
def test_spikes_find_an_element_lost_at_an_edge(device, program, lost):
    def without(x):
        return np.where(np.arange(20_011) == lost, 0, x)

    found = verdict(device, lambda x: program(x, np.positive), lambda x: program(x, without), rand(2, 20_011))
    assert isinstance(found, Wrong)


def test_a_near_tie_may_fall_either_way_and_an_exact_one_may_not(device):
    x = np.tile(np.array([0.1, 0.7, np.nextafter(np.float32(0.7), 1), 0.2], np.float32), (80, 1))
    for answer, inexact, exact in ((0, Wrong, Wrong), (1, Right, Right), (2, Right, Wrong), (3, Wrong, Wrong)):
        planted = lambda x, answer=answer: np.full(80, answer)  # noqa: E731
        assert isinstance(verdict(device, lambda x: np.exp(x).argmax(1), planted, x), inexact)
        assert isinstance(verdict(device, lambda x: np.minimum(x, 0.7).argmax(1), planted, x), exact)


@pytest.mark.parametrize(
    "after",
    [lambda y: y > 2, lambda y: np.floor(y), lambda y: np.where(y >= 2, y, -y), lambda y: (y + 2**-7).astype(BF16)],
    ids=["comparison", "floor", "where", "rounding"],
)
def test_a_value_at_a_boundary_may_fall_either_way(device, after):
    verifier = Verifier(lambda x: after(np.exp(x)), [np.log(np.array([2, 1.97, 2.03], np.float32))], device)
    for error, expected in ((4e-7, Right), (-4e-7, Right), (0.02, Wrong), (-0.02, Wrong)):
        planted = kernel(device, lambda x, error=error: after(np.exp(x) * (1 + error)))
        assert isinstance(verifier.check(planted), expected)


DTYPES = ["bool", "int8", "uint8", "int16", "uint32", "int64", "uint64", "float16", BF16, "float32", "float64"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_movement_is_bit_exact_and_poison_never_passes(device, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        edges = [0, 1] if dtype.kind == "b" else [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max]
    else:
        edges = [0.0, -0.0, np.nan, np.inf, -np.inf, -1.5]
    x = np.array(edges, dtype)
    verifier = Verifier(lambda x: x[::-1], [x], device)
    bits = np.dtype(f"u{dtype.itemsize}")
    for at in range(len(x)):
        assert verifier.check(kernel(device, lambda x: x[::-1])) == Right()

        def skipping(arrays, scalars, out, at=at):
            for i in set(range(len(x))) - {at}:
                out[0].view(bits)[i] = arrays[0].view(bits)[len(x) - 1 - i]

        found = verifier.check(skipping)
        assert (type(found), found.index, found.count) == (Wrong, (at,), 1)
        for bit in (0, 8 * dtype.itemsize - 1) if x[::-1][at] == x[::-1][at] else ():

            def flipping(arrays, scalars, out, at=at, bit=bit):
                out[0].view(bits)[...] = arrays[0].view(bits)[::-1]
                out[0].view(bits)[at] ^= bits.type(1 << bit)

            assert isinstance(verifier.check(flipping), Wrong)


def test_wrong_says_what_and_where(device):
    def planted(x):
        y = np.exp(x)
        y[2, 3:5] = 7
        return x + 1, y

    found = verdict(device, lambda x: {"a": x + 1, "b": [np.exp(x)]}, planted, np.zeros((4, 6), np.float32))
    assert str(found) == (
        "result['b'][0] at [2, 3] is 7.0, expected 1 ± 1.9e-06; 2 of 24 elements differ, on the given arguments"
    )


def test_changed_arguments_are_checked_restored_and_never_the_callers(device):
    def step(w, g, rate):
        w[1:] -= rate * g[1:]
        return w.max()

    def too_much(w, g):
        w[0] = 0
        return step(w, g, 0.5)

    w, g = rand(9, 14)[:, ::2], rand(9, 7, seed=1)
    verifier = Verifier(step, (w, g), device, {"rate": 0.5})
    for _ in range(2):
        assert verifier.check(kernel(device, lambda w, g: step(w, g, 0.5))) == Right()
    for planted in (too_much, lambda w, g: step(w.copy(), g, 0.5)):
        assert "argument w at" in str(verifier.check(kernel(device, planted)))
    np.testing.assert_array_equal(w, rand(9, 14)[:, ::2])


def test_a_bound_that_numpy_breaks_too_is_inconclusive(device):
    x = np.full((200_000, 2), 0.1, np.float32)
    verifier = Verifier(lambda x: x.sum(0), [x], device)
    assert verifier.check(kernel(device, lambda x: x.sum(0, np.float64))) == Right()
    assert isinstance(verifier.check(kernel(device, lambda x: x.sum(0))), Inconclusive)
    assert isinstance(verifier.check(kernel(device, lambda x: x[1:].sum(0))), Wrong)


def test_a_reference_of_nans_is_refused(device):
    with pytest.raises(Unverifiable, match="NaN"):
        Verifier(lambda x: np.log(x).sum(1), [rand(4, 200)], device)
    assert verdict(device, lambda x: np.log(x), np.log, rand(4, 200)) == Right()


def test_attributes_of_a_function_reach_the_reference(device):
    def f(x):
        return x * getattr(f, "gain", 1)

    f.gain = 2
    assert verdict(device, f, f, rand(5)) == Right()


def test_cupys_special_functions_have_scipys_bounds(device):
    pytest.importorskip("cupy")
    from cupyx.scipy import special

    assert verdict(device, lambda x: special.erf(x), scipy.special.erf, rand(5)) == Right()


def test_a_spelling_that_the_reference_lacks_is_refused(device):
    with pytest.raises(Unverifiable, match=r"cannot follow <lambda> \(TypeError: .*keepdims"):
        Verifier(lambda x: np.vecdot(x, x, keepdims=True), [rand(5)], device)


def test_overlapping_arguments_that_are_written_are_refused(device):
    def shift(a, b):
        a += b

    x = rand(10)
    with pytest.raises(Unverifiable, match="overlaps"):
        Verifier(shift, (x[1:], x[:-1]), device)


def test_the_users_random_stream_is_left_alone(device):
    fuser.random.seed(3)
    expected = fuser.random.uniform(5)
    fuser.random.seed(3)
    Verifier(lambda x: x * fuser.random.uniform(x.shape), [rand(5)], device)
    np.testing.assert_array_equal(fuser.random.uniform(5), expected)
