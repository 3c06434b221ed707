import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fuser
import tuner
from fuser.device import H100
from tests.tables.samples import ROW, Tiles, write
from tuner.cli import app
from tuner.errors import TableError
from tuner.tables import kernels, sheets
from tuner.tables.reader import Record, devices
from tuner.tables.writer import Writer


def test_a_packed_folder_reads_the_same_and_keeps_every_line(tmp_path):
    shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "h100")
    (old,) = tmp_path.glob("*/*.csv")
    write(tmp_path, replace(ROW, workload="=a", cause="'é"), replace(ROW, time_us=None))
    table, record, lines = tuner.load(tmp_path), Record(tmp_path, H100.name).rows(), sheets.read(old)
    result = CliRunner().invoke(app, ["pack", str(tmp_path)])
    assert result.exit_code == 0
    assert "Packed 2 files" in result.output
    assert {path.suffix for path in tmp_path.glob("*/*")} == {".parquet"}
    pd.testing.assert_frame_equal(tuner.load(tmp_path), table)
    assert Record(tmp_path, H100.name).rows() == record
    assert devices(tmp_path) == {H100.name: H100}
    assert sheets.read(old.with_suffix(".parquet")) == lines
    assert tuner.pack(tmp_path) == []


def test_files_of_other_kinds_are_left_alone(tmp_path):
    write(tmp_path, ROW)
    tuner.load(tmp_path).to_csv(tmp_path / "mine.csv")
    tuner.load(tmp_path).assign(shape="2").to_parquet(tmp_path / "mine.parquet")
    (tmp_path / "empty.csv").touch()
    assert len(tuner.pack(tmp_path)) == 1
    assert {path.name for path in tmp_path.glob("*.*")} == {"mine.csv", "mine.parquet", "empty.csv"}
    assert len(tuner.load(tmp_path)) == 1


def test_a_sweep_and_a_reader_go_on_while_the_folder_is_packed(tmp_path):
    writer, written = Writer(tmp_path, H100, {}), []

    def sweep():
        for number in range(12):
            for step in range(5):
                writer.append([(replace(ROW, shape=f"{number}x{step}"), Tiles(8))])
                written.append(number)
            writer.append([(replace(ROW, time_us=float(number)), Tiles(8))])
            tuner.pack(tmp_path)

    with ThreadPoolExecutor(2) as pool:
        sweeping = pool.submit(sweep)
        while not sweeping.done():
            packing, least = pool.submit(tuner.pack, tmp_path), len(written)
            assert len(tuner.load(tmp_path)) >= least
            packing.result()
        sweeping.result()
    writer.append([(replace(ROW, shape="0x0", time_us=99.0), Tiles(8))])
    times = tuner.load(tmp_path).set_index("shape").time_us
    assert (len(times), times[ROW.shape], times["0x0"]) == (61, 11, 99)


def test_kernels_are_packed_too(tmp_path):
    fusions = [fuser.jit(lambda x: x + 1, device="emulator").bind(np.ones(n)).plan.kernels[0].fusion for n in (8, 9)]
    writer = Writer(tmp_path, H100, {})
    for fusion in fusions:
        writer.describe(fusion)
        tuner.pack(tmp_path)
    assert [path.suffix for path in tmp_path.glob("*/*")] == [".gz"]
    assert [fusion.key for fusion in kernels.load(tmp_path).values()] == [fusion.key for fusion in fusions]


def test_a_full_disk_leaves_the_table_as_it_was(tmp_path, monkeypatch):
    path = write(tmp_path, ROW)
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(TableError, match="No space left"):
        tuner.pack(tmp_path)
    assert list(path.parent.iterdir()) == [path]


def test_a_damaged_packed_file_is_named(tmp_path):
    write(tmp_path, ROW)
    (packed,) = tuner.pack(tmp_path)
    packed.path.write_bytes(packed.path.read_bytes()[:-20])
    with pytest.raises(TableError, match=packed.path.name):
        tuner.load(tmp_path)
