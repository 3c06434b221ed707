"""The peers run on the CPU here, beside the emulator, and on the GPU where there is one."""

import fcntl

import numpy as np
import pytest

from fuser.runtime import backend, describe
from tuner.bench import checking
from tuner.bench.gate import Gate
from tuner.bench.peers import PEERS, Setting, peer_named
from tuner.bench.peers.adapting import adapted
from tuner.bench.table import Status
from tuner.verify import Verifier
from workloads import select

CASES = select(["suite", "unseen"], small=True)
DEVICES = ["emulator", pytest.param("cuda", marks=pytest.mark.gpu)]


def verdict(peer, case, device, tmp_path):
    engine = backend(device)
    if peer != "cupy":
        pytest.importorskip(PEERS[peer].library)
    verifier = Verifier(case.function, case.arguments(), engine, probing=False)
    prepared = peer_named(peer)(Setting(case, verifier.arrays, engine, Gate(tmp_path / "gate", engine)))
    return checking.check(verifier, engine, prepared.results)


@pytest.mark.parametrize("peer", ["cupy", "torch-eager", "xla"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_program_runs_on_each_peer(peer, case, tmp_path):
    status, cause = verdict(peer, case, "emulator", tmp_path)
    assert status in (Status.OK, Status.CLOSE), cause


@pytest.mark.gpu
@pytest.mark.parametrize("peer", PEERS)
def test_each_peer_runs_on_the_gpu(peer, tmp_path):
    status, cause = verdict(peer, select(["masked_softmax"], small=True)[0], "cuda", tmp_path)
    assert status in (Status.OK, Status.CLOSE), cause


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_program_is_one_graph_for_dynamo(case):
    torch = pytest.importorskip("torch")
    from tuner.bench.peers import torch_numpy, with_torch

    engine, args = backend("emulator"), case.arguments()
    verifier = Verifier(case.function, args, engine, probing=False)
    torch.compiler.reset()
    run = torch.compile(adapted(case.function, torch_numpy), backend="eager", fullgraph=True, dynamic=False)
    results = run(*(with_torch.tensor(array, engine) for array in args))
    status, cause = checking.check(verifier, engine, lambda: [np.asarray(engine.to_host(x)) for x in results])
    assert status in (Status.OK, Status.CLOSE), cause


def test_a_tensor_keeps_the_layout_of_its_array_in_an_aligned_storage():
    pytest.importorskip("torch")
    from tuner.bench.peers.with_torch import tensor

    x = select(["permute-ax10-cropped"], small=True)[0].arguments()[0]
    made = tensor(x, backend("emulator"))
    assert describe(made)[1:] == describe(x)[1:]
    assert (made.data_ptr(), made.storage_offset()) == (x.ctypes.data, 3)


def test_inductor_times_its_configurations_behind_the_gate(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from torch._inductor.runtime.benchmarking import benchmarker

    def benchmark_gpu(self, call, **options):
        with (tmp_path / "gate").open() as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return call()

    monkeypatch.setattr(type(benchmarker), "benchmark_gpu", benchmark_gpu)
    monkeypatch.setitem(vars(benchmarker), "benchmark_gpu", None)
    engine, case = backend("emulator"), CASES[0]
    peer_named("max-autotune")(Setting(case, case.arguments(), engine, Gate(tmp_path / "gate", engine)))
    assert benchmarker.benchmark(lambda: 1.5, device="cuda") == 1.5


def test_a_program_that_draws_random_numbers_is_refused():
    with pytest.raises(NotImplementedError, match="no peer has"):
        adapted(select(["dropout"])[0].function, np)


def spoiled(y, value):
    y = y.copy()
    y[3, 5] = value
    return y


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("label", "change", "expected"),
    [
        ("softmax-ax1", lambda y: y, Status.OK),
        ("softmax-ax1", lambda y: y * np.float32(1.0005), Status.CLOSE),
        ("softmax-ax1", lambda y: y * np.float32(1.005), Status.WRONG),
        ("softmax-ax1", lambda y: spoiled(y, 0), Status.WRONG),
        ("softmax-ax1", lambda y: spoiled(y, np.nan), Status.WRONG),
        ("softmax-ax1", lambda y: spoiled(y, np.inf), Status.WRONG),
        ("layer_norm", lambda y: (y.view(np.uint16) + 1).view(y.dtype), Status.CLOSE),
        ("layer_norm", lambda y: (y.view(np.uint16) + 9).view(y.dtype), Status.WRONG),
        ("argmax-ax1", lambda y: y.astype(np.int32), Status.OK),
        ("argmax-ax1", lambda y: y + 1, Status.WRONG),
        ("any_outlier", lambda y: ~y, Status.WRONG),
    ],
)
def test_other_rounding_is_close_and_a_fault_is_wrong(device, label, change, expected):
    engine, (case,) = backend(device), select([label], small=True)
    args = case.arguments()
    result = engine.to_device(change(case.function(*args)))
    status, cause = checking.check(Verifier(case.function, args, engine, probing=False), engine, lambda: [result])
    assert (status, bool(cause)) == (expected, expected != Status.OK)


def test_a_transposed_view_is_no_transpose():
    engine, (case,) = backend("emulator"), select(["permute-ax10"], small=True)
    (x,) = case.arguments()
    with pytest.raises(ValueError, match="C-contiguous"):
        checking.check(Verifier(case.function, [x], engine), engine, lambda: [x.T])
