import numpy as np
import pytest

from workloads import EXTRA, SMALL, SUITE, WORKLOADS, WorkloadError, inputs, select, threads


def named(name):
    (case,) = select([name])
    return case


def test_the_suite():
    assert len({case.name for case in SUITE}) == 64
    assert len(select(["hard"])) == 18
    assert select(["suite"]) == list(SUITE)
    assert {case.workload for case in (*SUITE, *EXTRA)} == set(WORKLOADS)
    assert named("total-256x1000x333-float32-ax1").family == "outer"
    assert all(case.read_bytes + case.written_bytes >= 2**27 for case in EXTRA)


@pytest.mark.parametrize(
    ("name", "read", "written"),
    [
        ("rope-4x32x4096x128-bfloat16", 138412032, 134217728),
        ("total-100000007-float32-all", 400000028, 4),
        ("layer_norm_bwd-65536x768-bfloat16", 201852416, 100669440),
        ("embedding", 32064 * (4 + 8192), 32064 * 8192),
        ("adam_step", 4 * 2**26, 3 * 2**26),
    ],
)
def test_bytes(name, read, written):
    assert (named(name).read_bytes, named(name).written_bytes) == (read, written)


def test_selection():
    assert [case.name for case in select(["softmax"], [(5, 6)], ["float16"])] == [
        "softmax-5x6-float16-ax1",
        "softmax-5x6-float16-ax0",
    ]
    assert [case.name for case in select(["total-all", "total-all"], [(7,), (8, 9)])] == [
        "total-7-float32-all",
        "total-8x9-float32-all",
    ]
    assert select(["softmax-4096x50257-bfloat16-ax1"], [(5, 6)])[0].name == "softmax-5x6-bfloat16-ax1"
    assert set(select(small=True)) == set(SMALL)
    assert {case.family for case in select(["backward"], dtypes=["float64"])} == {"backward"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["sofmax"],), "did you mean softmax"),
        ((["stencil"], [(4, 5, 6)]), "stencil needs a shape of 2 dimensions"),
        ((["softmax-ax3"], [(4, 5)]), "4 to 32 dimensions"),
        ((["softmax"], [(4, -5)]), "sizes of 0 or more"),
        ((["embedding"], [(4, 5)], ["complex64"]), "does not take the dtype complex64"),
        ((["softmax"], [], ["int32"]), "use one of float16"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(WorkloadError, match=message):
        select(*arguments)


def test_arguments_depend_on_the_seed_alone_and_never_repeat(monkeypatch):
    case = WORKLOADS["distance"].case((3, inputs.CHUNK))
    x, y = case.arguments()
    monkeypatch.setattr(threads, "THREADS", 1)
    np.testing.assert_array_equal(x, case.arguments(0)[0])
    rows = np.concatenate([x, y, case.arguments(1)[0]])
    np.testing.assert_allclose(np.corrcoef(rows), np.eye(9), atol=0.01)


@pytest.mark.parametrize("case", SMALL, ids=lambda case: case.name)
def test_each_program_gives_finite_results_in_plain_numpy(case):
    args = case.arguments()
    results = case.function(*args)
    for array in (*args, *(() if results is None else results if isinstance(results, tuple) else [results])):
        assert np.isfinite(array).all()
