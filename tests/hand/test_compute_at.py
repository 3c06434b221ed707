import numpy as np
import pytest

import fuser
from fuser import ScheduleError
from tests.hand.checking import Case, blur, chain, extents, headers, lines, numbers, softmax, spread


def test_two_reductions_of_one_value_share_one_loop_and_a_scalar():
    case = Case(spread, numbers(6, 10))
    _, column = case.nest.loops_of("hi")
    nest = case.check(case.nest.compute_at("e", column))
    assert headers(nest) == ["for i in 0..6", "for j in 0..10"]
    assert "float32 e /* register */;" in lines(nest)


def test_the_readers_are_fused_down_to_where_they_meet():
    case = Case(spread, numbers(6, 10))
    (row, column), (other_row, _) = case.nest.loops_of("hi"), case.nest.loops_of("min")
    nest = case.nest.compute_at("e", column)
    assert nest.loops_of("min") == nest.loops_of("hi")
    assert nest.loops_of("out") == (row,)
    nest = case.check(nest.bind(other_row, "blockIdx.x").bind(column, "threadIdx.x"))
    assert nest.cuda().count("KERNEL") == 1


def test_the_readers_are_fused_no_further_than_the_loop():
    case = Case(spread, numbers(6, 10))
    row, _ = case.nest.loops_of("hi")
    nest = case.check(case.nest.compute_at("e", row))
    assert headers(nest) == ["for i in 0..6", *["for j in 0..10"] * 3]
    assert "float32 e[10] /* register */;" in lines(nest)


def test_it_moves_a_stage_inward_and_back_out():
    case = Case(spread, numbers(6, 10))
    row, column = case.nest.loops_of("hi")
    inner = case.check(case.nest.compute_at("e", row).compute_at("e", column))
    assert "float32 e /* register */;" in lines(inner)
    assert "float32 e[10] /* register */;" in lines(case.check(inner.compute_at("e", row)))


@pytest.mark.parametrize("factor", [3, 4, 16])
def test_another_reader_is_split_as_the_loop_was(factor):
    case = Case(spread, numbers(7, 10))
    row, column = case.nest.loops_of("hi")
    nest = case.nest.split_with_mask(row, 2).split_with_mask(column, factor)
    nest = case.check(nest.compute_at("e", nest.inside(column, 1)[0]))
    assert nest.stages == ("e", "hi", "min", "out")
    assert "float32 e /* register */;" in lines(nest)
    assert sum(header.startswith("for i in") for header in headers(nest)) == 1


def test_another_reader_is_merged_as_the_loop_was():
    def two(x):
        e = fuser.stage("e", x + 1)
        return e * 2, e.T * 3

    case = Case(two, numbers(6, 10))
    row, column = case.nest.loops_of("out0")
    nest = case.check(case.nest.merge(row, column).split_with_mask(row, 8).compute_at("e", row))
    assert nest.stages == ("e", "out0", "out1")
    assert "float32 e[8] /* register */;" in lines(nest)


def test_the_temporary_covers_the_halo():
    case = Case(blur, numbers(11, 13))
    row, column = case.nest.loops_of("out")
    nest = case.nest.split_with_mask(row, 4).split_with_mask(column, 3)
    nest = nest.reorder_axis(nest.inside(row, 1)[0], column)
    nest = case.check(nest.compute_at("p", column))
    assert "float32 p[6, 5] /* register */;" in lines(nest)


def test_a_halo_is_passed_between_threads():
    case = Case(blur, numbers(9, 40))
    row, column = case.nest.loops_of("out")
    nest = case.nest.compute_at("p", row).bind(row, "blockIdx.x").bind(column, "threadIdx.x")
    nest = case.check(nest.bind(nest.loops_of("p")[-1], "threadIdx.x"))
    assert "float32 p[3, 40] /* shared */;" in lines(nest)
    assert "__syncthreads" in nest.cuda()


def test_the_temporary_covers_reads_that_lie_apart():
    def apart(x):
        p = fuser.stage("p", x * 2)
        return p[:5] + p[7:12]

    case = Case(apart, numbers(20))
    nest = case.check(case.nest.compute_at("p", *case.nest.loops_of("out")))
    assert "float32 p[8] /* register */;" in lines(nest)


def test_the_temporary_covers_the_halos_of_all_readers():
    def two(x):
        p = fuser.stage("p", x * x)
        return p[1:] - p[:-1], p[3:] + p[:-3]

    case = Case(two, numbers(20))
    nest = case.check(case.nest.compute_at("p", *case.nest.loops_of("out0")))
    assert headers(nest) == ["for i in 0..19", "for i_2 in 0..4"]


def test_a_halo_may_reach_outside_the_stage():
    def padded(x):
        p = np.pad(fuser.stage("p", x + 20), 1)
        return p[2:] + p[:-2]

    case = Case(padded, numbers(70))
    (i,) = case.nest.loops_of("out")
    nest = case.nest.split_with_mask(i, 32).compute_at("p", i).bind(i, "blockIdx.x")
    case.check(nest.bind(nest.loops_of("p")[-1], "threadIdx.x").bind(nest.loops_of("out")[-1], "threadIdx.x"))


def test_stages_between_move_in_too():
    case = Case(chain, numbers(19))
    (i,) = case.nest.loops_of("out")
    nest = case.check(case.nest.split_with_mask(i, 4).compute_at("a", i))
    assert (extents(nest, "a"), extents(nest, "b")) == ([4, 7], [4, 6])


def test_a_stage_takes_along_what_was_computed_in_it():
    case = Case(chain, numbers(19))
    (i,) = case.nest.loops_of("out")
    nest = case.nest.compute_at("a", *case.nest.loops_of("b"))
    nest = case.check(nest.split_with_mask(i, 4).compute_at("b", i))
    assert extents(nest, "a") == [4, 6, 2]
    assert "float32 a[2] /* register */;" in lines(nest)


def test_a_stage_keeps_its_own_splits_and_bindings():
    case = Case(softmax, numbers(5, 70))
    (own_row, own), (row, _) = case.nest.loops_of("e"), case.nest.loops_of("out")
    nest = case.nest.split_with_mask(own, 32).bind(own_row, "blockIdx.x")
    nest = case.check(nest.bind(nest.inside(own, 1)[0], "threadIdx.x").compute_at("e", row))
    assert extents(nest, "e") == [5, 3, 32]
    assert nest.current(own_row) is row
    assert "for j_1 in 0..32 /* threadIdx.x */" in headers(nest)


def test_a_tail_gets_its_own_copy():
    case = Case(chain, numbers(20))
    (i,) = case.nest.loops_of("out")
    nest = case.check(case.nest.split_with_tail(i, 5).compute_at("b", i))
    assert (extents(nest, "b"), extents(nest, "b_2")) == ([3, 7], [4])


def test_reductions_and_scans_move_whole():
    def centred(x):
        return fuser.stage("run", np.cumsum(x, axis=1)) - fuser.stage("s", x.sum(axis=1, keepdims=True))

    case = Case(centred, numbers(5, 9))
    row, _ = case.nest.loops_of("out")
    nest = case.check(case.nest.compute_at("s", row).compute_at("run", row).bind(row, "threadIdx.x"))
    assert {"float32 s /* register */ = 0.0;", "float32 run[9] /* register */;"} <= set(lines(nest))


@pytest.mark.parametrize(("host", "needy"), [("sum", "out"), ("out", "sum")])
def test_a_reader_that_needs_the_whole_row_is_named_with_a_legal_loop(host, needy):
    nest = Case(softmax, numbers(4, 6)).nest
    with pytest.raises(
        ScheduleError, match=f"{needy} needs all of e before j starts; compute it at one of .*i of {host}"
    ):
        nest.compute_at("e", nest.loops_of(host)[1])


def test_refusals():
    nest = Case(chain, numbers(19)).nest
    (a,), (b,), (i,) = map(nest.loops_of, nest.stages)
    with pytest.raises(ScheduleError, match="out is an output"):
        nest.compute_at("out", b)
    with pytest.raises(ScheduleError, match="nothing inside i needs b; compute it at one of i of out"):
        nest.compute_at("b", a)
    with pytest.raises(ScheduleError, match="before rewriting any loops"):
        nest.split_with_mask(b, 4).compute_at("b", i)
    with pytest.raises(ScheduleError, match="b was cut"):
        nest.split_with_tail(b, 4).compute_at("b", i)
    with pytest.raises(ScheduleError, match="would both be bound"):
        nest.bind(i, "blockIdx.x").bind(b, "blockIdx.x").compute_at("b", i)
