"""Times anything that launches kernels: the device's own timestamps, from a cold and clean L2."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from fuser.errors import DeviceError
from fuser.runtime import Backend
from tuner.timing import cupti
from tuner.timing.plain import FLUSH, MOVES, SENTINEL, Transfer
from tuner.timing.samples import GLANCE, Activity, Subject, race

FLUSHED_CACHES = 2.5
"""How many times the size of L2 a flush reads. Writing would leave dirty lines for the next kernel to evict."""
FLOOR_FINALISTS = 3
ATTEMPTS = 6
"""CUPTI loses a record now and then. The call is then timed again, in at most so many batches."""


class Clock:
    """`take` gives what the device ran since it was last called. Nothing else may use the device meanwhile."""

    def __init__(self, backend: Backend, take: Callable[[], list[Activity]]) -> None:
        self._backend = backend
        self._take = take
        self._filler = Transfer(backend, int(FLUSHED_CACHES * backend.device.l2_bytes), 0)
        self._flush = self._filler.call(FLUSH)
        self._nothing = Transfer(backend, 0, 0)
        self._sentinel = self._nothing.call(SENTINEL)

    def sample(self, subjects: Sequence[Subject], rounds: int) -> list[list[float]]:
        """Microseconds, `rounds` samples for each subject, taken in turns so that drift touches all alike."""
        tallies, missing = [_Tally(subject) for subject in subjects], rounds
        for _ in range(ATTEMPTS):
            calls = self._batch([*subjects] * missing)
            for turn, tally in enumerate(tallies):
                tally.add(calls[turn :: len(subjects)])
            poorest = min(tallies, key=lambda tally: len(tally.samples))
            if (missing := rounds - len(poorest.samples)) <= 0:
                return [tally.samples[:rounds] for tally in tallies]
        raise DeviceError(
            f"only {len(poorest.samples)} of {rounds} calls could be timed in {ATTEMPTS} attempts ({poorest.flaw}); "
            "a call must run work on the device, and under no other profiler"
        )

    def _batch(self, subjects: Sequence[Subject]) -> list[list[Activity]]:
        """What each call ran. The last record is the one most often incomplete, so it is that of an empty kernel."""
        self._settled()
        for subject in subjects:
            self._flush()
            subject.call()
        self._sentinel()
        activities = [activity for activity in self._settled() if activity.name != SENTINEL.entry]
        flushes = [at for at, activity in enumerate(activities) if activity.name == FLUSH.entry]
        if len(flushes) != len(subjects):
            return []
        return [activities[at + 1 : stop] for at, stop in zip(flushes, [*flushes[1:], None], strict=True)]

    def _settled(self) -> list[Activity]:
        self._backend.wait(self._backend.memory.stream())
        return self._take()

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

    def take() -> list[Activity]:
        backend.xp.cuda.runtime.deviceSynchronize()
        return recorder.take()

    with recorder.recording():
        yield Clock(backend, take)


class _Tally:
    """The times of one subject's calls whose records are whole."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._timed: list[tuple[int, float]] = []
        self.flaw = "CUPTI did not report one flush of L2 for each call"

    def add(self, calls: Sequence[list[Activity]]) -> None:
        for call in calls:
            try:
                self._timed.append((len(call), _microseconds(self._subject.counted(call))))
            except DeviceError as error:
                self.flaw = str(error)

    @property
    def samples(self) -> list[float]:
        """Of the calls with the usual number of records."""
        counts = Counter(length for length, _ in self._timed)
        usual = max(counts, key=lambda length: (counts[length], length), default=0)
        return [microseconds for length, microseconds in self._timed if length == usual]


def _microseconds(activities: list[Activity]) -> float:
    """How long at least one of them ran."""
    if not activities or not all(0 < activity.start_ns <= activity.end_ns for activity in activities):
        raise DeviceError(f"CUPTI has no timestamps for a call that it reports as {activities}")
    busy = covered = 0
    for activity in sorted(activities, key=lambda activity: activity.start_ns):
        busy += max(activity.end_ns - max(activity.start_ns, covered), 0)
        covered = max(covered, activity.end_ns)
    return busy / 1000
