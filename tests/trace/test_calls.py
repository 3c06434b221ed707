"""Arguments, results and the cache of a jitted function."""

import copy
import functools
import pickle
import sys
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import fuser
from fuser import runtime
from fuser.graph.nodes import Compute
from fuser.heuristics import table
from fuser.ir.expr import ordered

Pair = namedtuple("Pair", "first second")


@dataclass(frozen=True)
class Moments:
    mean: np.ndarray
    count: int


def test_keywords_defaults_and_containers(x, agrees):
    @fuser.jit
    def f(state, *rest, scale=2, **named):
        a, (b, c) = state["pair"], rest
        return {
            "sum": a.first * scale + b,
            "more": [Pair(c, None), ("text", named["n"] + 1)],
            3: OrderedDict(z=a.second),
        }

    agrees(f, {"pair": Pair(x, x[0])}, x + 1, [x[1]], n=4)
    agrees(f, {"pair": Pair(x, x[0])}, x + 1, [x[1]], n=5, scale=3)


def test_keywords_in_another_order(x, agrees):
    f = fuser.jit(lambda a, b: a - b)
    agrees(f, a=x, b=x * 2)
    agrees(f, b=x, a=x * 2)


def test_a_dataclass_comes_back_around_its_arrays(x):
    got = fuser.jit(lambda x: Moments(x.mean(0), len(x)))(x)
    assert (type(got), got.mean.tolist(), got.count) == (Moments, [0, 1, 2, 3], 3)


def test_results_are_new_and_contiguous(x):
    same, turned = fuser.jit(lambda x: (x, x.T))(x)
    assert not np.shares_memory(same, x)
    assert turned.flags.c_contiguous


def test_values_are_specialized_by_type_and_value(x, agrees, traces):
    f = fuser.jit(
        lambda x, how: x.astype(how) if isinstance(how, np.dtype | type | str) else x * (2 if how is True else 3)
    )
    for how in (True, 1, False, None, "int8", np.dtype("f2"), np.float64) * 2:
        agrees(f, x, how)
    assert len(traces) == 7


def test_methods(x, traces):
    class Layer:
        def __init__(self, gain):
            self.gain = gain

        @fuser.jit
        def scaled(self, x):
            return x * self.gain

        @fuser.jit
        def twice(self, x):
            return self.scaled(self.scaled(x))

    a, b = Layer(2), Layer(3)
    for _ in range(2):
        assert (a.twice(x)[0, 0], b.twice(x)[0, 0]) == (-16, -36)
    assert len(traces) == 2
    a.gain = 3
    assert a.twice(x)[0, 0] == -36
    assert fuser.jit(a.scaled)(x)[0, 0] == -12
    assert "kernel 0" in a.scaled.explain(x)


def test_one_jitted_function_is_fused_into_another(x, agrees):
    inner = fuser.jit(lambda x, n: x * n)
    outer = fuser.jit(lambda x, n: inner(x + 1, n * 2) - 1)
    agrees(outer, x, 3)
    assert len(outer.bind(x, 3).plan.kernels) == 1


def test_a_function_that_is_jitted_while_tracing(x):
    np.testing.assert_array_equal(fuser.jit(lambda x: fuser.jit(lambda y: np.abs(y) + x)(x * 2))(x), abs(x * 2) + x)


def test_other_callables(x, agrees):
    @np.errstate(divide="ignore")
    def quiet(x):
        return np.zeros(4, np.float32) + x

    for function in (np.abs, np.sum, functools.partial(np.max, axis=0), quiet):
        agrees(function, x)


def test_the_decorator_takes_a_device_and_keeps_the_name(x):
    @fuser.jit(device="emulator")
    def double(x):
        """Twice."""
        return 2 * x

    assert (double.__name__, double.__doc__, double.bind(x).backend.name) == ("double", "Twice.", "emulator")
    with pytest.raises(TypeError, match="by name"):
        fuser.jit("cuda")


@fuser.jit
def halved(x):
    return x / 2


def test_it_is_copied_and_pickled_like_a_function():
    assert copy.deepcopy(halved) is halved
    assert pickle.loads(pickle.dumps(halved)) is halved


def test_bind_gives_what_a_run_needs(x):
    call = fuser.jit(lambda p, lr: {"y": p["x"] * lr}).bind({"x": x}, 0.5)
    assert call.arrays[0] is x
    assert call.scalars == (0.5,)
    outputs = runtime.Executable(call.plan, call.backend)(call.arrays, call.scalars)
    np.testing.assert_array_equal(call.results(outputs)["y"], x / 2)


def test_with_params_pins_a_copy(x):
    plain = fuser.jit(lambda x: x + 1)
    large = np.empty(2**16, np.float32)
    (step,) = plain.with_params(threads=64).with_params(unroll=2).bind(large).plan.kernels
    assert (step.origin, step.params.threads, step.params.unroll) == ("pinned", 64, 2)
    assert plain.with_params(step.params, kernel=0).bind(large).plan.kernels[0].params == step.params
    assert plain.bind(large).plan.kernels[0].origin != "pinned"
    with pytest.raises(fuser.ScheduleError, match="either"):
        plain.with_params({"threads": 64})


def test_a_new_winner_is_planned_for(x, monkeypatch):
    f = fuser.jit(lambda x: x + 1)
    plan = f.bind(x).plan
    assert f.bind(x).plan is plan
    monkeypatch.setattr(table, "generation", table.generation + 1)
    assert f.bind(x).plan is not plan


def test_inputs_and_stages_have_names(x, traces):
    def f(logits, weights):
        return fuser.stage("e", np.exp(logits)).sum(1) * weights["w"]

    assert fuser.stage("e", x) is x
    fuser.jit(f).bind(x, {"w": x[:, 0]})
    named = {tensor.name: tensor for tensor in ordered(traces[0].outputs, lambda tensor: tensor.sources)}
    assert set(named) == {"", "e", "logits", "weights_w"}
    assert type(named["e"]) is Compute


def test_names_stay_harmless(x, agrees):
    def threadIdx(int, α, float):
        return fuser.stage("*/ #error", int["a\n;"] * α) + float

    agrees(threadIdx, {"a\n;": x}, 2.0, x)


def test_the_cache_is_bounded(monkeypatch, agrees):
    monkeypatch.setattr(sys.modules["fuser.jit"], "_KEYS", 8)
    f = fuser.jit(lambda x, n: x[:n])
    for size in range(20):
        f.bind(np.empty((size, 0)), size)
    assert len(f._cache) <= 9
    agrees(f, np.empty((3, 0)), 2)


def test_threads_trace_at_once():
    f = fuser.jit(lambda x, n: (x + np.arange(len(x))).sum() * n)
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda n: f(np.ones(n % 3 + 2), n), range(12)))
    assert got == [f.function(np.ones(n % 3 + 2), n) for n in range(12)]


def test_negative_widths_cut_and_may_leave_one_element_or_none(agrees):
    f = fuser.jit(lambda x, y, right: fuser.pad(x, ((0, 0), (0, right))) * y)
    x = np.arange(10.0).reshape(2, 5)
    for right, columns in ((0, 5), (-4, 5), (-5, 1), (2, 7), (0, 5)):
        agrees(f, x, np.ones((2, columns)), right)
    assert fuser.pad(x[0], (-1, 2), constant_values=9).tolist() == [1, 2, 3, 4, 9, 9]
    with pytest.raises(ValueError, match="cut more than all"):
        f(x, x, -6)


def test_empty_results_launch_nothing():
    assert not fuser.jit(lambda x, y: np.exp(y).sum() + x).bind(np.empty((0, 3)), np.ones(5)).plan.kernels


def test_the_array_namespace(x, agrees):
    def f(x):
        xp = x.__array_namespace__()
        y = xp.zeros(x.shape, dtype=xp.float32)
        y[1:] = x[:-1]
        return y

    agrees(f, x)


def test_the_cupy_spelling(x):
    cupy = pytest.importorskip("cupy")
    from cupy import concatenate, exp
    from cupyx.scipy import special

    def f(x):
        xp = cupy.get_array_module(x)
        assert isinstance(x, cupy.ndarray)
        return concatenate([exp(special.erf(cupy.asarray(x) * 0)), xp.ones((1, 4), cupy.float32)]), cupy.linalg.norm(
            x, 1, 0
        )

    ones, norms = fuser.jit(f)(x)
    np.testing.assert_array_equal(ones, np.ones((4, 4), np.float32), strict=True)
    np.testing.assert_array_equal(norms, abs(x).sum(0))
