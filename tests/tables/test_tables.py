import csv
import re
import resource
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd
import pytest

import tuner
from fuser.device import A100, H100
from tests.tables.samples import ROW, Strips, Tiles, write
from tuner.errors import TableError
from tuner.tables.reader import Record, devices
from tuner.tables.rows import COLUMNS, DERIVED_COLUMNS, SHARED_COLUMNS
from tuner.tables.writer import Writer, csv_text


def test_a_row_comes_back_with_its_parameters_versions_and_rates(tmp_path):
    assert write(tmp_path, ROW).parent.name == "nvidia-h100-80gb-hbm3"
    assert tuner.load(tmp_path).to_dict("records") == [
        asdict(ROW)
        | {"device": H100.name, "scheduler": "tiles", "scheduler_version": 3, "cuda_bindings_version": "13.0"}
        | {"tile": 8, "param_registers": 64, "gb_per_s": 2.0, "over_floor": 1.25}
    ]
    assert Record(tmp_path, H100.name).rows(key=ROW.key) == [ROW]
    assert Record(tmp_path, H100.name).rows(key="other") == Record(tmp_path, A100.name).rows() == []


def test_schedulers_and_gpus_share_a_folder(tmp_path):
    write(tmp_path, ROW)
    Writer(tmp_path, A100, {}).append([(replace(ROW, time_us=None), Strips(4))])
    table = tuner.load(str(tmp_path))
    assert table.device.tolist() == [H100.name, A100.name]
    assert table.width.isna().tolist() == table.time_us.notna().tolist() == [True, False]
    assert len(tuner.load(tmp_path / "nvidia-h100-80gb-hbm3")) == 1


def test_the_last_line_of_a_candidate_counts(tmp_path):
    write(tmp_path, ROW, replace(ROW, params="tile=16"), replace(ROW, time_us=5.0))
    write(tmp_path, replace(ROW, params="tile=16", time_us=6.0))
    assert tuner.load(tmp_path)[["params", "time_us"]].values.tolist() == [[ROW.params, 5.0], ["tile=16", 6.0]]


def test_a_file_cut_anywhere_gives_its_whole_rows(tmp_path):
    path = write(tmp_path, ROW, replace(ROW, shape="2", cause='é, "quoted"'))
    content = path.read_bytes()
    for size in (*range(0, len(content), 23), *range(len(content) - 3, len(content) + 1)):
        path.write_bytes(content[:size])
        assert len(tuner.load(tmp_path)) == max(content[: size + 1].count(b"\n") - 2, 0)


@pytest.mark.parametrize("name", ["=cmd()", "+1", "-x", "@a", "'tis", 'a,"b"', "NA", "null", "α<b>"])
def test_text_stays_text(tmp_path, name):
    path = write(tmp_path, replace(ROW, workload=name, cause=name))
    cells = list(csv.reader(path.read_text(encoding="utf-8").splitlines()[2:]))
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells[0])
    assert tuner.load(tmp_path)[["workload", "cause"]].values.tolist() == [[name, name]]


def test_a_cause_is_one_short_line_without_folders(tmp_path):
    write(tmp_path, replace(ROW, cause="g++: '/home/user/tmp/k.cpp':3:\n  x[i]/n/2 \x1b" + "." * 999))
    (cause,) = tuner.load(tmp_path).cause
    assert cause.startswith("g++: 'k.cpp':3: x[i]/n/2 ...")
    assert len(cause) <= 400


def test_a_folder_without_tables_gives_no_rows(tmp_path):
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    table = tuner.load(tmp_path)
    assert isinstance(table, pd.DataFrame)
    assert table.empty
    assert set(table.columns) == {*COLUMNS, *SHARED_COLUMNS, *DERIVED_COLUMNS}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "has format 2"),
        (",ok,", ",", "cannot read"),
        ("time_us", "t", "columns time_us"),
        (",ok,", ",,", "row 1 has no status"),
        ('"format"', '""format""', "line is damaged"),
        ('"scheduler"', '"schedule"', "line is damaged"),
        ("# tuner", "tuner", "lost its first line"),
        (",4.0,", ",4.0 us,", "line 3 has '4.0 us' as its time_us"),
        (",4.0,", ',"4,000",', "line 3 has '4,000' as its time_us"),
        (",6000,", ",6.000,", "line 3 has '6.000' as its read_bytes"),
        (",6000,", ",,", "row 1 has no read_bytes"),
        (",tile,", ",code,", "two columns are called code"),
    ],
)
def test_a_file_that_cannot_be_understood_is_named(tmp_path, old, new, message):
    path = write(tmp_path, ROW)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(TableError, match=message) as error:
        tuner.load(tmp_path)
    assert path.name in str(error.value)


@pytest.mark.parametrize(
    "edit",
    [
        lambda about, rows: about + rows.rstrip(),
        lambda about, rows: "\ufeffsep=,\n" + about + "Title\n\n" + rows,
        lambda about, rows: (about + rows).replace("\n", "\r"),
        lambda about, rows: about + rows.replace("\n", "\n,,,\n  \n"),
        lambda about, rows: about + rows.replace(",", ";").replace("time_us", " Time_US"),
        lambda about, rows: about + "".join("\t".join(row.split(",")[::-1]) + "\n" for row in rows.splitlines()),
        lambda about, rows: about + rows.replace(",", ", "),
        lambda about, rows: about + rows.replace(",ok,", ", OK,").replace("written_bytes", "Written Bytes"),
        lambda about, rows: about + rows.replace(",", ";").replace(".", ","),
        lambda about, rows: (
            about
            + rows.replace(",6000,", ',"6,000",')
            .replace(",1,ok", ",1.0,ok")
            .replace(",32,", ",32.0,")
            .replace("\n", ",\n")
        ),
        lambda about, rows: csv_text([about.strip().split(",")]) + rows,
    ],
    ids=[
        "no last newline",
        "titles",
        "line ends",
        "empty rows",
        "semicolons and case",
        "tabs and order",
        "spaces",
        "words",
        "decimal comma",
        "formatted numbers",
        "first line in cells",
    ],
)
def test_an_edited_file_reads_like_a_clean_one(tmp_path, edit):
    path = write(tmp_path, ROW, replace(ROW, shape="2"))
    clean, (about, rows) = tuner.load(tmp_path), path.read_text().split("\n", 1)
    path.write_bytes(edit(about + "\n", rows).encode())
    assert len(clean) == 2
    pd.testing.assert_frame_equal(tuner.load(tmp_path), clean, check_like=True)


def test_added_columns_are_kept(tmp_path):
    for shape, remark in (("1", '"fast, but odd"'), ("2", "7"), ("3", "")):
        path = write(tmp_path, replace(ROW, shape=shape))
        about, heading, row = path.read_text().splitlines()
        path.write_text(f"{about}\n{heading},remark,gb_per_s\n{row},{remark},9")
    table = tuner.load(tmp_path)
    assert table.remark.fillna("").tolist() == ["fast, but odd", "7", ""]
    assert table[["tile", "gb_per_s"]].values.tolist() == [[8, 2]] * 3


def test_utf_16_is_refused_and_an_ending_in_capitals_is_read(tmp_path):
    path = write(tmp_path, ROW)
    path = path.rename(path.with_suffix(".CSV"))
    assert len(tuner.load(tmp_path)) == 1
    path.write_text(path.read_text(), encoding="utf-16")
    with pytest.raises(TableError, match="save it as UTF-8"):
        tuner.load(tmp_path)


def test_a_table_of_the_first_release_opens_whole():
    folder = Path(__file__).parent / "format-1"
    (path,) = folder.glob("*.csv")
    lines = {line["params"]: line for line in csv.DictReader(path.read_text().splitlines()[1:])}
    table = tuner.load(folder).set_index("params", drop=False)
    assert len(table) == len(lines) == 24
    for params, line in lines.items():
        for column, text in line.items():
            value = table.at[params, column]
            assert value == (text if isinstance(value, str) else float(text))
    assert devices(folder) == {H100.name: H100}


def test_no_name_opens_a_cell_as_a_formula_or_leaves_the_folder(tmp_path):
    params = Strips(4)
    params.scheduler = "../a,=cmd();@b"
    Writer(tmp_path, H100, {}).append([(replace(ROW, shape="=1", dtype="-x", workload="two  spaces"), params)])
    (path,) = tmp_path.glob("nvidia*/*.csv")
    assert not re.search(r"[,;\n][=+@-]", path.read_text())
    assert tuner.load(tmp_path)[["scheduler", "shape", "dtype"]].values.tolist() == [[params.scheduler, "=1", "-x"]]
    assert len(Record(tmp_path, H100.name).rows(workload="two  spaces")) == 1


def test_a_row_that_did_not_fit_leaves_no_half_line(tmp_path):
    writer = Writer(tmp_path, H100, {})
    writer.append([(ROW, Tiles(8))])
    (path,) = tmp_path.glob("*/*.csv")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 20, limits[1]))
    try:
        with pytest.raises(TableError, match="too large"):
            writer.append([(replace(ROW, shape="2"), Tiles(8))])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    writer.append([(replace(ROW, shape="3"), Tiles(8))])
    assert tuner.load(tmp_path)["shape"].tolist() == ["1024", "3"]


def test_a_tilde_is_the_home_folder_for_writing_and_reading_alike(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Writer(Path("~/rows"), H100, {}).append([(ROW, Tiles(8))])
    assert len(tuner.load("~/rows")) == len(tuner.load(tmp_path / "rows")) == len(tuner.pack("~/rows")) == 1


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(TableError, match="not a folder"):
        tuner.load(tmp_path / "typo")


def test_a_full_disk_is_a_clear_error(tmp_path):
    writer = Writer(tmp_path, H100, {})
    writer.append([(ROW, Tiles(8))])
    (path,) = tmp_path.glob("*/*.csv")
    path.unlink()
    path.symlink_to("/dev/full")
    with pytest.raises(TableError, match="No space left"):
        writer.append([(ROW, Tiles(8))])


def test_every_column_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "tables.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE) == [*SHARED_COLUMNS, *COLUMNS, *DERIVED_COLUMNS]
