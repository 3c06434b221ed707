"""Refuses the launches that CUDA would refuse."""

import re
from dataclasses import dataclass

from fuser.cuda.kernel import Kernel, Launch
from fuser.cuda.plain import PlainKernel
from fuser.device import MOST_BLOCKS, WARP, Device
from fuser.emulator.faults import Fault, Kind

_ENTRY = re.compile(r"\bKERNEL\(\s*(\d+)\s*,\s*\d+\s*\)\s*(?:CLUSTER\(\s*(\d+)\s*\)\s*)?(\w+)\s*\(")
_MAX_ARGUMENT_BYTES = 32_764


@dataclass(frozen=True)
class Entry:
    """What the source declares."""

    threads: int
    cluster: int


def entries(source: str) -> dict[str, Entry]:
    return {name: Entry(int(threads), int(cluster or 1)) for threads, cluster, name in _ENTRY.findall(source)}


def argument_sizes(kernel: Kernel) -> list[int]:
    addresses = len(kernel.pointers) + len(kernel.scratch)
    return [8] * addresses + [dtype.itemsize for dtype in kernel.scalars] + [8] * len(kernel.sizes)


def check_launches(kernel: Kernel, device: Device) -> None:
    if isinstance(kernel, PlainKernel):  # whoever made it has checked its launches, for the GPU's sake too
        return
    declared = entries(kernel.source)
    argument_bytes = sum(argument_sizes(kernel))
    for launch in kernel.launches:
        if cause := _refusal(launch, declared.get(launch.name), argument_bytes, device):
            raise Fault(Kind.LAUNCH, cause, launch.name)


def _refusal(launch: Launch, entry: Entry | None, argument_bytes: int, device: Device) -> str | None:
    if entry is None:
        return "the source has no KERNEL of that name"
    if argument_bytes > _MAX_ARGUMENT_BYTES:
        return f"its arguments take {argument_bytes} bytes; CUDA allows {_MAX_ARGUMENT_BYTES}"
    if not 1 <= launch.blocks <= MOST_BLOCKS:
        return f"a grid has 1 to {MOST_BLOCKS} blocks, not {launch.blocks}"
    if launch.threads % WARP or not WARP <= launch.threads <= device.max_threads:
        return f"a block has a multiple of {WARP} threads, up to {device.max_threads}, not {launch.threads}"
    if launch.threads > entry.threads:
        return f"{launch.threads} threads are launched, but it is compiled for at most {entry.threads}"
    if not 0 <= launch.shared_bytes <= device.shared_per_block:
        return f"a block has up to {device.shared_per_block} bytes of shared memory, not {launch.shared_bytes}"
    if not 1 <= launch.cluster <= device.max_cluster:
        return f"a cluster has 1 to {device.max_cluster} blocks on this device, not {launch.cluster}"
    if launch.cluster != entry.cluster:
        return f"clusters of {launch.cluster} blocks are launched, but it is compiled for {entry.cluster}"
    if launch.blocks % launch.cluster:
        return f"clusters of {launch.cluster} blocks do not divide the grid of {launch.blocks}"
    # At most: registers, which only NVRTC knows, may allow fewer.
    resident = device.processors * device.resident_blocks(launch.threads, launch.shared_bytes)
    if launch.cooperative and launch.blocks > resident:
        return f"all {launch.blocks} blocks of a cooperative launch must be resident, but only {resident} fit"
    return None
