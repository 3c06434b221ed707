"""Holds results against their intervals: on the device to find that something is out, on the host to say what."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np

from fuser.cuda.kernel import Kernel, Launch, Pointer
from fuser.ir.dtypes import C_TYPES, DType, kind
from fuser.runtime import Backend, address, describe
from tuner.verify.reference import tiles
from tuner.verify.reference.interval import Interval
from workloads.threads import in_threads

SOURCE = files(__package__).joinpath("comparison.cu").read_text(encoding="utf-8")
THREADS = 256
BLOCKS_PER_SM = 8


@dataclass(frozen=True)
class Expectation:
    """What one output, or one changed argument, may hold."""

    name: str
    interval: Interval
    signed_zero: bool
    """The two zeros differ. They do where elements are only moved."""

    def misses(self, got: np.ndarray) -> np.ndarray:
        """The mask of the elements that are out."""
        mask = np.empty(got.shape, bool)

        def mark(boxes: list[tiles.Box]) -> None:
            x, low, high = (tiles.part(array, boxes[0]) for array in (got, self.interval.low, self.interval.high))
            if kind(x.dtype) == "b":
                x = x.view(np.uint8)
            fits = (low <= x) & (x <= high)
            if kind(x.dtype) == "f":
                if self.signed_zero:
                    fits &= (np.signbit(x) == np.signbit(low)) | (np.signbit(x) == np.signbit(high))
                fits |= (np.isnan(low) != np.isnan(high)) | (np.isnan(low) & np.isnan(x))
            mask[boxes[0]] = ~fits

        in_threads(mark, tiles.tiles(got.shape))
        return mask


def _bits(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def as_bits(backend: Backend, array: Any) -> Any:
    """A view of a device array as unsigned integers, which every library can copy."""
    layout = describe(array)
    return backend.view(address(array), _bits(layout.dtype), layout.shape, layout.strides, array)


class Alarm:
    """A flag on the device for each thread of a comparison."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.blocks = backend.device.processors * BLOCKS_PER_SM
        self._clear()

    def _clear(self) -> None:
        self.flags = self._backend.to_device(np.zeros(self.blocks * THREADS, np.uint8))

    def rang(self) -> bool:
        """Waits for the device, and says whether a comparison has failed since the last call."""
        rang = bool(self._backend.to_host(self.flags).any())
        if rang:
            self._clear()
        return rang


class Gauge:
    """An expectation on the device, with the array that it is about."""

    def __init__(self, backend: Backend, alarm: Alarm, expectation: Expectation, array: Any) -> None:
        self._backend, self._alarm = backend, alarm
        self.expectation, self.array = expectation, array
        dtype, size = expectation.interval.dtype, expectation.interval.low.size
        bits = _bits(dtype)
        ends = [backend.to_device(np.ascontiguousarray(end).view(bits)) for end in expectation.interval.ends]
        self.ends = ends[0], ends[-1]
        """The bits of the least and of the greatest right values."""
        self._bits = as_bits(backend, array)
        infinity = int(np.array(np.inf, dtype).view(bits)) if kind(dtype) == "f" else 0
        sizes = size, infinity, int(kind(dtype) in "if"), int(expectation.signed_zero)
        pointers = (
            Pointer("got", bits, written=True),
            Pointer("low", bits),
            Pointer("high", bits),
            Pointer("failed", np.dtype(np.uint8), written=True),
        )
        blocks = min(alarm.blocks, size // (8 * THREADS) + 1)
        source = f"typedef {C_TYPES[bits]} U;\n{SOURCE}"
        self._poison, self._compare = (
            backend.load(Kernel(source, (Launch(entry, blocks, THREADS),), pointers, sizes=sizes))
            for entry in ("tuner_poison", "tuner_compare")
        )

    def poison(self) -> None:
        """Fills a C-contiguous array with values that cannot pass."""
        self._poison([self._bits, *self.ends, self._alarm.flags])

    def compare(self) -> None:
        self._compare([self._backend.xp.ascontiguousarray(self._bits), *self.ends, self._alarm.flags])
