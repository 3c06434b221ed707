import itertools

import numpy as np
import pytest

import fuser
from fuser import ScheduleError
from fuser.integers import ceildiv
from tests.hand.checking import Case, chain, extents, headers, lines, numbers, row_sums, softmax, spread


def doubled(x):
    return x * 2


def from_five(x):
    return fuser.compute("A", (range(5, 16),), lambda i: x[i] * i)


@pytest.mark.parametrize(("size", "masked"), [(12, False), (13, True), (3, True)])
def test_a_mask_stays_only_where_it_is_needed(size, masked):
    case = Case(doubled, numbers(size))
    nest = case.check(case.nest.split_with_mask(*case.nest.loops_of("out"), np.int64(4)))
    assert extents(nest, "out") == [ceildiv(size, 4), 4]
    assert any(line.startswith("if ") for line in lines(nest)) == masked


@pytest.mark.parametrize(
    ("size", "loops"),
    [
        (14, ["for i in 0..3", "for i_1 in 0..4", "for i_tail in 12..14"]),
        (12, ["for i in 0..3", "for i_1 in 0..4"]),
        (3, ["for i_1 in 0..3"]),
    ],
)
def test_a_tail_follows_only_where_it_is_needed(size, loops):
    case = Case(doubled, numbers(size))
    nest = case.check(case.nest.split_with_tail(*case.nest.loops_of("out"), 4))
    assert headers(nest) == loops
    assert "if " not in str(nest)


@pytest.mark.parametrize("to", ["blockIdx.y", "threadIdx.x"])
@pytest.mark.parametrize("split", ["split_with_mask", "split_with_tail"])
def test_the_outer_loop_keeps_the_binding(split, to):
    case = Case(doubled, numbers(23))
    (i,) = case.nest.loops_of("out")
    nest = case.check(getattr(case.nest.bind(i, to), split)(i, 4))
    assert [header for header in headers(nest) if "/*" in header] == [headers(nest)[0]]
    assert headers(nest)[0].endswith(f"/* {to} */")


def test_a_tail_of_a_reduction_feeds_the_same_result():
    def folds(x):
        return x.sum(axis=1), x.argmax(axis=1), x.var(axis=1)

    case = Case(folds, numbers(5, 23))
    nest = case.nest
    for stage in ("sum", "argmax", "deviations"):
        row, column = nest.loops_of(stage)
        nest = nest.split_with_tail(column, 4).bind(column, "threadIdx.x").split_with_tail(row, 2)
    case.check(nest)


def test_a_buffer_may_be_made_in_two_launches():
    case = Case(chain, numbers(23))
    (i,) = case.nest.loops_of("a")
    nest = case.nest.bind(i, "blockIdx.x").split_with_tail(i, 4)
    case.check(nest.bind(*nest.loops_of("a_tail"), "threadIdx.x"))


def test_a_loop_of_one_iteration_can_be_rewritten():
    case = Case(softmax, numbers(1, 6))
    row, _ = case.nest.loops_of("e")
    nest = case.nest.split_with_mask(row, 4)
    case.check(nest.bind(nest.inside(row, 1)[0], "threadIdx.x").compute_at("max", row))


def test_normalize():
    case = Case(from_five, numbers(16, dtype=np.int64))
    (i,) = case.nest.loops_of("A")
    assert lines(case.check(case.nest))[:2] == ["for i in 5..16 {", "A[i - 5] = x[i] * int64(i);"]
    nest = case.check(case.nest.normalize(i))
    assert lines(nest)[:2] == ["for i in 0..11 {", "A[i] = x[i + 5] * int64(i + 5);"]
    assert str(nest.normalize(i)) == str(nest)


def test_normalize_changes_one_loop_of_several():
    case = Case(lambda x: fuser.compute("A", (range(-2, 2), range(3, 6)), lambda i, j: x[i + 2, j] + i), numbers(4, 6))
    i, j = case.nest.loops_of("A")
    assert headers(case.check(case.nest.normalize(i))) == ["for i in 0..4", "for j in 3..6"]
    assert headers(case.check(case.nest.normalize(j))) == ["for i in -2..2", "for j in 0..3"]


@pytest.mark.parametrize("split", ["split_with_mask", "split_with_tail"])
def test_a_split_normalizes_first(split):
    case = Case(from_five, numbers(16))
    (i,) = case.nest.loops_of("A")
    for nest in (case.nest, case.nest.normalize(i)):
        assert headers(case.check(getattr(nest, split)(i, 4)))[0].startswith("for i in 0..")


def test_unrolling_shows_the_copies():
    case = Case(lambda: fuser.compute("A", 3, lambda x: x * 2))
    nest = case.check(case.nest.unroll(*case.nest.loops_of("A")))
    assert lines(nest) == ["A[0] = 0;", "A[1] = 2;", "A[2] = 4;"]


def test_unrolling_an_outer_loop_or_one_that_starts_above_zero():
    case = Case(lambda x: fuser.compute("A", (range(1, 3), 4), lambda i, j: x[i, j]), numbers(3, 4))
    i, j = case.nest.loops_of("A")
    assert lines(case.check(case.nest.unroll(i)))[:3] == ["/* i = 1 */ {", "for j in 0..4 {", "A[0, j] = x[1, j];"]
    assert sum(line.startswith("A[") for line in lines(case.check(case.nest.unroll(i, j)))) == 8


def test_each_unrolled_copy_has_its_own_temporaries_and_masks():
    case = Case(spread, numbers(2, 3))
    _, column = case.nest.loops_of("hi")
    nest = case.nest.compute_at("e", column).split_with_mask(column, 2)
    nest = case.check(nest.unroll(column, *nest.inside(column, 1)))
    assert [line for line in lines(nest) if line.startswith("e = ")] == [f"e = exp(x[i, {n}]);" for n in range(3)]


@pytest.mark.parametrize(("a", "b"), list(itertools.permutations(range(3), 2)))
def test_any_two_loops_change_places(a, b):
    case = Case(doubled, numbers(2, 3, 4))
    loops = list(case.nest.loops_of("out"))
    nest = case.check(case.nest.reorder_axis(loops[a], loops[b]))
    loops[a], loops[b] = loops[b], loops[a]
    assert list(nest.loops_of("out")) == loops
    assert str(nest.reorder_axis(loops[a], loops[b])) == str(case.nest)


def test_reordering_the_middle_nest_keeps_the_order_of_all():
    def three(x):
        return fuser.stage("a", x + 1), fuser.stage("b", x + 2), fuser.stage("c", x + 3)

    case = Case(three, numbers(2, 3, 4))
    m, _, k = case.nest.loops_of("b")
    nest = case.check(case.nest.reorder_axis(m, k))
    assert [line[0] for line in lines(nest) if " = " in line] == ["a", "b", "c"]
    assert "".join(header[4] for header in headers(nest)) == "ijkkjiijk"


def test_reordering_moves_a_reductions_initialiser_out():
    case = Case(lambda x: x.sum(axis=1), numbers(4, 6))
    assert lines(case.nest)[:2] == ["for i in 0..4 {", "float32 sum /* register */ = 0.0;"]
    nest = case.check(case.nest.reorder_axis(*case.nest.loops_of("sum")))
    assert lines(nest)[:3] == ["float32 sum[4] /* register */ = 0.0;", "for j in 0..6 {", "for i in 0..4 {"]


def test_statements_between_the_two_loops_keep_their_order():
    def around(x, w):
        before = fuser.stage("before", w * 2)
        return fuser.stage("s", (x * before[:, None]).sum(axis=1)) + before

    case = Case(around, numbers(4, 6), numbers(4))
    nest = case.nest.compute_at("before", *case.nest.loops_of("out"))
    assert headers(nest) == ["for i in 0..4", "for j in 0..6"]
    nest = case.check(nest.reorder_axis(*nest.loops_of("s")))
    assert nest.stages == ("before", "s", "out")
    assert "".join(header[4] for header in headers(nest)) == "ijii"


def test_a_dependence_that_forbids_reordering_is_named():
    case = Case(lambda x: np.cumsum(x, axis=1), numbers(4, 12))
    row, column = case.nest.loops_of("sum")
    nest = case.check(case.nest.reorder_axis(row, column).split_with_mask(column, 4))
    with pytest.raises(ScheduleError, match="each element of sum depends on the one before; keep j, j_1 in order"):
        nest.reorder_axis(column, *nest.inside(column, 1))


def test_merge_and_vectorize():
    case = Case(doubled, numbers(6, 10))
    i, j = case.nest.loops_of("out")
    nest = case.nest.merge(i, j)
    assert headers(nest) == ["for i in 0..60"]
    nest = nest.split_with_mask(i, 4)
    nest = case.check(nest.vectorize(*nest.inside(i, 1)).bind(i, "threadIdx.x"))
    assert "load_words<4>" in nest.cuda()
    assert "store_words<4>" in nest.cuda()


def test_shift_reverse_share_and_detach():
    case = Case(chain, numbers(20))
    (a,), (b,) = case.nest.loops_of("a"), case.nest.loops_of("b")
    nest = case.check(case.nest.share(a, b).shift(b, 3).reverse(a))
    assert extents(nest, "a") == extents(nest, "b") == [23]
    nest = case.check(nest.detach("b", a).split_with_mask(a, 4))
    assert (extents(nest, "a"), extents(nest, "b")) == ([6, 4], [23])


REFUSALS = {
    r"positive integers, not by \[0\]": lambda nest, i, j: nest.split_with_mask(j, 0),
    r"positive integers, not by \[2.0\]": lambda nest, i, j: nest.split_with_tail(j, 2.0),
    "split or shift by less": lambda nest, i, j: nest.split_with_mask(j, 2**70),
    "'row' is no loop": lambda nest, i, j: nest.bind("row", "blockIdx.x"),
    "no loop of this nest": lambda nest, i, j: nest.split_with_mask("j", 2),
    "reduces only some of i and j": lambda nest, i, j: nest.detach("out", i).merge(i, j),
    "merge takes different loops": lambda nest, i, j: nest.merge(j, j),
    "before binding": lambda nest, i, j: nest.unroll(j).merge(i, j),
    "blocks cannot meet; rfactor it first": lambda nest, i, j: nest.bind(j, "blockIdx.x"),
    "would both be bound to threadIdx.x": lambda nest, i, j: nest.bind(i, "threadIdx.x").bind(j, "threadIdx.x"),
    "already bound to threadIdx.x": lambda nest, i, j: nest.bind(j, "threadIdx.x").unroll(j),
    "one of threadIdx.x": lambda nest, i, j: nest.bind(j, "warp"),
    "6 iterations; split off": lambda nest, i, j: nest.vectorize(j),
    "split it first": lambda nest, i, j: nest.vectorize(i).split_with_mask(i, 2),
    "5 iterations; split off": lambda nest, i, j: nest.vectorize(i).shift(i, 1),
    "leaves no two parts": lambda nest, i, j: nest.cut(j, 6),
    "an integer, or arithmetic": lambda nest, i, j: nest.shift(j, 0.5),
    "is at least 0": lambda nest, i, j: nest.shift(j, -1),
    "cannot depend on a loop it reduces": lambda nest, i, j: nest.detach("out", i).shift(i, j),
    "are both loops of sum": lambda nest, i, j: nest.share(j, i),
    "reduces over part of a cluster": lambda nest, i, j: nest.bind([i, j], "cluster"),
    "1 or more": lambda nest, i, j: nest.launch(resident=0),
    "some of the arrays x, out": lambda nest, i, j: nest.launch(streaming=["y"]),
    "x, out, not 3": lambda nest, i, j: nest.launch(streaming=3),
    "True or False, not 'yes'": lambda nest, i, j: nest.launch(cooperative="yes"),
    "bind loops to thread": lambda nest, i, j: nest.bind(j, ["threadIdx.x"]),
    "there is no stage 3": lambda nest, i, j: nest.rfactor(3, keep=j),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_an_illegal_operation_is_refused_at_once(cause):
    def sums(x):
        return x.sum(axis=1)

    nest = Case(sums, numbers(4, 6)).nest
    with pytest.raises(ScheduleError, match=cause):
        REFUSALS[cause](nest, *nest.loops_of("sum"))


def test_a_count_may_be_one_of_numpys_integers():
    case = Case(doubled, numbers(4, 6))
    row, _ = case.nest.loops_of("out")
    plain, wrapped = (case.nest.cache("x", row, "shared", ahead=n).launch(resident=n) for n in (2, np.int64(2)))
    assert case.check(wrapped).cuda() == plain.cuda()


def test_a_handle_is_refused_once_two_loops_that_replaced_each_other_are_gone():
    def two(x):
        return fuser.stage("b", x * 2), fuser.stage("a", x + 1) * 3

    nest = Case(two, numbers(4, 6)).nest
    (_, a), (row, b), (out_row, out) = map(nest.loops_of, ("a", "b", "out1"))
    nest = nest.share(a, b).compute_at("a", out).share(a, out).share(row, out_row).merge(row, a)
    with pytest.raises(ScheduleError, match="is no loop of this nest"):
        nest.unroll(a)


def test_refusals_across_stages():
    nest = Case(softmax, numbers(4, 6)).nest
    (row, column), (other_row, other_column) = nest.loops_of("e"), nest.loops_of("out")
    with pytest.raises(ScheduleError, match="loops of e and out; reorder two loops of one stage"):
        nest.reorder_axis(row, other_column)
    with pytest.raises(ScheduleError, match="name the longest first"):
        nest.share(row, other_column)
    with pytest.raises(ScheduleError, match="out has only some of i and j"):
        nest.share(row, other_row).merge(row, column)


def test_a_scan_is_not_cut_reversed_or_spread_over_blocks():
    nest = Case(lambda x: np.cumsum(x), numbers(10)).nest
    (i,) = nest.loops_of("sum")
    with pytest.raises(ScheduleError, match="use split_with_mask"):
        nest.split_with_tail(i, 4)
    with pytest.raises(ScheduleError, match="must run forward"):
        nest.reverse(i)
    with pytest.raises(ScheduleError, match="bind at most one of its scanned loops, to threads"):
        nest.bind(i, "blockIdx.x")


def test_a_limit_on_size_waits_for_compile_and_a_split_cures_it():
    case = Case(row_sums, numbers(2, 3000))
    _, column = case.nest.loops_of("s")
    nest = case.nest.bind(column, "threadIdx.x")
    with pytest.raises(ScheduleError, match="3008 threads in a block are more than the 1024"):
        nest.compile()
    case.check(nest.split_with_mask(column, 50))
