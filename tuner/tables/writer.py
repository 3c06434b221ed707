"""Appending rows. Each writer has files of its own, so sweeps can share a folder."""

from __future__ import annotations

import csv
import io
import json
import re
import secrets
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from fuser.device import Device
from fuser.heuristics.table import folder_name
from fuser.loops.fusion import Fusion
from tuner.tables import kernels
from tuner.tables.files import append, writing
from tuner.tables.rows import COLUMNS, FORMAT, GUARD, MAGIC, Row, one_line, parameter_column

if TYPE_CHECKING:
    from tuner.targets import Candidate

CAUSE_LENGTH = 400
_FOLDERS = re.compile(r"""(?<![\w.)\]])/(?:[^\s/:'"]+/)+""")
_FORMULA_IN_JSON = re.compile(r"(?<=[,;])[=+@-]")
"""Such a sign would open a spreadsheet's cell. It can only be within a string, since a space follows other commas."""


class Writer:
    """Raises TableError at once if the folder cannot be written."""

    def __init__(self, folder: Path, device: Device, versions: Mapping[str, str]) -> None:
        self._folder = folder.expanduser() / folder_name(device.name)
        self._about = {"format": FORMAT, "device": asdict(device), "versions": dict(versions)}
        self._run = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{secrets.token_hex(2)}"
        self._described: set[str] = set()
        require_writable(self._folder)

    def append(self, rows: Sequence[tuple[Row, Candidate]]) -> None:
        """Rows of one scheduler, which are with the operating system on return."""
        params = rows[0][1]
        lines = [[*(cell(name, getattr(row, name)) for name in COLUMNS), *p.values().values()] for row, p in rows]
        path = self._folder / f"{self._run}-{folder_name(params.scheduler)}.csv"
        append(path, csv_text(lines), self._heading(params))

    def describe(self, fusion: Fusion) -> None:
        """Stores the kernel that rows with its key measure, so that heuristics can be fitted without the source."""
        if fusion.key not in self._described:
            append(self._folder / f"{self._run}{kernels.SUFFIX}", kernels.line(fusion))
            self._described.add(fusion.key)

    def _heading(self, params: Candidate) -> str:
        about = {**self._about, "scheduler": params.scheduler, "scheduler_version": params.version}
        inert = _FORMULA_IN_JSON.sub(lambda sign: f"\\u{ord(sign[0]):04x}", json.dumps(about))
        return f"{MAGIC}{inert}\n" + csv_text([[*COLUMNS, *map(parameter_column, params.values())]])


def require_writable(folder: Path) -> None:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def cell(column: str, value: object) -> object:
    match value:
        case bool():
            return int(value)
        case float():
            return round(value, 3)
        case str():
            text = one_line(_FOLDERS.sub("", value)[:CAUSE_LENGTH] if column == "cause" else value)
            return GUARD + text if text.startswith((GUARD, "=", "+", "-", "@")) else text
    return value


def csv_text(lines: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue()
