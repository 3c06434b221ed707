"""What a trace read from outside its arguments, so that each call can tell whether it still holds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fuser.runtime import ArrayError
from fuser.runtime.libraries import library_of
from fuser.script import Inline, Script
from fuser.trace.numbers import fingerprint

Fetch = Callable[[], Any]

GONE = (ArrayError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""From fetching what is gone, or is something else."""
_QUICK = (("__code__",), ("__dict__",), ("cell_contents",))


class Guards:
    def __init__(self) -> None:
        self._same: list[tuple[Fetch, Any]] = []
        self._equal: list[tuple[Fetch, Any]] = []
        self._arrays: list[tuple[Fetch, type, Inline]] = []

    def watch(self, fetch: Fetch, value: Any) -> None:
        """By identity, unless each fetch makes a new object, as that of a bound method does."""
        if fetch() is value:
            self._same.append((fetch, value))
        elif type(value) is float or isinstance(value, np.generic):
            self.equal(lambda: fingerprint(fetch()))
        else:
            self.equal(fetch)

    def equal(self, fetch: Fetch) -> None:
        self._equal.append((fetch, fetch()))

    def array(self, fetch: Fetch) -> None:
        """A captured array that kernels read as an argument. Any other of its type and layout may take its place."""
        array = fetch()
        self._arrays.append((fetch, type(array), library_of(array).matcher(array)))

    @property
    def array_count(self) -> int:
        return len(self._arrays)

    def write(self, script: Script) -> list[str]:
        """Requires that nothing has changed. Returns the captured arrays, as they are then."""
        names = []
        with script.failing_on(GONE):
            for fetch, value in self._same:
                script.require(f"{_fetching(script, fetch, value)} is {script.bind(value)}")
            for fetch, value in self._equal:
                script.require(_equality(script, fetch, value))
            for fetch, cls, matcher in self._arrays:
                names.append(script.let(script.call(fetch)))
                script.require(f"type({names[-1]}) is {script.bind(cls)}")
                script.call(matcher, names[-1])
        return names


def _equality(script: Script, fetch: Fetch, value: Any) -> str:
    """That a container is still empty has a quick form."""
    if type(fetch) is partial and fetch.func in (len, tuple) and not value:
        return f"not {script.bind(fetch.args[0])}"
    return f"{script.call(fetch)} in {script.bind((value,))}"


def _fetching(script: Script, fetch: Fetch, value: Any) -> str:
    """Nearly all guards are of a function's code, a closure's cell or a global, for which Python has quick forms."""
    if type(fetch) is partial and fetch.func is getattr and fetch.args[1:] in _QUICK:
        return f"{script.bind(fetch.args[0])}.{fetch.args[1]}"
    owner = getattr(fetch.func, "__self__", None) if type(fetch) is partial else None
    if type(fetch) is partial and type(owner) is dict and fetch.func == owner.get and value is not fetch.args[-1]:
        return f"{script.bind(owner)}[{script.bind(fetch.args[0])}]"
    return script.call(fetch)
