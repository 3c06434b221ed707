"""What a check finds."""

from dataclasses import dataclass

from fuser.errors import FuserError


class Unverifiable(FuserError):
    """No reference that says anything can be computed for this call."""


@dataclass(frozen=True)
class Right:
    """Every element of every result is within its bound, on every probe."""


@dataclass(frozen=True)
class Mismatch:
    """The first element of a result that is out of its bound."""

    probe: str
    output: str
    index: tuple[int, ...]
    got: float
    low: float
    high: float
    count: int
    """How many elements of this result are out."""
    size: int

    @property
    def expected(self) -> float:
        return (self.low + self.high) / 2 if self.low < self.high else self.low

    @property
    def bound(self) -> float:
        return (self.high - self.low) / 2 if self.low < self.high else 0

    def __str__(self) -> str:
        expected = f"{self.expected:.9g} ± {self.bound:.2g}" if self.bound else f"exactly {self.expected}"
        return (
            f"{self.output} at {list(self.index)} is {self.got}, "
            f"expected {expected}; {self.count:,} of {self.size:,} elements differ, on {self.probe}"
        )


class Wrong(Mismatch):
    """The kernel is out of a bound that plain NumPy keeps."""


class Inconclusive(Mismatch):
    """The kernel is out of its bound only where plain NumPy is too."""

    def __str__(self) -> str:
        return f"{super().__str__()}, but plain NumPy is out of the bound there too"


Verdict = Right | Wrong | Inconclusive
