import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fuser.ir import scalar
from fuser.ir.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT32, INT64
from fuser.ir.expr import Var, ordered, walk
from fuser.ir.rewrite import rewriter, substituter
from fuser.ir.text import show

X, Y = Var("x", FLOAT32), Var("y", FLOAT32)


def test_equal_expressions_are_one_object_in_every_thread():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: [X * n + Y for n in range(2000)], range(4)))
    assert all(a is b for other in results[1:] for a, b in zip(results[0], other, strict=True))


def test_an_expression_lives_no_longer_than_its_users():
    inner = weakref.ref((e := (X * Y - X) * Y).args[0])
    del e
    gc.collect()
    assert inner() is None


def test_constants_are_told_apart_by_their_bits():
    assert scalar.const(0.0, FLOAT32) is not scalar.const(-0.0, FLOAT32)
    assert scalar.const(np.nan, FLOAT32) is scalar.const(np.nan, FLOAT32)
    assert scalar.const(1, FLOAT32) is scalar.const(1.0, FLOAT32) is not scalar.const(1, FLOAT64)
    assert scalar.const(2**70, FLOAT64).value == 2.0**70
    assert scalar.const(257, BFLOAT16).value == 256


def test_nothing_that_changes_bits_is_simplified():
    assert X + 0.0 is not X
    assert (X + Y) + X is not X + (Y + X)
    assert scalar.cast(scalar.cast(X, FLOAT16), FLOAT32) is not X
    assert scalar.cast(scalar.cast(X, FLOAT64), FLOAT32) is X
    n = Var("n", INT64)
    assert scalar.cast(scalar.cast(n, INT32), INT64) is not n


def test_mistakes_in_building_are_refused():
    with pytest.raises(TypeError, match="operands of one dtype"):
        X + Var("n", INT32)
    with pytest.raises(TypeError, match="no truth value"):
        bool(X < Y)
    i = Var("i", hi=9)
    with pytest.raises(TypeError, match="indices have no bitwise_and"):
        i & 3
    for divide in (lambda: i // -2, lambda: i % -2, lambda: i % 0):
        with pytest.raises(ValueError, match="only by a positive number"):
            divide()


def test_deep_and_shared_expressions_need_no_recursion():
    e, twin = X, Y
    for _ in range(5000):
        e, twin = e * e + 1, twin * twin + 1
    assert walk(e) == list(ordered([e], lambda e: e.args))
    assert substituter({X: Y})(e) is twin is rewriter(lambda e: Y if e is X else e)(e)
    assert len(show(e)) < 3000


def test_expressions_read_as_written():
    i, j = Var("i", hi=99), Var("j", hi=99)
    assert show(3 - j + i * 4) == "i * 4 + 3 - j"
    assert show(scalar.op("exp", (X - Y) * X), {X - Y: "gap"}) == "exp(gap * x)"


def test_a_rule_is_not_applied_again_to_what_a_node_simplifies_to():
    a, b, c, once, twice = (Var(name, FLOAT32) for name in ("a", "b", "c", "once", "twice"))
    rule = {a: once, b: once, once: twice}
    assert rewriter(lambda e: rule.get(e, e))(scalar.where(c > 0, a, b)) is once
