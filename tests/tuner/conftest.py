import zlib
from contextlib import contextmanager, nullcontext

import pytest

from fuser import runtime
from fuser.runtime.emulated import EmulatorBackend
from tuner.timing import plain
from tuner.timing.clock import Clock
from tuner.timing.samples import Activity
from tuner.workers import running_workers


class Timeline:
    """Stands in for CUPTI: each launch on the emulator leaves an activity of a made-up length."""

    FLOOR_NS = 1000

    def __init__(self):
        self.activities = []
        self.now = 1

    def length(self, kernel, launch):
        if kernel.source == plain.SOURCE:
            return self.FLOOR_NS + abs(launch.threads - 256)
        return 2000 + zlib.crc32(repr(kernel).encode()) % 1000

    def add(self, name, length):
        self.activities.append(Activity(name, self.now, self.now + length))
        self.now += length + 500

    def take(self):
        taken, self.activities = self.activities, []
        return taken


@pytest.fixture
def timeline(monkeypatch):
    """Makes sweeps on the emulator take the path of timed ones."""
    timeline, real = Timeline(), EmulatorBackend.launcher

    def launcher(self, kernel, binary, bounds):
        launch = real(self, kernel, binary, bounds)

        def recorded(operands, stream):
            if kernel.source != plain.SOURCE:
                launch(operands, stream)
            for each in kernel.launches:
                timeline.add(each.name, timeline.length(kernel, each))

        return recorded

    @contextmanager
    def running_clock(backend):
        yield Clock(backend, timeline.take)

    monkeypatch.setattr(EmulatorBackend, "launcher", launcher)
    monkeypatch.setattr("tuner.sweep.running_clock", running_clock)
    return timeline


@pytest.fixture(scope="session")
def shared_workers():
    with running_workers(runtime.backend("emulator")) as workers:
        yield workers


@pytest.fixture
def emulated(monkeypatch, shared_workers):
    """Sweeps run on the emulator, and those of this process share one pool, which takes seconds to start."""
    monkeypatch.setenv("FUSER_DEVICE", "emulator")
    monkeypatch.setattr("tuner.sweep.running_workers", lambda backend: nullcontext(shared_workers))
