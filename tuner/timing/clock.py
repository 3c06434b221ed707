"""Times anything that launches kernels: the device's own timestamps, summed per call, from a cold and clean L2."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from fuser.errors import DeviceError
from fuser.runtime import Backend
from tuner.timing import cupti
from tuner.timing.plain import FLUSH, MOVES, Transfer
from tuner.timing.samples import GLANCE, Activity, Subject, race

FLUSHED_CACHES = 2.5
"""How many times the size of L2 a flush reads. Writing would leave dirty lines for the next kernel to evict."""
FLOOR_FINALISTS = 3


class Clock:
    """`take` gives what the device ran since it was last called. Nothing else may use the device meanwhile."""

    def __init__(self, backend: Backend, take: Callable[[], list[Activity]]) -> None:
        self._backend = backend
        self._take = take
        self._filler = Transfer(backend, int(FLUSHED_CACHES * backend.device.l2_bytes), 0)
        self._flush = self._filler.call(FLUSH)

    def sample(self, subjects: Sequence[Subject], rounds: int) -> list[list[float]]:
        """Microseconds, `rounds` samples for each subject, taken in turns so that drift touches all alike."""
        for _ in range(rounds):
            for subject in subjects:
                self._flush()
                subject.call()
        self._backend.wait(self._backend.memory.stream())
        calls = _between_flushes(self._take(), rounds * len(subjects))
        return [
            [_microseconds(subject.counted(call)) for call in calls[turn :: len(subjects)]]
            for turn, subject in enumerate(subjects)
        ]

    def floor_us(self, read_bytes: int, written_bytes: int) -> float:
        """The time of the fastest plain kernel that reads and writes as many bytes."""
        transfer = Transfer(self._backend, read_bytes, written_bytes)
        subjects = [Subject(transfer.call(variant)) for variant in MOVES]
        glances = zip(subjects, race(self.sample, subjects, GLANCE), strict=True)
        fastest = [subject for subject, _ in sorted(glances, key=lambda pair: pair[1].median_us)[:FLOOR_FINALISTS]]
        return min(timing.median_us for timing in race(self.sample, fastest))


@contextmanager
def running_clock(backend: Backend) -> Iterator[Clock | None]:
    """None for the emulator, whose speed says nothing about a GPU's."""
    if backend.gpu is None:
        yield None
        return
    recorder = cupti.recorder()
    with recorder.recording():
        yield Clock(backend, recorder.take)


def _between_flushes(activities: list[Activity], count: int) -> list[list[Activity]]:
    """What ran after each of the last `count` flushes."""
    flushes = [at for at, activity in enumerate(activities) if activity.name == FLUSH.entry][-count:]
    if len(flushes) < count:
        raise DeviceError(f"CUPTI reported {len(flushes)} of {count} timed calls; do not tune under another profiler")
    return [activities[at + 1 : stop] for at, stop in zip(flushes, [*flushes[1:], None], strict=True)]


def _microseconds(activities: list[Activity]) -> float:
    if not activities or not all(0 < activity.start_ns <= activity.end_ns for activity in activities):
        raise DeviceError("CUPTI has no timestamps for a timed call; it must run work on the current stream")
    return sum(activity.end_ns - activity.start_ns for activity in activities) / 1000
