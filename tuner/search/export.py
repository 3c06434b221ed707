"""Tables as Optuna studies, for optuna-dashboard and Optuna's own plots."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
import pandas as pd
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState, create_trial
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from tuner.outcomes import Verified
from tuner.search.samplers import SearchError
from tuner.search.study import quietly
from tuner.tables import views
from tuner.tables.reader import load

JOURNAL = ".journal"
_NOTED = ["params", "status", "cause", "default", "spread_us", "floor_us", "gb_per_s", "registers", "spill_bytes"]


def export(
    folder: str | os.PathLike[str],
    storage: str | os.PathLike[str] = f"studies{JOURNAL}",
    *,
    cases: str | Iterable[str] = (),
) -> list[str]:
    """Writes a study for each kernel and GPU model, with a trial for each row, and returns the studies' names.

    `storage` is a journal file if it ends in .journal, a database if it is a URL, and otherwise an SQLite file.
    A study that is already there gains the candidates that it lacks.
    """
    if (table := load(folder)).empty:
        raise SearchError(f"{folder} has no rows; give the folder that `tuner sweep --out` wrote")
    kernels = views.each_kernel(views.named(table, cases))
    try:
        with quietly(), _opened(address_of(storage)) as opened:
            return [_write(rows, opened) for rows in kernels]
    except SearchError:
        raise
    except (OSError, ValueError, RuntimeError, SQLAlchemyError, StorageInternalError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise SearchError(f"cannot write studies to {storage} ({cause}); give a new file, or Optuna's") from error


def address_of(storage: str | os.PathLike[str]) -> str:
    """As optuna-dashboard takes it."""
    text = os.fspath(storage)
    if "://" in text or text.endswith(JOURNAL):
        return text
    return URL.create("sqlite", database=str(Path(text).absolute())).render_as_string()


@contextmanager
def _opened(address: str) -> Iterator[BaseStorage]:
    if "://" not in address:
        yield JournalStorage(JournalFileBackend(address))
        return
    database = RDBStorage(address)
    try:
        yield database
    finally:
        database.engine.dispose()


def _write(rows: pd.DataFrame, storage: BaseStorage) -> str:
    """A candidate that failed, or that has no time, is a failed trial."""
    first, values = rows.iloc[0], views.parameters(rows)
    kernel = f"{first.scheduler} {first.scheduler_version}, key {first.key[:6]}"
    name = f"{views.labels(rows).iloc[0]} on {first.device} ({kernel})"
    study = optuna.create_study(storage=storage, study_name=name, direction="minimize", load_if_exists=True)
    study.set_metric_names(["time_us"])
    present = {trial.user_attrs.get("params") for trial in study.get_trials(deepcopy=False)}
    # A range may grow with a later export, and a list of choices may not.
    ranges: dict[str, BaseDistribution] = {
        field: IntDistribution(int(values[field].min()), int(values[field].max())) for field in values.columns
    }
    for row, params in zip(rows.to_dict("records"), values.to_numpy().tolist(), strict=True):
        if row["params"] not in present:
            complete = row["status"] == Verified.status and row["time_us"] > 0
            trial = create_trial(
                state=TrialState.COMPLETE if complete else TrialState.FAIL,
                value=row["time_us"] if complete else None,
                params=dict(zip(ranges, params, strict=True)),
                distributions=ranges,
                user_attrs={column: row[column] for column in _NOTED if row[column] != "" and pd.notna(row[column])},
            )
            study.add_trial(trial)
    return name
