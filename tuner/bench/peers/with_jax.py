"""XLA, through `jax.jit`."""

from typing import Any

import jax

from fuser.ir.dtypes import FLOAT64
from fuser.runtime import Backend, describe
from fuser.runtime.layout import c_strides
from tuner.bench.checking import cast
from tuner.bench.peers import Prepared, Setting
from tuner.bench.peers.adapting import Namespace, adapted


def compiled(setting: Setting) -> Prepared:
    """Without float64 arguments JAX keeps its 32-bit indices, which are faster."""
    backend = setting.backend
    jax.config.update("jax_enable_x64", setting.case.dtype == FLOAT64)
    strided = [at for at, given in enumerate(setting.arguments) if not isinstance(given, float) and not _dense(given)]
    arguments = [
        _array(cast(given, given.dtype, backend) if at in strided else given, backend)
        for at, given in enumerate(setting.arguments)
    ]
    run = adapted(setting.case.function, Namespace(jax.numpy, copy=lambda x, order: x))
    lowered = jax.jit(run).lower(*arguments)
    jax.jit(jax.numpy.negative).lower(1.0).compile()  # the compiler's start-up need not keep the others waiting
    with setting.gate.held():  # XLA times kernels while it compiles
        executable = lowered.compile()

    def call() -> tuple[Any, ...]:
        """XLA has streams of its own."""
        backend.wait(backend.memory.stream())
        return jax.block_until_ready(executable(*arguments))

    def adopt(result: Any) -> Any:
        return backend.view(result.unsafe_buffer_pointer(), result.dtype, result.shape, c_strides(result.shape), result)

    return Prepared(call, adopt, "on a contiguous copy" if strided else "")


def _dense(array: Any) -> bool:
    layout = describe(array)
    return layout.strides == c_strides(layout.shape) and not layout.phase


def _array(given: Any, backend: Backend) -> Any:
    if isinstance(given, float):
        return given
    return jax.device_put(given, jax.devices("cpu")[0]) if backend.gpu is None else jax.dlpack.from_dlpack(given)
