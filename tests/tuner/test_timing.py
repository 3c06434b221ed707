import ctypes
import subprocess

import numpy as np
import pytest

from fuser import emulator
from fuser.cuda import nvrtc
from fuser.errors import DeviceError
from fuser.integers import ceildiv
from fuser.runtime import backend
from tuner.timing import cupti, plain
from tuner.timing.clock import Clock, running_clock
from tuner.timing.plain import MOVES, Transfer
from tuner.timing.samples import Activity, Subject, Timing, race, screen

DEVICES = ["emulator", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("variant", [MOVES[0], MOVES[6], MOVES[-1]], ids=str)
def test_equal_sizes_make_a_copy(device, variant):
    engine = backend(device)
    transfer = Transfer(engine, 150_000, 150_000)
    transfer.call(variant)()
    source = engine.to_host(transfer.source)
    assert len(np.unique(source.view(np.uint32))) > 30_000
    np.testing.assert_array_equal(engine.to_host(transfer.target), source)


@pytest.mark.parametrize("variant", [MOVES[0], MOVES[6], MOVES[-1]], ids=str)
@pytest.mark.parametrize("sizes", [(300_000, 4), (200_032, 100_032), (65_536, 150_001), (0, 9000), (9000, 0), (1, 1)])
def test_any_ratio_reads_and_writes_each_sector_once(variant, sizes):
    transfer = Transfer(backend("emulator"), *sizes)
    transfer.target[:] = 255
    with emulator.counting() as counts:
        transfer.call(variant)()
    assert [counts[0].read_sectors, counts[0].written_sectors] == [ceildiv(size, 32) for size in sizes]
    assert not (transfer.target.view(np.uint32)[: ceildiv(sizes[1], 4)] % 2).any()


@pytest.mark.parametrize("capability", [80, 90])
def test_the_plain_kernels_compile_without_spills(capability):
    assert nvrtc.compile_cubin(plain.SOURCE, capability).spill_bytes == 0


@pytest.fixture
def clock(timeline):
    return Clock(backend("emulator"), timeline.take)


def test_a_sample_sums_one_call_and_leaves_out_the_flush_and_earlier_work(clock, timeline):
    timeline.add(plain.FLUSH.entry, 50_000)
    timeline.add("earlier", 70_000)
    two = Subject(lambda: (timeline.add("a", 1000), timeline.add("b", 250)))
    last_only = Subject(two.call, lambda activities: activities[-1:])
    assert clock.sample([two, last_only], 3) == [[1.25] * 3, [0.25] * 3]


def test_a_call_that_runs_nothing_is_an_error_and_not_a_time(clock):
    with pytest.raises(DeviceError, match="no timestamps"):
        clock.sample([Subject(lambda: None)], 3)


def test_lost_records_are_an_error(clock, timeline):
    with pytest.raises(DeviceError, match="0 of 3"):
        clock.sample([Subject(lambda: timeline.take())], 3)


def test_launches_that_overlap_count_once(clock, timeline):
    def call():
        timeline.activities += [Activity("a", 100, 1100), Activity("b", 600, 1600), Activity("c", 700, 800)]
        timeline.activities.append(Activity("d", 5000, 5250))

    assert clock.sample([Subject(call)], 2) == [[1.75] * 2]


@pytest.mark.parametrize("spoiled", [[], [Activity("b", 0, 0)], [Activity("b", 9, 0)]], ids=str)
@pytest.mark.parametrize("position", [-2, -4, -5], ids=["last launch", "flush", "earlier launch"])
def test_a_call_with_a_missing_or_incomplete_record_is_timed_again(timeline, spoiled, position):
    batches = []

    def take():
        if (taken := timeline.take()) and len(taken) > 5 and not batches:
            batches.append(taken)
            taken[position : position + 1] = spoiled
        return taken

    two = Subject(lambda: (timeline.add("a", 1000), timeline.add("b", 250)))
    assert Clock(backend("emulator"), take).sample([two], 3) == [[1.25] * 3]
    assert batches


def test_a_slow_subject_gets_fewer_samples(clock, timeline):
    subject = Subject(lambda: timeline.add("a", 10_000))
    assert screen(clock.sample, subject, best_us=9.9) == Timing(10, 0, 9)
    assert screen(clock.sample, subject, best_us=5) == Timing(10, 0, 3)


def test_the_floor_is_the_fastest_variant(clock, timeline):
    assert clock.floor_us(4096, 64) == timeline.FLOOR_NS / 1000


def test_an_outlier_moves_neither_median_nor_spread():
    assert Timing.of([10, 11, 12, 13, 500]) == Timing(12, 2, 5)


def test_the_emulator_has_no_clock():
    with running_clock(backend("emulator")) as clock:
        assert clock is None


def test_records_are_read_from_cuptis_buffers(tmp_path):
    """The library is a stand-in, whose records lie at the offsets of CUDA 13's `cupti_activity.h`."""
    source = """
    #include <cstring>
    #include <cstdint>
    void (*lend)(char**, size_t*, size_t*); void (*read)(void*, uint32_t, char*, size_t, size_t);
    void put(char* at, uint32_t kind, uint32_t order, uint64_t start, uint64_t end, const char* name) {
      uint32_t blocks = 3, threads = 64;
      memcpy(at + 52, &blocks, 4), memcpy(at + 64, &threads, 4);
      memcpy(at + (kind == 10 ? 92 : 44), &order, 4);
      memcpy(at, &kind, 4), memcpy(at + 16, &start, 8), memcpy(at + 24, &end, 8), memcpy(at + 104, &name, 8);
    }
    extern "C" {
    int cuptiActivityRegisterCallbacks(decltype(lend) a, decltype(read) b) { return lend = a, read = b, 0; }
    int cuptiActivityEnable(int) { return 0; }
    int cuptiActivityDisable(int) { return 0; }
    int cuptiActivityFlushAll(uint32_t) {
      char* buffer; size_t size, most;
      lend(&buffer, &size, &most);
      put(buffer, 10, 6, 1ull << 60, (1ull << 60) + 7, "late"), put(buffer + 216, 2, 5, 5, 9, (char*)1);
      put(buffer + 432, 8, 1, 1, 2, (char*)1), put(buffer + 648, 10, 7, 0, 0, "incomplete");
      return read(nullptr, 0, buffer, size, 864), 0;
    }
    int cuptiActivityGetNextRecord(char* buffer, size_t used, char** at) {
      *at = *at ? *at + 216 : buffer;
      return *at < buffer + used ? 0 : 12;
    }
    }"""
    library = tmp_path / "library.so"
    subprocess.run(
        ["g++", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-xc++", "-", "-o", library], input=source.encode(), check=True
    )
    recorder = cupti.Recorder(ctypes.CDLL(library))
    with recorder.recording():
        assert recorder.take() == [
            Activity("(memory)", 5, 9),
            Activity("late", 2**60, 2**60 + 7, (3, 64)),
            Activity("incomplete", 0, 0, (3, 64)),
        ]


@pytest.mark.gpu
def test_cupti_sees_each_call_of_a_kernel():
    engine, names = backend("cuda"), []

    def counted(activities):
        names.append([(activity.name, activity.launch) for activity in activities])
        return activities

    with running_clock(engine) as clock:
        transfer = Transfer(engine, 2**20, 2**20)
        (timing,) = race(clock.sample, [Subject(transfer.call(MOVES[0]), counted)], 4)
    assert names == [[(MOVES[0].entry, (512, 128))]] * 4
    assert timing.samples == 4
