"""What the compiler knows about the machine that a kernel will run on."""

from dataclasses import dataclass

from fuser.integers import ceildiv

WARP = 32
MOST_REGISTERS = 255
"""Of one thread."""
SECTOR = 32
"""The bytes in which global memory is moved."""
WIDEST = 16
"""Bytes in one access."""
MOST_BLOCKS = 2**31 - 1
"""Along a grid's first dimension."""
MOST_RESIDENT = 32
"""Blocks on one processor."""
RESERVED_BYTES = 1024
"""Of shared memory, that the driver takes for each block."""
REGISTER_STEP = 8
"""A thread gets a multiple of so many."""


@dataclass(frozen=True)
class Device:
    name: str
    capability: int
    """90 for sm_90."""
    processors: int
    shared_per_block: int
    """Bytes, with the kernel opted in to the largest size."""
    shared_per_processor: int
    l2_bytes: int
    max_cluster: int = 1
    """Blocks in a thread-block cluster; 1 where there are none."""
    threads_per_processor: int = 2048
    registers_per_processor: int = 65536
    max_threads: int = 1024

    def resident_blocks(self, threads: int, shared_bytes: int, registers: int = 1) -> int:
        """How many such blocks fit one processor. `registers` are a thread's."""
        return min(
            self.registers_per_processor // (threads * ceildiv(registers, REGISTER_STEP) * REGISTER_STEP),
            self.shared_per_processor // (shared_bytes + RESERVED_BYTES),
            self.threads_per_processor // threads,
            MOST_RESIDENT,
        )


H100 = Device("NVIDIA H100 80GB HBM3", 90, 132, 232_448, 233_472, 50 * 2**20, max_cluster=16)
A100 = Device("NVIDIA A100-SXM4-80GB", 80, 108, 166_912, 167_936, 40 * 2**20)
EMULATOR = Device("emulator", 90, 4, 232_448, 233_472, 2**20, max_cluster=16)
"""Few processors, so that small shapes reach the strategies of large ones."""
