"""The benchmark's table: one row for each case and contender, appended as it is measured."""

import csv
import io
from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import Any

from tuner.errors import TableError
from tuner.tables.files import append, writing
from tuner.tables.rows import GUARD
from tuner.tables.writer import cell, csv_text, require_writable

FILE = "bench.csv"
DEFAULT, TUNED = OURS = "fuser-default", "fuser-tuned"


class Status(StrEnum):
    OK = "ok"
    """Within the verifier's bounds."""
    CLOSE = "close"
    """A peer that rounds differently."""
    WRONG = "wrong"
    FAILED = "failed"
    """It raised an error, ended its process or passed the time limit."""
    UNAVAILABLE = "unavailable"
    """A peer that is not installed, or a case with no tuned winner."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    case: str
    family: str
    hard: bool
    contender: str
    status: Status = Status.FAILED
    time_us: float | None = None
    spread_us: float | None = None
    floor_us: float | None = None
    read_bytes: int
    written_bytes: int
    extra_bytes: int | None = None
    """fuser's scratch arrays and temporaries."""
    params: str = ""
    code: str = ""
    """A digest of fuser's kernels."""
    version: str = ""
    device: str
    wall_s: float | None = None
    """Compiling, verifying, timing, and waiting for the device."""
    cause: str = ""

    @property
    def counts(self) -> bool:
        return self.status in (Status.OK, Status.CLOSE)

    @property
    def over_floor(self) -> float | None:
        return self.time_us / self.floor_us if self.counts and self.time_us and self.floor_us else None


COLUMNS = [field.name for field in fields(Entry)]
_PARSERS: dict[Any, Any] = {
    str: lambda text: text.removeprefix(GUARD),
    bool: lambda text: bool(int(text)),
    int | None: lambda text: int(text) if text else None,
    float | None: lambda text: float(text) if text else None,
}


class Table:
    """Of the rows for one case and contender, the last counts."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[tuple[str, str], Entry] = {}
        try:
            stored = path.read_bytes() if path.exists() else b""
            self._whole = stored.rfind(b"\n") + 1
            header, *lines = list(csv.reader(io.StringIO(stored[: self._whole].decode()))) or [COLUMNS]
            if header != COLUMNS:
                raise ValueError("its columns are not those of a benchmark")
            for line in lines:
                self._hold(_parse(line))
        except (OSError, ValueError, csv.Error) as error:
            raise TableError(f"cannot read {path} ({error}). Repair it, or move it away") from error

    def begin(self) -> None:
        """Makes sure that rows can be appended, and drops a line that an interrupted run left unfinished."""
        require_writable(self.path.parent)
        with writing(self.path.parent), self.path.open("a", encoding="utf-8", newline="") as file:
            file.truncate(self._whole)
            file.write("" if self._whole else csv_text([COLUMNS]))

    def append(self, entry: Entry) -> None:
        append(self.path, csv_text([[cell(name, getattr(entry, name)) for name in COLUMNS]]))
        self._hold(entry)

    def _hold(self, entry: Entry) -> None:
        self.entries[entry.case, entry.contender] = entry


def _parse(line: list[str]) -> Entry:
    cells = zip(fields(Entry), line, strict=True)
    return Entry(**{field.name: _PARSERS.get(field.type, field.type)(text) for field, text in cells})
