"""Random programs at sizes that only a GPU could run: they must plan, build and compile."""

from random import Random
from unittest import mock

import numpy as np
import pytest

from fuser import planner
from fuser.cuda import nvrtc
from fuser.device import A100, H100
from fuser.ir.dtypes import BY_NAME
from fuser.runtime import host
from fuser.trace.tracer import trace
from tests.fuzz.cases import View
from tests.fuzz.programs import generate
from tests.fuzz.schedules import Chooser

SCALES = (7, 100, 1024, 5000, 2**16, 1_000_003, 2**24)


def _stretched(case, scale):
    """Arguments without memory, which differ from the first call's `scale` times as much as the second's do."""
    first, second = (call.arguments for call in case.calls)

    def beyond(small, large):
        return tuple(a + (b - a) * scale for a, b in zip(small, large, strict=True))

    for a, b in zip(first, second, strict=True):
        if isinstance(a, View):
            dtype, (offset,) = BY_NAME[case.calls[0].memories[a.memory].dtype], beyond([a.offset], [b.offset])
            start = (a.memory + 1) * 2**44 + offset * dtype.itemsize
            yield host.view(start, dtype, beyond(a.shape, b.shape), beyond(a.strides, b.strides))
        else:
            yield a


def build_large(seed):
    """The kernels of one program at two large sizes, with their device."""
    random = Random(seed)
    case, device = generate(random, growing=True), random.choice((H100, H100, A100))
    function, chooser = case.function(f"large_{seed}"), Chooser(case.schedules, device)
    scale = random.choice(SCALES)
    for arguments in (list(_stretched(case, n)) for n in (scale, scale + random.choice((1, 2, scale)))):
        try:
            program = trace(function, arguments, {}, [x for x in arguments if isinstance(x, np.ndarray)])[0].program
        except (ValueError, IndexError):  # The shapes no longer fit each other.
            return
        with mock.patch.object(planner, "choose", chooser):
            yield from ((step.kernel, device) for step in planner.make_plan(program, device).kernels)


@pytest.mark.parametrize("first", [0, 20])
def test_large_shapes_build_and_compile(first):
    kernels = [found for seed in range(first, first + 20) for found in build_large(seed)]
    assert max(launch.blocks for kernel, _ in kernels for launch in kernel.launches) > 10_000
    for kernel, device in kernels[::8]:
        assert nvrtc.compile_cubin(kernel.source, device.capability).image
