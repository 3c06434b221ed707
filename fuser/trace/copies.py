"""Copies of Python functions that see other globals."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any


class Globals(dict[str, Any]):
    """Each name is fetched when the code first reads it. `read` raises KeyError to leave it to the builtins."""

    def __init__(self, real: Mapping[str, Any], read: Callable[[str], Any]) -> None:
        super().__init__({name: real[name] for name in ("__name__", "__builtins__") if name in real})
        self.real, self.read = real, read

    def __missing__(self, name: str) -> Any:
        self[name] = self.read(name)
        return self[name]

    def __contains__(self, name: Any) -> bool:
        """Tracebacks ask for special names once the trace is over, so those are not fetched."""
        if name.startswith("__"):
            return super().__contains__(name)
        with suppress(KeyError):
            self[name]  # so that it is noticed if the name appears later
        return name in self.real

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def copy_function(function: FunctionType, names: Globals, closure: tuple[CellType, ...] | None) -> FunctionType:
    copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, closure)
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    return copy
