import re

import ml_dtypes
import numpy as np
import pytest
from scipy import special

from fuser.cuda import prelude

EDGES = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-40, 3e38], np.float32)


def mapped(bench, expression, x, dtype=None):
    body = f"for (int k = t; k < {x.size}; k += 64) {{ auto v = x[k]; y[k] = {expression}; }}"
    return bench(body, x=x, y=np.zeros(x.size, dtype or x.dtype))


def assert_same(actual, expected):
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize(
    ("half", "name", "wide"),
    [(np.float16, "f16", np.float32), (np.float16, "f16", np.float64), (ml_dtypes.bfloat16, "bf16", np.float32)],
)
@np.errstate(all="ignore")
def test_every_half_widens_and_every_tie_rounds_to_even(bench, half, name, wide):
    halves = np.arange(2**16, dtype=np.uint16).view(half)
    assert_same(mapped(bench, "widen(v)", halves, np.float32), halves)
    exact = halves.astype(wide)
    ties = np.concatenate([exact[:-1] / 2 + exact[1:] / 2, np.array([65520, -65520], wide), EDGES])
    x = np.concatenate([exact, ties, np.nextafter(ties, wide(0)), np.nextafter(ties, 2 * ties)])
    assert_same(mapped(bench, f"to_{name}(v)", x, half), x.astype(half))


def test_pairs_put_the_first_value_low(bench):
    y = bench("if (!t) y[0] = pair_f16(1, -2), y[1] = pair_bf16(1, -2);", y=np.zeros(2, "u4"))
    assert y.tolist() == [0xC0003C00, 0xC0003F80]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("maximum(v, -0.f)", [0.0, -0.0, 1, -0.0, np.inf, -0.0, np.nan, 1e-40, 3e38]),
        ("minimum(0.f, v)", [0.0, -0.0, 0, -1, 0, -np.inf, np.nan, 0, 0]),
        ("fmaxf(-0.f, v)", [0.0, -0.0, 1, -0.0, np.inf, -0.0, -0.0, 1e-40, 3e38]),
        ("rough_reciprocal(v)", [np.inf, -np.inf, 1, -1, 0, -0.0, np.nan, np.inf, 0]),
        ("rough_exp2(v - 140)", [2**-140, 2**-140, 2**-139, 2**-141, np.inf, 0, np.nan, 2**-140, np.inf]),
        ("rsqrtf(v * v)", [np.inf, np.inf, 1, 1, 0, 0, np.nan, np.inf, 0]),
        ("sinpif(v * 0 + v / 2 * (v > 1e-9f))", [0.0, -0.0, 1, -0.0, np.nan, np.nan, np.nan, 0, 0]),
    ],
)
def test_edge_values(bench, expression, expected):
    assert_same(mapped(bench, expression, EDGES), np.array(expected, np.float32))


@pytest.mark.parametrize(
    ("name", "reference", "x"),
    [
        ("exp10", lambda x: 10**x, np.linspace(-30, 30, 101)),
        ("rcbrt", lambda x: 1 / np.cbrt(x), np.linspace(-9, 9, 100)),
        ("sinpi", lambda x: special.sindg(180 * x), np.arange(-40, 40) / 8),
        ("cospi", lambda x: special.cosdg(180 * x), np.arange(-40, 40) / 8),
        ("erfinv", special.erfinv, np.linspace(-1.25, 1.25, 81)),
        ("erfcinv", special.erfcinv, np.append(np.linspace(0, 2, 65), [2.0**-20, 2.0**-120])),
        ("erfcx", special.erfcx, np.append(np.linspace(-4, 60, 65), [2.0**40, np.inf])),
        ("normcdf", special.ndtr, np.linspace(-8, 8, 65)),
        ("normcdfinv", special.ndtri, np.linspace(0, 1, 65)),
    ],
)
def test_the_functions_that_cuda_adds_to_libm(bench, name, reference, x):
    np.testing.assert_allclose(mapped(bench, f"{name}(v)", x), reference(x), rtol=1e-14)
    single = x.astype(np.float32)
    np.testing.assert_allclose(mapped(bench, f"{name}f(v)", single), reference(single.astype(np.float64)), rtol=2**-23)


def test_integer_intrinsics(bench):
    x = np.array([0, 1, 6, 2**31, 2**32 - 1], np.uint32)
    for expression, reference in {
        "__popc(v) + 100 * __popcll(u64(v) << 32 | 1)": lambda v: 101 * v.bit_count() + 100,
        "__clz(v) + 100 * __clzll(v)": lambda v: 101 * (32 - v.bit_length()) + 3200,
        "__umulhi(v, v)": lambda v: v * v >> 32,
        "funnel(v, 5, 8)": lambda v: 5 << 24 | v >> 8,
    }.items():
        assert mapped(bench, expression, x).tolist() == [reference(v) for v in x.tolist()]


def test_a_product_is_rounded_before_it_is_added(bench):
    x = np.array([1 + 2**-13], np.float32)
    assert mapped(bench, "v * v - 1", x) == x * x - 1 != mapped(bench, "fmaf(v, v, -1)", x)


def test_the_twin_has_every_primitive_of_the_gpu(bench):
    names = set(re.findall(r"DEVICE [^(\n]*?(\w+)\(", prelude.read("gpu.cuh")))
    assert {"bit_cast", "peer", "grid_sync"} <= names
    assert bench("".join(f"using ::{name};" for name in names) + "y[i] = 1;").all()
