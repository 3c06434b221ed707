"""The device's own timestamps for each kernel, copy and fill, through CUPTI's activity API."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache

from fuser.errors import DeviceError
from tuner.timing.samples import MEMORY, Activity

MEMCPY, MEMSET, CONCURRENT_KERNEL = 1, 2, 10
KINDS = (MEMCPY, MEMSET, CONCURRENT_KERNEL)
FLUSH_FORCED = 1
BUFFER_WORDS = 2**15


class Record(ctypes.Structure):
    """The heads of `CUpti_ActivityKernel10` and of the records of copies and fills, laid over each other."""

    _fields_ = (
        ("kind", c_uint32),
        ("configuration", c_uint32 * 3),
        ("start", c_uint64),
        ("end", c_uint64),
        ("transfer", c_uint32 * 3),
        ("transfer_correlation", c_uint32),
        ("stream", c_uint32),
        ("blocks", c_uint32 * 3),
        ("threads", c_uint32 * 3),
        ("memory", c_uint32 * 4),
        ("kernel_correlation", c_uint32),
        ("grid", c_uint64),
        ("name", c_char_p),
    )


Request = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
Complete = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)


class Recorder:
    """CUPTI may call back at any time, so the one recorder, with its callbacks and buffers, lives for ever."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._callbacks = Request(self._lend), Complete(self._read)
        self._lent: dict[int, object] = {}
        self._activities: list[tuple[int, Activity]] = []

    @contextmanager
    def recording(self) -> Iterator[None]:
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks)
        try:
            for kind in KINDS:
                self._call("cuptiActivityEnable", kind)
            yield
        finally:  # Unchecked, because these fail after a kernel has faulted, and that is the error to show.
            for kind in KINDS:
                self._library.cuptiActivityDisable(kind)
            self._library.cuptiActivityFlushAll(FLUSH_FORCED)

    def take(self) -> list[Activity]:
        """What ran since the last call, in the order of launching. The device must be idle.

        Timestamps cannot give that order: those of a record that was flushed too early are zero.
        """
        self._call("cuptiActivityFlushAll", FLUSH_FORCED)
        taken, self._activities = self._activities, []
        return [activity for _, activity in sorted(taken, key=lambda pair: (pair[0], pair[1].start_ns))]

    def _lend(
        self,
        address: "ctypes._Pointer[c_void_p]",
        size: "ctypes._Pointer[c_size_t]",
        most_records: "ctypes._Pointer[c_size_t]",
    ) -> None:
        buffer = (c_uint64 * BUFFER_WORDS)()
        self._lent[ctypes.addressof(buffer)] = buffer
        address[0], size[0], most_records[0] = ctypes.addressof(buffer), ctypes.sizeof(buffer), 0

    def _read(self, context: int, stream: int, address: int, size: int, used: int) -> None:
        cursor = POINTER(Record)()
        while not self._library.cuptiActivityGetNextRecord(c_void_p(address), c_size_t(used), byref(cursor)):
            record = cursor.contents
            if record.kind == CONCURRENT_KERNEL:
                name = (record.name or b"").decode(errors="replace")
                activity = Activity(name, record.start, record.end, (record.blocks[0], record.threads[0]))
                self._activities.append((record.kernel_correlation, activity))
            elif record.kind in KINDS:
                self._activities.append((record.transfer_correlation, Activity(MEMORY, record.start, record.end)))
        self._lent.pop(address, None)

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            text = c_char_p()
            self._library.cuptiGetResultString(status, byref(text))
            raise DeviceError(
                f"{function} failed with {(text.value or b'status %d' % status).decode()}. "
                "Timing needs CUPTI to itself: do not tune under another profiler"
            )


@cache
def recorder() -> Recorder:
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        return Recorder(ctypes.CDLL(load_nvidia_dynamic_lib("cupti").abs_path))
    except DynamicLibNotFoundError as error:
        raise DeviceError('timing needs CUPTI: run `pip install ".[cuda]"` in the checkout') from error
