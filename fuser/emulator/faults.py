"""What the emulator finds wrong with a kernel."""

from enum import StrEnum

from fuser.errors import FuserError


class Kind(StrEnum):
    OVERRUN = "overrun"
    READ_ONLY = "read-only"
    MISALIGNMENT = "misalignment"
    UNINITIALISED = "uninitialised"
    UNWRITTEN = "unwritten"
    RACE = "race"
    UNAWAITED = "unawaited"
    PEER = "peer"
    DIVERGENCE = "divergence"
    OVERFLOW = "overflow"
    DIVISION = "division"
    ASSUMPTION = "assumption"
    TRAP = "trap"
    HANG = "hang"
    LAUNCH = "launch"


class Fault(FuserError):
    """The first fault of a run. `offset` is in bytes from the buffer's pointer. What does not apply is None."""

    def __init__(
        self,
        kind: Kind,
        cause: str,
        launch: str | None = None,
        block: int | None = None,
        thread: int | None = None,
        buffer: str | None = None,
        offset: int | None = None,
    ) -> None:
        super().__init__(kind, cause, launch, block, thread, buffer, offset)
        self.kind, self.cause, self.launch = kind, cause, launch
        self.block, self.thread, self.buffer, self.offset = block, thread, buffer, offset

    def __str__(self) -> str:
        where = f" at byte {self.offset} of {self.buffer}" if self.buffer else ""
        where += f" in {self.launch}" if self.launch else ""
        where += f", thread {self.thread} of block {self.block}" if self.thread is not None else ""
        return f"{self.kind}{where}: {self.cause}"
