from dataclasses import replace
from random import Random

import pytest
from hypothesis import HealthCheck, given, settings

from fuser.ir.ops import OPS
from tests.fuzz.cases import Call, Case, Memory, Step, View
from tests.fuzz.checking import check, reproduction
from tests.fuzz.programs import cases, generate


@settings(max_examples=80, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(cases)
def test_random_programs_match_numpy(case):
    check(case)


def test_a_seed_decides_its_case():
    assert generate(Random(5)) == generate(Random(5)) != generate(Random(6))


@pytest.mark.parametrize(
    "step",
    [
        Step("{0} * {0}", ("a",), "v"),
        Step("np.exp({0} * {0})", ("a",), "v", ulps=8),
        Step("{0} *= {0}", ("a",)),
    ],
    ids=["exact", "bounded", "in place"],
)
def test_a_wrong_kernel_is_caught_and_its_script_repeats_it(step, monkeypatch):
    call = Call((Memory("float32", 40, 0, scale=1),), (View(0, (40,), (1,)),))
    case = Case(("a",), (step,), ("v",) * bool(step.name), (call,))
    exec(reproduction(case), {})
    monkeypatch.setitem(OPS, "multiply", replace(OPS["multiply"], cuda={"f": "{0} * {1} * 1.0001f"}))
    with pytest.raises(AssertionError, match="are wrong") as caught:
        check(case)
    with pytest.raises(AssertionError, match="are wrong"):
        exec(caught.value.__notes__[0], {})
