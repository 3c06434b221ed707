"""The schedulers. Each is a parameter record with a short function over the public `LoopNest` operations."""

import itertools
from collections.abc import Iterable, Iterator

from fuser.cuda.kernel import ALONE, Kernel, Link
from fuser.cuda.printer import Printed, print_kernel
from fuser.device import Device
from fuser.errors import ScheduleError
from fuser.loops.fusion import Fusion
from fuser.schedulers.normalization import Normalization
from fuser.schedulers.params import Params
from fuser.schedulers.pointwise import Pointwise
from fuser.schedulers.reduction import Reduction
from fuser.schedulers.scan import Scan
from fuser.schedulers.transpose import Transpose

__all__ = [
    "SCHEDULERS",
    "Normalization",
    "Params",
    "Pointwise",
    "Reduction",
    "Scan",
    "Transpose",
    "build",
    "candidates",
    "default",
    "favourites",
]

SCHEDULERS: dict[str, type[Params]] = {
    cls.scheduler: cls for cls in (Scan, Reduction, Normalization, Transpose, Pointwise)
}
"""The first that accepts a fusion schedules it."""


def scheduler_for(fusion: Fusion) -> type[Params]:
    return next(cls for cls in SCHEDULERS.values() if cls.accepts(fusion))


def _legal(fusion: Fusion, device: Device, *sources: Iterable[Params]) -> Iterator[Params]:
    seen: set[Params] = set()
    for params in itertools.chain(*sources):
        if params not in seen and params.legal(fusion, device):
            yield params
        seen.add(params)


def favourites(fusion: Fusion, device: Device, count: int = 16) -> list[Params]:
    """The rule's best guesses, with which a search begins."""
    return list(itertools.islice(_legal(fusion, device, scheduler_for(fusion).guesses(fusion, device)), count))


def default(fusion: Fusion, device: Device) -> Params:
    return favourites(fusion, device, 1)[0]


def candidates(fusion: Fusion, device: Device) -> list[Params]:
    """The search space: legal and distinct, with the default first."""
    return list(_legal(fusion, device, favourites(fusion, device), scheduler_for(fusion).space(fusion, device)))


def check(fusion: Fusion, params: Params, device: Device) -> None:
    if not isinstance(params, expected := scheduler_for(fusion)):
        raise ScheduleError(f"this is a {expected.scheduler} kernel, so it takes no {params.scheduler} parameters")
    try:
        params.check(fusion, device)
    except ScheduleError as error:
        raise ScheduleError(f"{params.scheduler} parameters `{params}` are illegal here: {error}") from None


def printed(fusion: Fusion, params: Params, device: Device, link: Link = ALONE) -> Printed:
    return print_kernel(params.schedule(fusion, device), link)


def build(fusion: Fusion, params: Params, device: Device) -> Kernel:
    """The kernel for exactly these sizes."""
    check(fusion, params, device)
    return printed(fusion, params, device).bound()
