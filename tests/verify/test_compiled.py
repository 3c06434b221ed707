"""Real kernels: every workload passes, and faults planted in generated source do not."""

from dataclasses import replace

import numpy as np
import pytest

import fuser
from fuser.runtime import Executable, backend
from fuser.schedulers import candidates
from tuner.verify import Right, Verifier, Wrong
from workloads import SMALL, WORKLOADS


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


def shortened(plan, size):
    """The kernel's bounds stop one element short."""
    (step,) = plan.kernels
    source = step.kernel.source.replace(f"< {size}", f"< {size - 1}")
    kernel = replace(step.kernel, source=source, sizes=tuple(n - (n == size) for n in step.kernel.sizes))
    assert kernel != step.kernel
    return plan.with_params(0, step.params, kernel)


def test_a_sum_of_a_million_in_any_order_but_not_one_short_or_over(device):
    case = WORKLOADS["total-all"].case([1_000_003], "bfloat16")
    plan, verifier = plan_and_verifier(case, device)
    every = candidates(plan.kernels[0].fusion, device.device)
    for params in every[:: len(every) // 3]:
        assert verifier.check(Executable(plan.with_params(0, params), device)) == Right()
    for planted in (lambda z: z[1:].sum(), lambda z: z.sum() + z[271_828]):
        other = fuser.jit(lambda x, planted=planted: planted(x.astype(np.float32)).astype(x.dtype), device.name)
        assert isinstance(verifier.check(Executable(other.bind(*case.placeholders()).plan, device)), Wrong)
    scalar = fuser.jit(case.function, device.name).with_params(vector=1).bind(*case.placeholders()).plan
    assert isinstance(verifier.check(Executable(shortened(scalar, 1_000_003), device)), Wrong)


def test_a_tail_that_is_not_written(device):
    def double(x):
        x *= 2

    x = np.arange(1003, dtype=np.float32)
    plan = fuser.jit(double, device.name).with_params(vector=1).bind(x).plan
    found = Verifier(double, [x], device).check(Executable(shortened(plan, 1003), device))
    assert (type(found), found.output, found.index, found.got, found.expected) == (
        Wrong,
        "argument x",
        (1002,),
        1002,
        2004,
    )
