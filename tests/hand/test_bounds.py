import numpy as np
import pytest

import fuser
from tests.hand.checking import Case, blur, numbers


def test_loads_and_stores_of_one_buffer_stay_apart():
    def moved(x):
        x[1:] = x[:-1]

    case = Case(moved, numbers(10))
    (i,) = case.check(case.nest).loops_of("x_new")
    assert i.iterations == range(1, 10)
    assert case.nest.bounds(i) == {"x": [("load", ((0, 9),)), ("store", ((1, 10),))]}


@pytest.mark.parametrize(
    ("reads", "merged"),
    [
        ([(0, 2), (5, 6)], [(0, 2), (5, 6)]),
        ([(5, 6), (0, 2)], [(0, 2), (5, 6)]),
        ([(0, 2), (3, 5)], [(0, 2), (3, 5)]),
        ([(0, 2), (2, 4)], [(0, 4)]),
        ([(0, 2), (1, 3)], [(0, 3)]),
        ([(0, 2), (1, 2)], [(0, 2)]),
        ([(0, 2), (4, 6), (2, 4)], [(0, 6)]),
    ],
)
def test_ranges_merge_only_where_they_overlap_or_touch(reads, merged):
    case = Case(lambda a: sum(a[start:stop] for start, stop in reads), numbers(8))
    found = case.check(case.nest).bounds(*case.nest.loops_of("out"))
    assert found == {"a": [("load", (span,)) for span in merged], "out": [("store", ((0, 2),))]}


@pytest.mark.parametrize(("corner", "count"), [((0, 2), 1), ((1, 1), 1), ((2, 2), 2), ((0, 3), 2)])
def test_boxes_merge_only_along_a_face(corner, count):
    i, j = corner
    nest = Case(lambda a: a[:2, :2] + a[i : i + 2, j : j + 2], numbers(6, 6)).nest
    assert len(nest.bounds(nest.loops_of("out")[0])["a"]) == count


def test_an_inner_loops_ranges_depend_on_the_outer_loops():
    nest = Case(blur, numbers(8, 9)).nest
    row, column = nest.loops_of("out")
    assert str(nest.bounds(column)["p"][0].ranges) == "((i, i + 3), (0, 9))"
    assert nest.compute_at("p", row).bounds(row)["x"] == [("load", ((0, 8), (0, 9)))]


def test_masks_and_padding_narrow_the_ranges():
    nest = Case(lambda x: np.pad(x, 2)[:10], numbers(20)).nest
    (i,) = nest.loops_of("out")
    assert nest.split_with_mask(i, 4).bounds(i) == {"x": [("load", ((0, 8),))], "out": [("store", ((0, 10),))]}


def test_a_gather_may_load_all():
    nest = Case(lambda x, at: fuser.stage("g", x[at]), numbers(9), np.array([3, 1])).nest
    assert nest.bounds(*nest.loops_of("g"))["x"] == [("load", ((0, 9),))]
