import html
import re

import fuser
from tests.hand.checking import Case, numbers, spread


def test_each_block_has_its_braces_and_options_are_comments():
    nest = Case(spread, numbers(6, 10)).nest
    row, column = nest.loops_of("hi")
    nest = nest.compute_at("e", column).compute_inline("e").bind(row, "blockIdx.x").shift(column, 6).vectorize(column)
    assert str(nest).splitlines() == [
        "spread(float32 x[6, 10], float32 out[6]) {",
        "  for i in 0..6 /* blockIdx.x */ {",
        "    float32 hi /* register */ = -inf;",
        "    float32 min /* register */ = inf;",
        "    for j in 0..16 /* vectorized */ {",
        "      if (j >= 6) {",
        "        hi = maximum(hi, exp(x[i, j - 6]));",
        "      }",
        "      if (j >= 6) {",
        "        min = minimum(min, exp(x[i, j - 6]));",
        "      }",
        "    }",
        "    out[i] = hi + min;",
        "  }",
        "}",
    ]


def test_indices_are_flattened_late():
    nest = Case(lambda x: x + 1, numbers(3, 4, 5)).nest
    passes = nest.passes()
    names = list(passes)
    assert names.index("separate_accumulators") + 1 == names.index("arrange") < names.index("insert_barriers")
    for name, text in passes.items():
        flat = names.index(name) >= names.index("arrange")
        assert ("x[i * 20 + j * 5 + k]" if flat else "x[i, j, k]") in text


def test_a_dump_shows_what_its_pass_added():
    nest = Case(spread, numbers(6, 40)).nest
    passes = nest.bind(nest.loops_of("e")[1], "threadIdx.x").passes()
    assert "barrier" not in passes["expand_reductions"]
    assert "barrier(block);" in passes["insert_barriers"]


def test_names_stay_text():
    name = '<script>alert("*/")</script>\n}'
    case = Case(lambda x: fuser.stage(name, x + 1) * fuser.stage("int", x), numbers(4))
    nest = case.check(case.nest)
    page = nest._repr_html_()
    assert "<script" not in page
    assert "<span style=" in page
    assert html.unescape(re.sub("<[^>]*>", "", page)).strip() == str(nest)
    assert str(nest).count("*/") == str(nest).count("/*")
    assert all(line.startswith("  ") for line in str(nest).splitlines()[1:-1])
    assert "<script" not in nest.cuda()


def test_a_long_unrolled_loop_is_shown_as_a_loop():
    nest = Case(lambda x: x + 1, numbers(1000)).nest
    assert "for i in 0..1000 /* unrolled */ {" in str(nest.unroll(*nest.loops_of("out")))
