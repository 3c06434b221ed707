import pytest

import fuser
from fuser.runtime import Executable, backend
from tuner.verify import Right, Verifier
from workloads import EXTRA, SUITE, UNSEEN, costly, integers, reserved
from workloads.survey import HELDOUT, SEALED, SURVEY

PROGRAMS = [*integers.WORKLOADS, *costly.WORKLOADS, *reserved.WORKLOADS]


def test_no_case_is_in_two_groups():
    names = [case.name for case in (*SUITE, *EXTRA, *UNSEEN, *SURVEY, *HELDOUT, *SEALED)]
    assert len(set(names)) == len(names)


def test_reserved_programs_are_only_held_out():
    programs = {workload.program for workload in reserved.WORKLOADS}
    assert all(programs <= {case.definition.program for case in group} for group in (HELDOUT, SEALED))
    assert not programs & {case.definition.program for case in (*SUITE, *EXTRA, *UNSEEN, *SURVEY)}


def test_the_survey_spans_types_and_sizes():
    assert {case.dtype.itemsize for case in SURVEY} == {1, 2, 4, 8}
    assert min(case.read_bytes for case in SURVEY) < 2e4
    assert max(case.read_bytes for case in SURVEY) > 5e8


@pytest.mark.parametrize("workload", PROGRAMS, ids=lambda workload: workload.label)
def test_each_program_is_right_at_its_small_shape(workload):
    args, emulator = workload.case().arguments(), backend("emulator")
    plan = fuser.jit(workload.function, "emulator").bind(*args).plan
    assert Verifier(workload.function, args, emulator).check(Executable(plan, emulator)) == Right()
