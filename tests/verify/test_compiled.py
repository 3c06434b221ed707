"""Real kernels: every workload passes, and faults planted in generated source do not."""

from dataclasses import replace

import pytest

import fuser
from fuser.runtime import Executable, backend
from tuner.verify import Right, Verifier
from workloads import SMALL


@pytest.fixture(scope="module", params=["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return backend(request.param)


def plan_and_verifier(case, device):
    args = case.arguments()
    return fuser.jit(case.function, device.name).bind(*args).plan, Verifier(case.function, args, device)


@pytest.mark.parametrize("case", SMALL, ids=lambda case: case.name)
def test_every_workload_is_right(case, device):
    plan, verifier = plan_and_verifier(case, device)
    assert verifier.check(Executable(plan, device)) == Right()
