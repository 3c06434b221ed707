import numpy as np
import pytest

from fuser import emulator
from fuser.cuda.kernel import Kernel, Launch, Pointer
from fuser.device import EMULATOR
from fuser.ir.dtypes import C_TYPES


def aligned(values):
    memory = np.zeros(values.nbytes + 512, np.uint8)
    start = -memory.ctypes.data % 256
    copy = memory[start : start + values.nbytes].view(values.dtype)
    copy[:] = values
    return copy


def region(array, fresh=False):
    return emulator.Region(array.ctypes.data, array.ctypes.data, array.ctypes.data + array.nbytes, fresh)


class Bench:
    """Runs kernel bodies that read `x` and fill `y`. They also have `t`, `b`, `i`, `s` (shared) and `w` (scratch)."""

    aligned, region = staticmethod(aligned), staticmethod(region)

    def __call__(self, *bodies, x=None, y=None, blocks=1, threads=64, shared=1024, cluster=1, cooperative=False):
        x = aligned(np.arange(blocks * threads, dtype=np.float32) if x is None else x)
        y = aligned(np.zeros(blocks * threads, np.float32) if y is None else y)
        source = "".join(
            f"KERNEL({threads}, 1) CLUSTER({cluster}) k{number}(const {C_TYPES[x.dtype]}* __restrict__ x, "
            f"{C_TYPES[y.dtype]}* __restrict__ y, float* w) {{\n"
            "int t = threadIdx.x, b = blockIdx.x, i = b * blockDim.x + t; float* s = (float*)shared_memory();\n"
            f"{body}\n}}\n"
            for number, body in enumerate(bodies)
        )
        launches = tuple(Launch(f"k{n}", blocks, threads, shared, cluster, cooperative) for n in range(len(bodies)))
        kernel = Kernel(source, launches, (Pointer("x", x.dtype), Pointer("y", y.dtype, written=True)), scratch=(1024,))
        self.run(kernel, [region(x), region(y, fresh=True)])
        return y

    def run(self, kernel, regions, scalars=(), device=EMULATOR):
        return emulator.run(emulator.load(emulator.compile_kernel(kernel)), kernel, regions, scalars, device)

    def fault(self, *bodies, **options):
        with pytest.raises(emulator.Fault) as caught:
            self(*bodies, **options)
        return caught.value


@pytest.fixture
def bench():
    return Bench()
