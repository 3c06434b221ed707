"""Caches, partial results, and the barriers and launches that lowering adds."""

import numpy as np
import pytest

import fuser
from fuser import ScheduleError
from tests.hand.checking import Case, blur, chain, extents, lines, numbers, row_sums, softmax


def launches(nest):
    return nest.cuda().count("KERNEL")


@pytest.mark.parametrize("to", ["threadIdx.x", "threadIdx.z", "clusterIdx.x"])
def test_a_bound_reduction_is_combined(to):
    case = Case(row_sums, numbers(5, 13))
    row, column = case.nest.loops_of("s")
    case.check(case.nest.bind(column, to).bind(row, "threadIdx.y"))


@pytest.mark.parametrize(("to", "memory"), [(None, "register"), ("threadIdx.x", "register"), ("blockIdx.x", "global")])
def test_partial_results_are_sized_for_all_their_accesses(to, memory):
    case = Case(lambda x: fuser.stage("s", (x[:-5] * x[5:]).sum()), numbers(50))
    (i,) = case.nest.loops_of("s")
    nest = case.nest.split_with_mask(i, 8).rfactor("s", keep=i, fresh=i if to != "threadIdx.x" else ())
    nest = case.check(nest.bind(i, to) if to else nest)
    assert extents(nest, "s_partial") == [6, 8]
    assert any(line.startswith("float32 s_partial") and memory in line for line in lines(nest))
    assert launches(nest) == 1 + (memory == "global")


def test_partial_results_of_an_inner_loop():
    case = Case(row_sums, numbers(3, 21))
    _, column = case.nest.loops_of("s")
    nest = case.nest.split_with_mask(column, 4)
    nest = case.check(nest.rfactor("s", keep=nest.inside(column, 1)))
    assert "float32 s_partial[4] /* register */ = 0.0;" in lines(nest)


@pytest.mark.parametrize("memory", ["register", "shared"])
def test_a_read_and_a_write_are_cached(memory):
    case = Case(blur, numbers(6, 9))
    nest = case.nest.compute_inline("p")
    row, column = nest.loops_of("out")
    nest = nest.bind(row, "blockIdx.x").bind(column, "threadIdx.x")
    nest = case.check(nest.cache("x", row, memory).cache_write("out", row, memory))
    assert f"float32 out_{memory}[7] /* {memory} */;" in lines(nest)
    assert ("__syncthreads" in nest.cuda()) == (memory == "shared")


@pytest.mark.parametrize("ahead", [None, 0, 1, 2])
def test_a_shared_copy_is_not_overwritten_while_others_read_it(ahead):
    case = Case(lambda x: x[:, ::-1] + np.pad(x, ((1, 0), (0, 0)))[:-1], numbers(5, 128))
    row, column = case.nest.loops_of("out")
    nest = case.nest.cache("x", row, "shared", ahead=ahead)
    for stage in ("x_shared", "x_shared_2"):
        _, own = nest.loops_of(stage)
        nest = nest.split_with_mask(own, 4)
        nest = nest.bind(own, "threadIdx.x").vectorize(*nest.inside(own, 1))
    case.check(nest.bind(column, "threadIdx.x"))


def test_an_asynchronous_copy_gets_a_barrier_after_its_wait():
    def late(x, y):
        return fuser.stage("s", y.sum()) + x

    case = Case(late, numbers(256), numbers(64))
    nest = case.nest.share(*case.nest.loops_of("out"), *case.nest.loops_of("s"))
    (i,) = nest.loops_of("out")
    nest = nest.bind(i, "threadIdx.x").cache("x", None, "shared", ahead=0)
    (own,) = nest.loops_of("x_shared")
    nest = nest.split_with_mask(own, 4)
    nest = case.check(nest.bind(own, "threadIdx.x").vectorize(*nest.inside(own, 1)))
    assert "fetch_words" in nest.cuda()


def test_stages_may_use_different_numbers_of_threads():
    case = Case(chain, numbers(70))
    nest = case.nest
    for stage in nest.stages:
        nest = nest.bind(*nest.loops_of(stage), "threadIdx.x")
    assert launches(case.check(nest)) == 1


def test_blocks_meet_at_the_end_of_a_launch_or_at_a_grid_barrier():
    case = Case(chain, numbers(20))
    nest = case.nest
    for stage in nest.stages:
        nest = nest.bind(*nest.loops_of(stage), "blockIdx.x")
    assert launches(case.check(nest)) == 3
    assert launches(case.check(nest.launch(cooperative=True))) == 1


def test_a_cooperative_launch_must_fit_the_device():
    nest = Case(chain, numbers(2000)).nest
    with pytest.raises(ScheduleError, match="must be resident"):
        nest.bind(*nest.loops_of("a"), "blockIdx.x").launch(cooperative=True).compile()


def test_a_large_temporary_passes_through_global_memory_inside_a_launch():
    case = Case(softmax, numbers(2, 13000) / 4)
    row, _ = case.nest.loops_of("out")
    nest = case.nest.compute_at("max", row).bind(row, "blockIdx.x")
    column = nest.loops_of("e")[1]
    nest = nest.split_with_mask(column, 64)
    nest = case.check(nest.bind(*nest.inside(column, 1), "threadIdx.x"))
    assert "float32 e[2, 13000] /* global */;" in lines(nest)
    assert launches(nest) == 1


def test_a_scan_in_pieces():
    case = Case(lambda x: np.cumsum(x), numbers(150))
    (i,) = case.nest.loops_of("sum")
    nest = case.nest.split_with_mask(i, 40).scan_in_pieces("sum", i)
    case.check(nest.bind(i, "blockIdx.x").bind(nest.loops_of("sum_own")[1], "threadIdx.x"))


def test_refusals():
    nest = Case(softmax, numbers(4, 6)).nest
    row, column = nest.loops_of("out")
    with pytest.raises(ScheduleError, match="nothing reads 'y'; the buffers that are read are"):
        nest.cache("y")
    with pytest.raises(ScheduleError, match="nothing inside i reads x; cache it at a loop of max, e"):
        nest.cache("x", row)
    with pytest.raises(ScheduleError, match="one of 'register', 'shared', not 'global'"):
        nest.cache_write("out", row, "global")
    with pytest.raises(ScheduleError, match="only a copy in 'shared' memory"):
        nest.cache("e", row, ahead=1)
    with pytest.raises(ScheduleError, match="at a serial loop that it varies with"):
        nest.cache("x", None, "shared", ahead=1)
    with pytest.raises(ScheduleError, match="e is no reduction"):
        nest.rfactor("e", keep=[])
    with pytest.raises(ScheduleError, match="sum has no loop j"):
        nest.rfactor("sum", keep=[column])
    held = nest.cache("e", row, own_loops=True)
    with pytest.raises(ScheduleError, match="read by other threads than write it; keep it in shared memory"):
        held.bind(held.loops_of("e_register")[1], "threadIdx.x")


@pytest.mark.parametrize("ahead", [1, 2])
def test_a_copy_in_an_unrolled_loop_is_fetched_ahead_in_the_loop_that_it_shares(ahead):
    case = Case(lambda x: x * 2, numbers(7, 16))
    _, column = case.nest.loops_of("out")
    nest = case.nest.cache("x", column, "shared", ahead=ahead)
    case.check(nest)
    case.check(nest.unroll(column))
    nest = nest.split_with_mask(column, 4)
    case.check(nest.vectorize(*nest.inside(column, 1)))


def test_a_masked_scan_reads_nothing_outside_its_mask():
    case = Case(lambda x, at: np.cumsum(x[:, at], axis=0), numbers(7, 5), np.array([4, -1, 0]))
    row, column = case.nest.loops_of("sum")
    case.check(case.nest.bind(row, "threadIdx.y").shift(column, 11))


def test_an_index_is_gathered_only_under_the_mask():
    case = Case(lambda x, at: x[at], numbers(7, 4), np.array([4, -1, 0]))
    row, column = case.nest.loops_of("out")
    case.check(case.nest.split_with_mask(row, 2).vectorize(column))


@pytest.mark.parametrize("size", [10, 23])
def test_a_partial_vector_stays_inside_a_temporary(size):
    case = Case(lambda x: fuser.stage("copy", x[1 : size + 1])[::-1], numbers(40))
    (i,) = case.nest.loops_of("copy")
    nest = case.nest.split_with_mask(i, 6)
    (inner,) = nest.inside(i, 1)
    nest = nest.split_with_mask(inner, 4).reverse(i)
    case.check(nest.vectorize(*nest.inside(inner, 1)))


def test_the_terms_of_an_unpaired_sum_have_all_its_loops():
    def repeated(x):
        wide = np.broadcast_to(x, (3, 8))
        e = np.exp(wide - wide.max())
        return e / e.sum()

    case = Case(repeated, numbers(8))
    (i, j), (out_i, out_j) = case.nest.loops_of("total"), case.nest.loops_of("out")
    nest = case.check(case.nest.share(i, out_i).share(j, out_j).unpair("total").merge(i, j))
    assert extents(nest, "total_term") == [24]


@pytest.mark.parametrize(("shift", "length"), [(0, 32), (8, 4)])
def test_a_scan_may_have_one_piece_or_empty_ones(shift, length):
    case = Case(lambda x: np.maximum.accumulate(x), -1 - np.abs(numbers(12, 5)))
    row, _ = case.nest.loops_of("max")
    nest = case.nest.shift(row, shift).split_with_mask(row, length).scan_in_pieces("max", row)
    case.check(nest.cache_write("max_before", None, "shared"))


def test_a_reduction_whose_terms_are_all_masked_still_has_a_result():
    case = Case(lambda x: x.max(axis=1), -1 - np.abs(numbers(4, 5)))
    row, column = case.nest.loops_of("max")
    case.check(case.nest.cut(column, row % 2).cache_write("max", None, "shared"))
    nest = case.nest.split_with_mask(column, 8)
    case.check(nest.cut(*nest.inside(column, 1), 6).cache_write("max_tail", None, "shared"))


def test_a_vector_of_padding_is_not_read_from_registers():
    case = Case(lambda x: np.pad(fuser.stage("b", fuser.stage("a", x + 1).copy()), ((0, 2), (0, 0))), numbers(3, 8))
    (row, _), (_, column) = case.nest.loops_of("out"), case.nest.loops_of("b")
    case.check(case.nest.vectorize(column).compute_at("b", row).cache("b", row).cache_write("b", row, "shared"))
    nest = case.nest.vectorize(column).compute_at("b", row)
    case.check(nest.bind(nest.loops_of("out")[1], "threadIdx.x").bind(row, "threadIdx.y"))
