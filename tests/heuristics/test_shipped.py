import itertools
from pathlib import Path

import numpy as np
import pytest

import tuner
from fuser import schedulers
from fuser.device import H100
from fuser.heuristics import shelf
from fuser.heuristics.choice import ranked, untuned
from fuser.heuristics.model import Model
from fuser.schedulers.normalization.needs import STAGED
from fuser.schedulers.transpose import LINES, RUNS
from tests.graph.planning import blank, plan_of
from tuner.fitting import records
from tuner.fitting.api import examples_without
from tuner.fitting.choosing import choose
from tuner.fitting.training import digest
from tuner.tables.views import geomean

RESULTS = Path(__file__).parents[2] / "results"
KEPT_OUT = ["suite", "heldout", "sealed"]
REFIT = f"run: tuner fit results --device H100 --exclude {' --exclude '.join(KEPT_OUT)} --out fuser/heuristics/models"

FUNCTIONS = {
    "pointwise": lambda x: x * x[:1] + 1,
    "stencil": lambda x: x[1:] - x[:-1],
    "transpose": lambda x: x.T + 1,
    "row sum": lambda x: x.sum(1),
    "column sum": lambda x: x.sum(0),
    "rows": lambda x: x - x.max(1, keepdims=True),
    "columns": lambda x: x - x.max(0),
    "rows and columns": lambda x: (x - x.max(1, keepdims=True), x.sum(0)),
    "row scan": lambda x: np.cumsum(x, 1),
    "column scan": lambda x: np.cumsum(x, 0),
}


@pytest.fixture(scope="module")
def model():
    return Model.read(shelf.file_of(shelf.SHIPPED, H100.name))


@pytest.fixture(scope="module")
def recorded():
    return records.read(RESULTS, H100.name)


def test_it_is_in_step_with_the_tables_the_features_and_the_rules(model, recorded):
    assert model.memories.keys() == schedulers.SCHEDULERS.keys(), REFIT
    assert model.digest == digest(examples_without(recorded, KEPT_OUT)), REFIT


def test_it_has_not_seen_the_cases_that_it_is_scored_on(model, recorded):
    chosen = choose(KEPT_OUT, recorded.families)
    assert not chosen.missing and len(model.learned) >= 300
    assert not any(kernel.key in model.learned for kernel in recorded.kernels if kernel.labels in chosen.labels)


def test_it_beats_the_rule_on_the_held_out_cases_where_both_picks_were_timed():
    picks = tuner.compare(RESULTS, cases="heldout", device=H100.name).picks
    regrets = picks.pivot_table("regret", ["workload", "shape", "dtype"], "heuristic").dropna()
    assert len(regrets) > len(picks) / 4 and geomean(regrets.model) < geomean(regrets.rule)


def test_a_tile_whose_runs_are_aligned_is_lent_no_halo():
    (step,) = plan_of(lambda x: x.transpose(0, 2, 3, 1).copy(), blank(200, 3, 192, 192)).kernels
    assert step.origin == "model" and {params.lines for params in ranked(step.fusion, H100, 200)} <= {RUNS, LINES}


def test_aligned_rows_are_lent_no_narrow_vectors():
    (step,) = plan_of(lambda x: x / x.sum(1, keepdims=True), blank(100, 2048)).kernels
    assert step.origin == "model" and all(p.vector > 1 or p.hold == STAGED for p in ranked(step.fusion, H100, 200))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_its_picks_can_be_built(name):
    shapes = [(2, 2), (3, 70_001), (70_001, 3), (777, 1000), (2**14, 2**14)]
    origins = set()
    for shape, dtype in zip(shapes, itertools.cycle([np.float32, np.int8, np.float64]), strict=False):
        step = plan_of(FUNCTIONS[name], blank(*shape, dtype=dtype)).kernels[0]
        params, origin = untuned(step.fusion, H100)
        best = ranked(step.fusion, H100, 8)
        assert best[0] == params and len(set(best)) == len(best)
        assert schedulers.build(step.fusion, best[-1], H100).launches
        origins.add(origin)
    assert "model" in origins


def test_a_model_stored_in_format_1_opens_whole_and_ranks():
    stored = Model.read(Path(__file__).with_name("format-1.npz"))
    assert stored.memories.keys() == schedulers.SCHEDULERS.keys() and len(stored.learned) == 802
    (step,) = plan_of(FUNCTIONS["rows"], blank(4096, 1000), device=H100).kernels
    assert next(stored.ranking(step.fusion, H100)).legal(step.fusion, H100)
