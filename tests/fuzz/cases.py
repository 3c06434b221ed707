"""A fuzz case as plain data, which prints as the Python that makes it again."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fuser.ir.dtypes import BFLOAT16, BY_NAME, kind

NAMESPACE = {"np": np, "bfloat16": BFLOAT16.type, "windows": np.lib.stride_tricks.sliding_window_view}


@dataclass(frozen=True)
class Memory:
    """Whole numbers, so that sums of floats are exact in any order. It starts at a multiple of 16 bytes."""

    dtype: str
    size: int
    seed: int
    values: str = "normal"
    """normal; special: with infinities and NaN; masked: with -inf; uniform: from -scale up to scale; bits: any."""
    scale: int = 3

    def filled(self):
        dtype, rng = BY_NAME[self.dtype], np.random.default_rng(self.seed)
        raw = np.empty(self.size * dtype.itemsize + 16, np.uint8)
        memory = raw[-raw.ctypes.data % 16 :][: self.size * dtype.itemsize].view(dtype)
        if self.values == "bits":
            memory[:] = np.frombuffer(rng.bytes(memory.nbytes), dtype)
        elif self.values == "uniform":
            memory[:] = rng.integers(-self.scale, self.scale, self.size)
        else:
            numbers = np.rint(rng.normal(0, self.scale, self.size)).clip(-127, 127)
            if self.values != "normal":
                specials = [-np.inf] if self.values == "masked" else [np.nan, np.inf, -np.inf]
                count = rng.choice([1, 3, self.size // 2])
                numbers[rng.integers(self.size, size=count)] = rng.choice(specials, count)
            memory[:] = numbers > 0 if kind(dtype) == "b" else abs(numbers) if kind(dtype) == "u" else numbers
        return memory


@dataclass(frozen=True)
class View:
    """An argument. Strides and offset count elements."""

    memory: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    writeable: bool = True

    def of(self, memories):
        memory = memories[self.memory]
        steps = [stride * memory.itemsize for stride in self.strides]
        # as_strided loses the dtype of bfloat16.
        bits = as_strided(memory[self.offset :].view(f"u{memory.itemsize}"), self.shape, steps, False, self.writeable)
        return bits.view(memory.dtype)


@dataclass(frozen=True)
class Call:
    memories: tuple[Memory, ...]
    arguments: tuple[View | int | float, ...]

    def made(self):
        """Fresh memories, and the arguments in them."""
        memories = [memory.filled() for memory in self.memories]
        return memories, [x.of(memories) if isinstance(x, View) else x for x in self.arguments]


@dataclass(frozen=True)
class Step:
    """One line of the function. It is exact unless it says how errors arise or pass through; see `bounds`."""

    text: str
    """Over the operands {0}, {1}, …"""
    operands: tuple[str, ...] = ()
    name: str = ""
    """Of its result. A step without one is a statement."""
    carry: str = ""
    """How far errors {e0}, {e1}, … in operands of magnitudes {0}, {1}, … move a result of magnitude r."""
    ulps: int = 0
    """Its own error, beside the last rounding, in ulp of `scale`."""
    scale: str = "r"
    rounds: bool = True
    """False if it only moves or selects elements."""

    @property
    def code(self):
        return self.text.format(*self.operands)

    def __str__(self):
        return f"{self.name} = {self.code}" if self.name else self.code


@dataclass(frozen=True)
class Case:
    """One function, and the calls that go through it in turn."""

    parameters: tuple[str, ...]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]
    calls: tuple[Call, ...]
    description: str = "EMULATOR"
    """The device that schedules are chosen for."""
    schedules: tuple | int = 0
    """The parameters of each kernel in the order of planning, or a seed to draw them from."""

    def source(self, name="f"):
        returned = "".join(f"{output}, " for output in self.outputs)
        lines = [*map(str, self.steps), f"return ({returned.strip()})"]
        return "\n    ".join([f"def {name}({', '.join(self.parameters)}):", *lines])

    def function(self, name="f"):
        namespace = dict(NAMESPACE)
        exec(self.source(name), namespace)
        return namespace[name]
