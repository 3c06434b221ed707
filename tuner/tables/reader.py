"""Reading every table of a folder, also while sweeps write to it or after one was killed."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from csv import reader
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tuner.errors import TableError
from tuner.tables.rows import COLUMNS, FORMAT, FREE_TEXT, GUARD, IDENTITY, MAGIC, Row

_ARROW: dict[Any, pa.DataType] = {
    str: pa.string(),
    bool: pa.bool_(),
    int: pa.int64(),
    int | None: pa.int64(),
    float | None: pa.float64(),
}
_TYPES = {field.name: _ARROW[field.type] for field in fields(Row)}
_EMPTY = pa.schema({"device": pa.string(), "scheduler": pa.string(), "scheduler_version": pa.int64(), **_TYPES})
_HEAD_LENGTH = 4096
"""Characters, within which a table says that it is one."""
_EMPTY_LINES = re.compile(r"\n[ \t,;]*(?=\n)")
_HEADING = re.compile(r"(?im)^.*\bwritten_bytes\b.*\n")


def load(folder: str | os.PathLike[str] = "results") -> pd.DataFrame:
    """Every recorded measurement in a results folder, or in one GPU's folder of it: one row for each candidate."""
    frame = _read(Path(folder)).to_pandas(split_blocks=True)
    return frame.assign(
        gb_per_s=(frame.read_bytes + frame.written_bytes) / frame.time_us / 1000,
        over_floor=frame.time_us / frame.floor_us,
    )


class Record:
    """What a folder held for one device when a sweep began."""

    def __init__(self, folder: Path, device: str) -> None:
        table = _read(folder)
        self._table = table.filter(pc.equal(table["device"], device))

    def rows(self, **wanted: object) -> list[Row]:
        """Those with these values in these columns."""
        table = self._table
        for column, value in wanted.items():
            table = table.filter(pc.equal(table[column], value))
        return [Row(**cells) for cells in table.select(COLUMNS).to_pylist()]


def _read(folder: Path) -> pa.Table:
    if not folder.is_dir():
        raise TableError(f"{folder} is not a folder; give the one that `tuner sweep --out` wrote")
    paths = sorted([*folder.glob("*.csv"), *folder.glob("*/*.csv")], key=lambda path: path.name)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        tables = [table for table in pool.map(_read_file, paths) if table is not None]
    table = _latest(pa.concat_tables([_EMPTY.empty_table(), *tables], promote_options="default"))
    for name in FREE_TEXT:
        if pc.any(guarded := pc.starts_with(table[name], GUARD)).as_py():
            text = pc.if_else(guarded, pc.utf8_slice_codeunits(table[name], len(GUARD)), table[name])
            table = table.set_column(table.column_names.index(name), name, text)
    return table


def _read_file(path: Path) -> pa.Table | None:
    """None for a file of another kind, or one without a whole row. It may have been through an editor."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            head = file.read(_HEAD_LENGTH)
            if MAGIC not in head:
                return None
            about, ended, rest = (head.partition(MAGIC)[2] + file.read()).partition("\n")
        return _parse(json.loads(about.rstrip(",;\t ")), _EMPTY_LINES.sub("", f"\n{rest}")) if ended else None
    except json.JSONDecodeError as error:
        raise TableError(
            f"cannot read {path}: its `{MAGIC}` line is damaged, as a spreadsheet may leave it. Copy that line from "
            "another table of the scheduler, or move the file away"
        ) from error
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise TableError(f"cannot read {path} ({str(error)[:200]}). Repair it, or move it away") from error


def _is_whole(line: str, names: list[str], separator: str) -> bool:
    """Of a last line with no end. A sweep writes the last parameter last, and `params` has it too."""
    cells = next(reader([line], delimiter=separator), [])
    return len(cells) == len(names) and (
        names[-1] in COLUMNS or cells[names.index("params")].endswith(f"{names[-1].removeprefix('param_')}={cells[-1]}")
    )


def _parse(about: dict[str, Any], text: str) -> pa.Table | None:
    if about["format"] != FORMAT:
        raise ValueError(f"it has format {about['format']}, and this version of the tuner reads format {FORMAT}")
    heading = _HEADING.search(text)
    if not heading and text.count("\n") < 2:
        return None
    separator = max(",;\t", key=heading[0].count) if heading else ","
    names = [name.strip().lower() for name in next(reader([heading[0]], delimiter=separator))] if heading else []
    if not heading or (missing := [name for name in COLUMNS if name not in names]):
        raise ValueError(f"it lacks the columns {', '.join(missing)}" if heading else "no line names its columns")
    lines, _, last = text[heading.end() :].rpartition("\n")
    if not (body := f"{lines}\n{last}" if _is_whole(last, names, separator) else lines):
        return None
    table = csv.read_csv(
        pa.py_buffer(f"{body}\n".encode()),
        csv.ReadOptions(column_names=names),
        csv.ParseOptions(delimiter=separator),
        csv.ConvertOptions(column_types={name: _TYPES.get(name, pa.int64()) for name in names}),
    )
    if (row := pc.index(table["status"], "").as_py()) >= 0:
        raise ValueError(f"row {row + 1} has no status, so it is no measurement")
    shared = {
        "device": str(about["device"]["name"]),
        "scheduler": str(about["scheduler"]),
        "scheduler_version": int(about["scheduler_version"]),
        **{f"{library.replace('-', '_')}_version": str(version) for library, version in about["versions"].items()},
    }
    for name, value in shared.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table


def _latest(table: pa.Table) -> pa.Table:
    numbered = table.select(IDENTITY).append_column("number", pa.array(np.arange(len(table))))
    last = numbered.group_by(list(IDENTITY)).aggregate([("number", "max")])["number_max"].to_numpy()
    keep = np.zeros(len(table), dtype=bool)
    keep[last] = True
    return table.filter(keep)
