import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import tuner
from fuser.schedulers import SCHEDULERS
from tests.tuner.commands import command
from tests.tuner.pretending import edited, plant
from tuner.jobs import KernelTarget
from workloads import WORKLOADS

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_an_empty_folder(emulated, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


def lines_on_disk():
    return [line for path in sorted(Path("results").glob("*/*.csv")) for line in path.read_text().splitlines()[2:]]


def test_a_bare_sweep_verifies_candidates_of_every_scheduler():
    result = command("sweep --out somewhere/new")
    assert result.exit_code == 0, result.output
    table = tuner.load("somewhere/new")
    assert set(table.status) == {"ok"} and table.time_us.isna().all()
    assert set(table.scheduler) == set(SCHEDULERS)
    assert table.groupby("scheduler").code.nunique().min() >= 4
    assert all(name in result.stdout for name in table.workload)


def test_shapes_and_dtypes_make_every_combination():
    assert command("sweep total-ax1 --shape 3x40 --shape '(5, 7)' --dtype float16 --trials 1").exit_code == 0
    assert sorted(tuner.load()[["shape", "dtype"]].values.tolist()) == [["3x40", "float16"], ["5x7", "float16"]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("softmx", "did you mean softmax?"),
        ("softmax --shape 4xx5", "is not a shape"),
        ("softmax --shape -4x5", "is not a shape"),
        ("softmax-ax1 --shape 40", "needs a shape of 2"),
        ("softmax-ax1 --shape 100000x100000000", "softmax-100000x100000000"),
        ("softmax-ax1 --shape 20000x20000", "emulator's limit"),
        ("silu_mul --shape 0x5", "nothing to tune"),
        ("softmax --dtype complex64", "does not take the dtype"),
        ("silu_mul --params threads", "not a list of parameters"),
        ("silu_mul --params threads=33", "threads is 33"),
        ("silu_mul --params colour=1", "no parameter 'colour'"),
        ("silu_mul --seconds 0", "positive number"),
        ("silu_mul --timeout nan", "positive number"),
        ("silu_mul --sampler best", "no sampler"),
        ("silu_mul --devices first", "not a list of GPUs"),
        ("silu_mul --kernel 1", "no kernel 1"),
        ("silu_mul --out file/below", "cannot write to file/below"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(arguments, message):
    Path("file").touch()
    result = command(f"sweep {arguments}")
    assert result.exit_code == 2
    (line,) = result.output.splitlines()
    assert message in line
    assert os.listdir() == ["file"]


def test_a_case_that_cannot_run_does_not_stop_the_others():
    result = command("sweep argmax-ax1 --shape 3x0 --shape 3x9 --trials 1")
    assert result.exit_code == 2
    assert "argmax-3x0" in result.stderr
    assert tuner.load()["shape"].tolist() == ["3x9"]


def test_a_timed_sweep_resumes_and_its_summary_gives_the_figures(timeline, data_folder):
    first = command("sweep silu_mul stencil --trials 3")
    before = lines_on_disk()
    again = command("sweep silu_mul stencil --trials 3")
    assert (again.exit_code, again.stdout, lines_on_disk()) == (0, first.stdout, before)
    result = command("sweep silu_mul stencil --trials 8")
    table = tuner.load()
    assert table.groupby("workload").size().tolist() == [8, 8]
    assert len(lines_on_disk()) - len(before) == 2 * 5 + (table["round"] == 2).sum()
    rows = table[table.workload == "stencil"]
    default, best = rows[rows.default].time_us.item(), rows.time_us.min()
    (line,) = (line for line in result.stdout.splitlines() if line.startswith("stencil"))
    assert line.split()[-5:] == ["8/8", *(f"{x:.2f}" for x in (default, best, default / best, rows.over_floor.min()))]
    assert "geometric mean" in result.stdout and "winners are installed" in result.stdout
    assert len(list(data_folder.glob("winners/*/*/*.json"))) == 2
    assert "parameters (table)" in command("explain stencil").stdout


def test_a_pinned_row_does_not_win_without_racing_the_default(timeline, data_folder):
    assert command("sweep silu_mul --params 'unroll=4 threads=64'").exit_code == 0
    result = command("sweep silu_mul --trials 1")
    assert result.exit_code == 0 and "installed" not in result.stdout
    assert not list(data_folder.glob("winners/*/*/*.json"))


def test_the_final_overrules_a_lucky_first_time(timeline, monkeypatch):
    plant(monkeypatch, edited("/* lucky */"))
    command("sweep silu_mul --trials 3 --sampler exhaustive")
    assert ",1.5," in lines_on_disk()[1] + lines_on_disk()[2]
    table = tuner.load()
    winner = table.loc[table[table["round"] == 1].time_us.idxmin()]
    assert winner.time_us < table.time_us.max() == 4
    assert f"parameters (table): {winner.params}" in command("explain silu_mul").stdout


def test_a_wrong_candidate_is_loud_and_its_command_reproduces_it(monkeypatch):
    real = KernelTarget.builder
    plant(monkeypatch, lambda kernel: replace(kernel, source=kernel.source.replace("0.2f", "0.21f")))
    result = command("sweep stencil --trials 2 --sampler exhaustive")
    assert result.exit_code == 1
    assert "WRONG: stencil" in result.stderr
    reproduction = result.stderr.partition("reproduce it: FUSER_DEVICE=emulator tuner ")[2].splitlines()[0]
    assert command(reproduction).exit_code == 1
    monkeypatch.setattr(KernelTarget, "builder", real)
    assert command(reproduction).exit_code == 0
    assert tuner.load().status.tolist() == ["ok", "ok"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_an_ended_sweep_leaves_no_worker_and_resumes_without_repeating_a_row(ending):
    arguments = [sys.executable, "-m", "tuner", "sweep", "total-ax1", "--trials", "10000"]
    listening = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits it as ignored
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, process_group=0, preexec_fn=listening) as sweep:
        while len(lines_on_disk()) < 2 and sweep.poll() is None:
            time.sleep(0.02)
        (os.kill if ending == signal.SIGKILL else os.killpg)(sweep.pid, ending)
        _, errors = sweep.communicate(timeout=60)  # the pipe closes only once every worker has ended too
    assert sweep.returncode != 0 and "Traceback" not in errors
    before = lines_on_disk()
    assert command(f"sweep total-ax1 --trials {len(before) + 2}").exit_code == 0
    assert lines_on_disk()[: len(before)] == before
    assert len(lines_on_disk()) == len(tuner.load()) == len(before) + 2


def test_explain_shows_parameters_and_source():
    result = command("explain softmax-ax1 --shape 8x100 --dtype float32")
    assert result.exit_code == 0
    assert "softmax-8x100-float32-ax1" in result.stdout
    assert "parameters (rule)" in result.stdout and "KERNEL(" in result.stdout
    assert "threads=64" in command("explain silu_mul --params threads=64").stdout
    assert command("explain silu_mul --params threads=33").exit_code == command("explain nothing").exit_code == 2


def test_workloads_lists_every_one():
    listed = {line.split()[0] for line in command("workloads").stdout.splitlines() if line}
    assert listed >= set(WORKLOADS)


def test_version():
    assert command("--version").stdout == f"tuner {tuner.__version__}\n"
