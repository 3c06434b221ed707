"""Where a sweep runs: `--devices` and `--dask`."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fuser.errors import DeviceError
from fuser.runtime import Backend
from tuner.cli.selection import quiet_backend
from tuner.engine import Ledger, Report, sweeping
from tuner.workers.station import Station, gpu_backend

Reports = Callable[..., Iterator[Report]]
"""`Sweep.reports`."""


@dataclass(frozen=True)
class Devices:
    backend_name: str
    timed: bool
    start: Callable[[ExitStack, Path, float | None], Reports]
    """Given the folder and the time limit, it starts a sweep that lasts as long as the stack."""
    backend: Backend | None = None
    """The one that gets the first case, if they are on this machine."""


@contextmanager
def chosen_devices(numbers: str | None, address: str | None) -> Iterator[Devices]:
    if address is None:
        stations = _stations(numbers, quiet_backend())

        def start(stack: ExitStack, folder: Path, timeout: float | None) -> Reports:
            return stack.enter_context(sweeping(stations, Ledger(folder), timeout)).reports

        yield Devices(stations[0].backend().name, stations[0].timed, start, stations[0].backend())
        return
    if numbers is not None:
        raise DeviceError("give --devices or --dask, not both: each Dask worker uses the first GPU that it sees")
    try:
        from tuner.engine.cluster import joined
    except ImportError as error:
        raise DeviceError(f'--dask needs Dask ({error}). Run: pip install ".[dask]"') from error
    with joined(address) as cluster:
        name = cluster.backend_name
        yield Devices(
            name, name == "cuda", lambda _, folder, timeout: partial(cluster.reports, Ledger(folder), timeout)
        )


def _stations(numbers: str | None, backend: Backend) -> list[Station]:
    """Without a GPU, each number is an emulator."""
    if numbers is None:
        return [Station.of(backend)]
    words = numbers.replace(",", " ").split()
    if not words or not all(re.fullmatch(r"[0-9]{1,3}", word) for word in words):
        raise DeviceError(f"{numbers!r} is not a list of GPUs; give their numbers, like 0,1")
    gpus = list(dict.fromkeys(map(int, words)))
    if backend.gpu is None:
        return [Station.of(backend) for _ in gpus]
    if max(gpus) >= (count := backend.xp.cuda.runtime.getDeviceCount()):
        raise DeviceError(f"there is no GPU {max(gpus)}: this process sees {count}, numbered from 0")
    return [Station.of(gpu_backend(gpu)) for gpu in gpus]
