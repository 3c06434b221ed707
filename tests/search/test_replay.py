import math
import shlex
from dataclasses import replace

import numpy as np
import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from typer.testing import CliRunner

import tuner
from fuser.device import A100, H100
from fuser.heuristics import choice, table
from fuser.schedulers import Pointwise
from tests.search.recording import fusion_of, record
from tests.tables.samples import ROW, Tiles, write
from tuner.cli import app
from tuner.errors import TableError
from tuner.search import SearchError
from tuner.tables.writer import Writer

ODD = {"vector": 1, "unroll": 8, "threads": 1024}
"""No heuristic's favourite."""
SIZE = 2**22


def trials(folder, **options):
    return tuner.replay(folder, "default", cases=f"add {SIZE} float32", seeds=1, **options).summary["default"]


def test_exhaustive_search_takes_as_many_trials_as_the_best_is_far_down_the_list(tmp_path):
    count = record(tmp_path, SIZE, ODD, failing=[1])
    result = tuner.replay(tmp_path, ["exhaustive"], seeds=1)
    assert result.runs[["candidates", "trials", "regret"]].values.tolist() == [[count, 20, 1]]
    cut = tuner.replay(tmp_path, ["exhaustive"], seeds=np.int64(1), trials=19, in_flight=4)
    assert cut.runs[["trials", "regret"]].values.tolist() == [[math.inf, 1.1]]
    assert tuner.replay(tmp_path, ["exhaustive"], seeds=1, within=0.15).summary["exhaustive"] == 15


def test_near_shapes_lend_their_winners_and_the_case_itself_does_not(tmp_path):
    here, elsewhere = tmp_path / "here", tmp_path / "elsewhere"
    record(here, SIZE, ODD)
    fusion = fusion_of(SIZE)
    table.install(fusion.key, H100.name, "pointwise", Pointwise.version, ODD | {"mapping": 0}, table.Outline.of(fusion))
    record(elsewhere, SIZE, ODD, workload="renamed")
    record(elsewhere, 2 * SIZE, ODD, device=A100)
    alone = trials(here)
    assert trials(here, known=elsewhere) == alone > 3
    record(elsewhere, 2 * SIZE, ODD)
    assert trials(here, known=elsewhere) == 2
    assert tuner.replay(here, "random", seeds=2, known=elsewhere, start="all").summary["random"] == 2
    assert trials(here, known=elsewhere, start="none") > 2


def test_a_model_that_learned_from_the_case_is_not_asked(tmp_path, monkeypatch):
    record(tmp_path, SIZE, ODD)
    monkeypatch.setattr(choice, "ranked", lambda *_: [Pointwise(**ODD)])
    assert trials(tmp_path) == 2
    monkeypatch.setattr(choice, "learned_from", lambda *_: True)
    assert trials(tmp_path) > 3


def test_the_runs_of_a_sampler_object_differ(tmp_path):
    record(tmp_path, SIZE, ODD)
    result = tuner.replay(tmp_path, {"mine": optuna.samplers.RandomSampler(seed=1)}, seeds=8, within=0.25)
    assert list(result.spaces.columns) == ["mine"]
    assert result.runs.trials.nunique() > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": 2}, "such as 0.02"),
        ({"seeds": 0}, "seeds must be"),
        ({"start": "warm"}, "start must be"),
        ({"samplers": []}, "at least one"),
        ({"cases": ["ad"], "device": "h100"}, "did you mean add"),
        ({}, "choose one GPU model"),
        ({"device": "H200"}, "choose one GPU model"),
    ],
)
def test_refusals(tmp_path, options, message):
    for device in (H100, A100):
        record(tmp_path, 256, ODD, device=device)
    with pytest.raises((SearchError, TableError), match=message):
        tuner.replay(tmp_path, **options)


def test_the_command(tmp_path):
    count = record(tmp_path, SIZE, ODD, workload="[bold]add")
    result = CliRunner().invoke(app, ["replay", str(tmp_path), "--sampler", "exhaustive", "--seeds", "1"])
    assert result.exit_code == 0
    assert f"[bold]add {SIZE} float32 pointwise {count} 20" in " ".join(result.output.split())


@pytest.mark.parametrize("name", ["my studies?.db", "my studies.journal"])
def test_an_export_opens_in_optuna_and_gains_what_was_recorded_since(tmp_path, name):
    write(tmp_path, ROW, replace(ROW, params="tile=8 registers=1", status="wrong", cause="it differs"))
    (first,) = tuner.export(tmp_path, tmp_path / name)
    Writer(tmp_path, H100, {}).append([(replace(ROW, params="tile=32 registers=64", time_us=3.0), Tiles(32))])
    write(tmp_path, ROW, device=A100)
    result = CliRunner().invoke(app, ["export", str(tmp_path), "--out", str(tmp_path / name)])
    address = shlex.split(result.output)[-1]
    storage = address if name.endswith(".db") else JournalStorage(JournalFileBackend(address))
    assert len(optuna.get_all_study_names(storage)) == 2
    study = optuna.load_study(study_name=first, storage=storage)
    assert [(trial.value, trial.user_attrs.get("cause")) for trial in study.trials] == [
        (4.0, None),
        (None, "it differs"),
        (3.0, None),
    ]
    assert study.best_params == {"tile": 32, "registers": 64}


def test_an_export_says_that_a_databases_driver_is_missing(tmp_path):
    write(tmp_path, ROW)
    with pytest.raises(SearchError, match=r"^Optuna needs a package that is missing.*DB access"):
        tuner.export(tmp_path, f"sqlite+pysqlcipher:///{tmp_path}/studies.db")


def test_an_export_leaves_a_file_of_another_kind_alone(tmp_path):
    record(tmp_path, 256, ODD)
    (path,) = tmp_path.glob("*/*.csv")
    before = path.read_bytes()
    with pytest.raises(SearchError, match="not a database"):
        tuner.export(tmp_path, path)
    assert path.read_bytes() == before
