"""Rewriting a folder's text files in a compact form that holds the same lines."""

import gzip
import os
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from fuser.folders import replacing
from tuner.errors import TableError
from tuner.tables import kernels, sheets
from tuner.tables.files import listing, locked, writing
from tuner.tables.sheets import Sheet


@dataclass(frozen=True)
class Packed:
    path: Path
    bytes_before: int
    bytes_after: int


def pack(folder: str | os.PathLike[str]) -> list[Packed]:
    """Makes Parquet of each table and gzip of each file of kernels. Sweeps and readers may go on meanwhile.

    A text file is removed only once its packed form is on the disk and has been read back.
    """
    done = []
    for path in listing(Path(folder), sheets.TEXT, kernels.SUFFIX):
        is_table = path.suffix.lower() == sheets.TEXT
        if is_table and not sheets.read(path):
            continue
        target = path.with_suffix(sheets.PACKED) if is_table else path.with_name(path.name + kernels.PACKED)
        with writing(path.parent), locked(path):
            before = sum(file.stat().st_size for file in (path, target) if file.exists())
            if data := _table(path, target) if is_table else _kernels(path, target):
                _store(target, data)
                done.append(Packed(target, before, len(data)))
            if data or not path.stat().st_size:
                path.unlink()
    return done


def _table(path: Path, target: Path) -> bytes:
    """A sweep that is still running starts its file again, so there may be packed lines already."""
    if not (sheet := sheets.read(path)):
        return b""
    if target.exists():
        if not (earlier := sheets.read(target)) or earlier.about != sheet.about:
            raise TableError(f"{target} is in the way of {path.name}, and is not the same table; rename one of them")
        sheet = Sheet(sheet.about, pa.concat_tables([earlier.rows, sheet.rows], promote_options="default"))
    data = sheet.packed()
    if sheets.unpacked(pa.BufferReader(data)) != sheet:
        raise TableError(f"{path} would not read back the same from Parquet, so it stays as it is")
    return data


def _kernels(path: Path, target: Path) -> bytes:
    lines = dict.fromkeys([*kernels.lines(target), *kernels.lines(path)])
    return gzip.compress(b"".join(line + b"\n" for line in lines), mtime=0) if lines else b""


def _store(target: Path, data: bytes) -> None:
    with replacing(target) as draft, draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
