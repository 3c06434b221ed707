"""The features that all schedulers share: what a candidate's footprint means for the machine.

Trees need only the order of a feature's values, so none is scaled. They cannot multiply, so many are products.
"""

from typing import Any

import numpy as np

from fuser.device import MOST_RESIDENT, REGISTER_STEP, RESERVED_BYTES, WARP, Device
from fuser.heuristics.profiles.base import Columns, Footprint, between
from fuser.integers import ceildiv
from fuser.loops.fusion import Fusion, volume
from fuser.schedulers.common import bytes_read

_BASE_REGISTERS = 24
_LAUNCH_BYTES = 40_000
"""About what a processor could move in the time that an empty kernel takes."""


def of_a_thread(used: Footprint, fusion: Fusion) -> Columns:
    read, work, itemsize = bytes_read(fusion), used.held * used.steps, max(a.itemsize for a in fusion.streams)
    return {
        "held": used.held,
        "held_bytes": used.held * read,
        "held_accesses": used.held * used.accesses["accesses"],
        "unrolled_cost": used.held * fusion.cost,
        "loads": used.held / used.vector,
        "load_bytes": used.vector * itemsize,
        "run_bytes": used.run * itemsize,
        "serial": used.steps,
        "thread_bytes": work * read,
        "thread_cost": work * fusion.cost,
        "fold_ratio": used.folding / (work * fusion.cost),
        "registers": ceildiv(_BASE_REGISTERS + used.registers + used.held * read // 4, REGISTER_STEP) * REGISTER_STEP,
    }


def of_a_processor(used: Footprint, known: Columns, fusion: Fusion, device: Device, double: float) -> Columns:
    """`known` has the parameters and the features of a thread."""
    threads, registers, asked = known["threads"], known["registers"], known.get("resident", 1)
    fitting = np.minimum(
        device.registers_per_processor // (threads * registers),
        device.shared_per_processor // (used.shared + RESERVED_BYTES),
    )
    fitting = np.minimum(between(np.maximum(fitting, asked), 1, device.threads_per_processor // threads), MOST_RESIDENT)
    blocks, work, points = used.blocks / device.processors, used.held * used.steps, volume(fusion.loops)
    running, waves = np.minimum(fitting, blocks), blocks / fitting
    busy = points / (work * threads * used.blocks.astype(float))
    # With the values in work, of which costly arithmetic has more.
    hungry = registers + np.minimum(used.held, 8) * np.sqrt(fusion.cost) * (1 + double) / 3
    return {
        "blocks": blocks,
        "balance": blocks / np.ceil(blocks),
        "fitting_blocks": fitting,
        "waves": waves,
        "full_waves": waves / np.ceil(waves),
        "hungry_waves": blocks / np.maximum(device.registers_per_processor // (threads * hungry), 1),
        "pressure": hungry * threads * asked / device.registers_per_processor,
        "shared": used.shared,
        "busy": busy,
        "warps": running * threads / WARP,
        "all_warps": blocks * threads / WARP,
        "block_bytes": known["held_bytes"] * threads,
        "block_work": known["thread_bytes"] * threads,
        "in_flight": running * threads * used.held * bytes_read(fusion) * busy,
        "rounds_of_latency": used.steps * np.ceil(waves),
        "processor_load": np.ceil(blocks) * work * threads / (points / device.processors),
    }


def shares(used: Footprint, known: Columns, fusion: Fusion, moved: float) -> Columns:
    """Each cost on the busiest processor, over the least time that moving its `moved` bytes takes."""
    blocks, waves, work = np.ceil(known["blocks"]), np.ceil(known["waves"]), used.held * used.steps
    points = blocks * work * known["threads"]
    costs: dict[str, Any] = {
        "latency": used.steps * waves,
        "issue": points * fusion.cost,
        "chain": work * fusion.cost * waves,
        "traffic": points * sum(access.itemsize for access in fusion.streams),
        "access": points * used.accesses["accesses"],
        "block": blocks,
        "warp": blocks * known["threads"],
        "fold": blocks * known["threads"] * used.folding,
        "meeting": used.meetings * waves,
        "launch": used.launches,
    }
    return {f"{name}_share": cost / (moved + _LAUNCH_BYTES) for name, cost in costs.items()}
