"""One binary for many shapes."""

import numpy as np
import pytest

import fuser
from fuser import planner
from fuser.device import EMULATOR, H100
from fuser.planner import explain
from fuser.runtime import compile_count
from tests.graph.planning import batch_norm, blank, layer_norm, plan_of, softmax, whole

FUNCTIONS = {
    "pointwise": lambda x: np.tanh(x) * 2 + 1,
    "broadcast": lambda x: x + x[0],
    "row sum": lambda x: x.sum(1),
    "column mean": lambda x: x.mean(0),
    "total": lambda x: x.sum(),
    "softmax": softmax,
    "layer norm": layer_norm,
    "batch norm": batch_norm,
    "rows and columns": lambda x: (x - x.max(1, keepdims=True), x.sum(0)),
    "row scan": lambda x: np.cumsum(x, 1),
    "column scan": lambda x: np.cumsum(x, 0),
    "pad": lambda x: np.pad(x, 1),
    "transpose": lambda x: x.T.copy(),
    "two kernels": lambda x: batch_norm(layer_norm(x)),
    "three kernels": lambda x: np.cumsum(np.cumsum(np.pad(x, 1), 1), 0).max(1),
    "four kernels": lambda x: (x.sum(), np.cumsum(x, 1), batch_norm(x), (x * 2).T.copy()),
    "scans of softmaxes": lambda x: np.cumsum(softmax(np.cumsum(softmax(x), 0)), 0),
}


def renamed(function, name):
    """Functions of one name share kernels, so each test takes a name of its own."""

    def fresh(*args):
        return function(*args)

    fresh.__name__ = name
    return fresh


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(
    ("device", "columns", "rows"),
    [(EMULATOR, 333, range(1, 301)), (H100, 1024, np.geomspace(100, 60_000, 300).astype(int))],
    ids=["few rows", "many rows"],
)
def test_300_row_counts_need_at_most_12_kernels(name, device, columns, rows, request):
    function = renamed(FUNCTIONS[name], request.node.name)
    plans = (plan_of(function, blank(count, columns), device=device) for count in rows)
    assert len({step.kernel.source for plan in plans for step in plan.kernels}) <= 12


@pytest.mark.parametrize("name", FUNCTIONS)
def test_shared_kernels_are_right(name, request):
    function = FUNCTIONS[name]
    jitted, before = fuser.jit(renamed(function, request.node.name)), compile_count()
    counts = (70, 71, 127, 128, 129, 65, 200, 96, 257, 100)
    for count in counts:
        x = whole(count, 20, seed=count)
        for actual, expected in zip(*(y if type(y) is tuple else (y,) for y in (jitted(x), function(x))), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)
    assert compile_count() - before <= len(counts) // 2 * len(jitted.bind(x).plan.kernels)


@pytest.mark.parametrize("name", ["batch norm", "transpose", "two kernels", "four kernels"])
def test_no_order_or_range_of_row_counts_needs_more(name, request):
    """Up to 2³⁰ elements, past which indices take 64 bits."""
    function = renamed(FUNCTIONS[name], request.node.name)
    rows = [*(2**n for n in range(24)), *(3 * 2**n for n in range(22)), *(2**n + 1 for n in range(24))]
    plans = [plan_of(function, blank(count, 96)) for count in rows]
    assert len({step.kernel.source for plan in plans for step in plan.kernels}) <= 12


@pytest.mark.parametrize("name", ["batch norm", "column scan", "transpose"])
def test_the_last_class_is_right_for_all_sizes(name, request, monkeypatch):
    monkeypatch.setattr(planner, "allowances", lambda fusions: [1])
    function = FUNCTIONS[name]
    jitted, before = fuser.jit(renamed(function, request.node.name)), compile_count()
    for count in (64, 128, 3, 1031, 2):
        x = whole(count, 20, seed=count)
        np.testing.assert_allclose(jitted(x), function(x), rtol=1e-5, atol=1e-6)
    assert compile_count() - before == 2


def test_the_last_class_keeps_narrow_indices_until_an_array_needs_wide_ones():
    function = renamed(FUNCTIONS["four kernels"], "wide_indices")
    plans = [plan_of(function, blank(count, 96)) for count in (100, 200, 2**25)]
    assert ["i64(" in plan.kernels[-1].kernel.source for plan in plans] == [False, False, True]


def test_a_shared_scan_never_has_more_pieces_than_a_piece_has_rows():
    function = renamed(FUNCTIONS["scans of softmaxes"], "long_scans")
    plan_of(function, np.broadcast_to(blank(1024), (100, 1024)))
    for count in (200, 2**18, 2**22):
        step = plan_of(function, np.broadcast_to(blank(1024), (count, 1024))).kernels[-1]
        assert count <= (step.params.steps * step.params.span(step.fusion)) ** 2


def test_a_relative_gets_the_same_kernel_whatever_came_before():
    def last(name, *rows):
        function = renamed(batch_norm, name)
        return [plan_of(function, blank(count, 1024)).kernels[0].params for count in rows][-1]

    assert last("ascending", 100, 1100, 1900) == last("descending", 60_000, 9000, 1900)


def test_pinned_parameters_are_kept_and_others_say_that_they_are_shared():
    jitted, origins = fuser.jit(renamed(lambda x: x.T + 1, "borrowing"), "emulator"), set()
    for count in (*range(2, 14), *range(40, 72), 256, 257):
        x = whole(count, 333, seed=count)
        np.testing.assert_array_equal(jitted(x), x.T + 1)
        origins.add(jitted.bind(x).plan.kernels[0].origin)
        assert jitted.with_params(threads=96).bind(x).plan.kernels[0].params.threads == 96
    assert origins == {"rule", "rule, for similar sizes"}


def test_a_transpose_whose_short_axis_varies_is_right():
    jitted = fuser.jit(renamed(lambda x: x * 3, "short_axis"))
    for count in (1, 2, 17, 3):
        x = whole(8, 127, 6, 3, count).transpose(1, 3, 0, 2, 4)
        np.testing.assert_array_equal(jitted(x), x * 3)


def test_the_first_shape_gets_a_kernel_of_its_own():
    function = renamed(softmax, "first_shape")
    sizes = [plan_of(function, blank(count, 64)).kernels[0].kernel.sizes for count in (1000, 1001, 1000)]
    assert [bool(given) for given in sizes] == [False, True, False]


def test_equal_kernels_of_a_plan_share_a_binary():
    def scans(*arrays):
        return [np.cumsum(x, 1) for x in arrays]

    arrays = [whole(5, 9, seed=n) for n in range(4)]
    plan = plan_of(scans, *arrays)
    assert plan.kernels[1].kernel == plan.kernels[2].kernel
    assert "the binary of kernel 1, on x2, out2" in explain(plan)
    np.testing.assert_equal(fuser.jit(scans)(*arrays), scans(*arrays))


def test_an_update_of_many_arrays_compiles_few_kernels():
    def descend(weights, gradients):
        for weight, gradient in zip(weights, gradients, strict=True):
            weight -= gradient

    ours, theirs, gradients = ([whole(size, seed=seed) for size in range(70, 170)] for seed in (0, 0, 1))
    before = compile_count()
    fuser.jit(descend)(ours, gradients)
    descend(theirs, gradients)
    np.testing.assert_equal(ours, theirs)
    assert compile_count() - before <= 4
