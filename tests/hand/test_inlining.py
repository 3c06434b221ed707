import numpy as np
import pytest

import fuser
from fuser import ScheduleError
from tests.hand.checking import Case, blur, chain, headers, lines, numbers, spread


def test_it_shows_at_once_and_leaves_the_old_nest():
    case = Case(spread, numbers(4, 5))
    nest = case.check(case.nest.compute_inline("e"))
    assert nest.stages == ("hi", "min", "out")
    assert "hi[i] = maximum(hi[i], exp(x[i, j]));" in lines(nest)
    assert "e" in case.nest.stages


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_chain_inlines_in_any_order(order):
    case = Case(chain, numbers(12))
    assert case.check(case.nest.compute_inline(order[0]).compute_inline(order[1])).stages == ("out",)


@pytest.mark.parametrize("split", ["split_with_mask", "split_with_tail"])
def test_it_commutes_with_rewrites_of_the_reader(split):
    case = Case(blur, numbers(7, 13))
    row, column = case.nest.loops_of("out")

    def rewritten(nest):
        return getattr(nest.reorder_axis(row, column), split)(column, 4)

    before, after = rewritten(case.nest.compute_inline("p")), rewritten(case.nest).compute_inline("p")
    assert str(case.check(before)) == str(case.check(after))


def test_it_keeps_what_was_done_to_the_producers_reads():
    case = Case(chain, numbers(12))
    nest = case.check(case.nest.cache("x", None, "shared").compute_inline("a"))
    assert "x_shared[i + 1]" in str(nest)


def test_it_undoes_compute_at():
    case = Case(blur, numbers(7, 9))
    nest = case.nest.compute_at("p", case.nest.loops_of("out")[1]).compute_inline("p")
    assert str(case.check(nest)) == str(case.nest.compute_inline("p"))


def test_refusals():
    nest = Case(spread, numbers(4, 6)).nest
    row, column = nest.loops_of("e")
    with pytest.raises(ScheduleError, match="hi is a reduction"):
        nest.compute_inline("hi")
    with pytest.raises(ScheduleError, match="out is an output"):
        nest.compute_inline("out")
    for rewritten in (nest.split_with_mask(column, 2), nest.merge(row, column), nest.reverse(row)):
        with pytest.raises(ScheduleError, match="no plain loop variable; inline it before"):
            rewritten.compute_inline("e")
    with pytest.raises(ScheduleError, match="e was cut"):
        nest.cut(column, 2).compute_inline("e")
    with pytest.raises(ScheduleError, match="no stage 'f'; the stages are e, hi, min, out"):
        nest.compute_inline("f")


def test_an_output_that_is_also_read_is_refused():
    def both(x):
        e = fuser.stage("e", x + 1)
        return e, e.sum(axis=1)

    case = Case(both, numbers(4, 6))
    with pytest.raises(ScheduleError, match="e is an output"):
        case.nest.compute_inline("e")
    case.check(case.nest.compute_at("e", case.nest.loops_of("sum")[1]))


def test_a_random_value_is_bound_at_the_producers_depth():
    def noise():
        x = fuser.stage("X", fuser.random.uniform(4))
        return fuser.compute("A", (4, 5), lambda i, j: x[i])

    case = Case(noise)
    nest = case.check(case.nest.compute_inline("X"))
    assert [line[:8] for line in lines(nest)[:4]] == ["for i in", "let X = ", "for j in", "A[i, j] "]
    assert "A[i, j] = X;" in lines(nest)
    assert nest.cuda().index("philox") < nest.cuda().index("for (int j")
    result = nest.compile()()
    assert (result == result[:, :1]).all()
    assert len(set(result[:, 0])) == 4
    row, column = nest.loops_of("A")
    case.check(nest.reorder_axis(row, column).merge(column, row).split_with_mask(column, 3))


def test_other_draws_are_left_alone():
    def noise():
        return fuser.stage("X", fuser.random.uniform((4, 1))) + fuser.random.uniform((4, 5))

    case = Case(noise)
    nest = case.check(case.nest.compute_inline("X"))
    assert [line[:6] for line in lines(nest) if "philox" in line] == ["let X ", "out[i,"]


def test_draws_neither_cancel_nor_add_up():
    def noise():
        a, b = (fuser.stage(name, fuser.random.uniform(64)) for name in "ab")
        return a - b, a + b, a - a

    case = Case(noise)
    difference, total, nothing = case.check(case.nest.compute_inline("a").compute_inline("b")).compile()()
    assert difference.all()
    assert (total + difference != total - difference).all()
    assert not nothing.any()


def test_lets_and_allocations_stand_in_the_order_of_their_dependences():
    def interleaved(x):
        s = fuser.stage("s", x.sum(axis=1, keepdims=True))
        r = fuser.stage("r", s * fuser.random.uniform((4, 1)))
        t = fuser.stage("t", (x * r).max(axis=1, keepdims=True))
        return x + fuser.stage("q", t + fuser.random.uniform((4, 1)))

    case = Case(interleaved, np.abs(numbers(4, 6)))
    row, _ = case.nest.loops_of("out")
    nest = case.check(case.nest.compute_at("s", row).compute_inline("r").compute_inline("q"))
    declared = [line.split()[1] for line in lines(nest) if line.startswith(("let ", "float32 "))]
    assert declared == ["s", "t", "r", "q"]
    assert lines(nest).index("s += x[i, j];") < next(n for n, line in enumerate(lines(nest)) if "let r = s" in line)
    assert headers(nest).count("for i in 0..4") == 1
