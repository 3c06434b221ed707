"""The index simplifier against Python's integers, at every point of small ranges."""

import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fuser.ir import index, scalar
from fuser.ir.expr import Expr, Var, walk
from fuser.ir.rewrite import evaluate, substituter

NUMBERS = (2, 3, 4, 6, 8, 12, 1, 5, 16, 24, 2**33)
VARS = Var("i", hi=11), Var("j", hi=3), Var("k", lo=-3, hi=2), Var("n", lo=1, hi=4)
POINTS = np.array(list(itertools.product(*(range(var.lo, var.hi + 1) for var in VARS))), object).T
VALUES = dict(zip(VARS, POINTS, strict=True))


def call(name, a, b):
    return scalar.op(name, a, b) if isinstance(a, Expr) else getattr(np, name)(a, b)


# Of two indices a and b, a run-time size n, and constants c and d; on expressions and on integers alike.
FORMULAS = [
    lambda a, b, n, c, d: a * c + b,
    lambda a, b, n, c, d: a // c,
    lambda a, b, n, c, d: a % c,
    lambda a, b, n, c, d: a - b * d,
    lambda a, b, n, c, d: a + c,
    lambda a, b, n, c, d: c - a,
    lambda a, b, n, c, d: a // c * d + a % c,
    lambda a, b, n, c, d: a // c % d * c + a % c + b,
    lambda a, b, n, c, d: a // (c * d) * (c * d) + a // c % d * c + b % c,
    lambda a, b, n, c, d: a + (-a % c),
    lambda a, b, n, c, d: (a + c - 1) // c,
    lambda a, b, n, c, d: a * b,
    lambda a, b, n, c, d: a // n,
    lambda a, b, n, c, d: a % (n * c),
    lambda a, b, n, c, d: call("minimum", a, b + c),
    lambda a, b, n, c, d: call("maximum", a, b),
    lambda a, b, n, c, d: call("bitwise_xor", a % c, b % d),
    lambda a, b, n, c, d: call("left_shift", a % c, b % 3),
    lambda a, b, n, c, d: (scalar.where if isinstance(a, Expr) else np.where)(a < c, a, b),
]

seeded = settings(max_examples=250, derandomize=True, database=None, deadline=None)


@st.composite
def indices(draw):
    """Expressions that build on each other, each with its true value at every point."""
    random, known = draw(st.randoms(use_true_random=True)), list(VALUES.items())
    for _ in range(draw(st.integers(1, 14))):
        (a, x), (b, y), formula = random.choice(known[-4:]), random.choice(known), random.choice(FORMULAS)
        constants = random.choice(NUMBERS), random.choice(NUMBERS)
        known.append((formula(a, b, VARS[-1], *constants), formula(x, y, POINTS[-1], *constants)))
    return known[len(VARS) :]


def value(e, values=VALUES):
    return np.broadcast_to(evaluate(e, values), POINTS[0].shape)


@seeded
@given(indices())
def test_values_intervals_and_residues_are_true(known):
    for e, truth in known:
        assert (value(e) == truth).all(), e
        assert e.lo <= truth.min() and truth.max() <= e.hi, e
        divisor, rest = index.residue(e, 48)
        assert 48 % divisor == 0 and (truth % divisor == rest).all(), e


@seeded
@given(indices(), st.integers(-20, 20))
def test_comparisons_are_true(known, limit):
    for (a, x), (b, y) in itertools.pairwise([(index.const(limit), limit), *known]):
        for name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"):
            assert (value(scalar.op(name, b, a)) == getattr(np, name)(y, x)).all(), (name, b, a)
        assert (value(b < limit) == (y < limit)).all(), b


@seeded
@given(indices())
def test_substitution_and_strides_are_true(known):
    i, j, k, _ = VARS
    split = substituter({i: j * 3 + (k + 3) // 2, j: i % 4})
    moved = {**VALUES, i: VALUES[j] * 3 + (VALUES[k] + 3) // 2, j: VALUES[i] % 4}
    for e, truth in known:
        assert (value(split(e)) == value(e, moved)).all(), e
        if (step := index.stride(e, i)) is not None:
            assert (np.diff(truth.reshape(i.hi + 1, -1), axis=0) == step).all(), e


def test_digits_fold_back():
    flat = Var("flat", hi=7 * 12 * 5 - 1)
    digits = index.unravel(flat, (7, 12, 5))
    assert index.ravel(digits, (7, 12, 5)) is flat
    assert index.ravel(digits[1:], (12, 5)) is flat % 60


def test_simplifying_never_widens_a_narrow_index():
    e = Var("flat", hi=209)
    for _ in range(20):
        e = e % 6 * 35 + e // 6
    assert max(max(part.hi, -part.lo) for part in walk(e)) < 2**31


def test_a_rounded_up_index_is_a_known_multiple():
    i = Var("i", hi=1000)
    assert index.residue(i + (-i % 8), 16) == (8, 0)


def test_a_bound_after_a_remainder_stays():
    i = Var("i", hi=9)
    assert index.within([i % 8], [6]) and not index.within([i % 8], [8])
