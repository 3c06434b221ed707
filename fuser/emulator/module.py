"""A compiled kernel. It is mapped only while it runs, so any number of them costs no more than their bytes."""

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from fuser.errors import CompileError

_CLOSE_ON_EXEC = 1


@dataclass(frozen=True)
class Module:
    binary: bytes = field(repr=False)

    @contextmanager
    def mapped(self) -> Iterator[Callable[[str], int]]:
        """Gives a function from a symbol's name to its value. The checker must have been loaded."""
        libc = _libc()

        def found(value: int | None) -> int:
            if value is None:
                raise CompileError(f"cannot load the kernel ({libc.dlerror().decode()}); compile it again")
            return value

        descriptor = libc.memfd_create(b"kernel", _CLOSE_ON_EXEC)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        with open(descriptor, "wb") as file:
            file.write(self.binary)
            file.flush()
            library = found(libc.dlopen(f"/proc/self/fd/{descriptor}".encode(), os.RTLD_NOW))
            try:
                yield lambda name: found(libc.dlsym(library, name.encode()))
            finally:
                libc.dlclose(library)


def load(binary: bytes) -> Module:
    """Takes what `compile_kernel` gave."""
    return Module(binary)


@cache
def _libc() -> ctypes.CDLL:
    """ctypes never unloads a library, and conda's Python has no `os.memfd_create`."""
    libc = ctypes.CDLL(None, use_errno=True)
    libc.dlopen.argtypes, libc.dlopen.restype = (ctypes.c_char_p, ctypes.c_int), ctypes.c_void_p
    libc.dlsym.argtypes, libc.dlsym.restype = (ctypes.c_void_p, ctypes.c_char_p), ctypes.c_void_p
    libc.dlclose.argtypes = (ctypes.c_void_p,)
    libc.dlerror.restype = ctypes.c_char_p
    return libc
