import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import fuser
import tuner
from fuser import schedulers
from fuser.errors import ScheduleError
from tuner.jobs import Target
from tuner.rig import own_launches
from tuner.timing.samples import Activity
from tuner.verify import Unverifiable

X = np.random.default_rng(0).standard_normal((37, 136), np.float32)
pytestmark = pytest.mark.usefixtures("emulated")


def triple(x):
    return x * 3


def two_kernels(x):
    return (x - x.sum(axis=0)).max(axis=1), np.sin(x[:5, :3]).T.copy()


def plant(monkeypatch, builders):
    """The candidates after the default are built by these, in the order in which they are proposed."""
    real, rest = Target.builder, iter(builders)

    def builder(target, params):
        build = real(target, params)
        return build if params == target.default else partial(next(rest, lambda build: build()), build)

    monkeypatch.setattr(Target, "builder", builder)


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
    assert jitted.bind(X).plan.kernels[0].origin == "rule"
    table = tuner.tune(jitted, X, trials=12)
    finalists, best = table[table["round"] == 1], table.loc[table.time_us.idxmin()]
    assert len(table) == 12
    assert set(finalists.params) == {*table.nsmallest(5, "time_us").params, *table[table.default].params}
    assert set(finalists.samples) == {21} and set(table.samples) <= {3, 9, 21}
    assert best.over_floor == best.time_us / (timeline.FLOOR_NS / 1000)
    (step,) = jitted.bind(X).plan.kernels
    assert (step.origin, str(step.params)) == ("table", best.params)
    np.testing.assert_array_equal(jitted(X), X * 3)
    assert fuser.jit(lambda x: x + 3).bind(X).plan.kernels[0].origin == "rule"
    again = tuner.tune(triple, X, trials=2)
    assert again.time_us.min() == best.time_us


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

    def refuse(build):
        raise ScheduleError("planted refusal")

    def edited(build, code):
        kernel = build()
        head, _, tail = kernel.source.rpartition("}")
        return replace(kernel, source=f"{head} {code} }}{tail}")

    wrong = schedulers.build(other.fusion, other.params, plan.device)
    broken = [partial(edited, code="undeclared();"), partial(edited, code="trap();")]
    plant(monkeypatch, [refuse, lambda build: 1 / 0, *broken, lambda build: wrong])
    with pytest.warns(RuntimeWarning, match=r"4 candidates of triple failed.*with_params\(.*kernel=0\)"):
        table = tuner.tune(triple, X, trials=7)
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
    plant(monkeypatch, [lambda build: twin] * 3)
    table = tuner.tune(triple, X, trials=3)
    assert len(table) == 3 and table.code.is_unique and table.default.sum() == 1


def test_a_jitted_method_is_held_against_its_plain_function():
    class Layer:
        scale = 2.0

        @fuser.jit
        def apply(self, x):
            return x * self.scale

    assert tuner.tune(Layer().apply, X, trials=1).status.tolist() == ["ok"]


def test_a_reference_that_says_nothing_is_refused():
    with pytest.raises(Unverifiable):
        tuner.tune(lambda x: np.sqrt(-1 - x * x), X, trials=2)


@pytest.mark.parametrize("trials", [0, -1, 2.5])
def test_a_bad_budget_is_refused(trials):
    with pytest.raises(ValueError, match="positive integer"):
        tuner.tune(triple, X, trials=trials)


def test_the_readmes_example_runs_as_a_script_without_a_main_guard(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    example = (root / "README.md").read_text(encoding="utf-8").partition("```python\n")[2].partition("```")[0]
    (tmp_path / "example.py").write_text(
        example.replace("trials=20", "trials=2") + "print('rows:', len(table), *set(table.status))"
    )
    monkeypatch.setenv("PYTHONPATH", str(root), prepend=":")
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert [line for line in done.stdout.splitlines() if line.startswith("rows:")] == ["rows: 2 ok"]
    assert done.stderr == ""
