from dataclasses import replace

import pytest

import tuner
from fuser.device import A100
from fuser.heuristics import table
from fuser.schedulers import Pointwise
from tests.heuristics.recording import GPU, ROWS, fusion_of, halved, liking, record, tuner_says
from tuner.comparing.findings import ComparisonError
from tuner.fitting import training

TWO = ROWS[:2]


def wide(fusion, device):
    return {"threads": 512}


def off_the_grid(fusion, device):
    return {"threads": 96}


def total(comparison, heuristic):
    return comparison.summary.set_index(["heuristic", "family"]).loc[heuristic, "all"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return record(tmp_path_factory.mktemp("results"), rows=TWO)


def test_regret_is_the_picks_time_over_the_best(folder):
    fusion = fusion_of(rows=TWO[0])
    table.install(fusion.key, GPU.name, "pointwise", Pointwise.version, Pointwise(4, 1, 256).values())
    comparison = tuner.compare(folder, ["rule", "model", "table", wide])
    assert not comparison.findings
    assert list(comparison.picks.regret) == pytest.approx([1.4, 1.4, 1.2, 1.0, 1.4, 1.4, 1.4, 1.0])
    assert total(comparison, "table").geomean == pytest.approx((1.2 * 1.4) ** 0.5)
    assert list(comparison.summary.family[:2]) == ["own", "all"]


@pytest.mark.parametrize(
    ("heuristic", "cause"),
    [
        (off_the_grid, "was never timed"),
        (lambda fusion, device: {"threads": 7}, "illegal here"),
        (lambda fusion, device: {"thread": 64}, "thread"),
        (lambda fusion, device: None, "returned None"),
        (lambda fusion, device: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_pick_with_no_time_is_unknown_and_a_finding(folder, heuristic, cause):
    comparison = tuner.compare(folder, {"mine": heuristic})
    assert (total(comparison, "mine").kernels, total(comparison, "mine").unknown) == (2, 2)
    assert len(comparison.findings) == 2 and cause in comparison.findings[0].reason


def test_a_regret_needs_sixty_timed_candidates_or_the_whole_space(folder, tmp_path):
    record(tmp_path, rows=TWO, keep=lambda params: params.threads == 128)
    assert tuner.compare(tmp_path, "rule").picks.regret.isna().all()
    assert not tuner.compare(tmp_path, "rule", least=8).findings
    assert not tuner.compare(folder, "rule", least=1000).findings


def test_only_held_out_kernels_are_scored_unless_others_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "TREES", 20)
    tuner.fit(record(tmp_path))
    with pytest.raises(ComparisonError, match="fitted on every kernel"):
        tuner.compare(tmp_path)
    record(tmp_path, rows=TWO, function=halved)
    comparison = tuner.compare(tmp_path, ["model", "refit"])
    assert set(comparison.picks.workload) == {"halved"} and set(comparison.picks.regret) == {1.0}
    # Without its own program, a fit has nothing left to learn from.
    comparison = tuner.compare(tmp_path, ["model", "refit"], cases="doubled")
    assert (total(comparison, "model").worst, total(comparison, "refit").geomean) == pytest.approx((1.0, 1.4))
    assert "flatters" in tuner_says("compare", tmp_path, "--case", "doubled")[1]


def test_the_command_scores_a_function_from_a_file(folder, tmp_path):
    (tmp_path / "mine.py").write_text("def wide(fusion, device):\n    return {'threads': 512}\n")
    code, said = tuner_says("compare", folder, "--heuristic", f"{tmp_path}/mine.py::wide", "--threshold", 1)
    assert code == 0 and "all 2 0 1.000 1.000 1.000" in said
    code, said = tuner_says("compare", folder, "--heuristic", "rule", "--threshold", 39)
    assert code == 3 and "its regret is 1.400" in said


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--case", "no such"], "no workload is called"),
        (["--case", "softmax"], "nothing to score"),
        (["--case", "doubled", "--case", "adam_step"], "it has no rows"),
        (["--heuristic", "best"], "no heuristic is called"),
        (["--heuristic", "absent.npz"], "cannot read the model"),
        (["--heuristic", "absent.py::f"], "cannot read absent.py"),
        (["--heuristic", "refit"], "refit needs the rows"),
        (["--device", "A100"], "Made-up GPU"),
        (["--measure"], "emulator cannot add to them"),
        (["--threshold", "nan"], "threshold"),
    ],
)
def test_scoring_cannot_pass_by_doing_nothing(folder, emulated, words, cause):
    code, said = tuner_says("compare", folder, *words)
    assert code == 2 and cause in said


def test_untimed_and_wrong_rows_fail_a_scoring(tmp_path):
    assert tuner_says("compare", record(tmp_path / "untimed", lambda params: None, TWO))[0] == 2
    record(record(tmp_path, rows=TWO), rows=TWO[:1], keep=lambda params: params.threads == 64, status="wrong")
    assert tuner_says("compare", tmp_path)[0] == 1


def test_measuring_times_the_picks_and_fills_up_the_candidates(tmp_path, timeline, emulated):
    assert tuner_says("sweep", "silu_mul", "--shape", "8x64", "--trials", 2, "--out", tmp_path)[0] == 0
    assert tuner.compare(tmp_path, off_the_grid, least=4).picks.regret.isna().all()
    measured = tuner.compare(tmp_path, off_the_grid, least=4, measure=True)
    assert not measured.findings and measured.picks.regret[0] >= 1
    assert measured.picks.equals(tuner.compare(tmp_path, off_the_grid, least=4).picks)
    assert 96 in set(tuner.load(tmp_path).threads)


def slowed(factor, which=lambda params: True):
    return lambda params: liking(512)(params) * (factor if which(params) else 1)


@pytest.mark.parametrize(
    ("later", "words", "code", "cause"),
    [
        ({}, [], 0, "fastest all 2 0 1.000"),
        ({"law": slowed(0.5)}, [], 0, "0.500"),
        ({"law": slowed(1.04)}, [], 0, "1.040"),
        ({"law": slowed(1.1)}, [], 3, "fastest candidate took 10.00 µs, and now 11.00 (+10.0%)"),
        ({"law": slowed(1.1, lambda params: params.threads == 128)}, [], 3, "its default candidate"),
        ({"law": slowed(1.1)}, ["--threshold", 12], 0, "1.100"),
        ({"law": slowed(1.04)}, ["--threshold", 1], 3, "slower"),
        ({"law": slowed(1.1), "spread_us": 1.0}, [], 0, "1.100"),
        ({"status": "wrong"}, [], 1, "is wrong"),
        ({"status": "crashed"}, [], 2, "is crashed"),
        ({"rows": TWO[:1]}, [], 2, "it has no rows in"),
        ({"law": lambda params: None}, [], 2, "rows with no time"),
        ({"keep": lambda params: params.threads != 128}, [], 2, "default candidate has no new time"),
        ({"device": replace(GPU, name=A100.name)}, [], 2, "one GPU model"),
        ({"rows": ()}, [], 2, "of no GPU"),
        ({}, ["--case", "softmax"], 2, "it has no rows in"),
        ({}, ["--measure"], 2, "are for one folder"),
        ({}, ["--threshold", "-1"], 2, "threshold"),
    ],
)
def test_two_runs(folder, tmp_path, later, words, code, cause):
    result = tuner_says("compare", folder, record(tmp_path, **{"rows": TWO} | later), *words)
    assert result[0] == code and cause in result[1]


def test_a_run_is_not_compared_with_itself(folder):
    with pytest.raises(ComparisonError, match="one folder"):
        tuner.compare_runs(folder, folder / ".")
