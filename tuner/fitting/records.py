"""A results folder as kernels, each with its fusion and the times of its candidates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from fuser.device import Device
from fuser.loops.fusion import Fusion
from fuser.schedulers import SCHEDULERS, Params, scheduler_for
from tuner.errors import TableError
from tuner.outcomes import Slow, Verified
from tuner.tables import kernels
from tuner.tables.reader import devices, load
from tuner.tables.rows import parameter_numbers
from tuner.tables.views import current, of_one_device, program, unnumbered

LABELS = ["workload", "shape", "dtype"]
Labels = tuple[str, str, str]


@dataclass(frozen=True)
class Entry:
    """What matters of a row."""

    params: Params
    status: str
    time_us: float
    """NaN if it has none."""


@dataclass(frozen=True, eq=False)
class Kernel:
    labels: Labels
    family: str
    number: int
    key: str
    fusion: Fusion
    device: Device
    entries: Sequence[Entry]

    def __str__(self) -> str:
        return " ".join(self.labels)

    @property
    def case(self) -> Labels:
        return case_of(self.labels)

    @property
    def program(self) -> str:
        return program(self.labels[0])

    @cached_property
    def times(self) -> dict[Params, float]:
        """Also of the candidates that the search ran once and dropped as slow."""
        timed = (Verified.status, Slow.status)
        return {entry.params: entry.time_us for entry in self.entries if entry.status in timed and entry.time_us > 0}

    @cached_property
    def best_us(self) -> float:
        """NaN if no verified candidate has a time."""
        verified = (entry.time_us for entry in self.entries if entry.status == Verified.status and entry.time_us > 0)
        return min(verified, default=math.nan)

    def with_status(self, *statuses: str) -> list[Params]:
        return [entry.params for entry in self.entries if entry.status in statuses]


@dataclass(frozen=True)
class Records:
    device: Device
    kernels: list[Kernel]
    unusable: dict[Labels, str]
    """The built-in schedulers' kernels whose rows say nothing about today's heuristics, and why."""

    @property
    def families(self) -> dict[Labels, str]:
        return dict.fromkeys(self.unusable, "") | {kernel.labels: kernel.family for kernel in self.kernels}


def case_of(labels: Labels) -> Labels:
    return unnumbered(labels[0]), labels[1], labels[2]


def read(folder: Path, device_name: str | None = None) -> Records:
    """One GPU's kernels, in the order of their labels."""
    table, fusions = current(of_one_device(load(folder), device_name)), kernels.load(folder)
    device = devices(folder)[table.device.iloc[0]]
    table = table[table.scheduler.isin(list(SCHEDULERS))]
    table = table.assign(time_us=table.time_us.astype(float))
    found, unusable = [], {}
    for _, rows in table.groupby(LABELS, observed=True):
        last = rows.iloc[-1]
        labels, fusion = (last.workload, last["shape"], last["dtype"]), fusions.get(last.key)
        if fusion is None:
            unusable[labels] = "the folder does not describe its kernel"
            continue
        scheduler = scheduler_for(fusion)
        valid = (rows.scheduler == scheduler.scheduler) & (rows.scheduler_version == scheduler.version)
        if entries := _entries(rows[valid], scheduler):
            found.append(Kernel(labels, last.family, int(last.kernel), last.key, fusion, device, entries))
        else:
            unusable[labels] = f"its rows are of another version of the {scheduler.scheduler} scheduler"
    return Records(device, found, unusable)


def _entries(rows: pd.DataFrame, scheduler: type[Params]) -> list[Entry]:
    columns = (rows[name].tolist() for name in ("params", "status", "time_us"))
    return [Entry(_params(text, scheduler), *rest) for text, *rest in zip(*columns, strict=True)]


def _params(text: str, scheduler: type[Params]) -> Params:
    try:
        return scheduler(**parameter_numbers(text))
    except (ValueError, TypeError) as error:
        raise TableError(f"{text!r} are no {scheduler.scheduler} parameters; repair that row, or delete it") from error
