"""Reading every table of a folder, also while sweeps write to it or after one was killed."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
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
    """None for a file of another kind, or one without a whole row. A last line that has no end is left out."""
    try:
        with path.open("rb") as file:
            if file.read(len(MAGIC)) != MAGIC.encode():
                return None
            about, names, body = file.readline(), file.readline(), file.read()
        whole = memoryview(body)[: body.rfind(b"\n") + 1]
        return _parse(json.loads(about), names.decode().strip().split(","), whole) if whole else None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise TableError(f"cannot read {path} ({str(error)[:200]}). Repair it, or move it away") from error


def _parse(about: dict[str, Any], names: list[str], body: memoryview) -> pa.Table:
    if about["format"] != FORMAT:
        raise ValueError(f"it has format {about['format']}, and this version of the tuner reads format {FORMAT}")
    if tuple(names[: len(COLUMNS)]) != COLUMNS:
        raise ValueError(f"its columns are not those of format {FORMAT}")
    table = csv.read_csv(
        pa.py_buffer(body),
        csv.ReadOptions(column_names=names),
        convert_options=csv.ConvertOptions(column_types={name: _TYPES.get(name, pa.int64()) for name in names}),
    )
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
