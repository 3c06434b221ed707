import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ml_dtypes import bfloat16

import fuser
from fuser import runtime
from fuser.errors import DeviceError
from fuser.graph.nodes import Matmul, Tensor
from fuser.ir.dtypes import FLOAT32
from fuser.plan import MatmulStep
from fuser.runtime import ArrayError, describe

DTYPES = ["bool", "uint8", "int64", "float16", "bfloat16", "float32", "float64"]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax")


@pytest.fixture
def cuda():
    return runtime.backend("cuda")


@pytest.fixture
def cupy(cuda):
    return cuda.xp


@pytest.fixture
def place(backend):
    return "cpu" if backend.gpu is None else "cuda"


@pytest.mark.parametrize("dtype", DTYPES)
def test_tensors_in_and_out(backend, hand, torch, place, dtype):
    base = torch.arange(60, device=place).reshape(6, 10).to(getattr(torch, dtype))
    for x in (base, base.T[1:, ::2], base[0].expand(3, 10), base[1, 2], base[:0]):
        (y,) = hand.copier(backend, x)([x])
        assert (type(y), y.dtype, y.device) == (torch.Tensor, x.dtype, x.device)
        assert y.is_contiguous()
        assert torch.equal(y, x)
        assert backend.to_host(x).astype(float).tolist() == x.double().tolist()


def test_autograd_learns_of_an_update(backend, hand, torch, place):
    weight, x = torch.ones(4, device=place, requires_grad=True), torch.arange(4.0, device=place)
    loss = (weight * x).sum()
    hand.doubler(backend, x[1:])([x[1:]])
    assert x.tolist() == [0, 2, 4, 6]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        x = torch.ones(2, device=place)
        hand.doubler(backend, x)([x])
    assert x.tolist() == [2, 2]


def test_a_gradient_is_never_lost_silently(torch):
    weight = torch.nn.Parameter(torch.ones(3))
    with pytest.raises(ArrayError, match="requires a gradient"):
        describe(weight)
    with torch.no_grad():
        assert describe(weight).shape == (3,)


def test_a_warm_function_serves_other_modes_without_tracing_again(backend, torch, place):
    x, weight = torch.ones(4, device=place), torch.full((4,), 2.0, device=place)
    jitted = fuser.jit(lambda x: x * weight, backend.name)
    for mode in (torch.enable_grad(), torch.inference_mode(), torch.autocast(x.device.type), torch.no_grad()):
        with mode:
            assert [jitted(x.clone()).tolist() for _ in range(3)] == [[2] * 4] * 3
    assert jitted._traces == 1


def test_a_warm_function_still_refuses(backend, torch, place):
    x, forward = torch.ones(4, device=place), torch.autograd.forward_ad
    weight = torch.ones(4, device=place)
    jitted = fuser.jit(lambda x: x * weight, backend.name)
    with torch.no_grad():
        assert [jitted(x.clone().requires_grad_()).tolist() for _ in range(3)] == [[1] * 4] * 3
    for unfit, cause in ((x.clone().requires_grad_(), "requires a gradient"), (x._neg_view(), "negated")):
        with pytest.raises(ArrayError, match=cause):
            jitted(unfit)
    with forward.dual_level(), pytest.raises(ArrayError, match="forward-mode gradient"):
        jitted(forward.make_dual(x, x.clone()))
    for transformed in (torch.func.vmap(jitted), torch.func.jacrev(jitted), torch.func.jacfwd(jitted)):
        with pytest.raises(ArrayError):
            transformed(torch.ones(4, 4, device=place))
    weight.requires_grad_()
    with pytest.raises(ArrayError, match="requires a gradient"):
        jitted(x)


@pytest.mark.filterwarnings("ignore:.*[Ss]parse")
def test_tensors_that_are_not_plain_are_refused(torch):
    class Tagged(torch.Tensor):
        pass

    x = torch.ones(2, 2)
    unfit = x.to(torch.complex64), x.to(torch.float8_e5m2), x.to("meta"), x.to_sparse(), x.to_sparse_csr()
    for tensor in (*unfit, x.as_subclass(Tagged), x.to(torch.complex64).conj().imag):
        with pytest.raises(ArrayError):
            describe(tensor)


def scaler(hand, backend, scale, x):
    y = Tensor((32,), FLOAT32)
    reads = [hand.argument(scale), hand.argument(x, 1)]
    return hand.executable(
        backend, [hand.step("y0[threadIdx.x] = *x0 * x1[threadIdx.x];", reads=reads, writes=[y])], [y]
    )


def test_only_0_d_numpy_arrays_go_with_another_library(backend, hand, torch, place):
    x = torch.arange(32.0, device=place)
    for scale in (np.float32(3), np.array([0, 3], np.float32)[1, ...]):
        assert torch.equal(scaler(hand, backend, scale, x)([scale, x])[0], 3 * x)
    scale = np.ones(1, np.float32)
    with pytest.raises(ArrayError, match="mix numpy arrays on the host and torch arrays"):
        scaler(hand, backend, scale, x)([scale, x])


@pytest.mark.parametrize("dtype", DTYPES)
def test_jax_arrays_in_and_out(backend, hand, jax, place, dtype):
    values = np.arange(12).reshape(3, 4).astype(dtype)
    for want in (values, values[1, 1, ...], values[:0]):
        with jax.enable_x64(True):
            x = jax.device_put(want, jax.devices(place)[0])
        (y,) = hand.copier(backend, x)([x])
        assert isinstance(y, jax.Array)
        assert y.devices() == x.devices()
        np.testing.assert_array_equal(np.asarray(y), want, strict=True)


def test_jax_arrays_are_never_written(backend, hand, jax, place):
    x = jax.device_put(np.ones(3, np.float32), jax.devices(place)[0])
    with pytest.raises(ArrayError, match="JAX arrays never change"):
        hand.doubler(backend, x)([x])
    assert x.tolist() == [1, 1, 1]


def test_jax_tracers_and_keys_are_refused(jax):
    with pytest.raises(ArrayError, match="needs real arrays"):
        jax.jit(describe)(1.0)
    with pytest.raises(ArrayError, match="not supported"):
        describe(jax.random.key(0))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.bool_, np.int16, np.float16, bfloat16, np.float64])
def test_cupy_arrays_in_and_out(cuda, cupy, hand, dtype):
    values = np.arange(60).reshape(6, 10).astype(dtype)
    base = cuda.to_device(values)
    for index in (np.s_[:], np.s_[::-1, 1::3], np.s_[2, 3, ...], np.s_[:0]):
        (y,) = hand.copier(cuda, base[index])([base[index]])
        assert type(y) is cupy.ndarray
        assert y.flags.c_contiguous
        np.testing.assert_array_equal(cuda.to_host(y), values[index], strict=True)


@pytest.mark.gpu
def test_cupy_arrays_are_updated_where_they_are(cuda, hand):
    x = cuda.to_device(np.arange(4, dtype=np.float32))
    hand.doubler(cuda, x[::-2])([x[::-2]])
    assert cuda.to_host(x).tolist() == [0, 2, 2, 6]


@pytest.mark.gpu
def test_a_numpy_scalar_goes_with_cupy_arrays(cuda, cupy, hand):
    scale, x = np.float32(3), cuda.to_device(np.ones(32, np.float32))
    (y,) = scaler(hand, cuda, scale, x)([scale, x])
    assert type(y) is cupy.ndarray
    assert cuda.to_host(y).tolist() == [3] * 32


@pytest.mark.gpu
def test_arrays_on_other_devices_are_refused(cuda, hand, torch):
    x = cuda.to_device(np.ones(32, np.float32))
    for scale in (np.ones(1, np.float32), torch.ones(1), torch.ones(1, device="cuda")):
        with pytest.raises(ArrayError, match="the arguments mix"):
            scaler(hand, cuda, scale, x)([scale, x])
    with pytest.raises(ArrayError, match="cannot be used on the emulator"):
        hand.copier(runtime.backend("emulator"), x)([x])


def slow_fill(hand, backend, x):
    """Sets x to its scalar after some tens of milliseconds."""
    view = hand.argument(x)
    body = "for (i64 start = clock64(); clock64() - start < 50000000;) {} y0[threadIdx.x] = s0;"
    return hand.executable(backend, [hand.step(body, writes=[view], scalars=[FLOAT32])], updates=[view])


@pytest.mark.gpu
def test_cupy_calls_queue_on_the_current_stream(cuda, cupy, hand):
    x = cuda.to_device(np.zeros(32, np.float32))
    fill, copy = slow_fill(hand, cuda, x), hand.copier(cuda, x)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        for value in (1, 2, 3):  # the first round loads and compiles, which waits for the GPU
            fill([x], [value])
            x += 10
            assert copy([x])[0].get().tolist() == [value + 10] * 32


@pytest.mark.gpu
def test_torch_calls_and_matrix_products_queue_on_the_current_stream(cuda, hand, torch):
    x = torch.zeros(4, 8, device="cuda")
    left, right = hand.argument(x), hand.argument(x.T)
    product = Matmul((4, 4), FLOAT32, left, right)
    fill, square = slow_fill(hand, cuda, x), hand.executable(cuda, [MatmulStep(product, left, right)], [product])
    torch.cuda.synchronize()
    for stream in (torch.cuda.Stream(), torch.cuda.default_stream()):
        with torch.cuda.stream(stream):
            for value in (1, 2, 3):
                fill([x], [value])
                x += 10
                assert square([x])[0].tolist() == [[8 * (value + 10) ** 2] * 4] * 4


@pytest.mark.gpu
def test_threads_with_their_own_streams(cuda, cupy, hand):
    copy = hand.copier(cuda, cupy.empty(1000, np.int32))

    def work(value):
        with cupy.cuda.Stream(non_blocking=True):
            x = cupy.full(1000, value, np.int32)
            for _ in range(200):
                (x,) = copy([x])
            return set(x.get().tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [{value} for value in range(8)]


@pytest.mark.gpu
def test_a_cuda_graph_replays_a_call_and_refuses_host_arrays(cuda, cupy, hand):
    on_host = np.ones(32, np.float32)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cuda.to_device(on_host)
        double = hand.doubler(cuda, x)
        double([x])
        stream.begin_capture()
        try:
            double([x])
            with pytest.raises(DeviceError, match="cannot capture"):
                double([on_host])
        finally:
            graph = stream.end_capture()
        graph.launch(stream)
        graph.launch(stream)
        assert cuda.to_host(x).tolist() == [8] * 32


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_warm_calls_tell_layouts_apart_and_update_in_place(cupy, library):
    def step(x, total, rate):
        total += x * rate
        return x.T + 1, total

    def placed(array):
        return cupy.asarray(array) if library == "cupy" else pytest.importorskip("torch").asarray(array, device="cuda")

    def views(base, integers):
        x = base[:16].reshape(4, 4)
        return [x, x.T, base[1:17].reshape(4, 4), base.reshape(4, 8)[:, ::2], integers[:16].reshape(4, 4)]

    jitted, bases = fuser.jit(step, "cuda"), (np.arange(32, dtype=np.float32), np.arange(32, dtype=np.int8))
    wanted = np.zeros((4, 4), np.float32)
    total = placed(wanted.copy())
    for x, on_host in zip(views(*map(placed, bases)) * 2, views(*bases) * 2, strict=True):
        for rate in (1.0, 2.0, 3.0):
            version = getattr(total, "_version", -1)
            y, same = jitted(x, total, rate)
            assert (y.tolist(), total.tolist()) == tuple(array.tolist() for array in step(on_host, wanted, rate))
            assert (type(y), same is total) == (type(x), True)
            assert getattr(total, "_version", 0) > version
