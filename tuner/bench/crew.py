"""Workers that share the device, each with one case at a time. One that dies or hangs costs one row."""

import queue
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from fuser.integers import ceildiv
from fuser.runtime import Backend
from tuner.bench.measuring import Seat
from tuner.bench.table import OURS, Entry, Status
from tuner.bench.tasks import Task
from tuner.engine.room import Room
from tuner.errors import reason
from tuner.workers.pool import CORES
from tuner.workers.station import HOST_BYTES
from tuner.workers.worker import Died, Worker

FOOTPRINT = 10
"""Bytes of memory that a case is allowed, on the host and on the device, for each byte that it moves."""


class Crew:
    """`limit_s` is for each contender, and for each reference."""

    def __init__(self, backend: Backend, size: int, limit_s: float, record: Callable[[Entry], None]) -> None:
        self._backend, self._size, self._limit_s, self._record = backend, size, limit_s, record
        self._idle: queue.LifoQueue[Worker[Seat]] = queue.LifoQueue()

    def run(self, tasks: Iterable[Task]) -> None:
        """Starts each task as soon as it is given and there is room, so give the longest first."""
        room = Room(_memory_bytes(self._backend))
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(self._size) as threads, ExitStack() as workers:
            seat = partial(Seat, self._backend.name, Path(folder, "gate"), ceildiv(CORES, self._size), self._limit_s)
            for _ in range(self._size):
                self._idle.put(workers.enter_context(closing(Worker(seat))))
            for job in [threads.submit(self._admit, task, room) for task in tasks]:
                job.result()

    def _admit(self, task: Task, room: Room) -> None:
        with room.taken(FOOTPRINT * task.moved_bytes):
            worker = self._idle.get()
            try:
                self._work(worker, task)
            finally:
                self._idle.put(worker)

    def _work(self, worker: Worker[Seat], task: Task) -> None:
        """A peer that raises gets a second turn at the end, since other workers may have held the memory it needed."""
        turns, ready = deque((entry, entry.contender not in OURS) for entry in task.entries), False
        while turns:
            try:
                if not ready:
                    worker.call(Seat.begin, replace(task, entries=[entry for entry, _ in turns]))
            except Exception as error:  # NumPy has its own errors for shapes
                for entry, _ in turns:
                    self._fail(entry, f"no reference: {reason(error)}")
                return
            blank, again = turns.popleft()
            try:
                self._record(entry := worker.call(Seat.measure, blank))
                turns += [(blank, False)] * (again and entry.status == Status.FAILED)
            except Died as death:
                self._fail(blank, reason(death))
            ready = worker.running
        if ready:
            with suppress(Died):  # every row is recorded
                worker.call(Seat.end)

    def _fail(self, entry: Entry, cause: str) -> None:
        self._record(replace(entry, status=Status.FAILED, cause=cause))


def _memory_bytes(backend: Backend) -> int:
    return HOST_BYTES if backend.gpu is None else min(HOST_BYTES, backend.xp.cuda.runtime.memGetInfo()[0])
