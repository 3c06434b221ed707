"""What became of a candidate. Each type's `status` is its name in a table."""

from dataclasses import dataclass
from typing import ClassVar

from tuner.timing.samples import Timing


@dataclass(frozen=True)
class Verified:
    """It agrees with NumPy. The emulator gives no timing."""

    status: ClassVar[str] = "ok"
    timing: Timing | None


@dataclass(frozen=True)
class Failure:
    status: ClassVar[str]
    cause: str


class Rejected(Failure):
    """The scheduler could not build it."""

    status = "rejected"


class Uncompiled(Failure):
    """NVRTC or g++ refused it."""

    status = "uncompiled"


class Unloaded(Failure):
    """The device refused to load or launch it."""

    status = "unloaded"


class Crashed(Failure):
    """The compiler raised an unexpected error while building it."""

    status = "crashed"


class Faulted(Failure):
    """It faulted while it ran. On a GPU, that ends the process's CUDA context."""

    status = "faulted"


class Wrong(Failure):
    """It disagrees with NumPy."""

    status = "wrong"


class Inconclusive(Failure):
    """The check could not tell right from wrong."""

    status = "inconclusive"


Outcome = Verified | Failure

BUGS = (Wrong.status, Faulted.status, Crashed.status, Uncompiled.status)
"""No legal candidate may end like this."""
