"""Calls with arguments that kernels cannot read as they are: host arrays, and those that come through DLPack."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuser.graph.nodes import Input
from fuser.runtime import host
from fuser.runtime.base import Backend, Run
from fuser.runtime.host import HostArray
from fuser.runtime.layout import ArrayError, Layout
from fuser.runtime.libraries import LIBRARIES, Memory, address, describe
from fuser.runtime.steps import view_of


@dataclass(frozen=True)
class Staged:
    """Brings the arguments to the device, calls `run`, and brings updates and results back."""

    run: Run
    backend: Backend
    memory: Memory
    layouts: Sequence[Layout]
    leader: int
    updates: Sequence[Input]

    def __call__(self, arrays: Sequence[Any], scalars: Sequence[Any], out: Sequence[Any] | None) -> list[Any]:
        given = [LIBRARIES[layout.library].borrow(array) for array, layout in zip(arrays, self.layouts, strict=True)]
        updated = dict.fromkeys(view.argument for view in self.updates if self.layouts[view.argument].gpu is None)
        on_host = {number: given[number] for number, layout in enumerate(self.layouts) if layout.gpu is None}
        for number in updated:
            self._check_update(number, on_host)
        native = {number: host.native(array, self.layouts[number]) for number, array in on_host.items()}
        placed = self._place(native)
        outputs = self.run([placed.get(number, array) for number, array in enumerate(given)], scalars, out)
        for view in self.updates:
            if view.argument in updated and placed[view.argument] is not native[view.argument]:
                self._download(view, address(placed[view.argument]), native[view.argument])
        for number in updated:
            if native[number] is not given[number]:
                given[number][...] = native[number]
        lead = self.layouts[self.leader]
        if lead.library == "jax":  # which may reuse an argument's memory as soon as the call returns
            self.backend.wait(self.memory.stream())
        if out is not None:
            return outputs
        if lead.gpu is None and self.backend.gpu is not None:
            outputs = list(map(self._fetch, outputs))
        return [LIBRARIES[lead.library].adopt(output, arrays[self.leader]) for output in outputs]

    def _check_update(self, number: int, arrays: dict[int, HostArray]) -> None:
        if not arrays[number].flags.writeable:
            raise ValueError("assignment destination is read-only")
        for other, array in arrays.items():
            copied = self.layouts[number].repacked or self.layouts[other].repacked
            if copied and other != number and np.shares_memory(array, arrays[number]):
                raise ArrayError(
                    "the function writes to an argument that overlaps another, and one of them is byte-swapped or "
                    "misaligned; convert their common base to an aligned array in native byte order"
                )

    def _place(self, arrays: dict[int, HostArray]) -> dict[int, Any]:
        if self.backend.gpu is None:
            return arrays
        return dict(zip(arrays, self.backend.upload(list(arrays.values()), self.memory), strict=True))

    def _download(self, view: Input, pointer: int, array: HostArray) -> None:
        """Writes only the view's elements: the bytes between them may belong to another thread."""
        target = view_of(view, host.address(array), host.view)
        first = pointer + host.address(target) - host.address(array)
        target[...] = self.backend.download(first, describe(target), self.memory.stream())

    def _fetch(self, output: Any) -> HostArray:
        result = np.empty(output.shape, output.dtype)
        if result.size:
            self.backend.read(host.address(result), address(output), result.nbytes, self.memory.stream())
        return result
