"""A compiled kernel. It is mapped only while it runs, so any number of them costs no more than their bytes."""

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from fuser.errors import CompileError


@dataclass(frozen=True)
class Module:
    binary: bytes = field(repr=False)

    @contextmanager
    def mapped(self) -> Iterator[Callable[[str], int]]:
        """Gives a function from a symbol's name to its value. The checker must have been loaded."""
        loader = _loader()

        def found(value: int | None) -> int:
            if value is None:
                raise CompileError(f"cannot load the kernel ({loader.dlerror().decode()}); compile it again")
            return value

        with open(os.memfd_create("kernel"), "wb") as file:
            file.write(self.binary)
            file.flush()
            library = found(loader.dlopen(f"/proc/self/fd/{file.fileno()}".encode(), os.RTLD_NOW))
            try:
                yield lambda name: found(loader.dlsym(library, name.encode()))
            finally:
                loader.dlclose(library)


def load(binary: bytes) -> Module:
    """Takes what `compile_kernel` gave."""
    return Module(binary)


@cache
def _loader() -> ctypes.CDLL:
    """ctypes never unloads a library, so we call the dynamic loader ourselves."""
    loader = ctypes.CDLL(None)
    loader.dlopen.argtypes, loader.dlopen.restype = (ctypes.c_char_p, ctypes.c_int), ctypes.c_void_p
    loader.dlsym.argtypes, loader.dlsym.restype = (ctypes.c_void_p, ctypes.c_char_p), ctypes.c_void_p
    loader.dlclose.argtypes = (ctypes.c_void_p,)
    loader.dlerror.restype = ctypes.c_char_p
    return loader
