"""What a trace read from outside its arguments, so that each call can tell whether it still holds."""

from collections.abc import Callable
from operator import call, is_
from typing import Any

from fuser.runtime import ArrayError, Layout, describe

Fetch = Callable[[], Any]


class Guards:
    def __init__(self) -> None:
        self._same: list[Fetch] = []
        self._objects: list[Any] = []
        self._equal: list[Fetch] = []
        self._values: list[Any] = []
        self._arrays: list[Fetch] = []
        self._layouts: list[Layout] = []

    def watch(self, fetch: Fetch, value: Any) -> None:
        """By identity, unless each fetch makes a new object, as that of a bound method does."""
        if fetch() is value:
            self._same.append(fetch)
            self._objects.append(value)
        else:
            self.equal(fetch)

    def equal(self, fetch: Fetch) -> None:
        self._equal.append(fetch)
        self._values.append(fetch())

    def array(self, fetch: Fetch) -> None:
        """A captured array that kernels read as an argument. Any other of its layout may take its place."""
        self._arrays.append(fetch)
        self._layouts.append(describe(fetch()))

    def captured_arrays(self) -> list[Any] | None:
        """Those arrays as they are now, or None if anything has changed."""
        try:
            if not all(map(is_, map(call, self._same), self._objects)):
                return None
            if self._equal and list(map(call, self._equal)) != self._values:
                return None
            if not self._arrays:
                return []
            arrays = list(map(call, self._arrays))
            return arrays if list(map(describe, arrays)) == self._layouts else None
        except (ArrayError, AttributeError, LookupError, TypeError, ValueError):  # it is gone, or is something else
            return None
