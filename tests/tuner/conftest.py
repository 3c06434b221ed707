import zlib
from contextlib import contextmanager

import pytest

from fuser.runtime.emulated import EmulatorBackend
from tuner.timing import plain
from tuner.timing.clock import Clock
from tuner.timing.samples import Activity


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

    monkeypatch.setenv("FUSER_DEVICE", "emulator")
    monkeypatch.setattr(EmulatorBackend, "launcher", launcher)
    monkeypatch.setattr("tuner.sweep.running_clock", running_clock)
    return timeline
