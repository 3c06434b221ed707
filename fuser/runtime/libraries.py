"""One adapter for each array library. None imports its library: an array of it shows that it is loaded."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from fuser.graph.nodes import Shape
from fuser.ir.dtypes import DType
from fuser.runtime import host
from fuser.runtime.layout import PHASE, ArrayError, Layout, element_type, from_bytes


class Memory(NamedTuple):
    """How a run allocates and orders its work. These are called on every run, so they are bare callables."""

    address: Callable[[Any], int]
    maker: Callable[[Shape, DType], Callable[[], Any]]
    """Gives the function that makes one uninitialised C-contiguous array."""
    stream: Callable[[], int]


class Library(ABC):
    name: str

    @abstractmethod
    def describe(self, array: Any) -> Layout: ...

    @abstractmethod
    def address(self, array: Any) -> int: ...

    def borrow(self, array: Any) -> Any:
        """The same memory as an array that a back end reads: NumPy on the host, CuPy or PyTorch on a GPU."""
        return array

    def adopt(self, result: Any, like: Any) -> Any:
        """The reverse of `borrow`, for a new array on the device of `like`."""
        return result

    def changed(self, array: Any) -> None:  # noqa: B027
        """Tells the library that a kernel wrote to the array."""

    def memory(self, gpu: int) -> Memory:
        """For the GPU arrays that `borrow` gives."""
        import cupy

        current = cupy.cuda.get_current_stream
        return Memory(
            attrgetter("data.ptr"), lambda shape, dtype: partial(cupy.ndarray, shape, dtype), lambda: current(gpu).ptr
        )


class NumPy(Library):
    name = "numpy"

    def describe(self, array: Any) -> Layout:
        if isinstance(array, np.generic):
            return from_bytes("numpy", array.dtype, (), (), 0, None)
        return from_bytes("numpy", array.dtype, array.shape, array.strides, host.address(array) % PHASE, None)

    def address(self, array: Any) -> int:
        """A scalar shares no memory with anything, so its identity serves."""
        return id(array) if isinstance(array, np.generic) else host.address(array)

    def borrow(self, array: Any) -> Any:
        if not isinstance(array, np.generic):
            return np.asarray(array)
        held = host.copied(array, self.describe(array))
        held.flags.writeable = False
        return held

    def adopt(self, result: Any, like: Any) -> Any:
        return result if result.ndim else result[()]


class CuPy(Library):
    name = "cupy"

    def describe(self, array: Any) -> Layout:
        data = array.data
        return from_bytes("cupy", array.dtype, array.shape, array.strides, data.ptr % PHASE, data.device_id)

    def address(self, array: Any) -> int:
        return array.data.ptr


class Torch(Library):
    name = "torch"

    def describe(self, array: Any) -> Layout:
        if array.requires_grad and sys.modules["torch"].is_grad_enabled():
            raise ArrayError(
                "this tensor requires a gradient, which fuser would lose; pass x.detach(), or use torch.no_grad()"
            )
        if array.is_neg():
            raise ArrayError("this tensor is a lazily negated view; pass x.resolve_neg()")
        try:
            shape, strides, phase = array.shape, array.stride(), array.data_ptr() % PHASE
        except RuntimeError as error:
            raise ArrayError(f"only dense tensors with memory of their own are supported ({error})") from error
        return _tensor_layout(array.dtype, shape, strides, phase, array.device)

    def address(self, array: Any) -> int:
        return array.data_ptr()

    def borrow(self, array: Any) -> Any:
        if array.is_cuda:
            return array
        return host.view(array.data_ptr(), _tensor_dtype(array.dtype), tuple(array.shape), array.stride(), array)

    def adopt(self, result: Any, like: Any) -> Any:
        if like.is_cuda:
            return result
        torch = sys.modules["torch"]
        dtype = getattr(torch, result.dtype.name)
        if not result.size:
            return torch.empty(result.shape, dtype=dtype, device="cpu")
        return torch.from_numpy(result.view(f"i{result.itemsize}")).view(dtype)

    def changed(self, array: Any) -> None:
        sys.modules["torch"].autograd.graph.increment_version(array)

    def memory(self, gpu: int) -> Memory:
        torch = sys.modules["torch"]
        device = torch.device("cuda", gpu)
        return Memory(
            torch.Tensor.data_ptr,
            lambda shape, dtype: partial(torch.empty, shape, dtype=getattr(torch, dtype.name), device=device),
            partial(torch._C._cuda_getCurrentRawStream, gpu),  # the public call builds an object, in microseconds
        )


def _tensor_dtype(dtype: Any) -> DType:
    return element_type(str(dtype).removeprefix("torch."))


@lru_cache(maxsize=4096)
def _tensor_layout(given: Any, shape: Shape, strides: Shape, phase: int, device: Any) -> Layout:
    if device.type not in ("cpu", "cuda"):
        raise ArrayError(f"tensors on the device {device} are not supported; move them to cuda or cpu")
    dtype = _tensor_dtype(given)
    gpu = device.index if device.type == "cuda" else None
    return from_bytes("torch", dtype, tuple(shape), tuple(stride * dtype.itemsize for stride in strides), phase, gpu)


class Jax(Library):
    name = "jax"

    def describe(self, array: Any) -> Layout:
        return describe(self.borrow(array))._replace(library="jax")

    def address(self, array: Any) -> int:
        return address(self.borrow(array))

    def borrow(self, array: Any) -> Any:
        element_type(array.dtype.name)
        device, *others = array.devices()
        if others:
            raise ArrayError("this JAX array is spread over several devices; call the function on each shard")
        if device.platform == "cpu":
            return np.asarray(array)
        import cupy

        if array.size:
            return cupy.from_dlpack(array)
        with cupy.cuda.Device(device.local_hardware_id):
            return cupy.ndarray(array.shape, array.dtype)

    def adopt(self, result: Any, like: Any) -> Any:
        jax = sys.modules["jax"]
        (device,) = like.devices()
        with jax.enable_x64(True):  # or JAX would cut 64-bit results to 32 bits
            if isinstance(result, np.ndarray):
                return jax.device_put(result, device)
            if not result.size:
                return jax.device_put(np.empty(result.shape, result.dtype), device)
            return jax.dlpack.from_dlpack(result)


LIBRARIES: dict[str, Library] = {library.name: library for library in (NumPy(), CuPy(), Torch(), Jax())}


class Refused(Library):
    """Arrays whose type carries a meaning that their elements do not."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def describe(self, array: Any) -> Layout:
        raise ArrayError(self.reason)

    def address(self, array: Any) -> int:
        raise ArrayError(self.reason)


@lru_cache(maxsize=256)
def _library(kind: type) -> Library | None:
    def unless_subclass(name: str, plain: Sequence[type], way_out: str) -> Library:
        if kind in plain:
            return LIBRARIES[name]
        return Refused(f"fuser would lose what a {kind.__name__} adds to a plain array; pass {way_out}")

    cupy, torch, jax = map(sys.modules.get, ("cupy", "torch", "jax"))
    if issubclass(kind, np.generic):
        return None if issubclass(kind, str | bytes) else LIBRARIES["numpy"]
    if issubclass(kind, np.ndarray):
        return unless_subclass("numpy", (np.ndarray, np.memmap), "np.asarray(x), and any mask as its own argument")
    if cupy and issubclass(kind, cupy.ndarray):
        return unless_subclass("cupy", (cupy.ndarray,), "x.view(type=cupy.ndarray)")
    if torch and issubclass(kind, torch.Tensor):
        return unless_subclass("torch", (torch.Tensor, torch.nn.Parameter), "a plain torch.Tensor")
    if jax and issubclass(kind, jax.core.Tracer):
        return Refused("fuser needs real arrays; call the function outside jax.jit, jax.grad and jax.vmap")
    if jax and issubclass(kind, jax.Array):
        return LIBRARIES["jax"]
    return None


_NO_ARRAY = Refused("expected a NumPy, CuPy, PyTorch or JAX array")


def is_array(value: object) -> bool:
    """Also true of NumPy scalars, which are 0-d arrays, and of the arrays that `describe` refuses."""
    return _library(type(value)) is not None  # type: ignore[arg-type]


def describe(array: Any) -> Layout:
    """Raises ArrayError for an array that kernels cannot take."""
    return (_library(type(array)) or _NO_ARRAY).describe(array)  # type: ignore[arg-type]


def address(array: Any) -> int:
    """Of the first element."""
    return (_library(type(array)) or _NO_ARRAY).address(array)  # type: ignore[arg-type]


def leader(layouts: Sequence[Layout]) -> int | None:
    """The argument whose library and device a call follows. Only 0-d NumPy arrays may differ from it."""
    binding = [number for number, layout in enumerate(layouts) if layout.shape or layout.library != "numpy"]
    places = dict.fromkeys(place(layouts[number]) for number in binding)
    if len(places) > 1:
        raise ArrayError(f"the arguments mix {' and '.join(places)}; convert them to one library and one device")
    return binding[0] if binding else 0 if layouts else None


def place(layout: Layout) -> str:
    return f"{layout.library} arrays on {'the host' if layout.gpu is None else f'GPU {layout.gpu}'}"
