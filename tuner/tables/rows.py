"""What a table holds. A column is declared once, as a field of `Row`."""

import re
from dataclasses import dataclass, fields

FORMAT = 1
MAGIC = "# tuner "
"""A table's first line is this, then JSON that holds for all its rows."""


@dataclass(frozen=True, kw_only=True)
class Row:
    """One candidate of one kernel of one case."""

    workload: str
    shape: str
    dtype: str
    family: str
    kernel: int
    key: str
    params: str
    default: bool
    status: str
    cause: str = ""
    time_us: float | None = None
    spread_us: float | None = None
    samples: int = 0
    round: int = 0
    floor_us: float | None = None
    read_bytes: int
    written_bytes: int
    registers: int | None = None
    spill_bytes: int | None = None
    code: str = ""


COLUMNS = tuple(field.name for field in fields(Row))
SHARED_COLUMNS = ("device", "scheduler", "scheduler_version")
DERIVED_COLUMNS = ("gb_per_s", "over_floor")
IDENTITY = ("device", "workload", "shape", "dtype", "scheduler", "params")
"""Of rows that agree in these, the last one written counts."""

GUARD = "'"
"""Stands before text that a spreadsheet would take for a formula, or that starts with it anyway."""


def one_line(text: str) -> str:
    """As a table stores it."""
    printable = text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)
    return " ".join(printable.split())


def parameter_values(params: str) -> dict[str, str]:
    """`vector=4 unroll=2` → `{"vector": "4", "unroll": "2"}`"""
    return dict(re.findall(r"([^\s=]+)=(\S*)", params))


def parameter_numbers(params: str) -> dict[str, int]:
    """The same as integers."""
    return {name: int(value) for name, value in parameter_values(params).items()}


def parameter_column(name: str) -> str:
    return f"param_{name}" if name in (*COLUMNS, *SHARED_COLUMNS, *DERIVED_COLUMNS) else name


def parameter_cells(params: str) -> dict[str, str]:
    """The parameters' columns, and what they hold for this candidate."""
    return {parameter_column(name): value for name, value in parameter_values(params).items()}


def is_whole(cells: list[str], names: list[str]) -> bool:
    """Of a last line with no end. A sweep writes the last parameter last, and `params` has it too."""
    if len(cells) < len(names):
        return False
    return parameter_cells(cells[names.index("params")]).get(names[-1], cells[-1]) == cells[-1]
