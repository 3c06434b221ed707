"""From a candidate to a kernel: its macros, and the launch that the user's rule asks for."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fuser.cuda.kernel import Dims, Kernel, Pointer
from fuser.cuda.plain import PlainKernel, PlainLaunch, plain_source
from fuser.device import MOST_BLOCKS, Device
from fuser.errors import ScheduleError
from fuser.graph.nodes import Shape
from fuser.integers import ceildiv
from fuser.ir.dtypes import DType, kind
from tuner.custom.cuda.signature import C_NAMES, Entry, Parameter, bits_of
from tuner.custom.space import Choice, DefinitionError, Rule, check_name
from tuner.custom.template import Template

_LARGEST_GRID = (MOST_BLOCKS, 65535, 65535)
_LARGEST_BLOCK = (1024, 1024, 64)
_FILL, _FILL_THREADS, _FILL_BLOCKS_PER_SM = "fuser_fill", 256, 8


@dataclass(frozen=True, eq=False)
class Operand:
    """What a rule knows of an array. It is C-contiguous."""

    name: str
    shape: Shape
    dtype: DType
    alignment: int
    """The bytes that divide its address, up to 16."""
    place: int = field(repr=False)
    """Among the array arguments, and then the results."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __len__(self) -> int:
        return self.shape[0]


@dataclass(frozen=True, eq=False)
class CudaTemplate(Template):
    entry: Entry
    launch: Rule
    macros: Mapping[str, str]
    context: Mapping[str, Any]
    """What rules get besides the parameters. The call's arguments come first, in order."""
    arrays: Sequence[Operand]
    results: Sequence[Operand]
    changed: frozenset[int]
    """The places of the array arguments that the kernel writes."""
    fill: float | None

    def check(self, choice: Choice) -> None:
        self.started(choice)

    def started(self, choice: Choice) -> tuple[PlainLaunch, Sequence[Any]]:
        """The launch, and its arguments."""
        self.space.check_constraints(choice, self.context)
        answer = self.launch({**self.context, **choice.values()})
        if not isinstance(answer, tuple | list) or len(answer) not in (3, 4) or not isinstance(answer[2], tuple | list):
            raise DefinitionError("launch must return (grid, block, arguments), and then any bytes of shared memory")
        grid, block, arguments, *shared_bytes = answer
        dims = _dims(grid, "grid"), _dims(block, "block")
        launch = PlainLaunch.of(self.entry.name, *dims, _dims(shared_bytes or 0, "shared memory")[0])
        _check_limits(launch, self.device)
        return launch, arguments

    def build(self, choice: Choice) -> Kernel:
        launch, given = self.started(choice)
        operands = [*self.arrays, *self.results]
        taken, sizes = [], []

        def number(bits: int) -> int:
            sizes.append(bits)
            return len(operands) + len(sizes) - 1

        for parameter, value in self.matched(given):
            taken.append(_place(value, parameter) if parameter.pointer else number(bits_of(value, parameter)))
        if missing := [result for result in self.results if result.place not in taken]:
            raise DefinitionError(f"launch must pass the result `{missing[0].name}` to the kernel")
        launches, text = [launch] if launch.blocks else [], self.entry.unmangled
        if self.fill is not None and (largest := max((result.size for result in self.results), default=0)):
            blocks = min(ceildiv(largest, _FILL_THREADS), self.device.processors * _FILL_BLOCKS_PER_SM)
            launches.insert(0, PlainLaunch.of(_FILL, (blocks, 1, 1), (_FILL_THREADS, 1, 1)))
            text += _filling(len(taken), self.results, self.fill)
            taken += [slot for result in self.results for slot in (result.place, number(result.size))]
        source = plain_source(text, {**self.macros, **choice.values()}, [each.name for each in launches])
        pointers = tuple(Pointer(x.name, x.dtype, x.place in self.changed or x in self.results) for x in operands)
        return PlainKernel(source, tuple(launches), pointers, sizes=tuple(sizes), taken=tuple(taken))

    def writable(self) -> frozenset[int]:
        """The places of the array arguments that the kernel takes without `const`."""
        given = self.matched(self.started(self.first({})[0])[1])
        return frozenset(value.place for parameter, value in given if value in self.arrays and not parameter.constant)

    def changing(self, places: frozenset[int]) -> CudaTemplate:
        written_bytes = sum(x.nbytes for x in (*self.results, *(self.arrays[place] for place in places)))
        return replace(self, changed=places, written_bytes=written_bytes)

    def matched(self, given: Sequence[Any]) -> list[tuple[Parameter, Any]]:
        parameters = self.entry.parameters(self.macros)
        if len(parameters) != len(given):
            listed = ", ".join(parameter.text for parameter in parameters)
            raise DefinitionError(f"launch gives {len(given)} arguments, and {self.entry.name} takes ({listed})")
        return list(zip(parameters, given, strict=True))


def macros_of(given: Any) -> dict[str, str]:
    """Numbers and dtypes only, so that no text becomes code."""
    if not isinstance(given, Mapping):
        raise DefinitionError('macros must return a dict, like {"T": x.dtype, "COLUMNS": x.shape[1]}')
    return {check_name(name): _spelled(name, value) for name, value in given.items()}


def _spelled(name: str, value: Any) -> str:
    if isinstance(value, int | np.integer):
        return str(int(value))
    if isinstance(value, float | np.floating) and math.isfinite(value):
        return repr(float(value))
    if isinstance(value, np.dtype) and value.name in C_NAMES:
        return C_NAMES[value.name][0]
    raise DefinitionError(f"the macro {name} must be a finite number or an array's dtype, not {value!r}")


def _dims(given: Any, what: str) -> Dims:
    try:
        sizes = [operator.index(size) for size in (given if isinstance(given, tuple | list) else [given])]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3 or min(sizes) < 0:
        raise DefinitionError(
            f"launch gives {given!r} for the {what}; give whole numbers, and round up with -(-n // k)"
        )
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def _check_limits(launch: PlainLaunch, device: Device) -> None:
    for what, sizes, largest in (("grid", launch.grid, _LARGEST_GRID), ("block", launch.block, _LARGEST_BLOCK)):
        if any(map(operator.gt, sizes, largest)):
            raise ScheduleError(f"a {what} is at most {largest}, not {sizes}")
    if not 1 <= launch.threads <= device.max_threads:
        raise ScheduleError(f"a block has 1 to {device.max_threads} threads, not {launch.threads}")
    if launch.shared_bytes > device.shared_per_block:
        raise ScheduleError(f"a block has {device.shared_per_block} bytes of shared memory, not {launch.shared_bytes}")


def _place(value: Any, parameter: Parameter) -> int:
    """A pointer to integers may move any elements as they are. A pointer to floats must be to the array's own."""
    if not isinstance(value, Operand):
        raise DefinitionError(f"`{parameter.text}` is given {value!r}; it takes one of the arrays that launch gets")
    if (wanted := parameter.dtype) is not None and wanted != value.dtype:
        raw = wanted.kind == "u" or (kind(value.dtype) in "biu" and wanted.itemsize == value.itemsize)
        if kind(wanted) == "f" or not raw:
            raise DefinitionError(
                f"`{parameter.text}` is given {value.name}, which is {value.dtype}; it takes {wanted}"
            )
    return value.place


def _fill_bits(value: float, result: Operand) -> np.ndarray:
    with suppress(TypeError, ValueError, OverflowError):
        held = np.array(value, result.dtype)
        if not held.ndim and (kind(result.dtype) == "f" or held == value):
            return held.view(f"u{result.itemsize}")
    raise DefinitionError(f"fill is {value!r}; give a number that {result.name}, which is {result.dtype}, can hold")


def _filling(skipped: int, results: Sequence[Operand], value: float) -> str:
    """All launches get the same arguments, so this kernel's own follow those of the user's."""
    parameters, loops = ["char"] * skipped, []
    for n, result in enumerate(results):
        bits = _fill_bits(value, result)
        parameters += [f"{C_NAMES[bits.dtype.name][0]}* fuser_to{n}", f"long long fuser_size{n}"]
        loops.append(
            f"  for (long long fuser_at = blockIdx.x * blockDim.x + threadIdx.x; fuser_at < fuser_size{n}; "
            f"fuser_at += gridDim.x * blockDim.x)\n"
            f"    fuser_to{n}[fuser_at] = {bits}u;\n"
        )
    return f'\nextern "C" __global__ void {_FILL}({", ".join(parameters)}) {{\n{"".join(loops)}}}'
