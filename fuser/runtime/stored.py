"""Whole plans on disk, as JSON. A process that finds one there traces the function, and never loads the compiler."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

from fuser.cuda.kernel import Kernel, Launch, Pointer
from fuser.device import Device
from fuser.folders import models_folder
from fuser.graph.digest import digest, nodes_of
from fuser.graph.nodes import Check, Constant, Input, Program, Tensor
from fuser.heuristics import table
from fuser.ir.dtypes import BY_NAME, dtype_name
from fuser.plan import KernelStep, MatmulStep, Plan, Step, StoredPlan, StoredStep
from fuser.runtime import disk
from fuser.runtime.steps import tensors_of


def _files(folder: str | os.PathLike[str]) -> Iterator[tuple[str, int, int]]:
    """Told apart as Python tells changed source: by size and time. Reading them all would take milliseconds."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (os.path.join(parent, name) for name in names):
            try:
                status = os.stat(path)
            except OSError:  # a draft that has just been renamed
                continue
            yield path, status.st_size, status.st_mtime_ns


_COMPILER = disk.name_for(repr(sorted(_files(os.path.dirname(os.path.dirname(__file__))))))
"""The package's files, the shipped model among them, as they were when it was imported."""


class Shelf:
    """The place on disk for the plan of one program. `pinned` stands for the parameters given by hand."""

    def __init__(self, program: Program, device: Device, pinned: str) -> None:
        self._program, self._device, self._nodes = program, device, nodes_of(program)
        settings = [(name, os.environ[name]) for name in sorted(os.environ) if name.startswith("FUSER_")]
        models = sorted(_files(models_folder()))
        self._key = repr(("plan", _COMPILER, settings, models, device, pinned, digest(program, self._nodes)))

    def load(self) -> StoredPlan | None:
        """None also if one of its kernels has another winner by now."""
        if not (content := disk.read(self._key)):
            return None
        winners, tensor_rows, step_rows, outputs = json.loads(content)
        if any(table.lookup(key, self._device.name, *scheduler) != winner for key, *scheduler, winner in winners):
            return None
        tensors, checks = list(map(self._tensor, tensor_rows)), iter(self._program.checks)
        steps = tuple(_step(row, [tensors[n] for n in used], checks) for used, row in step_rows)
        return StoredPlan(self._program, steps, tuple(tensors[n] for n in outputs))

    def save(self, plan: Plan) -> None:
        used = dict.fromkeys([*(tensor for step in plan.steps for tensor in tensors_of(step)), *plan.outputs])
        numbers = {tensor: number for number, tensor in enumerate(used)}
        constants = {node: number for number, node in enumerate(self._nodes) if isinstance(node, Constant)}
        content = [
            [self._winner(step) for step in plan.kernels],
            [constants[tensor] if isinstance(tensor, Constant) else _tensor_row(tensor) for tensor in used],
            [([numbers[tensor] for tensor in tensors_of(step)], _step_row(step)) for step in plan.steps],
            [numbers[tensor] for tensor in plan.outputs],
        ]
        disk.write(self._key, json.dumps(content, default=int).encode())

    def _winner(self, step: KernelStep) -> tuple[Any, ...]:
        """The look-up in the table that the step rests on, and its answer. Pinned fields may amend a winner."""
        from fuser.schedulers import scheduler_for

        own = scheduler_for(step.fusion)  # a shared kernel may be another scheduler's
        key, scheduler = step.fusion.key, (own.scheduler, own.version)
        if step.origin == "pinned":
            return key, *scheduler, table.lookup(key, self._device.name, *scheduler)
        return key, *scheduler, step.params.values() if step.origin == "table" else None

    def _tensor(self, row: Any) -> Any:
        if type(row) is int:
            return self._nodes[row]
        shape, dtype, *view = row
        if not view:
            return Tensor(tuple(shape), BY_NAME[dtype])
        argument, strides, offset = view
        return Input(tuple(shape), BY_NAME[dtype], argument, tuple(strides), offset)


def _tensor_row(tensor: Tensor) -> tuple[Any, ...]:
    view = (tensor.argument, tensor.strides, tensor.offset) if isinstance(tensor, Input) else ()
    return tensor.shape, dtype_name(tensor.dtype), *view


def _step_row(step: Step) -> Any:
    if not isinstance(step, KernelStep):
        return "check" if isinstance(step, Check) else "matmul"
    kernel = step.kernel
    launches = [[*vars(launch).values()] for launch in kernel.launches]
    pointers = [(pointer.name, dtype_name(pointer.dtype), pointer.written) for pointer in kernel.pointers]
    dtypes = list(map(dtype_name, kernel.scalars))
    return kernel.source, launches, pointers, kernel.scratch, dtypes, kernel.sizes, step.scalars


def _step(row: Any, tensors: Sequence[Tensor], checks: Iterator[Check]) -> StoredStep | MatmulStep | Check:
    """A plan makes the program's checks in their order."""
    if row == "check":
        check = next(checks)
        return Check(tensors[0], check.error, check.message)
    if row == "matmul":
        return MatmulStep(tensors[2], tensors[0], tensors[1])
    source, launches, pointers, scratch, dtypes, sizes, scalars = row
    kernel = Kernel(
        source,
        tuple(Launch(*fields) for fields in launches),
        tuple(Pointer(name, BY_NAME[dtype], written) for name, dtype, written in pointers),
        tuple(scratch),
        tuple(BY_NAME[dtype] for dtype in dtypes),
        tuple(sizes),
    )
    return StoredStep(kernel, tuple(tensors), tuple(scalars))
