import numpy as np
import pytest

import fuser
import tuner
from fuser.cuda import nvrtc
from fuser.heuristics import table
from fuser.runtime import ArrayError, backend
from tests.custom.kernels import ROW_SUM, descend, histogram, lossy, row_sum, summing, tiled
from tuner.custom.space import DefinitionError
from tuner.verify import Unverifiable

pytestmark = pytest.mark.usefixtures("emulated")
rng = np.random.default_rng(0)
X = rng.standard_normal((5, 200), np.float32)
BYTES = rng.integers(0, 256, 3000, np.uint8)


def test_a_kernel_is_called_like_its_reference(device):
    for kernel in (row_sum.with_params(), row_sum.with_params(THREADS=128, VECTOR=1)):
        np.testing.assert_allclose(kernel(X), X.sum(axis=1) / 2, atol=1e-4)
        np.testing.assert_allclose(kernel(scale=np.float32(-3), x=X), X.sum(axis=1) * -3, atol=1e-4)
    assert row_sum.with_params()(X[:0]).shape == (0,)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int64"])
def test_grids_of_three_dimensions_and_a_dtype_as_a_macro(device, dtype):
    x = rng.integers(0, 99, (2, 9, 21)).astype(fuser.ir.dtypes.BY_NAME[dtype])
    assert (tiled.with_params()(x) == x.transpose(0, 2, 1)).all()


def test_atomics_add_to_a_filled_result(device):
    kernel = histogram.with_params()
    for _ in range(2):
        np.testing.assert_array_equal(kernel(BYTES), np.bincount(BYTES).astype(np.int32), strict=True)


def test_an_update_in_place(device):
    w, kernel = X.copy(), descend.with_params()
    assert kernel(w, X, 0.25) is kernel(w, X, 0.5) is None
    np.testing.assert_allclose(w, X / 4, rtol=1e-5)


def test_a_float_may_change_the_launch_a_macro_or_the_candidate():
    source = "__global__ void k(float* out, float a) { out[threadIdx.x] = a * 100 + blockDim.x * 10 + N + M; }"
    common = {"params": {"N": [1, 2]}, "reference": lambda x, a: x * a, "fill": 0}
    common |= {"launch": lambda out, a: (1, 1 + (a > 2), (out, a)), "constraints": lambda a, N: N > 1 or a < 4}
    plain = tuner.CudaKernel(source.replace("+ M", ""), "k", **common)
    assert [plain(X, a)[0, 0] for a in (1.0, 2.0, 2.0, 3.0, 4.0)] == [111, 211, 211, 321, 422]
    following = tuner.CudaKernel(source, "k", macros=lambda a: {"M": a}, **common)
    assert [following(X, a)[0, 0] for a in (1.0, 2.0)] == [112, 213]


@pytest.mark.parametrize(
    ("kernel", "args", "count"), [(row_sum, [X], 4), (histogram, [BYTES], 2), (descend, [X.copy(), X, 0.1], 2)]
)
def test_every_candidate_is_verified_and_recorded(device, kernel, args, count):
    rows = tuner.tune(kernel, *args)
    assert rows.status.tolist() == ["ok"] * count
    assert rows.params.tolist()[0] == str(tuner.space(kernel, *args)[0])
    assert set(rows.workload) == {kernel.__name__} and set(kernel.space.choices) <= set(rows.columns)
    assert ("parameters (table)" in kernel.explain(*args)) == (device == "cuda") == rows.time_us.notna().all()


@pytest.mark.gpu
def test_device_arrays_stay_on_the_device(monkeypatch):
    import cupy

    monkeypatch.setenv("FUSER_DEVICE", "cuda")
    np.testing.assert_allclose(row_sum.with_params()(cupy.asarray(X)).get(), X.sum(axis=1) / 2, atol=1e-4)
    assert tuner.measure(histogram, cupy.asarray(BYTES), params={"THREADS": 256}).status.tolist() == ["ok"]


def test_nvrtc_takes_them_without_the_prelude():
    for kernel, args in [(row_sum, [X]), (histogram, [BYTES]), (descend, [X, X, 0.1])]:
        built = kernel.prepare(args, {}).template.first({})[1]
        image = nvrtc.compile_cubin(built.source, 90).image
        assert all(f".text.{launch.name}\0".encode() in image for launch in built.launches)


def test_the_space_leaves_out_what_constraints_and_cuda_forbid():
    assert [(c.THREADS, c.VECTOR) for c in tuner.space(row_sum, X)] == [(64, 0), (64, 1), (128, 0), (128, 1)]
    shifted = np.zeros(1001, np.float32)[1:].reshape(5, 200)
    assert [c.VECTOR for c in tuner.space(row_sum, shifted)] == [0, 0]
    with pytest.raises(fuser.ScheduleError, match="does not meet constraint 1"):
        tuner.measure(row_sum, shifted, params="VECTOR=1")


def test_a_wrong_candidate_is_the_users_bug(device):
    with pytest.warns(RuntimeWarning, match="^1 candidates of row_sum failed. One is wrong"):
        rows = tuner.measure(lossy, X, params=[{"VECTOR": 1}, {"VECTOR": 0}])
    assert rows.status.tolist() == ["wrong", "ok"]


@pytest.mark.parametrize(("tolerance", "passes"), [({}, False), ({"rtol": 1e-4}, False), ({"rtol": 1e-2}, True)])
def test_a_tolerance_replaces_the_bounds(tolerance, passes):
    kernel, x = summing(reference=lambda x, scale=0.5: x.sum(axis=1) * (scale * 1.001), **tolerance), np.abs(X)
    emulator, call = backend("emulator"), kernel.prepare([x], {})
    executable = fuser.runtime.Executable(call.finish(call.template.first({})[1]), emulator)
    assert type(kernel.verifier([x], {}, emulator).check(executable)).__name__ == ("Right" if passes else "Wrong")


def test_a_winner_serves_later_calls_until_something_is_edited(timeline):
    rows = tuner.tune(kernel := summing(), X)
    winner = rows.sort_values("time_us").params.iloc[0]
    assert f"parameters (table): {winner}" in summing().explain(X, 2.0)
    for edited in (summing(ROW_SUM + " "), summing(launch=lambda x, scale, out: (5, 64, (200, x, scale, out)))):
        assert "(first legal)" in edited.explain(X)
    assert "(first legal)" in kernel.explain(X[:4])
    entry = rows.key[0], "emulator", rows.scheduler[0], 1
    for illegal in ({"THREADS": 2048, "VECTOR": 0}, {"THREADS": 96, "VECTOR": 0}, {"THREADS": 128}):
        table.install(*entry, illegal)
        assert "(first legal): THREADS=64 VECTOR=0" in kernel.explain(X)


def test_a_call_notices_a_new_winner():
    kernel = summing(ROW_SUM.replace("sum * scale", "THREADS"))
    template = kernel.prepare([X], {}).template
    assert kernel(X)[0] == 64
    table.install(template.key, "emulator", template.first({})[0].scheduler, 1, {"THREADS": 128, "VECTOR": 0})
    assert kernel(X)[0] == 128


def launching(*arguments):
    return {"launch": lambda x, out: (5, 64, [{"x": x, "out": out}.get(value, value) for value in arguments])}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"source": "missing.cu"}, "cannot read missing.cu"),
        ({"source": ROW_SUM.replace(") row_sum", ") total")}, "no __global__ function row_sum; it has total"),
        ({"source": "template <int N> __global__ void row_sum(float* x) {}"}, "cannot be a template"),
        ({"source": ROW_SUM.replace("float scale", "Scale scale")}, "type of `Scale scale` is not known"),
        ({"params": {}}, "must give each parameter its values"),
        ({"params": {"THREADS": ["64; evil"]}}, "whole numbers"),
        ({"params": {"A B": [1]}}, "not a name"),
        ({"params": {"x": [1]}}, "cannot be called 'x'"),
        ({"constraints": ["THREADS < 3"]}, "must be a function"),
        ({"constraints": lambda THREDS: True}, "asks for 'THREDS'; it can have x, scale, out, device, THREADS"),
        ({"constraints": lambda x: x.shape[2]}, r"constraint 1 failed at line \d+: IndexError"),
        ({"macros": lambda x: {"T": "float"}}, "finite number or an array's dtype"),
        ({"launch": lambda x: (5, 64)}, "must return .grid, block, arguments"),
        ({"launch": lambda x: (2.5, 64, ())}, "2.5 for the grid"),
        (launching(200, "x", "out"), "gives 3 arguments"),
        (launching(2**31, "x", 1, "out"), "cannot hold 2147483648"),
        (launching(0.5, "x", 1, "out"), "`int columns` is given 0.5"),
        (launching(200, 0, 1, "out"), "takes one of the arrays"),
        (launching(200, "x", 1, "x"), "must pass the result"),
        ({"reference": lambda x, scale=1: x.sum(axis=1, dtype=np.float64)}, "given out, which is float64"),
        ({"reference": np.sort}, "named positional parameters"),
        ({"reference": lambda x, scale=1: np.sort(x)}, "declare them, like outputs="),
        ({"outputs": lambda x: x}, "outputs must return"),
        ({"rtol": -1}, "not negative"),
        ({"fill": "zero"}, "fill is 'zero'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_in_the_definition(changes, message):
    with pytest.raises(DefinitionError, match=message):
        summing(**changes)(X)


@pytest.mark.parametrize("fill", [-1, 256, 0.5, np.inf, np.nan])
def test_a_fill_that_the_result_cannot_hold_is_refused(fill):
    rules = {"params": {"N": [1]}, "launch": lambda out: (1, 1, (out,)), "reference": lambda x: x + 1}
    with pytest.raises(DefinitionError, match="which is uint8, can hold"):
        tuner.CudaKernel("__global__ void k(unsigned char* out) {}", "k", fill=fill, **rules)(BYTES)


def test_mistakes_in_the_call():
    with pytest.raises(ArrayError, match="x is not C-contiguous"):
        row_sum(X.T)
    with pytest.raises(ArrayError, match="x is a list"):
        row_sum([1.0])
    with pytest.raises(fuser.TraceError, match="cannot be fused"):
        fuser.jit(lambda x: row_sum(x) + 1)(X)
    with pytest.raises(fuser.ScheduleError, match="must be one of"):
        row_sum.with_params(THREADS=1)
    with pytest.raises(fuser.ScheduleError, match=r"no candidate is legal.*a block is at most"):
        row_sum.with_params(THREADS=2048)(X)
    with pytest.raises(fuser.LimitError, match="100,000 combinations"):
        summing(params={"THREADS": range(10**12)})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"outputs": lambda x: (5, x.dtype)}, "floats need a tolerance"),
        ({"outputs": lambda x: (6, x.dtype), "rtol": 0}, r"returns the shapes \[\(5,\)\]"),
        ({"reference": lambda x, scale=1: x.sum(axis=1) * np.nan, "rtol": 0}, "every result is NaN"),
        ({"reference": lambda x, scale=1: x.sort() or x[:, 0], "outputs": lambda: (5, "f4"), "rtol": 0}, "changes"),
    ],
)
def test_a_reference_that_says_nothing_is_refused(changes, message):
    with pytest.raises(Unverifiable, match=message):
        summing(**changes).verifier([X], {}, backend("emulator"))
