"""One adapter for each array library. None imports its library: an array of it shows that it is loaded."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from fuser.errors import DeviceError
from fuser.graph.nodes import Shape, dense_strides
from fuser.ir.dtypes import DType, dtype_name
from fuser.runtime import host
from fuser.runtime.layout import PHASE, ArrayError, Layout, element_type, from_bytes
from fuser.script import Inline, Script


class Memory(NamedTuple):
    """How a run allocates and orders its work. These are part of every call, so most are `Inline`."""

    address: Callable[[Any], int]
    maker: Callable[[Shape, DType], Callable[[], Any]]
    """Gives the function that makes one uninitialised C-contiguous array."""
    stream: Callable[[], int]
    knows_graphs: bool = False
    """Whether the allocator sets aside what was allocated during a capture, for as long as the graph lives."""


def cuda_import(name: str) -> Any:
    try:
        return import_module(name)
    except (ImportError, OSError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise DeviceError(f'CuPy or cuda-bindings does not load ({cause}). Run: pip install ".[cuda]"') from error


class Library(ABC):
    name: str
    address: Callable[[Any], int]

    @abstractmethod
    def describe(self, array: Any) -> Layout: ...

    def matcher(self, example: Any) -> Inline:
        """Requires an array of the example's type to have its layout, and no reason to be refused.

        It may fail, or raise RuntimeError, where `describe` would agree, but not for the example.
        """
        layout = self.describe(example)
        return _requiring(lambda script, array: f"{script.call(self.describe, array)} == {script.bind(layout)}")

    def borrow(self, array: Any) -> Any:
        """The same memory as an array that a back end reads: NumPy on the host, CuPy or PyTorch on a GPU."""
        return array

    def adopt(self, result: Any, like: Any) -> Any:
        """The reverse of `borrow`, for a new array on the device of `like`."""
        return result

    def memory(self, gpu: int) -> Memory:
        """For the GPU arrays that `borrow` gives."""
        cupy = cuda_import("cupy")
        current, new = cupy.cuda.get_current_stream, partial(cupy.ndarray.__base__.__new__, cupy.ndarray)

        def maker(shape: Shape, dtype: DType) -> Inline:
            """The two steps of `cupy.ndarray(shape, dtype)`, whose handling of keywords takes a third of its time."""
            return Inline(0, lambda s: f"((new := {s.call(new)})._init({s.bind(shape)}, {s.bind(dtype)}) or new)")

        return Memory(CuPy.address, maker, Inline(0, lambda script: f"{script.call(partial(current, gpu))}.ptr"))


def _requiring(condition: Callable[[Script, str], str]) -> Inline:
    def write(script: Script, array: str) -> str:
        script.require(condition(script, array))
        return array

    return Inline(1, write)


def _in_phase(library: Library, example: Any) -> Callable[[Script, str], str]:
    """The address is computed once, for this check and for the launch."""
    phase = library.address(example) % PHASE
    return lambda script, array: f"{script.once(script.call(library.address, array))} & {PHASE - 1} == {phase:d}"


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
    address = Inline(1, lambda script, array: f"{array}.data.ptr")

    def describe(self, array: Any) -> Layout:
        data = array.data
        return from_bytes("cupy", array.dtype, array.shape, array.strides, data.ptr % PHASE, data.device_id)

    def matcher(self, example: Any) -> Inline:
        dtype, shape, in_phase = example.dtype, example.shape, _in_phase(self, example)
        strides = None if example._c_contiguous else example.strides
        gpu = example.data.device_id if sys.modules["cupy"].cuda.runtime.getDeviceCount() > 1 else None

        def condition(script: Script, x: str) -> str:
            parts = [f"{x}.shape == {script.bind(shape)}", f"{x}.dtype in {script.bind((dtype,))}"]
            parts += [f"{x}._c_contiguous" if strides is None else f"{x}.strides == {script.bind(strides)}"]
            parts += [] if gpu is None else [f"{x}.data.device_id == {gpu:d}"]
            return " and ".join([*parts, in_phase(script, x)])

        return _requiring(condition)


class Torch(Library):
    name = "torch"
    address = Inline(1, lambda script, array: f"{array}.data_ptr()")

    def describe(self, array: Any) -> Layout:
        torch = sys.modules["torch"]
        if array.requires_grad and torch.is_grad_enabled():
            raise ArrayError(
                "this tensor requires a gradient, which fuser would lose; pass x.detach(), or use torch.no_grad()"
            )
        if torch.autograd.forward_ad.unpack_dual(array).tangent is not None:
            raise ArrayError("this tensor carries a forward-mode gradient, which fuser would lose; pass x.detach()")
        if array.is_neg():
            raise ArrayError("this tensor is a lazily negated view; pass x.resolve_neg()")
        try:
            shape, strides, phase = array.shape, array.stride(), array.data_ptr() % PHASE
        except RuntimeError as error:
            raise ArrayError(f"only dense tensors with memory of their own are supported ({error})") from error
        return _tensor_layout(array.dtype, shape, strides, phase, array.device)

    def matcher(self, example: Any) -> Inline:
        """Dynamo's guard takes a third of the time of reading the attributes. It also fails in another mode, such as
        autocast, and `describe` then decides.

        It aborts the process on a tensor without sizes or strides. Of those, all but nested ones have no address.
        """
        torch, layout, in_phase = sys.modules["torch"], self.describe(example), _in_phase(self, example)
        guard = torch._C._dynamo.guards.TensorGuards(example, dynamic_dims_sizes=None, dynamic_dims_strides=None)
        needs_gradient = example.requires_grad

        def condition(script: Script, x: str) -> str:
            script.require(in_phase(script, x))
            quick = [f"not {x}.is_nested", script.call(guard.check, x)]
            quick += [f"{script.bind(torch.autograd.forward_ad)}._current_level < 0"]
            quick += [f"not {script.call(torch.is_grad_enabled)}"] * needs_gradient
            slow = f"{script.call(self.describe, x)} == {script.bind(layout)}"
            return f"{' and '.join(quick)} or {slow}"

        return _requiring(condition)

    def borrow(self, array: Any) -> Any:
        if array.is_cuda:
            return array
        return host.view(array.data_ptr(), _tensor_dtype(array.dtype), tuple(array.shape), array.stride(), array)

    def adopt(self, result: Any, like: Any) -> Any:
        if like.is_cuda:
            return result
        torch = sys.modules["torch"]
        dtype = getattr(torch, dtype_name(result.dtype))
        if not result.size:
            return torch.empty(result.shape, dtype=dtype, device="cpu")
        return torch.from_numpy(result.view(f"i{result.itemsize}")).view(dtype)

    def memory(self, gpu: int) -> Memory:
        torch = sys.modules["torch"]
        device, alone = torch.device("cuda", gpu), torch.cuda.device_count() == 1

        def maker(shape: Shape, dtype: DType) -> Callable[[], Any]:
            element = getattr(torch, dtype_name(dtype))
            if not alone or 0 in shape:
                return partial(torch.empty, shape, dtype=element, device=device)
            strides = dense_strides(shape)
            return partial(torch._C._dynamo.guards._empty_strided_cuda, tuple(shape), strides, element)

        # Inductor's code makes the same two calls. The public ones take microseconds longer.
        return Memory(self.address, maker, partial(torch._C._cuda_getCurrentRawStream, gpu), knows_graphs=True)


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
        cupy = cuda_import("cupy")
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


def _classify(kind: type) -> Library | None:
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


library_for: Callable[[type], Library | None] = lru_cache(maxsize=256)(_classify)
"""None for a type that is no array."""

_NO_ARRAY = Refused("expected a NumPy, CuPy, PyTorch or JAX array")


def is_array(value: object) -> bool:
    """Also true of NumPy scalars, which are 0-d arrays, and of the arrays that `describe` refuses."""
    return library_for(type(value)) is not None


def library_of(array: Any) -> Library:
    return library_for(type(array)) or _NO_ARRAY


def describe(array: Any) -> Layout:
    """Raises ArrayError for an array that kernels cannot take."""
    return library_of(array).describe(array)


def address(array: Any) -> int:
    """Of the first element."""
    return library_of(array).address(array)


def leader(layouts: Sequence[Layout]) -> int | None:
    """The argument whose library and device a call follows. Only 0-d NumPy arrays may differ from it."""
    binding = [number for number, layout in enumerate(layouts) if layout.shape or layout.library != "numpy"]
    places = dict.fromkeys(place(layouts[number]) for number in binding)
    if len(places) > 1:
        raise ArrayError(f"the arguments mix {' and '.join(places)}; convert them to one library and one device")
    return binding[0] if binding else 0 if layouts else None


def place(layout: Layout) -> str:
    return f"{layout.library} arrays on {'the host' if layout.gpu is None else f'GPU {layout.gpu}'}"
