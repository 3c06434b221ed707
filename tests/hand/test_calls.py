"""From a call to its nests, and back to a function."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import fuser
from fuser import ScheduleError
from tests.hand.checking import Case, extents, headers, numbers, softmax, spread


def test_each_named_stage_reduction_and_output_has_its_own_loops():
    case = Case(spread, numbers(6, 10))
    nest = case.check(case.nest)
    assert isinstance(nest, fuser.LoopNest)
    assert {stage: extents(nest, stage) for stage in nest.stages} == {
        "e": [6, 10],
        "hi": [6, 10],
        "min": [6, 10],
        "out": [6],
    }
    assert len(headers(nest)) == 7


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int8])
@pytest.mark.parametrize("fold", [np.sum, np.mean, np.argmax])
def test_a_named_reduction_has_the_reduced_loop(fold, dtype):
    nest = Case(lambda x: fuser.stage("r", fold(x, axis=1, keepdims=True)) + 1, numbers(3, 4, dtype=dtype)).nest
    assert (nest.stages, extents(nest, "r")) == (("r", "out"), [3, 4])


def test_a_named_view_is_read_by_its_own_views_until_it_is_written():
    def views(x):
        t = fuser.stage("t", x.T[1:])
        before = t[::-1, 1:] + 1
        t[0] = 5
        return before, t[:2] * 2

    case = Case(views, numbers(4, 6))
    assert extents(case.check(case.nest), "t") == [5, 4]


def test_names_are_made_distinct():
    def twice(x):
        return fuser.stage("x", fuser.stage("x", x + 1) * 2).sum() + x.sum()

    case = Case(twice, numbers(5))
    assert case.check(case.nest).stages == ("x", "x_2", "sum", "sum_2", "out")


def swap(x, y):
    x[...], y[...] = y[::-1].copy(), x.copy()


PROGRAMS = {
    "numbers": (lambda x, scale, n: x * scale + n, numbers(5), 0.5, 3),
    "no loops": (lambda x: x + 1, numbers()),
    "empty": (lambda x: (x + 1, x.sum(axis=0)), numbers(0, 3)),
    "nothing to do": (lambda x: x * 2, numbers(0, 3)),
    "the same twice": (lambda x: (y := fuser.stage("y", x + 1), y.copy()), numbers(4)),
    "constants": (lambda x: x * np.array([1, 5, 2], np.float32), numbers(2, 3)),
    "transposed reduction": (lambda x: x.sum(axis=1).T.copy(), numbers(3, 4, 3)),
    "swap": (swap, numbers(6), numbers(6) + 1),
    "strided update": (lambda x: x.__setitem__((slice(None, None, 2), 1), x.sum(axis=1)[::2]), numbers(5, 3)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_any_program_runs_as_serial_loops_and_as_built_in_ones(name):
    case = Case(*PROGRAMS[name])
    for nest in (case.nest, *case.jitted.schedules(*case.arguments)):
        assert str(case.check(nest))


def test_a_strided_argument_keeps_its_dimensions():
    x = numbers(9, 8)[::-2, 1:].T
    nest = fuser.jit(spread, device="emulator").loops(x)
    assert "float32 x[7, 5]" in str(nest)
    np.testing.assert_allclose(nest.compile()(x), spread(x), rtol=1e-6)


def test_a_bad_index_raises_before_an_argument_changes():
    def gather(x, at):
        x[:2] = x[at]

    x = numbers(5)
    compiled = Case(gather, x, np.array([4, 3])).nest.compile()
    with pytest.raises(IndexError):
        compiled(x, np.array([0, 5]))
    np.testing.assert_array_equal(x, numbers(5))


def test_the_compiled_function_takes_new_values_and_refuses_other_layouts():
    compiled = Case(lambda x, scale: {"y": x * scale}, numbers(4, 6), 2.0).nest.compile()
    np.testing.assert_array_equal(compiled(numbers(4, 6) + 1, scale=3.0)["y"], (numbers(4, 6) + 1) * 3)
    for other in (numbers(4, 7), numbers(6, 4).T, numbers(4, 6, dtype=np.float64), numbers(25)[1:].reshape(4, 6)):
        with pytest.raises(ScheduleError, match=r"made for float32\[4, 6\] on emulator"):
            compiled(other, 2.0)


def test_changed_state_is_not_missed():
    state = {"step": np.negative}
    compiled = Case(lambda x: state["step"](x), numbers(4)).nest.compile()
    np.testing.assert_array_equal(compiled(numbers(4)), -numbers(4))
    state["step"] = np.abs
    with pytest.raises(ScheduleError, match="what the function does"):
        compiled(numbers(4))


def test_a_compiled_function_takes_no_parameters():
    with pytest.raises(ScheduleError, match="scheduled by hand"):
        Case(spread, numbers(4, 6)).nest.compile().with_params(threads=64)


def test_a_library_product_has_no_loops():
    def product(a, b):
        return (a @ b) + 1

    a = numbers(200, 200)
    jitted = fuser.jit(product, device="emulator")
    with pytest.raises(ScheduleError, match="goes to a library"):
        jitted.loops(a, a)
    (nest,) = jitted.schedules(a, a)
    np.testing.assert_array_equal(nest.compile()(a, a), product(a, a))


def test_a_built_in_schedule_can_be_changed():
    case = Case(softmax, numbers(9, 300))
    (nest,) = case.jitted.with_params(threads=64).schedules(*case.arguments)
    assert "KERNEL(64," in nest.cuda()
    changed = case.check(nest.cache_write("out", nest.loops_of("out")[0], "shared"))
    assert "out_shared" in changed.compile().explain(*case.arguments)


def test_each_kernel_of_a_plan_has_a_schedule():
    case = Case(lambda x: x.sum(axis=0).sum() + x.T.reshape(-1)[::2], numbers(9, 30))
    nests = case.jitted.schedules(*case.arguments)
    assert len(nests) == len(case.jitted.bind(*case.arguments).plan.kernels) > 1
    for nest in nests:
        case.check(nest.cache_write(nest.stages[-1]))


def test_a_formula_is_plain_numpy_outside_a_trace():
    x = numbers(5, 6)
    result = fuser.compute("d", (range(1, 5), 6), lambda i, j: x[i, j] - x[i - 1, 5 - j])
    np.testing.assert_array_equal(result, x[1:] - x[:-1, ::-1])
    assert fuser.compute("one", (2, 3), lambda i, j: 1.5).tolist() == [[1.5] * 3] * 2


def test_a_formula_follows_numpys_rules():
    def wrapped(x):
        return fuser.compute(
            "f", (4, 3), lambda i, j: np.where(i > 0, x[i - 1, j], -1) + x[(i + j) % 4, j // 2] + i / 2
        )

    case = Case(wrapped, numbers(4, 3))
    case.check(case.nest)
    np.testing.assert_array_equal(case.jitted(*case.arguments), wrapped(*case.arguments))
    with pytest.raises(IndexError):
        fuser.jit(lambda x: fuser.compute("f", 4, lambda i: x[i + 1]), device="emulator")(numbers(4))
    with pytest.raises(ValueError, match="count up by 1"):
        fuser.compute("f", (range(0, 6, 2),), lambda i: i)
    with pytest.raises(TypeError, match="name is a string"):
        fuser.compute("", 3, lambda i: i)


def test_a_formula_may_divide_one_index_by_another():
    def quotients(x):
        return fuser.compute("f", (range(-7, 9), range(1, 5)), lambda i, j: x[i % j] + i // j)

    case = Case(quotients, numbers(4))
    np.testing.assert_array_equal(case.jitted(*case.arguments), quotients(*case.arguments))
    case.check(case.nest.shift(case.nest.loops_of("f")[1], 3))


def test_a_formula_may_change_its_indices():
    def later(x):
        def element(i, j):
            i += 1
            return x[i, j]

        return fuser.compute("f", (3, 2), element)

    case = Case(later, numbers(4, 2))
    assert "f[i, j] = x[i + 1, j];" in str(case.check(case.nest))


def test_a_store_of_another_dtype_is_refused():
    with pytest.raises(ScheduleError, match="f holds int32, so it cannot store float32"):
        Case(lambda x: fuser.compute("f", 4, lambda i: x[i], dtype=np.int32), numbers(4))
    store = Case(spread, numbers(3, 4)).nest.statement("e")
    (buffer,) = store.targets
    assert (buffer.dtype, [size.hi for size in buffer.shape]) == (np.float32, [3, 4])
    with pytest.raises(ScheduleError, match="e holds int32"):
        replace(store, targets=(replace(buffer, dtype=np.dtype(np.int32)),))
