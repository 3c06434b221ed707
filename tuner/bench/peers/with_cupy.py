"""CuPy: the program as it is written, with a kernel for each operation."""

from functools import partial

from fuser.ir.dtypes import BFLOAT16, FLOAT16
from tuner.bench.checking import cast
from tuner.bench.peers import Prepared, Setting
from tuner.bench.peers.adapting import Namespace, adapted


def eager(setting: Setting) -> Prepared:
    """CuPy has only some operations for bfloat16, so it gets float16, which moves as many bytes."""
    backend, arguments = setting.backend, list(setting.arguments)
    narrow = [at for at, argument in enumerate(arguments) if getattr(argument, "dtype", None) == BFLOAT16]
    for at in narrow:
        arguments[at] = cast(arguments[at], FLOAT16, backend)
    run = adapted(setting.case.function, Namespace(backend.xp, copy=backend.xp.asarray))
    return Prepared(partial(run, *arguments), lambda result: result, "in float16" if narrow else "")
