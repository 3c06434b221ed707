from types import SimpleNamespace

import numpy as np
import pytest

from fuser import runtime
from fuser.cuda.kernel import Kernel, Launch, Pointer
from fuser.graph.nodes import Input, Program, Tensor
from fuser.ir.dtypes import C_TYPES
from fuser.plan import KernelStep, Plan


@pytest.fixture(params=["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return runtime.backend(request.param)


def argument(array, number=0):
    layout = runtime.describe(array)
    return Input(layout.shape, layout.dtype, number, layout.strides, phase=layout.phase)


def step(body, *, reads=(), writes=(), launches=None, scalars=(), sizes=(), scratch=(), positions=None):
    """A kernel step whose parameters are x0…, y0…, t0…, s0… and n0…; `body` is one text, or one for each launch."""
    pointers = [Pointer(f"x{i}", tensor.dtype) for i, tensor in enumerate(reads)]
    pointers += [Pointer(f"y{i}", tensor.dtype, written=True) for i, tensor in enumerate(writes)]
    parameters = [f"{'' if p.written else 'const '}{C_TYPES[p.dtype]}* {p.name}" for p in pointers]
    parameters += [f"u8* t{i}" for i in range(len(scratch))]
    parameters += [f"{C_TYPES[np.dtype(dtype)]} s{i}" for i, dtype in enumerate(scalars)]
    parameters += [f"i64 n{i}" for i in range(len(sizes))]
    launches = launches or [Launch("by_hand", 1, 32)]
    source = "".join(
        f"KERNEL({launch.threads}, 1) {f'CLUSTER({launch.cluster}) ' if launch.cluster > 1 else ''}"
        f"{launch.name}({', '.join(parameters)}) {{\n{text}\n}}\n"
        for launch, text in zip(launches, [body] if isinstance(body, str) else body, strict=True)
    )
    kernel = Kernel(source, tuple(launches), tuple(pointers), scratch, tuple(map(np.dtype, scalars)), sizes)
    return KernelStep(None, None, "pinned", kernel, (*reads, *writes), positions or tuple(range(len(scalars))))


def strided(body, source, target):
    """Runs `body` for each element of two tensors of one shape, with `x` and `y` naming it in each."""

    def numbers(tensor):
        dense = np.empty(tensor.shape, np.uint8).strides
        strides = getattr(tensor, "strides", dense)
        return [getattr(tensor, "offset", 0), *[0] * (3 - len(strides)), *strides]

    sizes = (*[1] * (3 - len(source.shape)), *source.shape, *numbers(source), *numbers(target))
    loop = f"""for (i64 i = threadIdx.x; i < n0 * n1 * n2; i += 32) {{
      i64 a = i / n2 / n1, b = i / n2 % n1, c = i % n2;
      auto& x = x0[n3 + a * n4 + b * n5 + c * n6];
      auto& y = y0[n7 + a * n8 + b * n9 + c * n10];
      {body}
    }}"""
    return step(loop, reads=[source], writes=[target], sizes=sizes)


def executable(backend, steps, outputs=(), updates=()):
    program = Program("by_hand", tuple(outputs), tuple((view, view) for view in updates))
    return runtime.Executable(Plan(program, backend.device, tuple(steps), tuple(outputs)), backend)


def copier(backend, array):
    source = argument(array)
    result = Tensor(source.shape, source.dtype)
    return executable(backend, [strided("y = x;", source, result)] if result.size else [], [result])


def doubler(backend, array):
    view = argument(array)
    return executable(backend, [strided("y = 2 * x;", view, view)], updates=[view])


@pytest.fixture
def hand():
    """Builders of plans with hand-written kernels."""
    builders = argument, step, strided, executable, copier, doubler
    return SimpleNamespace(**{builder.__name__: builder for builder in builders})
