"""Fitting a model to a results folder, and installing it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from fuser.folders import models_folder, replacing
from fuser.heuristics import shelf, table
from fuser.heuristics.model import Model, ModelError
from tuner.fitting import records
from tuner.fitting.choosing import Names, choose
from tuner.fitting.records import Labels, Records
from tuner.fitting.training import FEWEST_TIMED, Example, digest, examples_of, train
from tuner.fitting.validation import FOLDS, validate
from tuner.tables.files import writing
from tuner.tables.views import geomean
from tuner.tables.writer import require_writable


@dataclass(frozen=True)
class Fit:
    model: Model
    validation: pd.DataFrame
    """For each kernel, the regret of the `rule`, of the `current` defaults, and of a model `fitted` without it."""
    unusable: dict[Labels, str]
    """The kernels that it could not learn from, and why."""
    file: Path | None
    """Where it was written. None if it validated worse than the current defaults."""


def fit(
    folder: str | os.PathLike[str] = "results",
    *,
    device: str | None = None,
    exclude: Names = (),
    out: str | os.PathLike[str] | None = None,
) -> Fit:
    """Learns from one GPU model's rows, but for the cases in `exclude`, and makes the result this user's default.

    With `out`, it is written to that folder instead, and only has to match the rule. The same rows give the same model.
    """
    recorded = records.read(Path(folder), device)
    examples, name = examples_without(recorded, exclude), recorded.device.name
    if len(examples) < FOLDS:
        hint = "".join(f" ({len(recorded.unusable)} are of no use: {why})" for why in [*recorded.unusable.values()][:1])
        raise ModelError(
            f"a fit needs {FOLDS} kernels with {FEWEST_TIMED} timed candidates each, and {folder} has "
            f"{len(examples)} on {name}{hint}. Sweep more shapes, on a GPU"
        )
    home = models_folder() if out is None else Path(out)
    require_writable(home)
    current = list(shelf.models(name)) if out is None else []
    validation = validate(examples, current, behind=list(shelf.models(name, [shelf.SHIPPED])) if out is None else [])
    learned = dict(zip(validation.key, validation.fitted.tolist(), strict=True))
    model = replace(train(examples), learned=learned, digest=digest(examples))
    worse = geomean(validation.fitted) > geomean(validation.current)
    return Fit(model, validation, recorded.unusable, None if worse else _install(model, home))


def examples_without(recorded: Records, exclude: Names) -> list[Example]:
    """A kernel of an excluded case stays out even where another case has it too."""
    labels = choose(exclude, recorded.families).labels
    keys = {kernel.key for kernel in recorded.kernels if kernel.labels in labels}
    return examples_of(kernel for kernel in recorded.kernels if kernel.key not in keys)


def _install(model: Model, folder: Path) -> Path:
    path = shelf.file_of(folder, model.device)
    with writing(folder), replacing(path) as draft, draft.open("wb") as file:
        model.write(file)
    table.generation += 1
    return path
