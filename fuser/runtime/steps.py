"""A plan's steps, on arrays that are already on the device. This is all that a warm call does.

A run keeps one list of operands: the arguments' addresses, and then a slot for each constant, made array and
scalar. Which slots a step fills, takes and frees is worked out beforehand.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from fuser.cuda.nvrtc import Binary
from fuser.graph.nodes import Check, Constant, Input, Tensor
from fuser.plan import KernelStep, MatmulStep, Plan, Step
from fuser.runtime import host
from fuser.runtime.base import BYTE, Action, Backend, Bounds, Run
from fuser.runtime.layout import Layout, c_strides
from fuser.runtime.libraries import Memory, address


def tensors_of(step: Step) -> tuple[Tensor, ...]:
    """Those whose addresses the step takes, in order."""
    match step:
        case KernelStep():
            return step.tensors
        case MatmulStep():
            return step.left, step.right, step.result
        case Check():
            return (step.failed,)


class Steps:
    """Prepares a plan for arguments of these layouts."""

    def __init__(
        self,
        plan: Plan,
        backend: Backend,
        binaries: Sequence[Binary],
        constants: Mapping[Tensor, Any],
        layouts: Sequence[Layout],
    ) -> None:
        self._backend = backend
        self._layouts = layouts
        self._constants = constants
        """Held for as long as a runner is."""
        self._outputs = plan.outputs
        self._template: list[int] = []
        """The operands behind the arguments, as a run starts."""
        self._slots: dict[Tensor, int] = {tensor: self._new_slot(address(kept)) for tensor, kept in constants.items()}
        self._scalars: list[tuple[int, Any, int]] = []
        """The slot, the type, and the position among the call's scalars."""
        self._stages: list[tuple[Action, list[int], list[Tensor]]] = []
        """What to do, the slots of its operands, and the arrays to make first."""
        unused = iter(binaries)
        for step in plan.steps:
            self._add(step, unused)

    def _new_slot(self, content: int = 0) -> int:
        self._template.append(content)
        return len(self._layouts) + len(self._template) - 1

    def _slot(self, tensor: Tensor) -> int:
        if isinstance(tensor, Input):
            return tensor.argument
        if tensor not in self._slots:
            self._slots[tensor] = self._new_slot()
        return self._slots[tensor]

    def _add(self, step: Step, binaries: Iterator[Binary]) -> None:
        tensors = tensors_of(step)
        if isinstance(step, KernelStep):
            tensors += tuple(Tensor((size,), BYTE) for size in step.kernel.scratch)
        new = [t for t in dict.fromkeys(tensors) if t.size and not isinstance(t, Input) and t not in self._slots]
        slots = list(map(self._slot, tensors))
        match step:
            case KernelStep():
                bounds = [self._bounds(tensor, fresh=tensor in new) for tensor in step.tensors]
                action = self._backend.launcher(step.kernel, next(binaries), bounds)
                for dtype, position in zip(step.kernel.scalars, step.scalars, strict=True):
                    slots.append(self._new_slot())
                    self._scalars.append((slots[-1], dtype.type, position))
            case MatmulStep():
                action = _matmul(self._backend, tensors)
            case Check():
                action = _check(self._backend, step)
        self._stages.append((action, slots, new))

    def _bounds(self, tensor: Tensor, fresh: bool) -> Bounds:
        if isinstance(tensor, Input):
            return Bounds(*self._layouts[tensor.argument].extent)
        return Bounds(0, tensor.nbytes, fresh)

    def runner(self, memory: Memory) -> Run:
        """A run changes nothing but its own list, so threads and streams can share this function."""
        outputs = list(map(self._slot, self._outputs))
        last_use = {slot: number for number, (_, slots, _) in enumerate(self._stages) for slot in slots}
        frees: list[list[int]] = [[] for _ in self._stages]
        stages = []
        for number, (action, slots, new) in enumerate(self._stages):
            makes = [(self._slots[tensor], memory.maker(tensor.shape, tensor.dtype)) for tensor in new]
            stages.append((makes, action, _picker(slots), frees[number]))
            for slot in {slot for slot, _ in makes}.difference(outputs):
                frees[last_use[slot]].append(slot)
        if empties := [(self._slots[t], memory.maker(t.shape, t.dtype)) for t in self._outputs if not t.size]:
            stages.append((empties, lambda operands, stream: None, _picker([]), []))
        conversions, results = self._scalars, _picker(outputs)
        address_of, current_stream = memory.address, memory.stream

        def run(arrays: Sequence[Any], scalars: Sequence[Any], out: Sequence[Any] | None) -> list[Any]:
            operands = [*map(address_of, arrays), *self._template]
            for slot, convert, position in conversions:
                operands[slot] = convert(scalars[position])
            held = {} if out is None else dict(zip(outputs, out, strict=True))
            stream = current_stream()
            for makes, action, pick, dead in stages:
                for slot, make in makes:
                    if slot not in held:
                        held[slot] = make()
                    operands[slot] = address_of(held[slot])
                action(pick(operands), stream)
                for slot in dead:
                    del held[slot]
            return [*results(held)]

        return run


def _picker(slots: Sequence[int]) -> Callable[[Any], Sequence[Any]]:
    """`itemgetter`, but giving a sequence for any number of slots."""
    match slots:
        case []:
            return lambda _: ()
        case [only]:
            return lambda items: (items[only],)
    return itemgetter(*slots)


def _matmul(backend: Backend, tensors: Sequence[Tensor]) -> Action:
    def multiply(addresses: Sequence[int], stream: int) -> None:
        left, right, result = (view_of(tensor, at, backend.view) for tensor, at in zip(tensors, addresses, strict=True))
        backend.matmul(left, right, result, stream)

    return multiply


def _check(backend: Backend, check: Check) -> Action:
    def raise_if_failed(addresses: Sequence[int], stream: int) -> None:
        failed = np.zeros((), np.bool_)
        backend.read(host.address(failed), _first(check.failed, addresses[0]), 1, stream)
        if failed:
            raise check.error(check.message)

    return raise_if_failed


def _first(tensor: Tensor, pointer: int) -> int:
    return pointer + tensor.offset * tensor.dtype.itemsize if isinstance(tensor, Input) else pointer


def view_of(tensor: Tensor, pointer: int, view: Callable[..., Any]) -> Any:
    """The tensor as an array, given the pointer that a kernel would get for it."""
    strides = tensor.strides if isinstance(tensor, Input) else c_strides(tensor.shape)
    return view(_first(tensor, pointer), tensor.dtype, tensor.shape, strides)


def constants_of(plan: Plan) -> list[Constant]:
    used = dict.fromkeys(tensor for step in plan.steps for tensor in tensors_of(step))
    return [tensor for tensor in used if isinstance(tensor, Constant) and tensor.size]
