import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
import pytest

import fuser
import tuner
from fuser import schedulers
from fuser.errors import ScheduleError
from fuser.runtime import describe
from tests.tuner.pretending import edited, plant
from tuner.engine.tuning import Tuning
from tuner.timing.samples import Activity
from tuner.verify import Unverifiable
from tuner.workers.harness import own_launches
from tuner.workers.worker import Worker

X = np.random.default_rng(0).standard_normal((37, 136), np.float32)
pytestmark = pytest.mark.usefixtures("emulated")


def triple(x):
    return x * 3


def two_kernels(x):
    return (x - x.sum(axis=0)).max(axis=1), np.sin(x[:5, :3]).T.copy()


def test_without_a_gpu_candidates_are_verified_and_none_wins(data_folder):
    def step(x, *, rate):
        x -= rate * x
        return x.sum(axis=1)

    x = X.copy()
    table = tuner.tune(step, x, rate=0.5, trials=5)
    np.testing.assert_array_equal(x, X)
    assert table.status.tolist() == ["ok"] * 5
    assert table.params.is_unique and table.code.is_unique
    assert table.default.tolist() == [True, False, False, False, False]
    assert table.time_us.isna().all() and table.floor_us.isna().all()
    assert table[["workload", "shape", "dtype", "device"]].values[0].tolist() == [
        "step",
        "37x136",
        "float32",
        "emulator",
    ]
    assert not data_folder.exists()


def test_the_fastest_finalist_wins_and_later_calls_use_it(timeline):
    jitted = fuser.jit(triple)
    assert jitted.bind(X).plan.kernels[0].origin.startswith("rule")
    table = tuner.tune(jitted, X, trials=12)
    finalists, best = table[table["round"] == 1], table.loc[table.time_us.idxmin()]
    assert len(table) == 12
    assert set(finalists.params) == {*table.nsmallest(5, "time_us").params, *table[table.default].params}
    assert set(finalists.samples) == {21} and set(table.samples) <= {3, 9, 21}
    assert best.over_floor == best.time_us / (timeline.FLOOR_NS / 1000)
    (step,) = jitted.bind(X).plan.kernels
    assert (step.origin, str(step.params)) == ("table", best.params)
    np.testing.assert_array_equal(jitted(X), X * 3)
    assert fuser.jit(lambda x: x + 3).bind(X).plan.kernels[0].origin.startswith("rule")
    again = tuner.tune(triple, X, trials=2)
    assert again.time_us.min() == best.time_us
    tuner.tune(triple, X, trials=1)
    assert str(jitted.bind(X).plan.kernels[0].params) == best.params


def test_a_finished_folder_does_not_replace_a_winner_that_it_never_raced(timeline, tmp_path):
    tuner.tune(triple, X, trials=1, out=tmp_path)
    best = tuner.tune(triple, X, trials=6).sort_values("time_us").iloc[0]
    assert not best.default
    tuner.tune(triple, X, trials=1, out=tmp_path)
    assert str(fuser.jit(triple).bind(X).plan.kernels[0].params) == best.params


def test_each_kernel_has_its_own_rows_time_and_bytes(timeline):
    plan = fuser.jit(two_kernels).bind(X).plan
    table = tuner.tune(two_kernels, X, trials=2)
    assert len(plan.kernels) > 1
    for number, step in enumerate(plan.kernels):
        (row,) = table[(table.workload == f"two_kernels#{number}") & table.default].itertuples()
        kernel = schedulers.build(step.fusion, step.params, plan.device)
        assert row.time_us == sum(timeline.length(kernel, launch) for launch in kernel.launches) / 1000
        assert (row.kernel, row.key, row.read_bytes) == (number, step.fusion.key, step.fusion.read_bytes)


def test_a_kernels_launches_are_found_among_library_calls_whatever_they_are_named():
    plan = fuser.jit(triple).bind(X).plan
    (step,) = plan.kernels
    (launch,) = step.kernel.launches
    twice, size = replace(plan, steps=(step, step)), (launch.blocks, launch.threads)
    first, second, gemm = Activity("stale", 1, 2, size), Activity("staler", 5, 6, size), Activity("gemm", 3, 4, (7, 7))
    assert own_launches(twice, 1, [first, gemm, second, Activity("(memory)", 7, 8)]) == [second]
    assert own_launches(twice, 0, [first, second]) == [first]
    with pytest.raises(fuser.DeviceError, match="in place of"):
        own_launches(twice, 1, [first])


def test_every_kind_of_failure_is_recorded_with_its_cause_and_none_wins(timeline, monkeypatch):
    (other,) = (plan := fuser.jit(lambda x: x * 4).bind(X).plan).kernels

    def refuse(kernel):
        raise ScheduleError("planted refusal")

    wrong = schedulers.build(other.fusion, other.params, plan.device)
    plant(monkeypatch, refuse, lambda kernel: 1 / 0, edited("undeclared();"), edited("trap();"), lambda kernel: wrong)
    with pytest.warns(RuntimeWarning, match=r"4 candidates of triple failed.*with_params\(.*kernel=0\)"):
        table = tuner.tune(triple, X, trials=7, sampler="exhaustive")
    causes = dict(zip(table.status, table.cause, strict=True))
    assert sorted(table.status) == ["crashed", "faulted", "ok", "ok", "rejected", "uncompiled", "wrong"]
    assert causes["rejected"] == "planted refusal"
    assert "ZeroDivisionError" in causes["crashed"]
    assert "undeclared" in causes["uncompiled"]
    assert "trap" in causes["faulted"]
    assert "elements differ" in causes["wrong"]
    assert table.time_us.notna().tolist() == (table.status == "ok").tolist()
    assert str(fuser.jit(triple).bind(X).plan.kernels[0].params) in set(table[table.status == "ok"].params)


def test_a_twin_of_an_earlier_candidate_gets_no_row_and_costs_no_trial(monkeypatch):
    (step,) = (plan := fuser.jit(triple).bind(X).plan).kernels
    twin = schedulers.build(step.fusion, step.params, plan.device)
    plant(monkeypatch, *[lambda kernel: twin] * 3)
    table = tuner.tune(triple, X, trials=3, sampler="exhaustive")
    assert len(table) == 3 and table.code.is_unique and table.default.sum() == 1


def test_a_jitted_method_is_held_against_its_plain_function():
    class Layer:
        scale = 2.0

        @fuser.jit
        def apply(self, x):
            return x * self.scale

    assert tuner.tune(Layer().apply, X, trials=1).status.tolist() == ["ok"]


def test_a_function_gets_its_rows_whatever_it_is_called(monkeypatch):
    monkeypatch.setattr(triple, "__name__", "times  three\n")
    assert tuner.measure(triple, X, params={}).workload.tolist() == ["times three"]


def test_a_long_formula_reaches_the_workers():
    def chain(x):
        for step in range(200):
            x = x ^ (x >> 1) ^ step
        return x

    assert set(tuner.tune(chain, np.arange(8, dtype=np.int32), trials=1).status) == {"ok"}


def test_a_reference_that_says_nothing_is_refused():
    with pytest.raises(Unverifiable):
        tuner.tune(lambda x: np.sqrt(-1 - x * x), X, trials=2)


@pytest.mark.parametrize(
    ("budget", "message"),
    [
        *(({"trials": trials}, "positive integer") for trials in (0, -1, 2.5)),
        *(({name: bad}, "positive number") for name in ("seconds", "timeout") for bad in (0, np.nan, np.inf, "1")),
        ({"sampler": "best"}, "no sampler"),
        ({"seed": -1}, "the seed"),
    ],
)
def test_a_bad_budget_is_refused(budget, message):
    with pytest.raises(ValueError, match=message):
        tuner.tune(triple, X, **budget)


def test_the_default_is_measured_however_few_the_seconds():
    assert tuner.tune(triple, X, seconds=1e-6).default.tolist() == [True]


def test_a_folder_keeps_the_rows_of_each_function_and_resumes(tmp_path):
    tuner.tune(lambda x: x + 1, X, trials=1, out=tmp_path)
    first = tuner.tune(triple, X, trials=2, out=tmp_path)
    again = tuner.tune(triple, X, trials=3, out=tmp_path, sampler=optuna.samplers.TPESampler(seed=1))
    assert again.params.tolist()[:2] == first.params.tolist() and len(again) == 3
    assert sum(len(path.read_text().splitlines()) - 2 for path in tmp_path.glob("*/*.csv")) == 4


def test_hopeless_candidates_are_dropped_after_one_run(timeline, monkeypatch):
    plant(monkeypatch, *[edited("/* slow */")] * 1000)
    table = tuner.tune(triple, X, trials=2)
    assert table[["status", "samples"]].values.tolist() == [["slow", 1], ["ok", 21]]
    assert set(tuner.tune(triple, X, trials=2, sampler="exhaustive").status) == {"ok"}


def test_a_candidate_that_spills_far_more_than_the_best_is_not_run(timeline, monkeypatch):
    real, spills = Tuning._built, iter([100, 228, 400])

    def built(tuning, future):
        compiled = real(tuning, future)
        return replace(compiled, binary=replace(compiled.binary, spill_bytes=next(spills)))

    monkeypatch.setattr(Tuning, "_built", built)
    table = tuner.tune(triple, X, trials=3).sort_values("spill_bytes")
    assert table.status.tolist() == ["ok", "ok", "spilled"]


def test_chosen_candidates_are_measured_in_order_and_none_is_installed(timeline):
    (step,) = (plan := fuser.jit(triple).bind(X).plan).kernels
    space = tuner.space(triple, X)
    assert space[0] == schedulers.default(step.fusion, plan.device) and len(set(space)) == len(space) > 10
    chosen = [space[5], {name: np.int64(value) for name, value in space[2].values().items()}, str(space[7])]
    table = tuner.measure(triple, X, params=chosen)
    assert table.params.tolist() == [str(space[at]) for at in (5, 2, 7)]
    assert set(table.status) == {"ok"} and set(table.samples) == {21}
    assert fuser.jit(triple).bind(X).plan.kernels[0].origin.startswith("rule")


@pytest.mark.parametrize(
    ("function", "choice", "message"),
    [
        (triple, {"params": {"threads": 33}}, "threads is 33"),
        (triple, {"params": {"colour": 1}}, "no parameter 'colour'"),
        (triple, {"params": "threads"}, "not a list of parameters"),
        (triple, {"params": 5}, "no candidate"),
        (triple, {"params": []}, "empty"),
        (triple, {"params": {}, "kernel": -1}, "kernel=0 to 0"),
        (triple, {"params": {}, "kernel": 0.0}, "kernel=0 to 0"),
        (two_kernels, {"params": {}}, "choose one"),
    ],
)
def test_a_bad_choice_is_refused(function, choice, message):
    with pytest.raises(ScheduleError, match=message):
        tuner.measure(function, X, **choice)


def test_large_arrays_reach_the_worker_with_their_strides_and_alignment():
    large = np.arange(3000 * 1500, dtype=np.float32).reshape(3000, 1500)[::-2, 1:]
    with closing(Worker(int)) as worker:
        for array in (large, large[:5, ::3].T):
            copy = worker.call(lambda _, given: given, array)
            assert describe(copy) == describe(array)
            np.testing.assert_array_equal(copy, array)


SCRIPT = """
import threading, types
import numpy as np, tuner

settings = types.SimpleNamespace(scale=3, lock=threading.Lock())
table = tuner.tune(lambda x: x * settings.scale, np.ones((3, 50), np.float32), trials=2)
print("rows:", len(table), *set(table.status))
"""


def test_a_script_needs_no_main_guard_and_its_function_need_not_be_picklable(tmp_path, monkeypatch):
    (tmp_path / "example.py").write_text(SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=":")
    done = subprocess.run([sys.executable, "-Wd", "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("rows: 2 ok\n", "")
