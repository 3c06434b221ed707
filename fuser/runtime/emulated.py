"""The back end that runs CUDA text on the CPU."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fuser import emulator, limits
from fuser.cuda.kernel import Kernel
from fuser.cuda.nvrtc import Binary
from fuser.device import EMULATOR, Device
from fuser.errors import LimitError
from fuser.graph.nodes import Shape
from fuser.ir.dtypes import FLOAT32, DType, is_half
from fuser.runtime import host
from fuser.runtime.base import Action, Backend, Bounds
from fuser.runtime.libraries import Memory


class EmulatorBackend(Backend):
    name = "emulator"
    xp = np
    gpu = None
    memory = Memory(host.address, lambda shape, dtype: partial(host.empty, shape, dtype), lambda: 0)

    def __init__(self, device: Device = EMULATOR) -> None:
        self.device = device

    def versions(self) -> dict[str, str]:
        return {"numpy": np.__version__}

    def launcher(self, kernel: Kernel, binary: Binary, bounds: Sequence[Bounds]) -> Action:
        handle = emulator.load(binary.image)
        first_scalar = len(bounds) + len(kernel.scratch)  # the emulator makes scratch arrays of its own

        def launch(operands: Sequence[Any], stream: int) -> None:
            regions = [
                emulator.Region(at, at + start, at + stop, fresh)
                for at, (start, stop, fresh) in zip(operands, bounds, strict=False)
            ]
            emulator.run(handle, kernel, regions, operands[first_scalar:], self.device)

        return launch

    def view(self, first: int, dtype: DType, shape: Shape, strides: Shape, owner: object = None) -> Any:
        return host.view(first, dtype, shape, strides, owner)

    def write(self, target: int, source: int, size: int, stream: int) -> None:
        host.copy(target, source, size)

    read = write

    def matmul(self, left: Any, right: Any, result: Any, stream: int) -> None:
        wide = FLOAT32 if is_half(result.dtype) else result.dtype
        with np.errstate(all="ignore"):
            result[...] = np.matmul(left.astype(wide, copy=False), right.astype(wide, copy=False))

    def admit(self, shape: Shape) -> None:
        if math.prod(shape) > limits.EMULATED_ELEMENTS:
            raise LimitError(
                f"an array of shape {shape} is past the emulator's limit of {limits.EMULATED_ELEMENTS:,} elements; "
                "use a smaller one, or a GPU"
            )
