import os
import signal
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fuser
import tuner
from fuser import schedulers
from fuser.runtime import backend
from tuner.bench import crew, measuring, peers, summary
from tuner.bench.crew import Crew
from tuner.bench.gate import Gate
from tuner.bench.table import DEFAULT, TUNED, Entry, Status, Table
from tuner.bench.tasks import extra_bytes, task_of
from tuner.cli import app
from tuner.cli.bench import measure
from tuner.errors import TableError
from tuner.jobs import job_of
from tuner.tables.reader import Record
from tuner.tables.rows import Row
from tuner.tables.writer import Writer
from workloads import SUITE, select

CASE, OTHER = select(["stencil", "product-fortran"], small=True)


@pytest.fixture
def engine():
    return backend("emulator")


@pytest.fixture
def table(tmp_path):
    table = Table(tmp_path / "gpu" / "bench.csv")
    table.begin()
    return table


def record_winner(folder, engine, position):
    (target,) = job_of(CASE, engine).targets()
    params = schedulers.candidates(target.fusion, engine.device)[position]
    known = {name: target.identity[name] for name in ("key", "workload", "shape", "dtype")}
    sizes = {"read_bytes": 1, "written_bytes": 1, "time_us": 1.0, "round": position}
    row = Row(**known, **sizes, family="", kernel=0, params=str(params), default=False, status="ok")
    Writer(folder, engine.device, {}).append([(row, params)])
    return params


def entry(case, contender, time_us, status=Status.OK, **more):
    facts = {"read_bytes": 1000, "written_bytes": 1000, "device": "GPU", "floor_us": 100.0, **more}
    return Entry(
        case=case.name, family=case.family, hard=case.hard, contender=contender, status=status, time_us=time_us, **facts
    )


def statuses(table):
    return {(case.partition("-")[0], name): entry.status for (case, name), entry in table.entries.items()}


def test_a_run_verifies_every_contender_and_a_rerun_measures_only_what_changed(tmp_path, engine, monkeypatch):
    monkeypatch.setitem(peers.PEERS, "absent", peers.Peer("no-such-library", ""))
    winner = record_winner(tmp_path, engine, 1)
    table = measure([CASE, OTHER], ["cupy", "absent"], engine, tmp_path, tmp_path, 2, 100)
    assert statuses(Table(table.path)) == {
        **{(case, name): "ok" for case in ("stencil", "product") for name in (DEFAULT, "cupy")},
        **{(case, "absent"): "unavailable" for case in ("stencil", "product")},
        ("stencil", TUNED): "ok",
        ("product", TUNED): "unavailable",
    }
    assert table.entries[CASE.name, TUNED].params == f"pointwise {winner}"
    assert len(pd.read_csv(table.path)) == 8
    assert len(tuner.load(tmp_path)) == 1
    before = table.path.read_bytes()
    measure([CASE, OTHER], ["cupy", "absent"], engine, tmp_path, tmp_path, 2, 100)
    assert table.path.read_bytes() == before
    record_winner(tmp_path, engine, 2)
    task = task_of(CASE, ["cupy"], engine, Record(tmp_path, engine.device.name), Table(table.path))
    assert [entry.contender for entry in task.entries] == [TUNED]


class Troubled(measuring.Seat):
    """Kills its process on fuser's turn, and makes the peer raise on its first."""

    def measure(self, blank):
        if blank.contender == DEFAULT:
            os.kill(os.getpid(), signal.SIGTERM)
        measuring.peer_named = self.__dict__.pop("real", None) or self._raising()
        return super().measure(blank)

    def _raising(self):
        self.real = measuring.peer_named
        return {}.__getitem__


def test_a_worker_that_dies_costs_one_row_and_a_peer_that_raises_gets_a_second_turn(engine, table, monkeypatch):
    task, rows = task_of(CASE, ["cupy"], engine, None, table), []
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    monkeypatch.setattr(crew, "Seat", Troubled)
    Crew(engine, 1, 100, lambda row: rows.append(row) or table.append(row)).run([task])
    assert [(row.contender, row.status, row.cause) for row in rows] == [
        (DEFAULT, "failed", "its process died of signal 15 (Terminated)"),
        ("cupy", "failed", "KeyError: 'cupy'"),
        ("cupy", "ok", ""),
    ]
    assert task_of(CASE, ["cupy"], engine, None, table).entries == task.entries[:1]


def test_the_time_limit(engine, table):
    Crew(engine, 1, 1e-4, table.append).run([task_of(CASE, ["cupy"], engine, None, table)])
    failed = [entry.cause for entry in table.entries.values() if entry.status == Status.FAILED]
    assert failed == ["no reference: it did not end within the time limit"] * 2


def test_disturbed_samples_are_taken_again(engine, table, monkeypatch):
    batches = iter([[10.0] * 15, [20.0, 90.0, 50.0] * 5, [20.0] * 15])

    @contextmanager
    def running_clock(backend):
        yield SimpleNamespace(floor_us=lambda *sizes: 8.0, sample=lambda subjects, rounds: [next(batches)])

    monkeypatch.setattr(measuring, "running_clock", running_clock)
    task = task_of(CASE, ["cupy"], engine, None, table)
    measure = measuring.Measuring(task, engine, Gate(table.path.with_name("gate"), engine)).measure
    assert [measure(blank).over_floor for blank in task.entries] == [1.25, 2.5]


def test_extra_memory_counts_temporaries_and_not_results():
    def plan(function):
        return fuser.jit(function, "emulator").bind(np.ones((40, 64), np.float32)).plan

    assert extra_bytes(plan(lambda x: x + 1)) == 0
    assert extra_bytes(plan(lambda x: np.cumsum(np.cumsum(x, 0), 1))) >= 40 * 64 * 4


def test_the_table_keeps_text_as_text_and_survives_an_unfinished_line(table):
    first, second = entry(CASE, "xla", None, Status.FAILED, cause='=a, "b"'), entry(CASE, "cupy", 3.5)
    table.append(first)
    with table.path.open("a") as file:
        file.write("stencil,pointw")
    resumed = Table(table.path)
    resumed.begin()
    resumed.append(second)
    assert list(Table(table.path).entries.values()) == [first, second]
    assert pd.read_csv(table.path).cause[0].startswith("'=")


@pytest.mark.parametrize("text", ["a,b\n1,2\n", None])
def test_a_foreign_or_damaged_table_is_refused(table, text):
    table.path.write_text(text or table.path.read_text() + "too,short\n")
    with pytest.raises(TableError, match="move it away"):
        Table(table.path)


def recorded(table):
    easy, hard, tiny = SUITE[0], next(case for case in SUITE if case.hard), SUITE[-5]
    for row in [
        entry(easy, TUNED, 121.0, extra_bytes=50),
        entry(easy, "xla", 110.0, Status.CLOSE),
        entry(easy, "cupy", 50.0, Status.WRONG, cause="a|b"),
        entry(hard, TUNED, 100.0),
        entry(hard, "xla", 275.0),
        entry(tiny, TUNED, 2.2, floor_us=2.0),
        entry(tiny, "xla", None, Status.FAILED, cause="boom"),
        entry(tiny, "cupy", 2.0, floor_us=2.0),
    ]:
        table.append(row)
    return easy.name, hard.name, tiny.name


def test_the_summary_counts_only_verified_times_and_names_the_rest(table):
    easy, hard, tiny = recorded(table)
    means, losses, memory, gaps = summary.sections(summary.heats(table.entries.values()))
    assert means.lines == [
        [TUNED, "1.100", "1.000"],
        ["cupy", "1.000 (of 1)", "-"],
        ["xla", "1.739 (of 2)", "2.750"],
        ["best peer", "1.446", "2.750"],
    ]
    assert losses.lines == [[easy, TUNED, "121.00", "xla", "110.00", "10.0%"]]
    assert memory.lines == [[easy, "50", "2.50%"]]
    assert gaps.lines == [
        ["cupy", "wrong", easy, "a|b; it took 50.00 µs"],
        ["cupy", "not run", hard, ""],
        ["xla", "failed", tiny, "boom"],
    ]


def test_markdown_and_the_plot_need_no_gpu(table, tmp_path):
    recorded(table)
    result = CliRunner().invoke(app, ["bench", "--markdown", "--out", str(tmp_path)])
    assert result.exit_code == 0
    assert "| fuser-tuned | 1.100 | 1.000 |" in " ".join(result.stdout.split())
    assert r"a\|b" in result.stdout
    assert table.path.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "needs an NVIDIA GPU"),
        (["sofmax"], "did you mean softmax"),
        (["--peers", "cupy,numba"], "no peer is called 'numba'"),
        (["--limit", "inf"], "limit must be a positive number"),
        (["--markdown"], "holds no benchmark"),
    ],
)
def test_refusals_are_one_line_and_write_nothing(words, message, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSER_DEVICE", "emulator")
    result = CliRunner().invoke(app, ["bench", *words, "--out", str(tmp_path / "out")])
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.gpu
def test_a_case_is_timed_on_the_gpu(tmp_path):
    words = ["bench", "layer_norm-512x1024-bfloat16", "--only", "device", "--peers", "cupy", "--out", str(tmp_path)]
    assert CliRunner().invoke(app, [*words, "--tables", str(tmp_path)]).exit_code == 0
    (path,) = tmp_path.glob("*/bench.csv")
    assert [entry.contender for entry in Table(path).entries.values() if entry.over_floor] == [DEFAULT, "cupy"]
