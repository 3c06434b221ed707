"""Ways to look at a loaded table: one GPU's rows, one kernel's rows, and a line for each kernel."""

import difflib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from tuner.errors import TableError
from tuner.outcomes import Verified
from tuner.tables.rows import parameter_column, parameter_values

KERNEL = ["workload", "shape", "dtype", "scheduler"]
"""On one device, these columns name a kernel."""


def one_device(names: Iterable[str], wanted: str | None) -> str:
    """The only GPU model among these, or the one that has `wanted` in its name. Times of two are never ranked."""
    if not (names := sorted(names)):
        raise TableError("there are no rows; give what `tuner sweep --out` wrote")
    found = [name for name in names if name == wanted] or [n for n in names if (wanted or "").lower() in n.lower()]
    if len(found) != 1:
        raise TableError(f"there are rows of {' and '.join(names)}; choose one GPU model as the device")
    return found[0]


def of_one_device(table: pd.DataFrame, device: str | None = None) -> pd.DataFrame:
    return table[table.device == one_device(table.device.unique(), device)]


def current(table: pd.DataFrame) -> pd.DataFrame:
    """Without the rows from before a kernel's function was edited, or its scheduler's version raised."""
    state = ["key", "scheduler_version"]
    last = table.groupby(["device", *KERNEL], sort=False)[state].transform("last")
    return table[(table[state] == last).all(axis=1)]


def labels(table: pd.DataFrame) -> pd.Series:
    """`softmax-ax1 8192x8192 float32`"""
    return (table.workload + " " + table["shape"] + " " + table.dtype).str.strip()


def unnumbered(workload: str) -> str:
    """Without the kernel's number: `softmax-ax1` of `softmax-ax1#0`."""
    return workload.partition("#")[0]


def program(workload: str) -> str:
    """Without the options either: `softmax`."""
    return unnumbered(workload).partition("-")[0]


def named(table: pd.DataFrame, names: str | Iterable[str]) -> pd.DataFrame:
    """The rows of these workloads, programs, families, schedulers or labels; with no name, all."""
    wanted = [names] if isinstance(names, str) else list(names)
    if not wanted:
        return table
    shortened = table.workload.map(unnumbered), table.workload.map(program)
    columns = [table.workload, *shortened, table.family, table.scheduler, labels(table)]
    known = sorted({name for column in columns for name in column.unique()})
    if unknown := [name for name in wanted if name not in known]:
        close = difflib.get_close_matches(unknown[0], known, n=1)
        raise TableError(f"the table has no rows of {unknown[0]!r}" + (f"; did you mean {close[0]}?" if close else ""))
    return table[pd.concat([column.isin(wanted) for column in columns], axis=1).any(axis=1)]


def timed(table: pd.DataFrame) -> pd.DataFrame:
    """The verified candidates that have a time."""
    return table[(table.status == Verified.status) & (table.time_us > 0)]


def each_kernel(table: pd.DataFrame) -> list[pd.DataFrame]:
    """The current rows of each kernel, on each device."""
    return [rows for _, rows in current(table).groupby(["device", *KERNEL], sort=False)]


def parameters(rows: pd.DataFrame) -> pd.DataFrame:
    """Of one scheduler's rows: a column of integers for each parameter, under its own name."""
    names = list(parameter_values(rows.params.iloc[0]))
    return rows[[parameter_column(name) for name in names]].set_axis(names, axis=1).astype("int64")


def winners(table: pd.DataFrame) -> pd.DataFrame:
    """Each timed kernel's winning row, with its number of `candidates`, `default_us`, and the `gain` over that."""
    rows, by = current(table).reset_index(drop=True), ["device", *KERNEL]
    rows["candidates"] = rows.groupby(by).params.transform("size")
    rows = timed(rows).assign(default_us=lambda kept: kept.time_us.where(kept.default))
    rows["default_us"] = rows.groupby(by).default_us.transform("last")
    best = rows.sort_values(["round", "time_us"], ascending=[False, True]).drop_duplicates(by).sort_index()
    return best.assign(gain=best.default_us / best.time_us).reset_index(drop=True)


def importance(rows: pd.DataFrame) -> pd.Series:
    """Of one kernel's timed rows: the share of the variance in speed that each parameter explains alone, the largest
    first. It is ω², so having many values earns a parameter nothing. Those that never vary are left out."""
    speeds = 1 / rows.time_us.to_numpy()
    speeds = speeds - speeds.mean()
    total, shares = speeds @ speeds, {}
    for name, column in parameters(rows).items():
        _, groups, counts = np.unique(column, return_inverse=True, return_counts=True)
        if total and 1 < len(counts) < len(rows):
            between = (np.bincount(groups, speeds) ** 2 / counts).sum()
            noise = (total - between) / (len(rows) - len(counts))
            shares[name] = max((between - (len(counts) - 1) * noise) / (total + noise), 0)
    return pd.Series(shares, dtype=float).sort_values(ascending=False)


def geomean(ratios: pd.Series) -> float:
    """Of those that are known."""
    return float(np.exp(np.log(ratios).mean()))
